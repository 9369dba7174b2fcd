"""The command that shows the ledger."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from .. import wire
from ..display.printing import print_json, print_table, say
from ..errors import InvalidRequestError
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError
from ..text.units import parse_date
from .declaring import JSON, command, option


@command(
    "spending",
    "show what machines and clusters have cost",
    option("--since DATE", "the first day to list, as in 2026-12-01"),
    JSON,
)
def spending(arguments: argparse.Namespace, frontend: Frontend) -> None:
    try:
        since = "" if arguments.since is None else parse_date(arguments.since).isoformat()
    except InvalidRequestError as error:
        raise UsageError(f"--since: {error}") from None
    ledger = frontend.client.api.spending(since)
    if arguments.json:
        print_json(ledger)
        return
    if ledger["days"]:
        print_table(("DAY", "NAME", "COST", "WHAT", "WHY IT ENDED"), list(_rows(ledger)))
        print()
    if since:
        print(f"Since {since}: ${sum(day['cost_usd'] for day in ledger['days']):,.2f}.")
    print(
        f"Today: ${ledger['today_usd']:,.2f}. This month: ${ledger['month_usd']:,.2f}. "
        f"In all: ${ledger['total_usd']:,.2f}."
    )
    if ledger["price_per_hour_usd"]:
        print(f"Billing now: ${ledger['price_per_hour_usd']:,.2f}/h.")
    for budget in ledger["budgets"]:
        limit = f"the {budget['period']} budget of ${budget['limit_usd']:,.2f}"
        print(f"Left of {limit}: ${max(0, budget['limit_usd'] - budget['spent_usd']):,.2f}.")
    say(*filter(None, (budget.get("warning") for budget in ledger["budgets"])))


def _rows(ledger: wire.Spending) -> Iterator[tuple[str, ...]]:
    charges = {charge["id"]: charge for charge in ledger["charges"]}
    last_days = {charge_id: day for day in ledger["days"] for charge_id in day["shares_usd"]}
    for day in ledger["days"]:
        for charge_id, cost_usd in day["shares_usd"].items():
            charge = charges[charge_id]
            end = charge["release_reason"] if "ended_at" in charge else "It is still billing."
            end = end if last_days[charge_id] is day else ""
            yield day["date"], charge["name"], f"${cost_usd:,.2f}", charge["description"], end
        if len(day["shares_usd"]) > 1:
            yield day["date"], "(all)", f"${day['cost_usd']:,.2f}", "", ""
