"""Whose turn it is, among the jobs that wait for a machine or for a session."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from ...model.job import Job
from ...model.lifecycles import WAITING_PHASES
from ...model.machine import Machine
from ..state.jobs import Jobs

# Jobs outside sessions that a machine runs at once: this many, or one for each processor.
_MIN_SLOTS = 4
# Further back, a place is not told, or each start would rewrite every waiting job.
_LAST_TOLD_PLACE = 20


class Queue:
    """Callers take turns, so that one teammate's hundred jobs do not hold up another's one."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._turns = itertools.count(1)
        self._last_turn: Counter[str | None] = Counter()
        self._ahead: dict[str, Job] = {}
        self._slots: Counter[str] = Counter()
        self._places: Counter[str] = Counter()

    def begin_pass(self, jobs: Iterable[Job]) -> list[Job]:
        """Return the jobs in the order in which they are to be served."""
        self._ahead, self._slots, self._places = {}, Counter(), Counter()
        under_way, waiting = [], []
        had: defaultdict[tuple[str, str | None], int] = defaultdict(int)
        for job in jobs:
            if job.phase in WAITING_PHASES:
                waiting.append(job)
            else:
                under_way.append(job)
                had[job.machine_id, job.key_id] += 1
                self._seat(job)

        def rank(job: Job) -> tuple[int, int]:
            had[job.machine_id, job.key_id] += 1
            return had[job.machine_id, job.key_id], self._last_turn[job.key_id]

        return under_way + sorted(waiting, key=rank)

    def take_turn(self, job: Job, machine: Machine) -> str | None:
        """Count the job as started, or else return what it waits for."""
        if job.session_id:
            if other := self._ahead.get(job.session_id):
                return f"Waiting for {other.id}, which runs in the same session."
        elif not job.sweep_id:  # A sweep counts its own slots.
            report = machine.diagnostics
            limit = max(_MIN_SLOTS, report.cpu_count if report else 0)
            if self._slots[machine.id] >= limit:
                return self._wait(job, machine, limit)
        self._last_turn[job.key_id] = next(self._turns)
        self._seat(job)
        return None

    def _wait(self, job: Job, machine: Machine, limit: int) -> str:
        self._places[machine.id] += 1
        place = self._places[machine.id]
        self._jobs.note(job, queue_place=place if place <= _LAST_TOLD_PLACE else None)
        where = f"number {place}" if job.queue_place else f"behind {_LAST_TOLD_PLACE} or more"
        return (
            f"Waiting for one of the {limit} jobs on {machine.name} to end: {where} in the queue."
        )

    def _seat(self, job: Job) -> None:
        if job.session_id:
            self._ahead[job.session_id] = job
        else:
            self._slots[job.machine_id] += 1
