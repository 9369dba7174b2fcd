"""Puts a job's large inputs in the bucket while its machine boots, for that one and later ones."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import ConflictError
from ...model.job import Job
from ...model.machine import Machine
from ...runner.disk import checksum_of, content_name
from ...runner.protocol import messages
from ...runner.protocol.frames import PIECE_BYTES
from ...settings import Settings
from ...text.units import format_bytes
from ..protocol.restoring import describe_restore
from ..state.state import State
from ..tasks import Tasks
from .folder import Folder

# Smaller ones are quicker over the link, and to a machine that is up, so are many more.
_LEAST_BYTES = PIECE_BYTES
_LEAST_WARM_BYTES = 8 << 20
# Their URLs have to fit in the job's frame.
_MAX_OBJECTS = 2000
_AT_ONCE = 3

# The paths and sizes of some files, by a name for each.
_Files = dict[str, tuple[Path, int]]


@dataclass
class _Work:
    machine_id: str
    left_bytes: int = 0
    is_done: bool = False
    # The threads cannot be cancelled, so they look at this.
    is_over: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False, repr=False)
class Staging:
    """A failure here costs only time, since the link can carry everything."""

    _state: State
    _tasks: Tasks

    def __post_init__(self) -> None:
        self._work: dict[str, _Work] = {}
        # For each machine, the inputs that an earlier job brought there.
        self._seen: dict[str, set[str]] = {}
        # So that machines which boot together do not send the same file.
        self._uploading = asyncio.Lock()
        self._state.jobs.on_end.append(self._drop)

    def wait_for_inputs(self, job: Job, machine: Machine, settings: Settings) -> str | None:
        """Start on the job's inputs, and say what it waits for until they are there."""
        work = self._work.get(job.id)
        if work is None or work.machine_id != machine.id:
            self._drop(job)
            work = self._work[job.id] = _Work(machine.id)
            is_booting = machine.diagnostics is None
            files = self._choose(job, machine, _LEAST_BYTES if is_booting else _LEAST_WARM_BYTES)
            work.is_done = not files
            if files:
                self._tasks.spawn(self._stage(job, work, settings, files, may_upload=is_booting))
        if work.is_done:
            return None
        left = f" ({format_bytes(work.left_bytes)} to go)" if work.left_bytes > 0 else ""
        return f"Putting its inputs in the bucket{left}."

    def _choose(self, job: Job, machine: Machine, least_bytes: int) -> _Files:
        self._seen = {k: v for k, v in self._seen.items() if k in self._state.machines.unreleased}
        large = [
            (size, number, path)
            for number, path in self._list_new(
                job, machine, self._seen.setdefault(machine.id, set())
            )
            if path.exists() and (size := path.stat().st_size) > least_bytes
        ]
        return {number: (path, size) for size, number, path in sorted(large)[-_MAX_OBJECTS:]}

    def _list_new(self, job: Job, machine: Machine, seen: set[str]) -> Iterator[tuple[str, Path]]:
        state, spool = self._state, self._state.blobs.spool(job.key_id).folder
        for number, upload in enumerate(job.inputs):
            yield str(number), state.home / upload.source
        digests = state.blobs.of_manifests(set(job.files.values()) - seen, job.key_id)
        for digest in (digests | state.store.request(job.id).value_blobs) - seen:
            seen.add(digest)
            yield digest, spool / digest
        try:
            restore = describe_restore(job, machine, state)
        except ConflictError:  # The job is about to fail, and to say why.
            return
        for entry in (*restore["files"], *restore["variables"]) if restore else ():
            if (name := content_name(entry["sha256"])) not in seen:
                seen.add(name)
                yield name, state.saves.folder(job.key_id) / name

    async def _stage(
        self, job: Job, work: _Work, settings: Settings, files: _Files, *, may_upload: bool
    ) -> None:
        sources: dict[str, messages.Staged] = {}
        try:
            folder = await asyncio.to_thread(Folder, settings, self._state.home)
            # Each API key has its own, so that none can learn what another has sent.
            prefix = f"inputs/{job.key_id or 'owner'}/"
            sums = await asyncio.to_thread(lambda: {n: checksum_of(files[n][0]) for n in files})
            async with self._uploading if may_upload else contextlib.nullcontext():
                there = await asyncio.to_thread(folder.sizes, prefix)
                due = {prefix + sums[n]: files[n] for n in files if prefix + sums[n] not in there}
                if may_upload:
                    await _upload(folder, due, work)
            for number, sha256 in sums.items():
                if may_upload or prefix + sha256 in there:
                    sources[number] = {"url": folder.sign_get(prefix + sha256), "sha256": sha256}
        except OSError as error:
            if not work.is_over.is_set():
                self._state.jobs.notify(job, f"The inputs go straight to the machine. {error}")
        finally:
            if not work.is_over.is_set():
                self._state.staged[job.id] = sources
            work.is_done = True
            work.is_over.set()
            self._state.wake()

    def _drop(self, job: Job) -> None:
        self._state.staged.pop(job.id, None)
        if work := self._work.pop(job.id, None):
            work.is_over.set()


async def _upload(folder: Folder, due: _Files, work: _Work) -> None:
    def count(size: int) -> None:
        if work.is_over.is_set():
            raise OSError("The job no longer waits for it.")
        work.left_bytes -= size

    async def upload_each(names: Iterator[str]) -> None:
        for name in names:
            count(0)
            await asyncio.to_thread(folder.upload, name, due[name][0], count)

    work.left_bytes, queue = sum(size for _, size in due.values()), iter(due)
    await asyncio.gather(*(upload_each(queue) for _ in range(_AT_ONCE)))
