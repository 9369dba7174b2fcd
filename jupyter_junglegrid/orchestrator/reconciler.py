"""Moves reality toward what is stored.

A pass looks at every unfinished job and machine, and takes the next step for each. It runs
when something changes and when the nearest deadline falls, and on a short interval only while a
machine or a cluster is rented.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from ..model.job import Job, Outcome
from ..model.lifecycles import WAITING_PHASES, JobStep, MachineState, Phase
from ..model.machine import Machine
from ..text.units import format_duration
from .deadlines import Deadlines
from .jobs.queueing import Queue
from .machines.clock_changes import follow_clock
from .machines.clusters import Clusters
from .machines.fleet import Fleet
from .machines.rentals import Rentals
from .planning.gpu_choice import GpuChoice
from .protocol.connection import Connection
from .spend.billing import start_meter
from .state.gang_members import wait_for_gang
from .state.job_secrets import explain_lost_secrets
from .state.state import State
from .sweeps.trials import Trials

_SAVE_AGAIN_S = 1.0
_RECONNECTING = "Reconnecting to {}."
# A job that was only interrupted may still be copying large artifacts.
_INTERRUPT_FACTOR = 10
_SMI_REMEDY = (
    "Boot the image gpu-amd-base or a snapshot of it; where ROCm has only amd-smi, use that."
)


class GracePeriods(NamedTuple):
    """How long each kind of absence is borne, in seconds."""

    kernel_s: float
    running_machine_s: float
    stopping_machine_s: float
    # How long a linked runner may say nothing of a job that it is to kill, or to start.
    silent_kill_s: float
    silent_start_s: float


class Reconciler:
    """A fault in one job, sweep or machine holds up that one alone."""

    def __init__(
        self,
        state: State,
        fleet: Fleet,
        rentals: Rentals,
        clusters: Clusters,
        trials: Trials,
        deadlines: Deadlines,
        grace: GracePeriods,
    ) -> None:
        self._state = state
        self._fleet = fleet
        self._rentals = rentals
        self._clusters = clusters
        self._deadlines = deadlines
        self._due_or_schedule = deadlines.due_or_schedule
        self._grace = grace
        self._trials = trials
        self._queue = Queue(state.jobs)
        self._started_at = time.monotonic()

    def reconcile(self) -> float:
        """Make one pass, and return the seconds until the next deadline."""
        has_slept = self._deadlines.begin_pass()
        if change_s := self._deadlines.clock_change_s:
            with self._deadlines.containing("The clock"):
                follow_clock(
                    change_s, self._state.jobs, self._state.machines, self._clusters.unreleased
                )
        with self._deadlines.containing("The budgets"):
            self._rentals.budgets.step()
        with self._deadlines.containing("The cluster"):
            self._clusters.step(self._deadlines)
        self._trials.step()
        for machine in list(self._state.machines.unreleased.values()):
            with self._deadlines.containing(machine.name):
                if has_slept and not self._state.providers.facts(machine.provider).is_this_computer:
                    self._fleet.disconnect(machine)  # Its link is dead, and slow to say so.
                self._step_machine(machine)
        for job in self._queue.begin_pass(self._state.jobs.unfinished.values()):
            # Another's end may just have ended it, and a job on several nodes follows its ranks.
            if not (job.has_ended or job.rank_ids):
                with self._deadlines.containing(job.id):
                    self._step_job(job)
        self._step_sessions()
        while self._state.jobs.abandoned:
            job = self._state.jobs.abandoned.pop()
            host = self._state.machines.unreleased.get(job.machine_id)
            if host and job.outcome and (connection := self._fleet.connection(host)):
                connection.give_up(job.id, job.outcome)
        if not self._state.store.save_unsaved():
            self._due_or_schedule(_SAVE_AGAIN_S)
        return self._deadlines.nearest_s

    def _step_machine(self, machine: Machine) -> None:
        is_awaited = machine.state in (MachineState.INVITED, MachineState.STARTING)
        if machine.rental and machine.is_usable:
            self._rentals.step(machine, machine.rental)
        elif is_awaited and self._due_or_schedule(machine.expires_at - time.time()):
            self._state.machines.release(machine, f"{machine.name} did not connect in time.")
        self._fleet.ensure_task(machine)

    def _step_job(self, job: Job) -> None:
        machine = self._state.machines.unreleased.get(job.machine_id)
        if machine is None or not machine.is_usable:
            cause = machine.release_reason if machine else f"{job.machine_name} is gone."
            self._state.jobs.end(
                job, Outcome(job.stop_reason if job.stop else "machine_lost", cause)
            )
            return
        self._charge(job, machine)
        is_waiting = job.phase in WAITING_PHASES and not job.is_save
        if machine.is_gone and is_waiting:
            return  # It is about to be given another machine.
        staging = self._wait_for_bucket(job, machine) if is_waiting else None
        if (connection := self._fleet.connection(machine)) is None:
            self._wait_for_machine(job, machine)
        elif job.phase not in WAITING_PHASES:
            if job.status_message == _RECONNECTING.format(machine.name):
                self._state.jobs.report_progress(job, f"Starting on {machine.name}.", None)
            connection.sync_job(job)
            self._enforce_progress(job, connection)
        elif connection.is_outdated:
            message = f"Waiting for the runner on {machine.name} to end its jobs and upgrade."
            self._state.jobs.advance(job, JobStep.WAIT_FOR_TURN, message)
        elif obstacle := (
            wait_for_gang(machine, self._state.machines)
            or self._wait_for_save(job)
            or self._queue.take_turn(job, machine)
            or staging
        ):
            self._state.jobs.advance(job, JobStep.WAIT_FOR_TURN, obstacle)
        elif self._state.secrets.are_lost(job):
            self._wait_for_secrets(job)
        else:
            self._dispatch(job, machine, connection)

    def _wait_for_save(self, job: Job) -> str | None:
        if job.machine_id in self._state.machines.leaving and not job.is_fetch:
            return f"{job.machine_name} is being released."  # What it did now would not be saved.
        is_saving = not job.is_fetch and self._state.machines.saving_for(job)
        return "Waiting for its session to be saved on its last machine." if is_saving else None

    def _wait_for_bucket(self, job: Job, machine: Machine) -> str | None:
        parcels = self._rentals.parcels
        settings = parcels.settings_of(machine)
        if settings is None or job.is_fetch or self._wait_for_save(job):
            return None
        return parcels.staging.wait_for_inputs(job, machine, settings)

    def _enforce_progress(self, job: Job, connection: Connection) -> None:
        """End a job of which a runner that is linked says nothing, as it never may."""
        if job.phase is Phase.STOPPING:
            limit_s = self._grace.silent_kill_s * (1 if job.stop == "kill" else _INTERRUPT_FACTOR)
            reason, news = job.stop_reason, f"{job.stop_message} Its machine did not confirm that"
        elif job.phase is Phase.STARTING:
            limit_s = self._grace.silent_start_s
            reason, news = "start_failed", "The job's set-up made no progress"
        else:
            return
        if self._due_or_schedule(limit_s - connection.silence_of(job)):
            advice = f"If it happens again, see runner.log on {job.machine_name}."
            message = f"{news} within {format_duration(limit_s)}. {advice}"
            connection.give_up(job.id, Outcome(reason, message))

    def _wait_for_secrets(self, job: Job) -> None:
        jobs = self._state.jobs
        if self._due_or_schedule(self._started_at + self._grace.kernel_s - time.monotonic()):
            jobs.end(job, Outcome("secrets_lost", explain_lost_secrets(job)))
        else:
            jobs.advance(
                job, JobStep.WAIT_FOR_TURN, "Waiting for its client to resend its secrets."
            )

    def _charge(self, job: Job, machine: Machine) -> None:
        rental = machine.rental
        if (
            rental is None
            or job.is_save
            or (job.phase in WAITING_PHASES and rental.job_id != job.id)
        ):
            return
        if start_meter(job, machine, self._state.jobs):
            self._state.jobs.save(job)
        # The job that a machine was rented for has its budget in that machine's lifetime.
        if job.meter and job.budget_usd is not None and rental.job_id != job.id and not job.stop:
            ends_at = job.meter.since + rental.offer.seconds_for(job.budget_usd)
            if self._due_or_schedule(ends_at - time.time()):
                message = f"The job used up its budget of ${job.budget_usd:.2f}. Raise --budget."
                self._state.jobs.cancel(job, message, reason="budget")

    def _wait_for_machine(self, job: Job, machine: Machine) -> None:
        jobs, rental = self._state.jobs, machine.rental
        away_s = time.monotonic() - self._state.machines.changed_at[machine.id]
        problem = f" {machine.problem.message} {machine.problem.fix}" if machine.problem else ""
        if job.is_save:
            return  # As after a laptop's sleep, the link may be about to come back.
        if job.is_fetch:
            jobs.end(job, Outcome("machine_lost", f"{machine.name} is offline."))
            return
        if (rental and rental.wind_down) or machine.id in self._state.machines.leaving:
            return  # Its release has a deadline of its own, which gives results longer to come.
        if job.status_message != (reconnecting := _RECONNECTING.format(machine.name)):
            jobs.report_progress(job, reconnecting, None)
        if job.phase in WAITING_PHASES:
            verb = "reconnect" if machine.state is MachineState.OFFLINE else "start"
            message = (
                f"Waiting for {machine.name} to {verb}. {rental.status_message if rental else ''}"
            )
            jobs.advance(job, JobStep.WAIT_FOR_MACHINE, message.strip() + problem)
            waited_s = min(away_s, time.time() - job.created_at)
            # The rental's own deadlines then end the wait.
            is_left = rental and (verb == "start" or self._state.machines.may_have_run(job))
            if not is_left and self._due_or_schedule(job.boot_timeout_s - waited_s):
                waited = format_duration(job.boot_timeout_s)
                message = f"{machine.name} did not {verb} within {waited}. Check that it is up."
                jobs.end(job, Outcome("machine_lost", message))
        elif job.stop:
            # A user who cancels is waiting. A budget is not, and the job may have finished in it.
            patience_s = self._grace.stopping_machine_s
            if job.stop_reason == "budget":
                patience_s = self._grace.silent_kill_s * _INTERRUPT_FACTOR
            if self._due_or_schedule(patience_s - away_s):
                news = f"{machine.name} is offline; the job stops when it is back."
                jobs.end(job, Outcome(job.stop_reason, f"{job.stop_message} {news}"))
        elif not rental and self._due_or_schedule(self._grace.running_machine_s - away_s):
            waited = format_duration(self._grace.running_machine_s)
            message = f"{machine.name} has been offline for {waited}. Check that it is up."
            jobs.end(job, Outcome("machine_lost", message))
        elif self._due_or_schedule(self._grace.stopping_machine_s - away_s):
            message = (
                f"{machine.name} is offline. If it is still up, the job goes on there.{problem}"
            )
            if job.events[-1].message != message:
                jobs.notify(job, message)

    def _dispatch(self, job: Job, machine: Machine, connection: Connection) -> None:
        self._state.jobs.note(job, diagnostics_id=machine.diagnostics_id)
        if (report := machine.diagnostics) and not job.is_fetch:
            request = self._state.store.request(job.id)
            choice = GpuChoice.of(
                job.demand, report, request, self._state.providers.facts(job.provider)
            )
            self._state.jobs.note(job, device=choice.device)
            # A rented machine's model and count were chosen by its offer, and may go unreported.
            if not (report.has_amd_gpu if machine.rental else choice.is_enough):
                self._state.jobs.end(job, Outcome("no_gpu", _explain_no_gpu(machine, choice)))
                return
            if (
                machine.rental
                and machine.rental.job_id == job.id
                and not machine.rental.image
                and "rocm-smi" not in report.smi_tools
            ):
                self._state.jobs.notify(job, f"{machine.name} has no rocm-smi. {_SMI_REMEDY}")
        if machine.rental and not job.is_save:
            start_meter(job, machine, self._state.jobs)
        # Stored before it is sent, so that a restart asks the runner instead of assuming.
        self._state.jobs.advance(job, JobStep.DISPATCH, f"Starting on {machine.name}.")
        connection.sync_job(job)

    def _step_sessions(self) -> None:
        sessions = self._state.sessions
        in_use = {job.session_id for job in self._state.jobs.unfinished.values()}
        for session in sessions.open:
            since = sessions.abandoned_since(session)
            if since is None or session.id in in_use:
                continue
            if self._due_or_schedule(since + self._grace.kernel_s - time.monotonic()):
                sessions.close(session, "It was closed while this kernel was out of reach.")
        still_open, saving = sessions.open, [s for s in sessions.all if s.saving_on]
        for machine in self._state.machines.usable:
            if connection := self._fleet.connection(machine):
                name = machine.name
                kept = {s.id for s in still_open if s.machine_name == name}
                connection.sync_sessions(kept | {s.id for s in saving if s.saving_on == machine.id})


def _explain_no_gpu(machine: Machine, choice: GpuChoice) -> str:
    if machine.rental is None:
        return choice.explain_shortfall(machine.name)
    remedy = "Check its node's driver and device plugin." if machine.rental.image else _SMI_REMEDY
    return f"{machine.name} has no working AMD GPU: {choice.report.telemetry.problem}. {remedy}"
