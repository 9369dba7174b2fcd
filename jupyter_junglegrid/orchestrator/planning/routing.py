"""Chooses the machine for a job, or says why there is none. It changes nothing."""

from __future__ import annotations

import difflib
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from ...errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    JungleGridError,
    NoCapacityError,
    ProviderError,
)
from ...model.demand import Demand
from ...model.diagnostics import Diagnostics
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...model.rental import Rental
from ...model.request import JobRequest
from ...model.security.caller import Caller
from ...providers.base import FreeProvider, Provider, RentingProvider
from ...providers.loading import Providers
from ...settings import Settings
from ..spend.billing import cost_range
from ..spend.budgets import Budgets
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.sessions import Sessions
from .gpu_choice import GpuChoice
from .offers import plan_rental
from .reuse import may_share, require_fit, takes_jobs

_ONLY_FIT = "It is the only machine of that target that fits."
_INVITE_HINT = "Get one with `junglegrid runner add NAME URL` or `junglegrid runner invite NAME`."


class RequestContext(NamedTuple):
    """A request, with who made it and the settings in force."""

    request: JobRequest
    settings: Settings
    caller: Caller


class Route(NamedTuple):
    """Where a job goes: to a machine that exists, or to one that is to be rented."""

    provider: Provider
    demand: Demand
    reason: str
    # None if the provider has to start or rent one.
    machine: Machine | None = None
    rental: Rental | None = None
    # What a machine that is yet to be started has, where that is known.
    report: Diagnostics | None = None
    notices: tuple[str, ...] = ()
    # The targets still to try if this one's provider turns out to be sold out.
    fallbacks: tuple[str, ...] = ()

    @property
    def terms(self) -> Rental | None:
        """The rental that the job would run under, new or warm."""
        return self.rental or (self.machine.rental if self.machine else None)

    @property
    def cost_range_usd(self) -> tuple[float, float]:
        return cost_range(self.terms, is_new=self.machine is None) if self.terms else (0.0, 0.0)


@dataclass(eq=False, repr=False)
class Router:
    """Finds the route for a request among the providers."""

    _jobs: Jobs
    _machines: Machines
    _sessions: Sessions
    _providers: Providers
    budgets: Budgets

    def __post_init__(self) -> None:
        self.provider_names = {
            name: provider
            for provider in self._providers.values()
            for name in (provider.name, *provider.aliases)
        }

    def machines_of(self, target: str) -> list[Machine]:
        """Return the usable machines that a provider's or a machine's name stands for."""
        provider, machines = self.provider_of(target), self._machines
        if target.lower() in self.provider_names:
            return [machine for machine in machines.usable if machine.provider == provider.name]
        return [machine for machine in machines.named(target) if machine.is_usable]

    def provider_of(self, target: str) -> Provider:
        if provider := self.provider_names.get(target.lower()):
            return provider
        named = self._machines.named(target)
        name = named[0].provider if named else target.lower()
        if name not in self._providers and (named or name in self._providers.problems):
            raise ProviderError(self._providers.explain_absence(name))
        if named:
            return self._providers[named[0].provider]
        machines = (machine.name for machine in self._machines.usable)
        known = list(dict.fromkeys([*self.provider_names, *machines]))
        guess = difflib.get_close_matches(target.lower(), known, n=1)
        hint = f"Did you mean {guess[0]!r}?" if guess else _INVITE_HINT
        raise InvalidRequestError(
            f"There is no target {target!r}; there are {', '.join(known)}. {hint}",
            code="UNKNOWN_TARGET",
        )

    def targets_of(self, context: RequestContext) -> list[str]:
        """Return the targets to try, in order; each exists, and the caller may use it."""
        request, _, caller = context
        if not (spelled := self._spelled_targets(context)):
            # Nothing is rented unless it is named, so these are all there is to choose from.
            return ["local", "byo"] if Demand.of(request).vendor else ["local"]
        targets = [target.strip().lower() for target in spelled.split(",") if target.strip()]
        for target in targets or [spelled]:
            if caller.key_id and not self._is_granted(target, caller):
                granted = ", ".join(caller.targets)
                raise ForbiddenError(f"This key reaches only {granted}, not {target}.")
            self.provider_of(target)
        return targets

    async def is_for_amd(self, context: RequestContext, targets: list[str]) -> bool:
        """Tell whether the job asks for an AMD GPU, or may fall back to a target of them."""
        request = context.request
        if request.asks_for_nvidia or request.asks_for_amd:
            return not request.asks_for_nvidia
        demand = Demand.of(request)
        if len(targets) > 1 and not self._spelled_targets(context):
            # Any GPU will do, so it stays here, unscreened, if this computer has one.
            here = self.provider_of(targets[0])
            report = await here.describe() if isinstance(here, FreeProvider) else None
            return not (report and GpuChoice.of(demand, report, request, type(here)).is_enough)
        # A machine that is named may have any GPU or none, and may be wanted for its CPU.
        named = (t for t in targets if demand.vendor and t not in self.provider_names)
        reports = (machine.diagnostics for name in named for machine in self.machines_of(name))
        return any(map(self._is_amd_target, targets)) or any(r and r.has_amd_gpu for r in reports)

    async def route(self, context: RequestContext, targets: list[str]) -> Route:
        """Return the first target's route that has capacity. Nothing is awaited after choosing."""
        refusals: list[JungleGridError] = []
        for position, target in enumerate(targets, start=1):
            try:
                route = await self._route_to(target, context)
            except JungleGridError as error:
                # A provider that is out of order is passed over like one that is sold out.
                if not isinstance(error, NoCapacityError) and (
                    error.http_status == 400 or len(targets) == 1
                ):
                    raise
                refusals.append(error)
                continue
            self._check_session_home(route, context)
            notices = [f"Falling back to {target}. {refusal}" for refusal in refusals]
            return route._replace(
                notices=(*notices, *route.notices), fallbacks=tuple(targets[position:])
            )
        message = " ".join(dict.fromkeys(refusal.message for refusal in refusals))
        raise NoCapacityError(message + self._name_able_runners(context), code=refusals[0].code)

    def _spelled_targets(self, context: RequestContext) -> str:
        request, settings, caller = context
        pinned = self._sessions.home_of(request, caller)
        default = caller.targets[0] if caller.key_id else settings.target
        return request.provider_target or pinned or default

    def _is_granted(self, target: str, caller: Caller) -> bool:
        names = {granted.lower() for granted in caller.targets}
        providers = {self.provider_names[name].name for name in names & set(self.provider_names)}
        if target in self.provider_names:
            return self.provider_names[target].name in providers
        # The right to rent is no right to a machine that someone else has rented.
        return target in names or any(
            machine.provider in providers
            and (not machine.rental or machine.key_id == caller.key_id)
            for machine in self._machines.named(target)
        )

    def _is_amd_target(self, target: str) -> bool:
        provider = self.provider_of(target)
        return isinstance(provider, RentingProvider) or (
            target in self.provider_names and provider.is_amd_target
        )

    async def _route_to(self, target: str, context: RequestContext) -> Route:
        provider, demand = self.provider_of(target), Demand.of(context.request)
        if demand.vendor != "nvidia" and self._is_amd_target(target):
            demand = structs.replace(demand, vendor="amd")
        if (nodes := context.request.nodes or 1) > 1 and not (
            provider.runs_gangs and target in self.provider_names
        ):
            raise NoCapacityError(
                f"The job asks for {nodes} nodes, and {target} runs a job on one. "
                "Use --target kubernetes."
            )
        if isinstance(provider, RentingProvider):
            return await self._route_to_rented(target, provider, demand, context)
        report = None
        if (
            isinstance(provider, FreeProvider)
            and demand.vendor
            and not any(m.diagnostics for m in self.machines_of(target))
        ):
            report = await provider.describe()
        candidates = self.machines_of(target)

        def choose(found: Diagnostics) -> GpuChoice:
            return GpuChoice.of(demand, found, context.request, type(provider))

        if report and not choose(report).is_enough:
            raise NoCapacityError(choose(report).explain_shortfall(provider.name))
        if not candidates and provider.is_this_computer:
            return Route(provider, demand, _ONLY_FIT, report=report)
        if not candidates and target in self.provider_names:
            raise NoCapacityError(f"No runner has joined {provider.name}. {_INVITE_HINT}")
        if not candidates:
            raise NoCapacityError(
                f"{target} is invited but has not joined. Run the invite on that machine."
            )
        # A machine that has not reported yet is judged when the job's turn comes.
        able = [m for m in candidates if not m.diagnostics or choose(m.diagnostics).is_enough]
        if not able and (first := candidates[0]).diagnostics:
            raise NoCapacityError(choose(first.diagnostics).explain_shortfall(first.name))
        machine = self._best(able, context)
        reason = "It is the least busy machine that fits." if len(able) > 1 else _ONLY_FIT
        return Route(provider, demand, reason, machine, report=machine.diagnostics or report)

    async def _route_to_rented(
        self, target: str, provider: RentingProvider, demand: Demand, context: RequestContext
    ) -> Route:
        request, settings, caller = context
        if demand.vendor == "nvidia":
            raise NoCapacityError(
                f"{provider.name} has only AMD GPUs, and the job asks for NVIDIA."
            )
        offers = []
        if not (machine := self._find_warm(target, provider, demand, context)):
            try:
                offers = await provider.offers(settings, request)
            except OSError as error:
                raise NoCapacityError(f"{error}. Try again soon.", code="PROVIDER_ERROR") from None
            # Again, because another cell may have rented one in the meantime.
            machine = self._find_warm(target, provider, demand, context)
        if machine:
            reason = f"{machine.name} is up already."
            return Route(provider, demand, reason, machine, report=machine.diagnostics)
        rental, reason, is_displaced = plan_rental(provider, offers, request, settings, caller)
        self.budgets.fit(rental, settings)
        notices = (reason,) if is_displaced else ()
        return Route(provider, demand, reason, rental=rental, notices=notices)

    def _find_warm(
        self, target: str, provider: RentingProvider, demand: Demand, context: RequestContext
    ) -> Machine | None:
        request, settings, caller = context
        if (request.nodes or 1) > 1:
            return None
        homes = self._sessions.homes_of(request, caller)
        is_named, able = target not in self.provider_names, []
        for machine in self.machines_of(target):
            if not ((rental := machine.rental) and takes_jobs(machine, rental, is_named=is_named)):
                continue
            if is_named or machine.name in homes:
                require_fit(machine, rental, demand, request)
                return machine
            if machine.key_id == caller.key_id and may_share(
                provider, rental, request, settings, caller
            ):
                able.append(machine)
        if is_named:
            raise NoCapacityError(f"{target} is being released. Use its provider as the target.")
        return self._best(able, context) if able else None

    def _best(self, machines: list[Machine], context: RequestContext) -> Machine:
        """Prefer the machine that has the session's variables, then a linked and idle one."""
        if len(machines) == 1:
            return machines[0]
        homes = self._sessions.homes_of(context.request, context.caller)
        load = Counter(job.machine_id for job in self._jobs.unfinished.values())
        return min(
            machines,
            key=lambda m: (m.name not in homes, m.state is not MachineState.READY, load[m.id]),
        )

    def _check_session_home(self, route: Route, context: RequestContext) -> None:
        request = context.request
        pinned = self._sessions.home_of(request, context.caller)
        chosen = route.machine.name if route.machine else route.provider.name
        if pinned and chosen != pinned:
            raise ConflictError(
                f"The session {request.session!r} lives on {pinned}, not on {chosen}. Use another "
                f"session name, or clear it with `junglegrid reset --session {request.session}`."
            )

    def _name_able_runners(self, context: RequestContext) -> str:
        demand = Demand.of(context.request)
        demand = structs.replace(demand, vendor=demand.vendor or "amd")
        able = [
            machine.name
            for machine in self.machines_of("byo")
            if machine.diagnostics and demand.accepts_machine(machine.diagnostics)
        ]
        if not able or context.caller.key_id:
            return ""
        return f" These joined runners could take the job, with --target: {', '.join(able)}."
