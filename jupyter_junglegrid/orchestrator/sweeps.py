"""Runs sweeps: gives each waiting trial a job as soon as a GPU is free for it."""

from __future__ import annotations

import functools
import time
from collections import Counter
from typing import Any

from msgspec import structs

from ..model.caller import Caller
from ..model.errors import ConflictError, InvalidRequestError, NotFoundError
from ..model.job import Job
from ..model.machine import Machine
from ..model.rental import Rental
from ..model.settings import VARIABLES, Settings
from ..model.sweep import Sweep, SweepRequest
from ..model.tokens import new_id
from .admission import Admission, new_job, without_secrets
from .deadlines import Deadlines
from .gangs import is_for_gang
from .planning import Plan, Planner
from .routing import Inquiry, Router
from .state import State
from .sweep_pools import QUEUED_AT_ONCE, Pool, choose_pool, count_slots
from .sweep_reports import cost_of

# A trial that ends for one of these before its code began is not to blame, and waits again.
_MACHINE_FAULTS = ("machine_lost", "boot_timeout", "no_gpu", "lifetime", "budget")
_BUDGET_CHECK_S = 1.0


class Sweeps:
    def __init__(
        self,
        state: State,
        router: Router,
        planner: Planner,
        admission: Admission,
        deadlines: Deadlines,
    ) -> None:
        self._state = state
        self._router = router
        self._planner = planner
        self._admission = admission
        self._deadlines = deadlines
        self.request_of = functools.lru_cache(maxsize=16)(state.store.sweep_request)
        self.unfinished = {sweep.id: sweep for sweep in state.store.unfinished_sweeps()}
        state.jobs.on_end.append(self._on_job_end)

    def find(self, reference: str, key_id: str | None) -> Sweep:
        store = self._state.store
        if reference == "last":
            found = [sweep for _, sweep in store.newest_sweeps(1, key_id=key_id)]
        else:
            found = store.sweeps_with_prefix("sweep_" + reference.removeprefix("sweep_"), key_id)
        if len(found) != 1:
            raise NotFoundError(f"There is no one sweep {reference!r}. Give more of its id.")
        return self.unfinished.get(found[0].id, found[0])

    async def estimate(
        self, request: SweepRequest, settings: Settings, caller: Caller
    ) -> dict[str, Any]:
        inquiry = Inquiry(request.job, settings, caller)
        answer = await self._planner.estimate(inquiry)
        answer["trial_count"] = request.trial_count
        if answer["can_submit"]:
            plan, pool = await self._plan(inquiry, request.trial_count, request.parallel)
            answer["explanation"] = pool.describe(request.trial_count, plan.route.provider.name)
            least = answer["estimated_cost_usd"]["min"] * max(1, len(pool.rentals))
            answer["estimated_cost_usd"] = {"min": least, "max": round(pool.max_cost_usd, 2)}
        return answer

    async def submit(
        self, request: SweepRequest, settings: Settings, caller: Caller, idempotency_key: str | None
    ) -> Sweep:
        inquiry, store = Inquiry(request.job, settings, caller), self._state.store
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        plan, pool = await self._plan(inquiry, request.trial_count, request.parallel)
        # The same request may have been admitted while this one was being planned.
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        warnings = self._check(request, inquiry, plan)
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
            stored = structs.replace(request, job=without_secrets(request.job))
            store.add_sweep(sweep, stored, idempotency_key)
            self._launch(sweep, inquiry, plan, pool)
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
        left_usd = sweep.budget_usd and sweep.budget_usd - cost_of(sweep, self._state)
        if left_usd is not None and left_usd <= 0 < (sweep.budget_usd or 0):
            raise ConflictError("The sweep has used up its budget. Start another.")
        inquiry = Inquiry(structs.replace(request.job, budget_usd=left_usd), settings, caller)
        count = len(self._choose_trials(sweep, trials))
        plan, pool = await self._plan(inquiry, max(1, count), sweep.parallel)
        self._check(request, inquiry, plan)
        sweep = self.find(sweep.id, None)  # It may have ended, or been retried, meanwhile.
        if not (chosen := self._choose_trials(sweep, trials)):
            return sweep
        with self._state.store.transaction():
            was_idle = sweep.has_ended
            sweep.waiting, sweep.stop = [*sweep.waiting, *chosen], None
            if was_idle:
                self._launch(sweep, inquiry, plan, pool)
            self._save(sweep)
        self._state.secrets.keep(sweep.id, secrets)
        return sweep

    def cancel(self, sweep: Sweep, message: str, *, force: bool, reason: str = "cancelled") -> None:
        if sweep.has_ended:
            return
        self._stop(sweep, "cancelled" if reason == "cancelled" else "failed", message)
        for job in self._running_jobs(sweep):
            self._state.jobs.cancel(job, message, force=force, reason=reason)

    def step(self) -> None:
        """Come before the machines' step, which releases a sweep's machine that has no job."""
        for sweep in list(self.unfinished.values()):
            if sweep.budget_usd is not None and sweep.max_cost_usd and not sweep.stop:
                self._enforce_budget(sweep, sweep.budget_usd)
            if sweep.waiting:
                self._fill_slots(sweep)

    def _find_repeat(self, request: SweepRequest, idempotency_key: str | None) -> Sweep | None:
        earlier = self._state.store.sweep_with_key(idempotency_key or "")
        if earlier and not earlier.has_ended:
            self._state.secrets.keep(earlier.id, request.job.secrets)
        return earlier and self.unfinished.get(earlier.id, earlier)

    async def _plan(self, inquiry: Inquiry, count: int, parallel: int | None) -> tuple[Plan, Pool]:
        if is_for_gang(inquiry.request):
            raise InvalidRequestError("Each trial of a sweep runs on one node. Leave --nodes out.")
        plan = await self._planner.plan(inquiry)
        return plan, choose_pool(plan, inquiry, count, parallel, self._router, self._state)

    def _check(self, request: SweepRequest, inquiry: Inquiry, plan: Plan) -> list[str]:
        self._state.blobs.require(filter(None, request.blobs), inquiry.caller.key_id)
        return self._admission.check(inquiry, plan.route)

    def _choose_trials(self, sweep: Sweep, trials: list[int] | None) -> list[int]:
        count = len(sweep.job_ids)
        if wrong := [trial for trial in trials or () if not 0 <= trial < count]:
            raise InvalidRequestError(f"There is no trial {wrong[0]}; they are 0 to {count - 1}.")
        if trials is None:
            jobs = (self._state.jobs.get(job_id or "") for job_id in sweep.job_ids)
            trials = [n for n, job in enumerate(jobs) if not job or job.status != "completed"]
        busy = {*sweep.waiting, *sweep.running.values()}
        return [trial for trial in dict.fromkeys(trials) if trial not in busy]

    def _launch(self, sweep: Sweep, inquiry: Inquiry, plan: Plan, pool: Pool) -> None:
        route, settings = plan.route, inquiry.settings
        sweep.provider, sweep.demand, sweep.setup = route.provider.name, route.demand, plan.setup
        sweep.boot_timeout_s = settings.boot_timeout_s
        sweep.max_cost_usd = cost_of(sweep, self._state) + pool.max_cost_usd
        sweep.notices.append(pool.describe(len(sweep.waiting), route.provider.name))
        sweep.machine_ids = [machine.id for machine in pool.machines]
        sweep.own_rental = pool.own_rental
        if pool.own_rental:
            kept = (
                name for name, trait in VARIABLES.items() if not trait.metadata.get("is_secret")
            )
            sweep.own_settings = {n: settings.variables[n] for n in kept if n in settings.variables}
        elif not pool.machines:
            # With nothing to rent either, it is this computer's runner that has to start.
            rentals: list[Rental | None] = [*pool.rentals] or [None]
            for rental in rentals:
                machine, news = self._admission.machine_for(
                    route._replace(rental=rental), inquiry, None
                )
                sweep.machine_ids.append(machine.id)
                sweep.rented_ids += [machine.id] if rental else []
                sweep.notices += news[1:]  # The first is one machine's terms.
        self.unfinished[sweep.id] = sweep
        self._fill_slots(sweep)
        self._save(sweep)

    def _fill_slots(self, sweep: Sweep) -> None:
        limit = sweep.parallel or (QUEUED_AT_ONCE if sweep.own_rental else len(sweep.job_ids))
        if sweep.own_rental:
            while sweep.waiting and len(sweep.running) < limit:
                self._start_trial(sweep, sweep.own_rental)
            return
        machines = list(filter(None, map(self._state.machines.unreleased.get, sweep.machine_ids)))
        machines = [m for m in machines if m.is_usable and not (m.rental and m.rental.wind_down)]
        if not machines:
            self._give_up(sweep)
            return
        # Other sweeps' trials count too, since each is to have a GPU of its own.
        load = Counter(
            j.machine_id for s in self.unfinished.values() for j in self._running_jobs(s)
        )
        while sweep.waiting and len(sweep.running) < limit:
            free = [m for m in machines if load[m.id] < self._count_slots(sweep, m)]
            if not free:
                return
            machine = min(free, key=lambda m: load[m.id])
            load[machine.id] += 1
            self._start_trial(sweep, machine)

    def _count_slots(self, sweep: Sweep, machine: Machine) -> int:
        if machine.rental:
            return count_slots(machine.rental.offer.gpu_count, sweep.demand.count, None)
        if machine.diagnostics is None:
            return 1
        return count_slots(len(machine.diagnostics.gpus), sweep.demand.count, sweep.parallel)

    def _start_trial(self, sweep: Sweep, place: Machine | Rental) -> None:
        trial = sweep.waiting[0]
        request = self.request_of(sweep.id).request_of(trial)
        job = new_job(request, sweep.key_id, sweep.boot_timeout_s)
        job.sweep_id, job.trial, job.secret_names = sweep.id, trial, sweep.secret_names
        job.demand, job.setup, job.files = sweep.demand, sweep.setup, request.files or {}
        with self._state.store.transaction():
            if isinstance(machine := place, Rental):
                settings = Settings.from_variables(sweep.own_settings)
                machine = self._admission.rent_like(machine, job, settings)
            job.provider, job.machine_id = machine.provider, machine.id
            job.machine_name, job.share = machine.name, 1 / self._count_slots(sweep, machine)
            self._state.jobs.add(job, request, None)
            sweep.job_ids[trial], sweep.running[job.id] = job.id, sweep.waiting.pop(0)
            self._save(sweep)

    def _give_up(self, sweep: Sweep) -> None:
        last = self._state.store.machine(sweep.machine_ids[-1]) if sweep.machine_ids else None
        why = last and (last.rental.wind_down if last.rental else None)
        cause = why.message if why else last.release_reason if last else sweep.notices[-1]
        self._stop(sweep, "failed", f"No machine is left for this trial. {cause}")

    def _enforce_budget(self, sweep: Sweep, budget_usd: float) -> None:
        """For a machine that was warm already, whose lifetime knows nothing of this budget."""
        if set(sweep.machine_ids) <= set(sweep.rented_ids):
            return
        self._deadlines.is_due(_BUDGET_CHECK_S)
        if cost_of(sweep, self._state) >= budget_usd:
            message = f"The sweep used up its budget of ${budget_usd:.2f}. Raise --budget."
            self.cancel(sweep, message, force=False, reason="budget")

    def _stop(self, sweep: Sweep, status: str, message: str) -> None:
        for trial in sweep.waiting:
            # A job that never began says less than the reason why there was no other.
            job = self._state.jobs.get(sweep.job_ids[trial] or "")
            sweep.job_ids[trial] = job.id if job and job.runner_started_at else None
        sweep.waiting, sweep.stop = [], sweep.stop or (status, message)
        self._save(sweep)

    def _on_job_end(self, job: Job) -> None:
        sweep = self.unfinished.get(job.sweep_id or "")
        if sweep is None or (trial := sweep.running.pop(job.id, None)) is None:
            return
        if job.meter and job.machine_id not in sweep.rented_ids:
            sweep.shared_cost_usd += job.meter.cost_usd
        is_faultless = job.runner_started_at is None and not (sweep.stop or sweep.own_rental)
        if is_faultless and job.outcome and job.outcome.reason in _MACHINE_FAULTS:
            sweep.waiting.insert(0, trial)
            if job.machine_id in sweep.machine_ids:
                sweep.machine_ids.remove(job.machine_id)
                sweep.notices.append(job.status_message)
        self._save(sweep)

    def _running_jobs(self, sweep: Sweep) -> list[Job]:
        return [self._state.jobs.unfinished[job_id] for job_id in sweep.running]

    def _save(self, sweep: Sweep) -> None:
        if sweep.has_ended:
            self.unfinished.pop(sweep.id, None)
            self._state.secrets.drop(sweep.id)
        self._state.store.save_sweep(sweep)
