"""The jobs: every change goes through here, to be stored and told to whoever watches."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack

import msgspec

from ...errors import InvalidRequestError, NotFoundError
from ...model import records
from ...model.demand import Demand
from ...model.diagnostics import Diagnostics
from ...model.job import Artifact, Event, Job, Meter, Outcome, Setup
from ...model.lifecycles import JOB_TRANSITIONS, WAITING_PHASES, JobStep, Phase, advance
from ...model.machine import Machine
from ...model.request import JobRequest
from ...model.save import Kept
from ...model.session import Session
from ...model.sweep import Sweep
from ...model.variables import Fetched
from ...providers.loading import Providers
from ...text.units import format_count
from ..logs.files import JobFiles, RecordFile
from .store import Store

log = logging.getLogger(__name__)

_MAX_EVENTS = 100
_MAX_LISTED_NAMES = 100
NO_ROOM_NOTICE = (
    "This computer's disk is full, so the job's output and results wait on its machine. "
    "They arrive once there is room in JUNGLEGRID_HOME."
)


class Notes(TypedDict, total=False):
    """The fields of a job that no rule ties to another, which ``Jobs.note`` sets."""

    setup: Setup
    demand: Demand
    route_reason: str
    findings: list[dict[str, object]]
    estimated_usd: tuple[float, float]
    fallbacks: list[str]
    queue_place: int | None
    diagnostics_id: str | None
    device: str | None
    meter: Meter | None
    restores: str | None
    journal_offset: int
    runner_started_at: float
    worker_id: str | None
    is_resumed: bool
    is_given_up: bool
    kept: Kept | None
    # Only of a gang: how it will end, once its other ranks have.
    outcome: Outcome


@dataclass(eq=False, repr=False)
class Jobs:
    """Holds those that are unfinished, and finds the others in the store."""

    _home: Path
    _store: Store
    _providers: Providers
    _wake: Callable[[], None]

    def __post_init__(self) -> None:
        self._files = functools.lru_cache(maxsize=64)(functools.partial(JobFiles, self._home))
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        # Called as a job ends, in the transaction that stores its end.
        self.on_end: list[Callable[[Job], None]] = []
        # Oldest first, which is the order of the queue.
        self.unfinished = {job.id: job for job in self._store.unfinished_jobs()}
        self.abandoned: list[Job] = []
        # For each job whose results wait for room on our disk, what its status was before.
        self.short_of_room: dict[str, str] = {}
        # Those whose log or record a loss of power may have set back, until that is made up.
        self.in_doubt: set[str] = set()
        # Those of other machines whose logs may not have reached the disk itself yet.
        self._unsynced: dict[str, Job] = {}
        self.newest, self.search = self._store.newest_jobs, self._store.search_jobs
        self._store.on_undo.append(self._undo)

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

    def add_fetch(
        self,
        job: Job,
        session: Session,
        machine: Machine | None,
        names: list[str],
        request: JobRequest,
        idempotency_key: str | None,
    ) -> None:
        """The request has only those of the ``names`` that its machine is asked for."""
        job.provider, job.machine_name, job.outputs = session.provider, session.machine_name, names
        job.session_id, job.machine_id = session.id, machine.id if machine else ""
        self.add(job, request, idempotency_key)

    def add_trial(
        self,
        job: Job,
        sweep: Sweep,
        trial: int,
        machine: Machine,
        share: float,
        request: JobRequest,
    ) -> None:
        job.sweep_id, job.trial, job.secret_names = sweep.id, trial, sweep.secret_names
        job.demand, job.setup, job.share = sweep.demand, sweep.setup, share
        self.place(job, machine, None, request)
        self.add(job, request, None)

    def add_gang(
        self, gang: Job, ranks: list[Job], request: JobRequest, idempotency_key: str | None
    ) -> None:
        """Add it after its ranks, so that it is the job that `last` stands for."""
        for rank in ranks:
            rank.gang_id, rank.secret_names, rank.fallbacks = gang.id, gang.secret_names, []
            self.save(rank)
        first = ranks[0]
        gang.rank_ids, gang.route_reason = [rank.id for rank in ranks], first.route_reason
        gang.provider, gang.machine_name = first.provider, f"{len(ranks)} nodes"
        gang.setup, gang.demand, gang.findings = first.setup, first.demand, first.findings
        self.add(gang, request, idempotency_key)

    def request_of(self, job: Job) -> JobRequest:
        return self._store.request(job.id)

    def diagnostics_of(self, job: Job) -> Diagnostics | None:
        return self._store.diagnostics(job.diagnostics_id or "")

    def artifact(self, job: Job, number: int) -> Artifact | None:
        return self._store.artifact(job.id, number)

    def list_artifacts(self, job: Job) -> list[Artifact]:
        """Return one version of each file: the newest that has arrived, if any has."""
        by_path: dict[tuple[bool, str], Artifact] = {}
        for artifact in self._store.artifacts(job.id):
            older = by_path.get((artifact.is_output, artifact.path))
            is_better = older is None or older.status != "ready" or artifact.status == "ready"
            if is_better and not artifact.is_value:
                by_path[artifact.is_output, artifact.path] = artifact
        return list(by_path.values())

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
            news = f"{job.id}: {job.phase} -> {phase} on {job.machine_name}"
            # After those who wait for this step, as three of these are a twentieth of a warm cell.
            asyncio.get_running_loop().call_later(0, log.info, news)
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

    def end_gang(self, gang: Job, ranks: list[Job]) -> None:
        first = ranks[0]
        gang.values, gang.received = first.values, first.received
        gang.run_s = max((rank.run_s for rank in ranks if rank.run_s), default=None)
        gang.artifact_revision += 1
        self.end(gang, gang.outcome or first.outcome or Outcome("completed"))

    def start_collecting(self, job: Job, outcome: Outcome) -> None:
        """Settle how the job will end, once its results have arrived."""
        job.outcome = outcome
        results = format_count(job.artifact_count + len(job.values), "result")
        self.advance(job, JobStep.EXIT, f"Collecting {'files' if job.has_saved else results}.")

    def recount_artifacts(self, job: Job) -> None:
        job.artifact_count = len(self.list_artifacts(job))
        job.artifact_revision += 1
        self.save(job)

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

    def report_download(self, job: Job, done_bytes: int, total_bytes: int) -> None:
        job.progress = (done_bytes, total_bytes)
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

    # From here to `save`, a change is part of a larger step, whose end stores the job.

    def note(self, job: Job, **notes: Unpack[Notes]) -> None:
        for name, value in notes.items():
            setattr(job, name, value)

    def place(
        self, job: Job, machine: Machine, session: Session | None, request: JobRequest
    ) -> None:
        job.provider, job.machine_id, job.machine_name = machine.provider, machine.id, machine.name
        job.session_id, job.meter = session.id if session else None, None
        # What a sweep's many trials or an API's client leave is not kept.
        keeps_files = (request.origin or request.recover) and not (job.sweep_id or job.gang_id)
        job.save_key = session.save_key if session else job.id if keeps_files else None
        job.files = session.files if session else request.files or {}
        job.trusts_pickles = self._providers.facts(job.provider).trusts_pickles

    def note_new_attempt(self, job: Job, spent_usd: float) -> None:
        job.attempt, job.earlier_cost_usd = job.attempt + 1, spent_usd
        job.journal_offset, job.runner_started_at = 0, None
        job.log_start = self.files(job).log.end

    def note_changes(self, job: Job, record: records.Changes) -> None:
        self.files(job).write_changes(record.changes)
        job.has_changes = True

    def note_unfetched_files(self, job: Job, sizes: dict[str, int]) -> None:
        self.files(job).add_written(sizes)
        job.has_changes = True

    def note_saved(self, job: Job, record: records.Saved) -> None:
        offered = self.files(job).saved
        offered.repair()
        offered.append([msgspec.json.encode(record.entries)])
        offered.sync()
        job.has_saved = True

    def note_values(self, job: Job, values: dict[str, Fetched]) -> None:
        job.values |= values

    def count_artifact(self, job: Job, *, is_new: bool = True) -> None:
        job.artifact_count += is_new

    def note_exit(self, job: Job, record: records.Ended) -> None:
        job.journal_is_complete = True
        if job.runner_started_at is not None:
            job.run_s = round(max(0.0, record.time - job.runner_started_at), 3)
        job.received, job.failed_lines = record.received[:_MAX_LISTED_NAMES], record.failed_lines
        job.restored = record.restored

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
