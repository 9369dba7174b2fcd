"""Answers about money. Days are those of the orchestrator's computer, as in 2026-12-30."""

from typing import Literal, NotRequired, TypedDict


class Charge(TypedDict):
    """What one machine or cluster has cost, idle time and the minimum charge included."""

    id: str
    name: str
    kind: Literal["machine", "cluster"]
    description: str
    started_at: str
    # Left out until it is confirmed gone.
    ended_at: NotRequired[str]
    release_reason: str
    cost_usd: float


class SpendingDay(TypedDict):
    """A day on which something was billing."""

    date: str
    cost_usd: float
    # Each charge's part of that, by its id.
    shares_usd: dict[str, float]


class Budget(TypedDict):
    """A limit on all machines and clusters together."""

    period: Literal["daily", "total"]
    limit_usd: float
    spent_usd: float
    # From 80 % on.
    warning: NotRequired[str]


class SpendingTotals(TypedDict):
    """What all machines and clusters have cost."""

    today: str
    today_usd: float
    month_usd: float
    total_usd: float
    # Of all that is billing now.
    price_per_hour_usd: float
    budgets: list[Budget]


class Spending(SpendingTotals):
    """The ledger, oldest first. `since` shortens its two lists, and not the totals."""

    days: list[SpendingDay]
    charges: list[Charge]
