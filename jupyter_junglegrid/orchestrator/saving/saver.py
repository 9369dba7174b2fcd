"""Starts the jobs that save a machine's sessions, and holds its release until they are done."""

from __future__ import annotations

import time
from collections.abc import Callable

from ...errors import ConflictError
from ...model.job import Job, Outcome
from ...model.machine import Machine
from ...model.request import JobRequest
from ...model.save import Holding, name_some
from ...model.security.tokens import new_id
from ..deadlines import Deadlines
from ..state.jobs import Jobs
from ..state.sessions import Sessions

_NO_ROOM = "This computer's disk was full until the time for saving ran out."
_ADVICE = "If time ran out, raise JUNGLEGRID_SAVE_TIMEOUT, or run `%junglegrid save` beforehand."


class Saver:
    """A save is a job that no list shows, so it is queued, journalled and collected as any is."""

    def __init__(
        self,
        jobs: Jobs,
        sessions: Sessions,
        deadlines: Deadlines,
        wake: Callable[[], None],
        adopt: Callable[[Job], None],
    ) -> None:
        self._jobs = jobs
        self._sessions = sessions
        self._wake = wake
        self._deadlines = deadlines
        # For each machine that is being saved for its release: until when, and by which jobs.
        self._releases: dict[str, tuple[float, list[Job]]] = {}
        jobs.on_end.append(adopt)

    def save_now(self, machine: Machine, key: str | None) -> Job:
        if key not in machine.holdings or key is None:
            raise ConflictError(f"No session has run on {machine.name}, so it has nothing to save.")
        return self._start(machine, key, machine.holdings[key])

    def hold_sessions(self, machine: Machine) -> None:
        """Keep their processes alive, although they are about to be closed to new cells."""
        for session in self._sessions.open:
            # One that still waits for an earlier machine's save has run nothing on this one.
            if session.machine_name == machine.name and not session.saving_on:
                session.saving_on = machine.id

    def finish(self, machine: Machine, limit_s: float, *, is_online: bool = True) -> str | None:
        """Save the machine. Return None while that goes on, and then what to tell the user."""
        if machine.id not in self._releases:
            holdings = machine.holdings if limit_s > 0 and machine.diagnostics else {}
            for job in self._jobs.on_machine(machine):  # From before a restart.
                self._stop(job, "It was started again.")
            jobs = [self._start(machine, *each) for each in holdings.items()]
            self._releases[machine.id] = time.monotonic() + limit_s, jobs
        deadline, jobs = self._releases[machine.id]
        # Offline, we could not release it anyway. With no limit, the user has stopped waiting.
        if not is_online or limit_s <= 0:
            deadline = time.monotonic() + limit_s
            self._releases[machine.id] = deadline, jobs
        if not all(job.has_ended for job in jobs):
            if not self._deadlines.due_or_schedule(deadline - time.monotonic()):
                return None
            for job in jobs:
                is_full = job.id in self._jobs.short_of_room
                self._stop(job, _NO_ROOM if is_full else "The time for saving ran out.")
        del self._releases[machine.id]
        machine.saved = [news for job in jobs if (news := self._report(job, machine))]
        return "".join(f" {news}" for news in machine.saved)

    def is_overdue(self, machine: Machine) -> bool:
        deadline, jobs = self._releases.get(machine.id, (0, []))
        return time.monotonic() >= deadline and not all(job.has_ended for job in jobs)

    def call_off(self, machine: Machine) -> None:
        """The machine is wanted after all."""
        for job in self._releases.pop(machine.id, (0, []))[1]:
            self._stop(job, "Its machine was needed again.")

    def _start(self, machine: Machine, key: str, holding: Holding) -> Job:
        now, session = time.time(), self._sessions.get(holding.session_id)
        is_here = session and (
            session.machine_name == machine.name or session.saving_on == machine.id
        )
        job = Job(
            id=new_id("job"),
            name="save",
            workload_type="batch",
            key_id=holding.key_id,
            created_at=now,
            updated_at=now,
            provider=machine.provider,
            machine_id=machine.id,
            machine_name=machine.name,
            session_id=holding.session_id if is_here else None,
            boot_timeout_s=3600,
            is_fetch=True,
            is_save=True,
            save_key=key,
        )
        self._jobs.add(job, JobRequest(name="save", code=""), None)
        self._wake()
        return job

    def _stop(self, job: Job, cause: str) -> None:
        if job.is_save:
            self._jobs.abandon(job, Outcome("timed_out", cause))

    def _report(self, job: Job, machine: Machine) -> str:
        kept, cause = job.kept, job.status_message
        if kept is None and job.status == "completed":
            session = self._sessions.get(job.session_id)
            if not (session and session.variables and job.worker_id is None):
                return ""
            cause = "Its process had ended, or its runner is an older version."
        if kept is None:
            machine.losses.append(f"Nothing of a session on {machine.name} was saved. {cause}")
            return machine.losses[-1]
        if kept.missed:
            advice = cause if cause == _NO_ROOM else _ADVICE
            machine.losses.append(f"Lost with {machine.name}: {name_some(kept.missed)}. {advice}")
        session = self._sessions.get(job.session_id)
        name = session.name if session and len(machine.holdings) > 1 else None
        return f"Session {name}: " * bool(name) + str(kept) + f" {cause}" * (cause == _NO_ROOM)
