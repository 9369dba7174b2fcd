"""Holds all machines and clusters together to the daily and the total budget.

Nothing is set aside for any one of them. All that bills shares what is left, and ends at the one
moment when that runs out. The moment comes nearer with each order, and recedes with each release.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from ... import wire
from ...errors import JungleGridError, NoCapacityError
from ...model.cluster import Cluster, ClusterPlan
from ...model.lifecycles import ClusterState, MachineState
from ...model.machine import Machine
from ...model.rental import Offer, Rental
from ...model.spending import (
    Claim,
    Cutoff,
    Limits,
    advise_on,
    day_of,
    find_cutoff,
    name_budget,
    time_of,
)
from ...settings import Settings
from ...text.units import format_duration
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.private_file import PrivateFile
from ..state.settings_resolver import SettingsResolver
from .ledger import Ledger

_WARNING_SHARE = 0.8
# Nothing is ordered for a shorter life, which would all go on booting.
_LEAST_LIFE_S = 300.0
_DELETION_S = 30.0
# A smaller loss of time is not worth a notice.
_NOTEWORTHY_S = 60.0


@dataclass(eq=False, repr=False)
class Budgets:
    """A home has one budget for each period: the one that was last given."""

    _home: Path
    _jobs: Jobs
    _machines: Machines
    _ledger: Ledger
    _resolver: SettingsResolver
    _collect_grace_s: float

    def __post_init__(self) -> None:
        # A machine bills for this long after its end, while it hands over and is deleted.
        self._parting_s = self._collect_grace_s + _DELETION_S
        self._file = PrivateFile(self._home / "spend" / "budgets.json")
        self._standing = _limits_in(self._resolver.standing)
        # Those from a client's environment, which last while anything is rented.
        self._given: Limits = {}
        with contextlib.suppress(JungleGridError, OSError):
            stored = self._file.read()
            self._given = {p: stored[p] for p in ("daily", "total") if p in stored}

    def limits(self, settings: Settings | None = None) -> Limits:
        """Return those in force, or those that an order with these settings would be held to."""
        if (standing := _limits_in(self._resolver.standing)) != self._standing:
            kept = (p for p in self._given if standing.get(p) == self._standing.get(p))
            self._standing = standing
            self._give({period: self._given[period] for period in kept})
        return standing | self._given | (self._own_limits(settings) if settings else {})

    def adopt(self, settings: Settings) -> None:
        """Hold everything to the budgets that a request was accepted under."""
        if self._is_anything_rented:
            limits = self.limits(settings).items()
            self._give({p: usd for p, usd in limits if usd != self._standing.get(p)})

    def describe(self, settings: Settings | None = None) -> list[wire.Budget]:
        budgets: list[wire.Budget] = []
        for period, limit_usd in self.limits(settings).items():
            spent_usd = round(self._ledger.spent[period], 4)
            budgets.append({"period": period, "limit_usd": limit_usd, "spent_usd": spent_usd})
            if spent_usd >= _WARNING_SHARE * limit_usd:
                share = "All" if spent_usd >= limit_usd else f"Over {100 * _WARNING_SHARE:.0f} %"
                name = name_budget(period, limit_usd)
                budgets[-1]["warning"] = f"{share} of {name} is spent. {advise_on(period)}"
        return budgets

    def warnings(self, settings: Settings | None = None) -> list[str]:
        return [budget["warning"] for budget in self.describe(settings) if "warning" in budget]

    def fit(self, rental: Rental, settings: Settings | None = None) -> None:
        """Shorten a rental that is yet to be ordered, or raise if the rest cannot pay for it."""
        if not (rental.offer.is_billed and (limits := self.limits(settings))):
            return
        self._require_room(rental.offer, limits, rental)
        rental.alternatives = [
            offer for offer in rental.alternatives if not self._obstacle(offer, limits, rental)
        ]
        if rental.ends_at is None and not any(rental is each for _, each in self._rentals):
            # As if it were alone, since that is the most that it can come to cost.
            rental.cutoff = self._find_cutoff(limits, [self._claim_of_rental(rental)], [])

    def fit_cluster(self, plan: ClusterPlan, settings: Settings) -> Cutoff | None:
        """Return when a budget would end the cluster, or raise if the rest cannot pay for it."""
        if not (limits := self.limits(settings)):
            return None
        price = plan.price_with(plan.nodes)
        self._require_room(structs.replace(plan.offer, price_per_hour=price), limits)
        claim = Claim(price, time.time(), time.time() + (plan.lifetime_s or math.inf))
        return self._find_cutoff(limits, [claim, *self._claims()], self._unordered())

    def cutoff_if_extended(self, rental: Rental, ends_at: float) -> Cutoff | None:
        """Return what keeps a machine from living until then, if anything does."""
        if not (rental.offer.is_billed and (limits := self.limits())):
            return None
        claims = [self._claim_of_rental(rental)._replace(end=ends_at), *self._claims(rental)]
        cutoff = self._find_cutoff(limits, claims, self._unordered())
        return cutoff if time_of(cutoff) < ends_at else None

    def most_until(self, moment: float, settings: Settings) -> float:
        """Return the most that everything together can add to the bill by then."""
        days = (day_of(moment) - day_of(time.time())).days
        return min(
            (
                max(0, usd - self._ledger.spent[period]) + (days * usd if period == "daily" else 0)
                for period, usd in self.limits(settings).items()
            ),
            default=math.inf,
        )

    def step(self) -> None:
        """Move the end of all that bills to where the budgets now put it."""
        if not self._is_anything_rented:
            self._give({})
            return
        limits = self.limits()
        cutoff = self._find_cutoff(limits, self._claims(), self._unordered()) if limits else None
        for cluster in self._ledger.running_clusters():
            if _has_moved(cluster.cutoff, cutoff):
                cluster.cutoff = cutoff
        for machine, rental in self._rentals:
            if machine.is_usable and _has_moved(rental.cutoff, cutoff):
                self._move_end(machine, rental, cutoff)
        for warning in self.warnings():
            for machine in self._machines.rented:
                self._tell(machine, warning)

    def _move_end(self, machine: Machine, rental: Rental, cutoff: Cutoff | None) -> None:
        now, before = time.time(), rental.ends_at or time.time() + rental.lifetime_s
        is_ending = rental.wind_down or before < now
        if is_ending and (before < now or time_of(cutoff) > before):
            return
        rental.cutoff = cutoff
        if rental.rented_at:
            rental.ends_at = rental.rented_at + rental.lifetime_s
        self._machines.save(machine)
        if cutoff and now < cutoff.at < before - _NOTEWORTHY_S and not is_ending:
            left = format_duration(cutoff.at - now)
            self._tell(
                machine,
                f"With all that is billing now, {cutoff} runs out in {left}, "
                f"and {machine.name} is released then. {cutoff.advice}",
            )

    def _tell(self, machine: Machine, message: str) -> None:
        for job in self._jobs.on_machine(machine):
            if not job.is_fetch and all(event.message != message for event in job.events):
                self._jobs.notify(job, message)

    def _require_room(self, offer: Offer, limits: Limits, rental: Rental | None = None) -> None:
        if cutoff := self._obstacle(offer, limits, rental):
            left_usd = max(0, cutoff.limit_usd - self._ledger.spent[cutoff.period])
            life_s = self._least_life_s(offer) + self._parting_s
            others = " beside what is billing now" if self._claims(rental) else ""
            raise NoCapacityError(
                f"${left_usd:,.2f} is left of {cutoff}, which does not pay for "
                f"{format_duration(life_s)} at ${offer.price_per_hour:,.2f}/h{others}. "
                f"Nothing was ordered. {cutoff.advice}",
                code="OVER_BUDGET",
            )

    def _obstacle(self, offer: Offer, limits: Limits, rental: Rental | None) -> Cutoff | None:
        now = time.time()
        claim = Claim(
            offer.price_per_hour, now + offer.minimum_billed_s, now + self._least_life_s(offer)
        )
        claims, unordered = [claim, *self._claims(rental)], [offer, *self._unordered(rental)]
        cutoff = self._find_cutoff(limits, claims, unordered)
        return cutoff if time_of(cutoff) < claim.end else None

    def _find_cutoff(
        self, limits: Limits, claims: Sequence[Claim], unordered: Sequence[Offer]
    ) -> Cutoff | None:
        owed_usd = sum(offer.cost_of(offer.minimum_billed_s) for offer in unordered)
        spent = {period: usd + owed_usd for period, usd in self._ledger.spent.items()}
        claims = [claim._replace(end=claim.end + self._parting_s) for claim in claims]
        cutoff = find_cutoff(limits, spent, claims, time.time())
        return cutoff and structs.replace(cutoff, at=cutoff.at - self._parting_s)

    def _claims(self, but: Rental | None = None) -> list[Claim]:
        return [
            *(self._claim_of_rental(r, m) for m, r in self._rentals if r is not but),
            *map(_claim_of_cluster, self._ledger.running_clusters()),
        ]

    def _claim_of_rental(self, rental: Rental, machine: Machine | None = None) -> Claim:
        now = time.time()
        start = rental.rented_at or now
        # The minimum is counted as spent, except for a rental that is only being considered.
        paid_until = start + (rental.offer.minimum_billed_s if machine or rental.rented_at else 0)
        end = max(now, start + rental.own_lifetime_s)
        if machine and not machine.is_usable:
            end = now + _DELETION_S - self._parting_s
        return Claim(rental.offer.price_per_hour, paid_until, end)

    def _unordered(self, but: Rental | None = None) -> list[Offer]:
        return [r.offer for m, r in self._rentals if m.is_usable and not (r.rented_at or r is but)]

    @property
    def _rentals(self) -> list[tuple[Machine, Rental]]:
        """Those that cost money, and have had their turn to be ordered."""
        return [
            (machine, rental)
            for machine in self._machines.rented
            if (rental := machine.rental)
            and rental.offer.is_billed
            and machine.state is not MachineState.PLANNED
        ]

    @property
    def _is_anything_rented(self) -> bool:
        return bool(self._machines.rented or self._ledger.running_clusters())

    def _least_life_s(self, offer: Offer) -> float:
        return max(_LEAST_LIFE_S, offer.minimum_billed_s)

    def _own_limits(self, settings: Settings) -> Limits:
        limits = _limits_in(settings).items()
        return {period: usd for period, usd in limits if usd != self._standing.get(period)}

    def _give(self, limits: Limits) -> None:
        if limits != self._given:
            self._given = limits
            with contextlib.suppress(OSError):  # They are needed only after a restart.
                self._file.write({str(period): usd for period, usd in limits.items()})


def _limits_in(settings: Settings) -> Limits:
    limits: Limits = {"daily": settings.daily_budget_usd, "total": settings.total_budget_usd}
    return {period: usd for period, usd in limits.items() if usd < math.inf}


def _claim_of_cluster(cluster: Cluster) -> Claim:
    """It is counted at its largest, since it grows without asking."""
    now, plan = time.time(), cluster.plan
    end = cluster.created_at + (plan.lifetime_s or math.inf)
    is_ending = cluster.state is ClusterState.RELEASING
    return Claim(plan.price_with(plan.nodes), now, now if is_ending else max(now, end))


def _has_moved(old: Cutoff | None, new: Cutoff | None) -> bool:
    """A small gain is passed over, since each move is stored and told to the machine."""
    if old is None or new is None or str(old) != str(new):
        return old != new
    return not -1 < new.at - old.at < max(1, (old.at - time.time()) / 50)
