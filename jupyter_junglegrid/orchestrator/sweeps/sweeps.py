"""What clients can ask of sweeps: to price, start, find and retry them."""

from __future__ import annotations

import time
from dataclasses import dataclass

from msgspec import structs

from ... import wire
from ...errors import ConflictError, InvalidRequestError, NotFoundError
from ...model.job import Meter
from ...model.rental import Rental
from ...model.security.caller import Caller
from ...model.security.tokens import new_id
from ...model.sweep import Sweep, SweepRequest
from ...settings import Settings
from ..jobs.admission import Admission, without_secrets
from ..jobs.gangs import is_for_gang
from ..planning.planner import Plan, Planner
from ..planning.routing import RequestContext, Router
from ..state.state import State
from .pools import Pool, choose_pool
from .reports import cost_of, describe_sweep
from .trials import Trials


@dataclass(eq=False, repr=False)
class Sweeps:
    """The operations behind the routes for sweeps."""

    _state: State
    _router: Router
    _planner: Planner
    _admission: Admission
    _trials: Trials

    def __post_init__(self) -> None:
        self.unfinished, self.request_of = self._trials.unfinished, self._trials.request_of

    def find(self, reference: str, key_id: str | None) -> Sweep:
        store = self._state.store
        if reference == "last":
            found = [sweep for _, sweep in store.newest_sweeps(1, key_id=key_id)]
        else:
            found = store.sweeps_with_prefix("sweep_" + reference.removeprefix("sweep_"), key_id)
        if len(found) != 1:
            raise NotFoundError(f"There is no one sweep {reference!r}. Give more of its id.")
        return self.unfinished.get(found[0].id, found[0])

    def describe(self, sweep: Sweep) -> wire.Sweep:
        state, request = self._state, self.request_of(sweep.id)
        current = self.unfinished.get(sweep.id, sweep)
        return describe_sweep(current, request, state.jobs, state.machines, state.secrets)

    async def estimate(
        self, request: SweepRequest, settings: Settings, caller: Caller
    ) -> wire.Estimate:
        context = RequestContext(request.job, settings, caller)
        answer = await self._planner.estimate(context)
        answer["trial_count"] = request.trial_count
        if answer["can_submit"]:
            plan, pool = await self._plan(context, request.trial_count, request.parallel)
            answer["explanation"] = pool.describe(request.trial_count, plan.route.provider.name)
            least = answer["estimated_cost_usd"]["min"] * max(1, len(pool.rentals))
            answer["estimated_cost_usd"] = {"min": least, "max": round(pool.max_cost_usd, 2)}
        return answer

    async def submit(
        self, request: SweepRequest, settings: Settings, caller: Caller, idempotency_key: str | None
    ) -> Sweep:
        context, store = RequestContext(request.job, settings, caller), self._state.store
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        plan, pool = await self._plan(context, request.trial_count, request.parallel)
        # The same request may have been admitted while this one was being planned.
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        warnings = self._check(request, context, plan)
        sweep = Sweep(
            id=new_id("sweep"),
            name=request.job.title,
            created_at=time.time(),
            key_id=caller.key_id,
            secret_names=list(request.job.secrets or ()),
            notices=[*plan.notices, *warnings],
            parallel=request.parallel,
            budget_usd=request.job.budget_usd,
            job_ids=[None] * request.trial_count,
            waiting=list(range(request.trial_count)),
        )
        with store.transaction():
            store.add_sweep(sweep, _without_secrets(request), idempotency_key)
            self._launch(sweep, context, plan, pool)
        self._state.secrets.keep(sweep.id, request.job.secrets)
        return sweep

    async def retry(
        self,
        sweep: Sweep,
        trials: list[int] | None,
        secrets: dict[str, str],
        settings: Settings,
        caller: Caller,
    ) -> Sweep:
        """Run those trials again; by default, all that have ended without completing."""
        request = self.request_of(sweep.id)
        if missing := [name for name in sweep.secret_names if name not in secrets]:
            raise ConflictError(
                f"The sweep uses {', '.join(missing)}, which is never stored. "
                "Retry it from a notebook or a shell that has that set."
            )
        left_usd = sweep.budget_usd and sweep.budget_usd - cost_of(sweep, self._state.machines)
        if left_usd is not None and left_usd <= 0 < (sweep.budget_usd or 0):
            raise ConflictError("The sweep has used up its budget. Start another.")
        context = RequestContext(
            structs.replace(request.job, budget_usd=left_usd), settings, caller
        )
        count = len(self._choose_trials(sweep, trials))
        plan, pool = await self._plan(context, max(1, count), sweep.parallel)
        self._check(request, context, plan)
        sweep = self.find(sweep.id, None)  # It may have ended, or been retried, meanwhile.
        if not (chosen := self._choose_trials(sweep, trials)):
            return sweep
        with self._state.store.transaction():
            was_idle = sweep.has_ended
            sweep.waiting, sweep.stop = [*sweep.waiting, *chosen], None
            if was_idle:
                self._launch(sweep, context, plan, pool)
            self._trials.save(sweep)
        self._state.secrets.keep(sweep.id, secrets)
        return sweep

    def newest(self, limit: int, before: int | None, key_id: str | None) -> list[tuple[int, Sweep]]:
        return self._state.store.newest_sweeps(limit, before=before, key_id=key_id)

    def stop_those_of(self, key_id: str) -> None:
        for sweep in [sweep for sweep in self.unfinished.values() if sweep.key_id == key_id]:
            self._trials.stop(sweep, "cancelled", "The sweep's API key was revoked.")

    def _find_repeat(self, request: SweepRequest, idempotency_key: str | None) -> Sweep | None:
        earlier = self._state.store.sweep_with_key(idempotency_key or "")
        if earlier and self.request_of(earlier.id) != _without_secrets(request):
            raise ConflictError("This Idempotency-Key was used for a different request.")
        if earlier and not earlier.has_ended:
            self._state.secrets.keep(earlier.id, request.job.secrets)
        return earlier and self.unfinished.get(earlier.id, earlier)

    async def _plan(
        self, context: RequestContext, count: int, parallel: int | None
    ) -> tuple[Plan, Pool]:
        if is_for_gang(context.request):
            raise InvalidRequestError("Each trial of a sweep runs on one node. Leave --nodes out.")
        plan = await self._planner.plan(context)
        return plan, choose_pool(plan, context, count, parallel, self._router, self._state.machines)

    def _check(self, request: SweepRequest, context: RequestContext, plan: Plan) -> list[str]:
        self._state.blobs.require(filter(None, request.blobs), context.caller.key_id)
        return self._admission.check(context, plan.route)

    def _choose_trials(self, sweep: Sweep, trials: list[int] | None) -> list[int]:
        count = len(sweep.job_ids)
        if wrong := [trial for trial in trials or () if not 0 <= trial < count]:
            raise InvalidRequestError(f"There is no trial {wrong[0]}; they are 0 to {count - 1}.")
        if trials is None:
            jobs = (self._state.jobs.get(job_id or "") for job_id in sweep.job_ids)
            trials = [n for n, job in enumerate(jobs) if not job or job.status != "completed"]
        busy = {*sweep.waiting, *sweep.running.values()}
        return [trial for trial in dict.fromkeys(trials) if trial not in busy]

    def _launch(self, sweep: Sweep, context: RequestContext, plan: Plan, pool: Pool) -> None:
        route, settings = plan.route, context.settings
        sweep.provider, sweep.demand, sweep.setup = route.provider.name, route.demand, plan.setup
        sweep.boot_timeout_s = settings.boot_timeout_s
        sweep.max_cost_usd = cost_of(sweep, self._state.machines) + pool.max_cost_usd
        sweep.notices.append(pool.describe(len(sweep.waiting), route.provider.name))
        sweep.machine_ids = [machine.id for machine in pool.machines]
        if warm := next((machine.rental for machine in pool.machines if machine.rental), None):
            sweep.meter = Meter(offer=warm.offer, since=time.time(), warm_for_s=None)
        sweep.own_rental = pool.own_rental
        if pool.own_rental:
            own = settings.of(route.provider.settings_class)
            kept = own.declared().keys() - own.tagged("is_secret").keys()
            sweep.own_settings = {n: text for n, text in settings.variables.items() if n in kept}
        elif not pool.machines:
            # With nothing to rent either, it is this computer's runner that has to start.
            rentals: list[Rental | None] = [*pool.rentals] or [None]
            for rental in rentals:
                machine, news = self._admission.machine_for(
                    route._replace(rental=rental), context, None
                )
                sweep.machine_ids.append(machine.id)
                sweep.rented_ids += [machine.id] if rental else []
                sweep.notices += news[1:]  # The first is one machine's terms.
        self._router.budgets.adopt(settings)
        self.unfinished[sweep.id] = sweep
        while self._trials.try_next_trial(sweep):
            pass
        self._trials.save(sweep)


def _without_secrets(request: SweepRequest) -> SweepRequest:
    return structs.replace(request, job=without_secrets(request.job))
