"""What things have cost, what they may yet cost, and when a budget runs out. No I/O."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct

from ..text.units import MAX_DURATION_S

Period = Literal["daily", "total"]
# USD for each period that has a budget.
Limits = dict[Period, float]


class Charge(Struct, kw_only=True):
    """One machine's or cluster's entry in the ledger."""

    id: str
    name: str
    kind: Literal["machine", "cluster"]
    description: str
    # Times, each with the cost until then. Between two of them the cost grows evenly.
    readings: list[tuple[float, float]]
    ended_at: float | None = None
    release_reason: str = ""

    @property
    def started_at(self) -> float:
        return self.readings[0][0]

    @property
    def cost_usd(self) -> float:
        return self.readings[-1][1]

    def cost_before(self, moment: float) -> float:
        if moment <= self.started_at:
            return 0.0
        for (start, before), (end, after) in itertools.pairwise(self.readings):
            if moment < end:
                return before + (after - before) * (moment - start) / (end - start)
        return self.cost_usd

    def by_day(self) -> Iterator[tuple[date, float]]:
        start = self.started_at
        while start <= self.readings[-1][0]:
            end = next_midnight(start)
            if cost_usd := self.cost_before(end) - self.cost_before(start):
                yield day_of(start), cost_usd
            start = end


class Claim(NamedTuple):
    """What something may yet cost: a price, for a span that has not been charged for."""

    price_per_hour: float
    start: float
    end: float


class Cutoff(Struct, frozen=True):
    """When everything has to end, for a budget to hold."""

    at: float
    period: Period
    limit_usd: float

    def __str__(self) -> str:
        return name_budget(self.period, self.limit_usd)

    @property
    def advice(self) -> str:
        return advise_on(self.period)


def name_budget(period: Period, limit_usd: float) -> str:
    return f"the {period} budget of ${limit_usd:,.2f}"


def advise_on(period: Period) -> str:
    return f"For more, raise JUNGLEGRID_{period.upper()}_BUDGET wherever it is set."


def find_cutoff(
    limits: Limits, spent: Limits, claims: Sequence[Claim], now: float
) -> Cutoff | None:
    """Return when the claims together use a budget up, if they do within a year."""
    left = {period: limit - spent[period] for period, limit in limits.items()}
    start = now
    last = min(now + MAX_DURATION_S, max((claim.end for claim in claims), default=now))
    while limits and start < last:
        midnight = next_midnight(start)
        end = min([midnight, *(t for c in claims for t in (c.start, c.end) if t > start)])
        rate = sum(c.price_per_hour for c in claims if c.start <= start < c.end) / 3600
        period = min(left, key=left.__getitem__)
        cost_usd = rate * (end - start)
        if cost_usd > left[period]:
            at = start + (max(0, left[period]) / rate if rate else 0)
            return Cutoff(at, period, limits[period])
        left = {period: usd - cost_usd for period, usd in left.items()}
        if end == midnight and "daily" in limits:
            left["daily"] = limits["daily"]
        start = end
    return None


def time_of(cutoff: Cutoff | None) -> float:
    return cutoff.at if cutoff else math.inf


def day_of(moment: float) -> date:
    """Days are this computer's own, as its user's are."""
    return date.fromtimestamp(moment)


def start_of(day: date) -> float:
    return datetime.combine(day, datetime.min.time()).timestamp()


def next_midnight(moment: float) -> float:
    return start_of(day_of(moment) + timedelta(days=1))
