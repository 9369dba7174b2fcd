"""The ledger, as the API shows it."""

from __future__ import annotations

import time
from collections import defaultdict
from datetime import date

from ... import wire
from ...model.spending import Charge, day_of, start_of
from ...text.units import format_time
from ...wire.omitting import pruned, time_if_known
from .ledger import Ledger


def describe_totals(ledger: Ledger, budgets: list[wire.Budget]) -> wire.SpendingTotals:
    today = day_of(time.time())
    return {
        "today": today.isoformat(),
        "today_usd": round(ledger.cost_since(start_of(today)), 4),
        "month_usd": round(ledger.cost_since(start_of(today.replace(day=1))), 4),
        "total_usd": round(ledger.cost_since(0), 4),
        "price_per_hour_usd": round(ledger.price_per_hour, 4),
        "budgets": budgets,
    }


def describe_spending(ledger: Ledger, totals: wire.SpendingTotals, since: date) -> wire.Spending:
    charges = sorted(ledger.charges, key=lambda charge: charge.started_at)
    days: defaultdict[date, dict[str, float]] = defaultdict(dict)
    for charge in charges:
        for day, cost_usd in charge.by_day():
            days[day][charge.id] = cost_usd
    shown = sorted(day for day in days if day >= since)
    shown_ids = {charge_id for day in shown for charge_id in days[day]}
    return {
        **totals,
        "days": [
            {
                "date": day.isoformat(),
                "cost_usd": round(sum(days[day].values()), 4),
                "shares_usd": {charge_id: round(usd, 4) for charge_id, usd in days[day].items()},
            }
            for day in shown
        ],
        "charges": [_describe(charge) for charge in charges if charge.id in shown_ids],
    }


def _describe(charge: Charge) -> wire.Charge:
    answer: wire.Charge = {
        "id": charge.id,
        "name": charge.name,
        "kind": charge.kind,
        "description": charge.description,
        "started_at": format_time(charge.started_at),
        "release_reason": charge.release_reason,
        "cost_usd": round(charge.cost_usd, 4),
        "ended_at": time_if_known(charge.ended_at),
    }
    return pruned(answer)
