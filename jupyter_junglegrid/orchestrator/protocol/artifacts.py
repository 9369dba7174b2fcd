"""Fetches a job's artifacts and values from its runner as they appear, and checks them."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ...model.job import Artifact, Job, Outcome
from ...runner.disk import NO_ROOM, checksum_of, require_room
from ...runner.protocol.pieces import Download, Inbox
from ..logs.files import sync_file
from ..state.jobs import Jobs
from ..state.store import Store
from .cargo import Cargo
from .journal_reader import JournalReader

ROOM_CHECK_S = 1.0
_FILES_AT_ONCE = 8
_PROGRESS_INTERVAL_S = 0.25


class Collector:
    """Cancelling its work loses no progress."""

    def __init__(
        self,
        job: Job,
        store: Store,
        jobs: Jobs,
        inbox: Inbox,
        cargo: Cargo,
        confirm: Callable[[list[int]], None],
        local_runner: Path | None,
    ) -> None:
        """``local_runner`` is the runner's folder, if that is on this computer."""
        self._job = job
        self._store = store
        self._jobs = jobs
        self._files = jobs.files(job)
        self._inbox = inbox
        self._cargo = cargo
        self._queued: dict[int, Download] = {}
        self._confirm = confirm
        self._local_runner = local_runner
        self._is_here = local_runner is not None
        self._no_room: OSError | None = None
        self._done_bytes = self._total_bytes = 0
        self._next_report = time.monotonic() + _PROGRESS_INTERVAL_S

    async def keep_up(self, reader: JournalReader, on_no_room: Callable[[Exception], None]) -> None:
        """Fetch all that has been announced, and end the job if that is all there will be."""
        while True:  # At least once, since the last try may have failed halfway.
            reader.has_news = False
            try:
                await self._fetch_pending()
                if not reader.has_news:
                    self._jobs.note_room(self._job)
                    if reader.is_complete:
                        self._end_job()
                    return
            except (OSError, sqlite3.Error) as error:
                if isinstance(error, OSError) and error.errno not in NO_ROOM:
                    raise
                if self._job.status == "cancelled":  # The user has given the wait up.
                    return
                on_no_room(error)
                await asyncio.sleep(ROOM_CHECK_S)

    async def _fetch_pending(self) -> None:
        """Fetch what there is room for, and then raise OSError if there was none for some."""
        self._no_room = None
        artifacts = self._store.artifacts(self._job.id)
        # What failed in mid-job gets another try at the end.
        due = ("pending", "failed") if self._job.journal_is_complete else ("pending",)
        pending = [a for a in artifacts if a.status in due and not a.is_withdrawn]
        self._done_bytes, self._total_bytes = 0, sum(a.size_bytes for a in pending)
        pending.sort(key=lambda artifact: artifact.size_bytes)
        queue = iter(pending)
        # Their pieces are asked for together, so that many files take few round trips.
        if not self._is_here:
            fresh = (a for a in pending if not self._has_part_of(a))
            self._queued = {artifact.number: self._queue(artifact, 0) for artifact in fresh}
        try:
            async with asyncio.TaskGroup() as group:  # One's fault stops the others too.
                for _ in pending[:_FILES_AT_ONCE]:
                    group.create_task(self._fetch_each(queue))
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        finally:
            while self._queued:
                self._queued.popitem()[1].close()
        artifacts = self._store.artifacts(self._job.id)
        self._confirm([a.number for a in artifacts if a.status == "ready" or a.is_withdrawn])
        self._drop_replaced(artifacts)
        if self._no_room:
            raise self._no_room

    def _end_job(self) -> None:
        job = self._job
        outcome = job.outcome or Outcome("completed")
        is_whole = all(a.status == "ready" for a in self._store.artifacts(job.id))
        if outcome.reason == "completed" and not is_whole:
            message = "The job's code finished, but a result did not arrive. Run the job again."
            outcome = Outcome("artifact_lost", message, outcome.exit_code)
        self._jobs.end(job, outcome)

    def _drop_replaced(self, artifacts: list[Artifact]) -> None:
        """Only now, so that an old checkpoint is kept until the one that follows it is here."""
        job, store = self._job, self._store
        replaced: set[tuple[bool, bool, str]] = set()
        is_all_here = True
        with store.transaction():
            for artifact in reversed(artifacts):
                identity = (artifact.is_value, artifact.is_output, artifact.path)
                is_spare = artifact.is_withdrawn and (is_all_here or artifact.status != "ready")
                # No value replaces another, though a saved file and a variable may share a name.
                if (identity in replaced and not artifact.is_value) or is_spare:
                    store.delete_artifact(job.id, artifact.number)
                    # Windows deletes no file that is being read. It then goes with the job.
                    with contextlib.suppress(PermissionError):
                        self._files.artifact(artifact.number).unlink(missing_ok=True)
                elif artifact.status == "ready":
                    replaced.add(identity)
                else:
                    is_all_here = False
            self._jobs.recount_artifacts(job)

    async def _fetch_each(self, artifacts: Iterator[Artifact]) -> None:
        store = self._store
        for artifact in artifacts:
            path = self._files.artifact(artifact.number)
            try:
                problem = await self._fetch(artifact, path)
            except asyncio.CancelledError:
                if self._job.is_given_up:
                    self._cargo.note_remnant(self._job, artifact, path)
                raise
            except OSError as error:
                if error.errno in NO_ROOM:
                    self._no_room = error
                    continue
                problem = f"it could not be stored here ({error.strerror})"
            # Read again, since the job may have withdrawn it meanwhile.
            stored = store.artifact(self._job.id, artifact.number) or artifact
            stored.status = "failed" if problem else "ready"
            store.save_artifact(self._job.id, stored)
            if not (problem or self._is_here):
                self._cargo.note_result(self._job, artifact, path)
            if problem:
                path.unlink(missing_ok=True)
                name = artifact.path if artifact.is_value else f"artifacts/{artifact.path}"
                self._jobs.notify(self._job, f"{name} did not arrive: {problem}.")

    async def _fetch(self, artifact: Artifact, path: Path) -> str | None:
        """Return what went wrong, if anything did."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_resumed = path.exists()
        if self._local_runner:
            self._link_from(self._local_runner, artifact, path)
        if not await self._download(artifact, path):
            return "the runner no longer has all of it"
        if artifact.sha256 and await asyncio.to_thread(checksum_of, path) != artifact.sha256:
            path.unlink()
            # A loss of power may have damaged the part that was here.
            return (
                await self._fetch(artifact, path) if is_resumed else "its checksum does not match"
            )
        if not self._is_here:
            await asyncio.to_thread(sync_file, path)  # The runner is about to delete its copy.
        return None

    def _has_part_of(self, artifact: Artifact) -> bool:
        """Take the last copy if it has the same checksum. It is checked as a resumed one is."""
        path = self._files.artifact(artifact.number)
        if same := self._cargo.same_copy(self._job, artifact):
            with contextlib.suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if same.stat().st_size == artifact.size_bytes:
                    os.link(same, path)
        return path.exists()

    def _link_from(self, runner: Path, artifact: Artifact, path: Path) -> None:
        outbox = runner / "jobs" / f"{self._job.id}.artifacts"
        source = outbox / str(artifact.number)
        with contextlib.suppress(OSError):
            # With a second name it is the job's own file, which may yet change.
            if (status := source.lstat()).st_nlink == 1 and status.st_size == artifact.size_bytes:
                os.link(source, path)

    def _queue(self, artifact: Artifact, start: int) -> Download:
        older = self._cargo.older_copies(self._job, artifact)
        return self._inbox.download(artifact.number, artifact.size_bytes, start, older)

    async def _download(self, artifact: Artifact, path: Path) -> bool:
        with path.open("ab") as file:
            download = self._queued.pop(artifact.number, None) or self._queue(artifact, file.tell())
            with contextlib.closing(download):
                require_room(path.parent, artifact.size_bytes - file.tell())
                self._count(file.tell())
                while file.tell() < artifact.size_bytes:
                    await download.next()
                    if (piece := download.take()) is None:
                        return False
                    self._count(file.write(piece))
        return True

    def _count(self, arrived_bytes: int) -> None:
        self._done_bytes += arrived_bytes
        if self._job.journal_is_complete and time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + _PROGRESS_INTERVAL_S
            self._jobs.report_download(self._job, self._done_bytes, self._total_bytes)
