"""Moves reality toward what is stored.

A pass looks at every unfinished job and machine, and takes the next step for each. It runs
when something changes and when the nearest deadline falls, never on a fixed interval.
"""

from __future__ import annotations

import math
import time
from collections import Counter
from typing import NamedTuple

from ..model.job import Job, Outcome
from ..model.lifecycles import WAITING_PHASES, JobStep, MachineState
from ..model.machine import Machine
from ..model.units import format_duration
from .connection import Connection
from .fleet import Fleet
from .routing import explain_no_gpu
from .state import State

# Jobs outside sessions that a machine runs at once: this many, or one for each processor.
_MIN_SLOTS = 4


class Patience(NamedTuple):
    """How long each kind of absence is borne, in seconds."""

    kernel_s: float
    running_machine_s: float
    stopping_machine_s: float


class Reconciler:
    def __init__(self, state: State, fleet: Fleet, patience: Patience) -> None:
        self._state = state
        self._fleet = fleet
        self._patience = patience
        self._next_pass_s = math.inf

    def reconcile(self) -> float:
        """Make one pass, and return the seconds until the next deadline."""
        self._next_pass_s = math.inf
        for machine in list(self._state.machines.unreleased.values()):
            self._step_machine(machine)
        self._step_jobs()
        self._step_sessions()
        return self._next_pass_s

    def _step_machine(self, machine: Machine) -> None:
        is_awaited = machine.state in (MachineState.INVITED, MachineState.STARTING)
        if is_awaited and self._is_due(machine.expires_at - time.time()):
            self._state.machines.release(machine, f"{machine.name} did not connect in time.")
        self._fleet.tend(machine)

    def _step_jobs(self) -> None:
        jobs = list(self._state.jobs.unfinished.values())
        under_way = [job for job in jobs if job.phase not in WAITING_PHASES]
        # What holds up each session, and how many slots each machine has given out.
        ahead = {job.session_id: job for job in under_way if job.session_id}
        slots = Counter(job.machine_id for job in under_way if not job.session_id)
        for job in jobs:
            machine = self._state.machines.unreleased.get(job.machine_id)
            if machine is None or not machine.is_usable:
                cause = machine.release_reason if machine else f"{job.machine_name} is gone."
                self._state.jobs.end(job, Outcome("machine_lost", cause))
            elif (connection := self._fleet.connection(machine)) is None:
                self._wait_for_machine(job, machine)
            elif job.phase not in WAITING_PHASES:
                connection.sync_job(job)
            elif obstacle := _find_obstacle(job, machine, ahead, slots):
                self._state.jobs.advance(job, JobStep.WAIT_FOR_TURN, obstacle)
            else:
                self._dispatch(job, machine, connection)
                if job.session_id:
                    ahead[job.session_id] = job
                else:
                    slots[machine.id] += 1

    def _wait_for_machine(self, job: Job, machine: Machine) -> None:
        jobs = self._state.jobs
        away_s = time.monotonic() - self._state.machines.changed_at[machine.id]
        if job.phase in WAITING_PHASES:
            verb = "start" if machine.state is MachineState.STARTING else "reconnect"
            jobs.advance(job, JobStep.WAIT_FOR_MACHINE, f"Waiting for {machine.name} to {verb}.")
            if self._is_due(job.boot_timeout_s - min(away_s, time.time() - job.created_at)):
                waited = format_duration(job.boot_timeout_s)
                message = f"{machine.name} did not {verb} within {waited}. Check that it is up."
                jobs.end(job, Outcome("machine_lost", message))
        elif job.stop:
            if self._is_due(self._patience.stopping_machine_s - away_s):
                message = f"Cancelled. {machine.name} is offline; the job stops when it is back."
                jobs.end(job, Outcome("cancelled", message))
        elif self._is_due(self._patience.running_machine_s - away_s):
            waited = format_duration(self._patience.running_machine_s)
            message = f"{machine.name} has been offline for {waited}. Check that it is up."
            jobs.end(job, Outcome("machine_lost", message))
        elif self._is_due(self._patience.stopping_machine_s - away_s):
            message = f"{machine.name} is offline. If it is still up, the job goes on there."
            if job.events[-1].message != message:
                jobs.notify(job, message)

    def _dispatch(self, job: Job, machine: Machine, connection: Connection) -> None:
        job.diagnostics_id = machine.diagnostics_id
        job.device = machine.diagnostics.device if machine.diagnostics else None
        if job.needs_amd and not machine.has_amd_gpu:
            self._state.jobs.end(job, Outcome("no_gpu", explain_no_gpu(machine)))
            return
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
            if self._is_due(since + self._patience.kernel_s - time.monotonic()):
                sessions.close(session, "It was closed while this kernel was out of reach.")
        still_open = sessions.open
        for machine in self._state.machines.usable:
            if connection := self._fleet.connection(machine):
                name = machine.name
                connection.sync_sessions({s.id for s in still_open if s.machine_name == name})

    def _is_due(self, seconds_left: float) -> bool:
        if seconds_left > 0:
            self._next_pass_s = min(self._next_pass_s, seconds_left)
        return seconds_left <= 0


def _find_obstacle(
    job: Job, machine: Machine, ahead: dict[str, Job], slots: Counter[str]
) -> str | None:
    if job.session_id:
        other = ahead.get(job.session_id)
        return f"Waiting for {other.id}, which runs in the same session." if other else None
    limit = max(_MIN_SLOTS, machine.diagnostics.cpu_count if machine.diagnostics else 0)
    is_full = slots[machine.id] >= limit
    return f"Waiting for one of the {limit} jobs on {machine.name} to end." if is_full else None
