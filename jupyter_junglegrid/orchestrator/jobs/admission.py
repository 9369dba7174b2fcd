"""Turns a plan into stored intent: a job, its session, and a machine for it."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence

from msgspec import structs

from ...errors import ConflictError, JungleGridError, TooLargeError
from ...model.job import InputFile, Job
from ...model.lifecycles import MachineState, SessionState
from ...model.machine import Machine
from ...model.rental import Rental
from ...model.request import JobRequest
from ...model.security.tokens import new_id
from ...model.session import Session
from ...runner.long_arguments import MAX_ARGUMENT_BYTES, is_too_long, shorten
from ...settings import Settings
from ...text.units import format_count, format_duration
from ..machines.leases import Leases
from ..machines.rentals import Rentals
from ..planning.planner import Plan, Planner
from ..planning.routing import RequestContext, Route
from ..spend.billing import describe_sleep_risk, describe_terms
from ..state.session_variables import refuse_if_lost, warn_of_conflicts
from ..state.state import State
from .unwatched import UnwatchedJobs

# A job that starts with less of a lifetime left than this, or than a quarter of it, is warned.
_NEAR_THE_END_S = 1800
# Beyond a job's timeout, for starting it and for bringing its results back.
_TIMEOUT_MARGIN_S = 300


class Admission:
    """Accepts a job in one transaction, or refuses it and changes nothing."""

    def __init__(self, state: State, planner: Planner, leases: Leases, rentals: Rentals) -> None:
        self._risk_was_told = state.home / "sleep-risk-was-told"
        self._state = state
        self._planner = planner
        self._leases = leases
        self._rentals = rentals
        self._unwatched = UnwatchedJobs(state.jobs, state.sessions)

    async def plan(self, context: RequestContext) -> Plan:
        """Plan a job, first making a warm machine's life long enough for its timeout."""
        plan = await self._planner.plan(context)
        machine, timeout_s = plan.route.machine, context.request.timeout_seconds
        if not (machine and (rental := machine.rental) and rental.ends_at and timeout_s):
            return plan
        short_s = time.time() + timeout_s - rental.ends_at
        if short_s <= 0 or rental.budget_usd is not None or context.caller.key_id:
            return plan
        self._check_session(context, plan.route)  # A job that is refused must not add to the bill.
        try:
            await self._rentals.extend(machine, short_s + _TIMEOUT_MARGIN_S)
            cost = f": at most ${rental.worst_case_usd:.2f} in all" * rental.offer.is_billed
            news = f"{machine.name} now lives long enough for this timeout{cost}."
        except JungleGridError as error:
            news = error.message
        plan = await self._planner.plan(context)
        return plan._replace(notices=(*plan.notices, news))

    def admit(
        self,
        context: RequestContext,
        plan: Plan,
        idempotency_key: str | None,
        inputs: Sequence[InputFile],
    ) -> Job:
        request, settings, caller = context
        warnings = self.check(context, plan.route)
        job = new_job(request, caller.key_id, settings.boot_timeout_s, inputs)
        with self._state.store.transaction():
            machine, news = self.machine_for(plan.route, context, job.id)
            self.place(job, machine, plan, context)
            self._state.jobs.add(job, without_secrets(request), idempotency_key)
            for notice in (*plan.notices, *warnings):
                self._state.jobs.notify(job, notice)
            for notice in news:
                self._state.jobs.notify(job, notice, "notice")
        self._state.secrets.keep(job.id, request.secrets)
        return job

    def check(self, context: RequestContext, route: Route) -> list[str]:
        """Refuse what is bound to fail on a route, and return what to warn of."""
        _refuse_long_arguments(context.request)
        warnings = self._check_session(context, route)
        if (auto := context.request.auto) and auto.unsent:
            if not route.provider.is_this_computer:
                raise TooLargeError(auto.unsent)
            warnings.append(auto.unsent)
        return [*self._unwatched.tell(context.request, context.caller.key_id), *warnings]

    def _check_session(self, context: RequestContext, route: Route) -> list[str]:
        request, _, caller = context
        if not (request.files or request.variables or request.gpu_count):
            return []
        self._state.blobs.check(request, caller.key_id)
        sessions, session = self._state.sessions, None
        if request.has_session:
            name = route.machine.name if route.machine else route.provider.name
            renter = route.provider.name if route.terms else None
            session = sessions.find_resumable(request, caller, name, renter)
            refuse_if_lost(request, session)
            _refuse_other_gpus(request, session, shares_gpus=route.provider.shares_gpus)
        others = [s for s in sessions.open if s is not session and s.key_id == caller.key_id]
        return warn_of_conflicts(request, session, others)

    async def warm_up(self, context: RequestContext) -> tuple[Machine, list[str]]:
        # Planned as a session's first cell would be, since that is what will use it.
        request = structs.replace(context.request, code="", client_id=new_id("up"))
        context = context._replace(request=request)
        plan = await self._planner.plan(context)
        with self._state.store.transaction():
            machine, news = self.machine_for(plan.route, context, None)
        return machine, [*plan.notices, *news]

    def place(self, job: Job, machine: Machine, plan: Plan, context: RequestContext) -> None:
        session = self._state.sessions.open_for(
            context.request, context.caller, machine, plan.setup.image
        )
        self._state.jobs.place(job, machine, session, context.request)
        self._state.jobs.note(
            job,
            setup=plan.setup,
            demand=plan.route.demand,
            route_reason=plan.route.reason,
            findings=[dict(finding.to_json()) for finding in plan.findings],
            estimated_usd=plan.route.cost_range_usd,
            fallbacks=list(plan.route.fallbacks) if plan.route.rental else [],
        )

    def machine_for(
        self, route: Route, context: RequestContext, job_id: str | None
    ) -> tuple[Machine, list[str]]:
        machines, settings, name = self._state.machines, context.settings, route.provider.name
        if route.machine:
            return route.machine, _warn_of_the_end(route.machine)
        if route.rental is None:
            return machines.add(name, name, MachineState.STARTING, settings.boot_timeout_s), []
        return self._rent(route.rental, job_id, context.caller.key_id, settings)

    def rent_like(self, terms: Rental, job: Job, settings: Settings) -> Machine:
        return self._rent(terms, job.id, job.key_id, settings)[0]

    def _rent(
        self, terms: Rental, job_id: str | None, key_id: str | None, settings: Settings
    ) -> tuple[Machine, list[str]]:
        machines, rental = (
            self._state.machines,
            structs.replace(copy.deepcopy(terms), job_id=job_id),
        )
        machine = machines.add(
            machines.unused_name(rental.offer.gpu_model.lower()),
            rental.offer.provider,
            MachineState.PLANNED,
            settings.max_lifetime_s,
        )
        machine.rental, machine.key_id = rental, key_id
        lease = self._leases[machine]
        lease.settings = settings
        lease.save_secrets()
        machines.save(machine)
        news = [describe_terms(rental)]
        if not (rental.can_delete_itself or self._risk_was_told.exists()):
            self._risk_was_told.touch()
            news.append(describe_sleep_risk(rental))
        return machine, news


def new_job(
    request: JobRequest, key_id: str | None, boot_timeout_s: float, inputs: Sequence[InputFile] = ()
) -> Job:
    """Return a job that is yet to be given its machine."""
    now = time.time()
    return Job(
        id=new_id("job"),
        name=request.title,
        workload_type=request.workload_type or "batch",
        optimize_for=request.optimize_for,
        metadata=request.metadata or {},
        notebook=request.origin.notebook if request.origin else None,
        kernel_id=request.origin.kernel if request.origin else None,
        key_id=key_id,
        inputs=list(inputs),
        secret_names=list(request.secrets or ()),
        is_background=bool(request.background),
        outputs=request.outputs or [],
        created_at=now,
        updated_at=now,
        provider="",
        machine_id="",
        machine_name="",
        session_name=request.session,
        timeout_s=request.timeout_seconds,
        boot_timeout_s=boot_timeout_s,
        budget_usd=request.budget_usd,
        expected_artifacts=request.expected_artifacts or [],
        output_paths=request.output_paths or [],
        ports=request.ports or [],
        is_auto=request.auto is not None,
        is_fetch=request.fetch is not None,
        keepalive=bool(request.keepalive),
    )


def without_secrets(request: JobRequest) -> JobRequest:
    return request if request.secrets is None else structs.replace(request, secrets=None)


def _refuse_long_arguments(request: JobRequest) -> None:
    if request.code is not None:  # A worker that is running sets its variables itself.
        return
    variables = (request.environment or {}) | (request.secrets or {})
    texts = [("An argument", word) for word in shorten(request.argv)]
    for what, text in (*texts, *((name, f"{name}={value}") for name, value in variables.items())):
        if is_too_long(text):
            raise TooLargeError(
                f"{what} is over Linux's limit of {MAX_ARGUMENT_BYTES:,} bytes. "
                "Send it as a file, with --file or `input_files`."
            )


def _refuse_other_gpus(request: JobRequest, session: Session | None, *, shares_gpus: bool) -> None:
    if session is None or session.state is not SessionState.LIVE:
        return
    # With no number given, a session has one GPU of a borrowed machine, and all of any other.
    held = session.gpu_count or (1 if shares_gpus else None)
    if held and request.gpu_count not in (None, 0, held):
        raise ConflictError(
            f"This session has {format_count(held, 'GPU')}, and keeps to that. "
            "Use another --session, or `junglegrid reset` first."
        )


def _warn_of_the_end(machine: Machine) -> list[str]:
    rental = machine.rental
    if rental is None or rental.ends_at is None:
        return []
    left_s = rental.ends_at - time.time()
    if left_s > min(_NEAR_THE_END_S, rental.lifetime_s / 4):
        return []
    return [
        f"{machine.name} has {format_duration(left_s)} of its lifetime left, and then its jobs are "
        f"stopped. For more, run `junglegrid extend {machine.name} 1h`."
    ]
