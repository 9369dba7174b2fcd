"""Decides which machines a sweep runs on, and the most that they can cost.

All are rented at the start, each with its share of the budget. So the maximum that was shown
holds by the machines' own lifetimes, with nobody watching.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

from msgspec import structs

from ...errors import NoCapacityError
from ...model.machine import Machine
from ...model.rental import Rental
from ...text.units import format_count
from ..planning.gpu_choice import GpuChoice
from ..planning.planner import Plan
from ..planning.routing import RequestContext, Router
from ..spend.billing import describe_lifetime
from ..state.machines import Machines

# How many trials wait in a provider's own queue at once, unless --parallel says.
QUEUED_AT_ONCE = 64


class Pool(NamedTuple):
    """The machines that a sweep would use, and those that it would rent."""

    machines: list[Machine]
    # The terms of each machine that is to be rented.
    rentals: list[Rental]
    # Those of the machine that each trial gets for itself, where the provider does the queueing.
    own_rental: Rental | None = None
    max_cost_usd: float = 0

    def describe(self, trial_count: int, provider: str) -> str:
        trials, names = format_count(trial_count, "trial"), [m.name for m in self.machines]
        if self.own_rental:
            return f"{trials} on {provider}, a pod each. What its nodes cost is not counted here."
        if not self.rentals:
            where = ", ".join(names) or provider
            return f"{trials} on {where}: at most ${self.max_cost_usd:.2f}."
        rental = self.rentals[0]
        caveat = "" if rental.can_delete_itself else " while this computer stays awake and online"
        return (
            f"{trials} on {format_count(len(self.rentals), 'machine')}, each {rental.offer} and "
            f"released when no trial is left for it, or after {describe_lifetime(rental)}: "
            f"at most ${self.max_cost_usd:.2f} in all{caveat}."
        )


def count_slots(gpu_count: int, gpus_per_trial: int, parallel: int | None) -> int:
    """Return how many trials a machine runs at once. With no GPU that is up to the user."""
    return max(1, gpu_count // max(1, gpus_per_trial)) if gpu_count else parallel or 1


def choose_pool(
    plan: Plan,
    context: RequestContext,
    trial_count: int,
    parallel: int | None,
    router: Router,
    known: Machines,
) -> Pool:
    route, budget_usd = plan.route, context.request.budget_usd
    if route.rental and route.provider.has_own_queue:
        return Pool([], [], route.rental)
    if rental := route.rental:
        slots = count_slots(rental.offer.gpu_count, route.demand.count, None)
        billing = sum(machine.provider == route.provider.name for machine in known.rented)
        room = max(1, rental.max_machines - billing)
        count = min(room, math.ceil(min(parallel or trial_count, trial_count) / slots))
        shares = _share_out(rental, count, budget_usd)
        left_usd = router.budgets.most_until(time.time() + rental.lifetime_s, context.settings)
        most_usd = sum(share.worst_case_usd for share in shares)
        return Pool([], shares, max_cost_usd=min(most_usd, left_usd))
    if route.machine and route.machine.rental:
        most_usd = route.cost_range_usd[1]
        return Pool([route.machine], [], max_cost_usd=min(most_usd, budget_usd or most_usd))
    # A provider's name stands for all of its machines, and a machine's name for itself.
    targets = router.targets_of(context)
    target = targets[len(targets) - len(route.fallbacks) - 1]
    machines = [
        machine
        for machine in router.machines_of(target)
        if not machine.diagnostics
        or GpuChoice.of(
            route.demand, machine.diagnostics, context.request, type(route.provider)
        ).is_enough
    ]
    return Pool(machines, [])


def _share_out(rental: Rental, count: int, budget_usd: float | None) -> list[Rental]:
    if budget_usd is None:
        return [_copy(rental, None) for _ in range(count)]
    if budget_usd <= 0:
        raise NoCapacityError("The sweep has used up its budget. Start another.")
    # A machine whose share would mostly go on booting is not worth renting.
    worthwhile_usd = rental.offer.cost_of(max(rental.boot_timeout_s, rental.offer.minimum_billed_s))
    count = max(1, min(count, int(budget_usd // (worthwhile_usd or budget_usd))))
    return [_copy(rental, budget_usd / count) for _ in range(count)]


def _copy(rental: Rental, budget_usd: float | None) -> Rental:
    # A dearer alternative would pass the maximum that was shown.
    others = [o for o in rental.alternatives if o.price_per_hour <= rental.offer.price_per_hour]
    return structs.replace(
        rental,
        budget_usd=budget_usd,
        alternatives=others,
        max_price=rental.offer.price_per_hour if budget_usd is None else rental.max_price,
        handle=dict(rental.handle),
    )
