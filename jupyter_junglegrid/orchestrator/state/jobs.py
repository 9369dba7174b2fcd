"""The jobs: every change goes through here, to be stored and told to whoever watches."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import InvalidRequestError, NotFoundError
from ...model.diagnostics import Diagnostics
from ...model.job import Artifact, Event, Job, Outcome
from ...model.lifecycles import JOB_TRANSITIONS, WAITING_PHASES, JobStep, Phase, advance
from ...model.machine import Machine
from ...model.request import JobRequest
from ...providers.loading import Providers
from ..logs.files import JobFiles, RecordFile
from .store import Store

log = logging.getLogger(__name__)

_MAX_EVENTS = 100
NO_ROOM_NOTICE = (
    "This computer's disk is full, so the job's output and results wait on its machine. "
    "They arrive once there is room in JUNGLEGRID_HOME."
)


class Jobs:
    """Holds those that are unfinished, and finds the others in the store."""

    def __init__(
        self, home: Path, store: Store, providers: Providers, wake: Callable[[], None]
    ) -> None:
        self._files = functools.lru_cache(maxsize=64)(functools.partial(JobFiles, home))
        self._store = store
        self._wake = wake
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        # Called as a job ends, in the transaction that stores its end.
        self.on_end: list[Callable[[Job], None]] = []
        # Oldest first, which is the order of the queue.
        self.unfinished = {job.id: job for job in store.unfinished_jobs()}
        self.abandoned: list[Job] = []
        # For each job whose results wait for room on our disk, what its status was before.
        self.short_of_room: dict[str, str] = {}
        # Those whose log or record a loss of power may have set back, until that is made up.
        self.in_doubt: set[str] = set()
        # Those of other machines whose logs may not have reached the disk itself yet.
        self._unsynced: dict[str, Job] = {}
        self._providers = providers
        store.on_undo.append(self._undo)

    def files(self, job: Job) -> JobFiles:
        return self._files(job.id)

    def on_machine(self, machine: Machine) -> list[Job]:
        return [job for job in self.unfinished.values() if job.machine_id == machine.id]

    def get(self, job_id: str) -> Job | None:
        return self.unfinished.get(job_id) or self._store.job(job_id)

    def find(self, reference: str, key_id: str | None = None) -> Job:
        """Return the job that an id, a unique prefix of one, or ``last`` stands for.

        With a ``key_id``, other callers' jobs do not exist.
        """
        if reference in self.unfinished and key_id in (None, self.unfinished[reference].key_id):
            return self.unfinished[reference]
        if reference == "last":
            found = [job for _, job in self._store.newest_jobs(1, key_id=key_id)]
        else:
            found = self._store.jobs_with_prefix("job_" + reference.removeprefix("job_"), 2, key_id)
        if not found:
            raise NotFoundError(f"There is no job {reference!r}. `junglegrid jobs` lists them.")
        if len(found) > 1:
            raise InvalidRequestError(
                f"Several jobs start with {reference!r}. Give more of the id."
            )
        return self.unfinished.get(found[0].id, found[0])

    def add(self, job: Job, request: JobRequest, idempotency_key: str | None) -> None:
        job.status_message = f"Queued for {job.machine_name}."
        job.events.append(Event("phase", job.created_at, job.phase, job.status_message))
        job.trusts_pickles = self._providers.facts(job.provider).trusts_pickles
        self._store.add_job(job, request, idempotency_key)
        self.unfinished[job.id] = job

    def newest(self, limit: int, **filters: Any) -> list[tuple[int, Job]]:
        return self._store.newest_jobs(limit, **filters)

    def search(
        self, text: str, statuses: Sequence[str], limit: int, before: int | None
    ) -> list[tuple[int, Job]]:
        return self._store.search_jobs(text, statuses, limit, before)

    def request_of(self, job: Job) -> JobRequest:
        return self._store.request(job.id)

    def diagnostics_of(self, job: Job) -> Diagnostics | None:
        return self._store.diagnostics(job.diagnostics_id or "")

    def artifact(self, job: Job, number: int) -> Artifact | None:
        return self._store.artifact(job.id, number)

    def drop_values(self, job: Job) -> None:
        """Free the disk of values that their notebook has taken."""
        if job.has_ended and job.is_fetch:
            self.files(job).delete()
            self._store.delete_job(job)
            return
        self.files(job).delete_changes()
        for fetched in job.values.values():
            if job.has_ended and fetched.number is not None:
                self._store.delete_artifact(job.id, fetched.number)
                self.files(job).artifact(fetched.number).unlink(missing_ok=True)
                fetched.number, fetched.problem = None, "its cell took it, and no copy was kept"
        self.save(job)

    def advance(self, job: Job, step: JobStep, message: str) -> None:
        phase = advance(JOB_TRANSITIONS, job.phase, step)
        if phase is not job.phase:
            log.info("%s: %s -> %s on %s", job.id, job.phase, phase, job.machine_name)
            job.phase, job.progress = phase, None
            level = "error" if job.status == "failed" else "info"
            job.events.append(Event("phase", time.time(), phase, message, level))
        elif phase not in WAITING_PHASES or message == job.status_message:
            return
        job.status_message = message
        with self._store.transaction():
            self._store.changing(job)
            if job.has_ended:
                del self.unfinished[job.id]
                self.short_of_room.pop(job.id, None)
                if not self._providers.facts(job.provider).is_this_computer:
                    self._unsynced[job.id] = job
                self._wake()
                for listener in self.on_end:
                    listener(job)
            self.save(job)

    def end(self, job: Job, outcome: Outcome) -> None:
        if not job.has_ended:
            job.outcome = outcome
            self.advance(job, JobStep.END, outcome.message)

    def abandon(self, job: Job, outcome: Outcome) -> None:
        """End a job now, and leave its runner to be told."""
        if not job.has_ended:
            self.end(job, outcome)
            self.abandoned.append(job)

    def cancel(
        self,
        job: Job,
        message: str,
        *,
        force: bool = False,
        reason: str = "cancelled",
        key: str | None = None,
    ) -> None:
        """Stop a job. A second request kills it, as Ctrl-C would, unless it has the same key."""
        if job.has_ended or (key and key == job.stop_key):
            return
        job.stop_key = key
        job.stop = "kill" if force or job.stop else "interrupt"
        if not job.stop_message:
            job.stop_reason, job.stop_message = reason, message
        if job.phase in WAITING_PHASES:
            job.outcome = Outcome(reason, message)
            self.advance(job, JobStep.CANCEL, message)
        elif job.phase is Phase.COLLECTING and job.stop == "kill":
            self.end(job, Outcome("cancelled", "Cancelled before every artifact had arrived."))
        else:
            self.advance(job, JobStep.CANCEL, "Stopping.")
            self.save(job)
            self._wake()

    def report_progress(self, job: Job, message: str, progress: tuple[int, int] | None) -> None:
        if job.phase is Phase.STARTING:
            job.status_message, job.progress = message, progress
            self.announce(job)

    def notify(
        self, job: Job, message: str, level: str = "warning", url: str | None = None
    ) -> None:
        """Tell the user something, in the cell and in the job's events."""
        if len(job.events) < _MAX_EVENTS:
            job.events.append(Event("notice", time.time(), job.phase, message, level, url))
            self.save(job)

    def note_no_room(self, job: Job, error: Exception) -> None:
        if job.has_ended:
            return
        if job.id not in self.short_of_room:
            log.warning("%s waits for room: %s", job.id, error)
            self.short_of_room[job.id] = job.status_message
        if all(event.message != NO_ROOM_NOTICE for event in job.events):
            with contextlib.suppress(sqlite3.Error):  # The status needs no disk.
                self.notify(job, NO_ROOM_NOTICE)
        job.status_message = NO_ROOM_NOTICE
        self.announce(job)

    def note_room(self, job: Job) -> None:
        if (status := self.short_of_room.pop(job.id, "")) and job.status_message == NO_ROOM_NOTICE:
            job.status_message = status
            self.announce(job)

    async def sync_to_disk(self, *others: Job) -> None:
        """Make ended jobs survive a loss of power, before the only other copy is deleted."""
        jobs = [*self._unsynced.values(), *others]
        logs = [self.files(job).log for job in jobs]
        await asyncio.to_thread(_sync_all, logs)
        self._store.flush_to_disk()
        for job in jobs:
            self._unsynced.pop(job.id, None)

    def save(self, job: Job) -> None:
        job.updated_at = time.time()
        self._store.save_job(job)
        self.announce(job)

    def _undo(self, record: object, is_stored: bool) -> None:
        if not isinstance(record, Job):
            return
        if not is_stored or record.has_ended:
            self.unfinished.pop(record.id, None)
        elif record.id not in self.unfinished:
            jobs = sorted([*self.unfinished.values(), record], key=lambda job: job.created_at)
            self.unfinished.clear()
            self.unfinished.update({job.id: job for job in jobs})

    def announce(self, job: Job) -> None:
        for watcher in self._watchers.get(job.id, ()):
            watcher.set()

    @contextlib.contextmanager
    def watch(self, job: Job, changed: asyncio.Event) -> Iterator[None]:
        """Set ``changed`` whenever the job, its log or its readings change."""
        self._watchers[job.id].add(changed)
        try:
            yield
        finally:
            self._watchers[job.id].discard(changed)
            if not self._watchers[job.id]:
                del self._watchers[job.id]


def _sync_all(logs: list[RecordFile]) -> None:
    for each in logs:
        with contextlib.suppress(FileNotFoundError):  # A fetch is deleted once it is taken.
            each.sync()
