"""Gives each waiting trial of a sweep a job, as soon as a GPU is free for it."""

from __future__ import annotations

import functools
import time
from collections import Counter
from dataclasses import dataclass

from ...errors import JungleGridError
from ...model.job import Job, Outcome
from ...model.lifecycles import WAITING_PHASES, MachineState
from ...model.machine import Machine
from ...model.rental import Rental
from ...model.sweep import Sweep
from ...providers.loading import Providers
from ...runner.gpus.variables import allowed_gpus
from ...settings import Settings
from ..deadlines import Deadlines
from ..jobs.admission import Admission, new_job
from ..planning.gpu_choice import GpuChoice
from ..state.job_secrets import JobSecrets
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.store import Store
from .pools import QUEUED_AT_ONCE, count_slots
from .reports import cost_of

# A trial that ends for one of these before its code began is not to blame, and waits again.
_MACHINE_FAULTS = ("machine_lost", "boot_timeout", "no_gpu", "lifetime", "budget")
_BUDGET_CHECK_S = 1.0
_OFFLINE_GRACE_S = 10.0


@dataclass(eq=False, repr=False)
class Trials:
    """The reconciler's part for sweeps."""

    _store: Store
    _jobs: Jobs
    _machines: Machines
    _secrets: JobSecrets
    _providers: Providers
    _admission: Admission
    _deadlines: Deadlines

    def __post_init__(self) -> None:
        self.request_of = functools.lru_cache(maxsize=16)(self._store.sweep_request)
        self.unfinished = {sweep.id: sweep for sweep in self._store.unfinished_sweeps()}
        self._jobs.on_end.append(self._on_job_end)
        self._store.on_undo.append(self._undo)

    def cancel(self, sweep: Sweep, message: str, *, force: bool, reason: str = "cancelled") -> None:
        if sweep.has_ended:
            return
        self.stop(sweep, "cancelled" if reason == "cancelled" else "failed", message)
        for job in self._running_jobs(sweep):
            self._jobs.cancel(job, message, force=force, reason=reason)

    def step(self) -> None:
        """Come before the machines' step, which releases a sweep's machine that has no job."""
        for sweep in list(self.unfinished.values()):
            with self._deadlines.containing(sweep.id):
                if sweep.budget_usd is not None and sweep.meter and not sweep.stop:
                    self._enforce_budget(sweep, sweep.budget_usd)
                self._leave_offline_machines(sweep)
        # One trial each, in turn, so that an older sweep does not take every GPU that comes free.
        takers = [sweep for sweep in self.unfinished.values() if sweep.waiting]
        takers.sort(key=lambda sweep: sweep.last_start)
        while takers:
            takers = [sweep for sweep in takers if self._take_turn(sweep)]

    def _take_turn(self, sweep: Sweep) -> bool:
        with self._deadlines.containing(sweep.id):
            return self.try_next_trial(sweep)
        return False

    def try_next_trial(self, sweep: Sweep) -> bool:
        try:
            if place := sweep.waiting and self._find_place(sweep):
                self._start_trial(sweep, place)
                return True
        except JungleGridError as error:  # One sweep's trouble must not hold up any machine.
            self.stop(sweep, "failed", error.message)
        return False

    def _find_place(self, sweep: Sweep) -> Machine | Rental | None:
        limit = sweep.parallel or (QUEUED_AT_ONCE if sweep.own_rental else len(sweep.job_ids))
        if len(sweep.running) >= limit:
            return None
        if sweep.own_rental:
            return sweep.own_rental
        if not (machines := self._machines_of(sweep)):
            self._give_up(sweep)
        if any(machine.state is MachineState.READY for machine in machines):
            # A rented machine with no job would be released, though it may be back in a moment.
            machines = [m for m in machines if m.rental or m.state is not MachineState.OFFLINE]
        # Other sweeps' trials count too, since each is to have a GPU of its own.
        load = Counter(
            j.machine_id for s in self.unfinished.values() for j in self._running_jobs(s)
        )
        free = (m for m in machines if load[m.id] < self._count_slots(sweep, m))
        return min(free, key=lambda m: load[m.id], default=None)

    def _machines_of(self, sweep: Sweep) -> list[Machine]:
        machines = filter(None, map(self._machines.unreleased.get, sweep.machine_ids))
        return [m for m in machines if m.is_usable and not (m.rental and m.rental.wind_down)]

    def _leave_offline_machines(self, sweep: Sweep) -> None:
        """Take back a trial that waits for a borrowed machine, if another could run it."""
        machines = {machine.id: machine for machine in self._machines_of(sweep)}
        if not any(machine.state is MachineState.READY for machine in machines.values()):
            return
        for job in self._running_jobs(sweep):
            machine = machines.get(job.machine_id)
            if not machine or machine.rental or machine.state is not MachineState.OFFLINE:
                continue
            away_s = time.monotonic() - self._machines.changed_at[machine.id]
            if job.phase in WAITING_PHASES and self._deadlines.due_or_schedule(
                _OFFLINE_GRACE_S - away_s
            ):
                self._jobs.end(job, Outcome("machine_lost", f"{machine.name} is offline."))

    def _count_slots(self, sweep: Sweep, machine: Machine) -> int:
        job, report = self.request_of(sweep.id).job, machine.diagnostics
        if machine.rental:
            count = len(allowed_gpus(machine.rental.offer.gpu_count, job.environment or {}))
        elif report:
            count = len(
                GpuChoice.of(
                    sweep.demand, report, job, self._providers.facts(machine.provider)
                ).fitting
            )
        else:
            return 1
        return count_slots(count, sweep.demand.count, sweep.parallel)

    def _start_trial(self, sweep: Sweep, place: Machine | Rental) -> None:
        trial = sweep.waiting[0]
        request = self.request_of(sweep.id).request_of(trial)
        job = new_job(request, sweep.key_id, sweep.boot_timeout_s)
        with self._store.transaction():
            if isinstance(machine := place, Rental):
                settings = Settings.from_variables(sweep.own_settings)
                machine = self._admission.rent_like(machine, job, settings)
            abreast = min(self._count_slots(sweep, machine), sweep.parallel or len(sweep.job_ids))
            sweep.last_start = time.time()
            self._jobs.add_trial(job, sweep, trial, machine, 1 / abreast, request)
            sweep.job_ids[trial], sweep.running[job.id] = job.id, sweep.waiting.pop(0)
            self.save(sweep)

    def _give_up(self, sweep: Sweep) -> None:
        last = self._store.machine(sweep.machine_ids[-1]) if sweep.machine_ids else None
        why = last and (last.rental.wind_down if last.rental else None)
        cause = why.message if why else last.release_reason if last else sweep.notices[-1]
        self.stop(sweep, "failed", f"No machine is left for this trial. {cause}")

    def _enforce_budget(self, sweep: Sweep, budget_usd: float) -> None:
        """For a machine that was warm already, whose lifetime knows nothing of this budget."""
        self._deadlines.due_or_schedule(_BUDGET_CHECK_S)
        if cost_of(sweep, self._machines) >= budget_usd:
            message = f"The sweep used up its budget of ${budget_usd:.2f}. Raise --budget."
            self.cancel(sweep, message, force=False, reason="budget")

    def stop(self, sweep: Sweep, status: str, message: str) -> None:
        for trial in sweep.waiting:
            # A job that never began says less than the reason why there was no other.
            job = self._jobs.get(sweep.job_ids[trial] or "")
            sweep.job_ids[trial] = job.id if job and job.runner_started_at else None
        sweep.waiting, sweep.stop = [], sweep.stop or (status, message)
        self.save(sweep)

    def _on_job_end(self, job: Job) -> None:
        sweep = self.unfinished.get(job.sweep_id or "")
        if sweep is None or (trial := sweep.running.pop(job.id, None)) is None:
            return
        self._store.changing(sweep)
        is_faultless = job.runner_started_at is None and not (sweep.stop or sweep.own_rental)
        if is_faultless and job.outcome and job.outcome.reason in _MACHINE_FAULTS:
            sweep.waiting.insert(0, trial)
            if job.machine_id in sweep.machine_ids:
                sweep.machine_ids.remove(job.machine_id)
                sweep.notices.append(job.status_message)
        self.save(sweep)

    def _undo(self, record: object, is_stored: bool) -> None:
        if isinstance(record, Sweep):
            self.unfinished.pop(record.id, None)
            if is_stored and not record.has_ended:
                self.unfinished[record.id] = record

    def _running_jobs(self, sweep: Sweep) -> list[Job]:
        return [self._jobs.unfinished[job_id] for job_id in sweep.running]

    def save(self, sweep: Sweep) -> None:
        if sweep.has_ended:
            self.unfinished.pop(sweep.id, None)
            self._secrets.drop(sweep.id)
            sweep.earlier_usd += sweep.meter.cost_usd if sweep.meter else 0
            sweep.meter = None
        self._store.save_sweep(sweep)
