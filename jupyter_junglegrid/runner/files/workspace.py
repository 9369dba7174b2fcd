"""The folder that a job runs in, and the files that it leaves there to be sent back.

Those are all under ``artifacts/``, and what its ``--output`` paths match.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import hashlib
import math
import os
import re
import signal
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from ..disk import NO_ROOM, require_room
from ..job import Job
from ..protocol.frames import ARTIFACTS, MAX_ARTIFACTS
from ..protocol.messages import RunSpec, Saved
from .output_paths import fixed_start, is_output
from .synced_files import OWN_FOLDER, SyncedFiles
from .waiting import WaitingFiles

_COPY_BYTES = 1 << 20
# A file is sent in mid-job once it has stood still from one look to the next.
_LOOK_INTERVAL_S = 1.0
# These are of use before they are whole, so they are also sent while they grow.
_LOG = re.compile(r"\.(log|out|err|txt|csv|tsv|jsonl|ndjson)$|\btfevents\b[^/]*$", re.IGNORECASE)
# Each copy is the whole log, so a long one is sent more seldom.
_LOG_BYTES_PER_S = 100_000
_MAX_NAMED = 10

Version = tuple[int, int, int]


class Workspace:
    """One session's or job's working folder."""

    def __init__(self, path: Path, synced: SyncedFiles, waiting: WaitingFiles) -> None:
        self.path = path
        self._synced = synced
        self._waiting = waiting
        self._artifacts = path / "artifacts"
        self._outputs: list[str] = []
        self._is_fetch = False
        self._links: dict[str, Version] = {}
        self._told_links: dict[str, Version] = {}
        # What each artifact held when it was last read, and when the running job began.
        self._checksums: dict[str, tuple[Version, str]] = {}
        self._bases: dict[str, str] = {}
        self._given: set[str] = set()
        self._sent_at: dict[str, float] = {}
        self.prepare()
        # Earlier sessions sent what is here already.
        self._sent = self._scan()
        # The running job's artifacts, and the number under which each was last announced.
        self._announced: dict[str, int] = {}

    def prepare(self) -> None:
        if not os.path.lexists(self._artifacts):
            self._artifacts.mkdir(parents=True, exist_ok=True)

    async def note_start(self) -> None:
        """Note what the job starts from, since it may replace only that without a kept copy."""
        if self._has_entries():
            self._bases = await asyncio.to_thread(self._read_artifacts)
        self._bases |= dict.fromkeys(self._given, "")
        self._given = set()

    def note_restored(self, file: Saved) -> None:
        """The running job counts as having started from it."""
        if (name := file["path"]).startswith(ARTIFACTS):
            version = _version(os.lstat(self.path / name))
            self._checksums[name], self._bases[name] = (version, file["sha256"]), file["sha256"]
            if not is_output(name, self._outputs):
                self._sent[name] = version

    def note_given(self, file: Saved) -> None:
        """The job may name it only to write it anew, so what it replaces is kept."""
        self.note_restored(file)
        self._given.add(file["path"])

    @contextlib.asynccontextmanager
    async def sending_artifacts(self, job: Job, spec: RunSpec) -> AsyncIterator[None]:
        """Announce artifacts as they settle, and on leaving, all that are new or changed."""
        self._outputs, self._is_fetch = spec.get("output_paths") or [], bool(spec.get("fetch"))
        # An artifact that is asked for by name goes again, as after a download was stopped.
        if asked := [path for path in self._outputs if f"{path}/".startswith(ARTIFACTS)]:
            self._sent = {name: v for name, v in self._sent.items() if not is_output(name, asked)}
        has_ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        watchers: list[asyncio.Future[None]] = []
        # Started late, so that a short cell pays nothing for it.
        timer = asyncio.get_running_loop().call_later(
            _LOOK_INTERVAL_S / 2,
            lambda: watchers.append(asyncio.ensure_future(self._watch(job, has_ended))),
        )
        try:
            yield
        finally:
            timer.cancel()
            has_ended.set_result(None)
            for watcher in watchers:
                await watcher
            if self._announced or self._outputs or self._has_entries():
                found = await asyncio.to_thread(self._scan)
                await self._send_all(job, found)
                self._warn_of_missing(job, [*found, *self._announce_waiting(job)])
                self._warn_of_links(job)
            self._announced, self._bases, self._sent_at = {}, {}, {}
            self._outputs = []
            # The notebook may have lost or changed its copy by the time that it asks again.
            self._sent = {name: v for name, v in self._sent.items() if name.startswith(ARTIFACTS)}

    def _announce_waiting(self, job: Job) -> list[str]:
        """The orchestrator finds these among its saves, by their checksums."""
        files = [
            file for name, file in self._waiting.files.items() if is_output(name, self._outputs)
        ]
        for file in files:
            facts = {"size": file["size"], "sha256": file["sha256"], **_place_of(file["path"])}
            base = file["sha256"] if file["path"].startswith(ARTIFACTS) else None
            job.record("artifact", number=next(job.numbers), base=base, **facts)
        return [file["path"] for file in files]

    def _warn_of_missing(self, job: Job, found: list[str]) -> None:
        for pattern in self._outputs:
            if not any(is_output(name, [pattern]) for name in found):
                message = f"--output {pattern}: the job left no such file. Check the path."
                job.record("notice", level="warning", message=message)

    def _warn_of_links(self, job: Job) -> None:
        new = sorted(name for name, v in self._links.items() if self._told_links.get(name) != v)
        self._told_links.update(self._links)
        if new:
            more = f" and {len(new) - _MAX_NAMED:,} more" if new[_MAX_NAMED:] else ""
            message = (
                f"Links are not sent back: {', '.join(new[:_MAX_NAMED])}{more}. "
                "To have what one points to, copy that in its place."
            )
            job.record("notice", level="warning", message=message)

    async def _watch(self, job: Job, has_ended: asyncio.Future[None]) -> None:
        before: dict[str, Version] = {}
        while not has_ended.done():
            found = await asyncio.to_thread(self._scan)
            for name in self._changed(found):
                # One copy at a time waits for the orchestrator, however long that is away.
                copy = job.outbox / str(self._announced.get(name))
                is_waiting = copy.exists() and not _is_parcelled(job, copy)
                is_due = before.get(name) == found[name] or self._is_growing_log(name, found[name])
                if is_due and self._has_place(name) and not is_waiting:
                    with contextlib.suppress(OSError):  # The job's end tries again.
                        await self._send(job, name, found[name], is_final=False)
            if not self._changed(found):
                self._withdraw_deleted(job, found)
            before = found
            await asyncio.wait([has_ended], timeout=_LOOK_INTERVAL_S)

    async def _send_all(self, job: Job, found: dict[str, Version]) -> None:
        changed = self._changed(found)
        for name in changed:
            try:
                if self._has_place(name):
                    await self._send(job, name, found[name], is_final=True)
            except OSError as error:
                message = f"{name} could not be read: {error.strerror}."
                job.record("notice", level="warning", message=message)
        if not self._changed(found):  # Or else what it deleted may be the best that there is.
            self._withdraw_deleted(job, found)
        if left_out := sum(not self._has_place(name) for name in changed):
            message = (
                f"The job left {len(self._announced) + left_out:,} artifacts, and only the first "
                f"{MAX_ARTIFACTS:,} are sent. Pack them into an archive; they are in "
                f"{self.path}."
            )
            job.record("notice", level="warning", message=message)

    async def _send(self, job: Job, name: str, version: Version, *, is_final: bool) -> None:
        source, number = self.path / name, next(job.numbers)
        copy = job.outbox / str(number)
        is_log = self._is_growing_log(name, version)
        if not (is_final or is_log) and _is_being_written(source):
            return
        size, sha256 = await asyncio.to_thread(_snapshot, source, copy, may_link=is_final)
        if not is_final and not (
            size >= version[1] if is_log else _version(source.lstat()) == version
        ):
            copy.unlink()
            return
        if not is_final and _is_parcelled(
            job, older := job.outbox / str(self._announced.get(name))
        ):
            # Nobody has fetched it, and the bucket keeps it until it has the new one.
            job.record("withdrawn", **_place_of(name))
            older.unlink()
        base = self._bases.get(name, "") if name.startswith(ARTIFACTS) else None
        job.record(
            "artifact", number=number, size=size, sha256=sha256, base=base, **_place_of(name)
        )
        self._sent[name], self._announced[name] = version, number
        self._checksums[name], self._sent_at[name] = (version, sha256), time.monotonic()

    def _is_growing_log(self, name: str, version: Version) -> bool:
        """Tell whether it is a log that has grown, and is due to be sent again."""
        sent_bytes = self._sent[name][1] if name in self._announced else 0
        due_at = self._sent_at.get(name, -math.inf) + version[1] / _LOG_BYTES_PER_S
        return version[1] > sent_bytes and time.monotonic() > due_at and bool(_LOG.search(name))

    def _read_artifacts(self) -> dict[str, str]:
        known, self._checksums = self._checksums, {}
        for name, version in self._scan().items():
            if name in known and known[name][0] == version:
                self._checksums[name] = known[name]
            elif name.startswith(ARTIFACTS):
                with contextlib.suppress(OSError):
                    self._checksums[name] = (
                        version,
                        _checksum(self.path / name, Path(os.devnull))[1],
                    )
        return {name: sha256 for name, (_, sha256) in self._checksums.items()}

    def _withdraw_deleted(self, job: Job, found: dict[str, Version]) -> None:
        for name in self._announced.keys() - found.keys():
            del self._announced[name], self._sent[name]
            job.record("withdrawn", **_place_of(name))

    def _changed(self, found: dict[str, Version]) -> list[str]:
        changed = (name for name, version in found.items() if self._sent.get(name) != version)
        return sorted(n for n in changed if not self._synced.is_old_artifact(n, found[n][2]))

    def _has_place(self, name: str) -> bool:
        return name in self._announced or len(self._announced) < MAX_ARTIFACTS

    def _has_entries(self) -> bool:
        try:
            with os.scandir(self._artifacts) as entries:
                return any(entries)
        except OSError:
            return False

    def _scan(self) -> dict[str, Version]:
        """Map each regular file to its version. Links are not followed out of the folder."""
        found: dict[str, Version] = {}
        links: dict[str, Version] = {}
        # A fetch leaves artifacts to the next job, whose cell saves them.
        starts = [*([] if self._is_fetch else [ARTIFACTS]), *map(fixed_start, self._outputs)]
        root, folders = f"{self.path}/", []
        for start in starts:
            path = os.path.normpath(root + start)
            if os.path.realpath(path) != os.path.normpath(f"{os.path.realpath(root)}/{start}"):
                if os.path.islink(path):
                    links[start] = _version(os.lstat(path))
                continue
            if os.path.isfile(path):
                found[start] = _version(os.stat(path))
            else:
                folders.append(path)
        # Not os.walk, which recurses before Python 3.12.
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    name = entry.path[len(root) :]
                    if entry.is_dir(follow_symlinks=False):
                        folders += [] if name == OWN_FOLDER else [entry.path]
                    elif (entry.is_symlink() or entry.is_file()) and (
                        name.startswith(ARTIFACTS) or is_output(name, self._outputs)
                    ):
                        with contextlib.suppress(OSError):
                            version = _version(entry.stat(follow_symlinks=False))
                            (links if entry.is_symlink() else found)[name] = version
        self._links = links
        return found


def _is_parcelled(job: Job, copy: Path) -> bool:
    return (
        copy.name in job.parcelled
        and copy.exists()
        and job.parcelled[copy.name] == copy.stat().st_size
    )


def _place_of(name: str) -> dict[str, object]:
    if name.startswith(ARTIFACTS):
        return {"path": name[len(ARTIFACTS) :]}
    return {"path": name, "is_output": True}


def _version(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that any process has open for writing."""
    if sys.platform != "linux":
        return False
    with path.open("rb") as file:
        try:
            # The usual signal for a broken lease would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _snapshot(source: Path, copy: Path, *, may_link: bool) -> tuple[int, str]:
    """Freeze a file, so that its checksum holds whatever the session writes next."""
    copy.parent.mkdir(exist_ok=True)
    try:
        require_room(copy.parent, source.stat().st_size)
        return _checksum(source, copy)
    except OSError as error:
        copy.unlink(missing_ok=True)
        if error.errno not in NO_ROOM or not may_link:
            raise
    os.link(source, copy)
    return _checksum(copy, Path(os.devnull))


def _checksum(source: Path, copy: Path) -> tuple[int, str]:
    digest, size = hashlib.sha256(), 0
    with source.open("rb") as reader, copy.open("wb") as writer:
        while piece := reader.read(_COPY_BYTES):
            digest.update(piece)
            writer.write(piece)
            size += len(piece)
    return size, digest.hexdigest()
