"""The route for the ledger."""

from __future__ import annotations

from datetime import date

from ...orchestrator.spend.report import describe_spending
from ...text.units import parse_date
from .handler import Handler


class SpendingHandler(Handler):
    """Shows what machines and clusters have cost, and how much of each budget that is."""

    def get(self) -> None:
        since = self.get_query_argument("since", "")
        first_day = parse_date(since) if since else date.min
        totals = self.orchestrator.spending_totals(self.read_settings())
        self.answer(describe_spending(self.orchestrator.ledger, totals, first_day))
