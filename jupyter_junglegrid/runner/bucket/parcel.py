"""A copy in the bucket of what the orchestrator has yet to collect: journals and outboxes.

A presigned URL names one object, and nobody knows beforehand what files there will be. So the
parcel has a fixed number of slots, which hold runs of those files, and an index that says which.
"""

from __future__ import annotations

import asyncio
import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..job import Job
from ..protocol.frames import to_json
from . import presigned
from .layout import FORMAT, JOURNAL, SLOTS

# Each slot of an upload is larger than the last, so one that is cut short has saved small things.
_FIRST_SLOT_BYTES = 16 << 20
_LAST_SLOT_BYTES = 4 << 30
_READ_BYTES = 1 << 20

# A slot, an offset in it, and a size.
Extent = tuple[int, int, int]


class _Run(NamedTuple):
    job: str
    name: str
    read: Callable[[int, int], bytes]
    start: int
    end: int


class Parcel:
    """Journals and results only ever grow, so each upload adds what is new."""

    def __init__(self, is_called_off: Callable[[], bool]) -> None:
        self._is_called_off = is_called_off
        self._files: dict[str, dict[str, list[Extent]]] = {}
        # For each workspace's folder, the job that saved it, and when.
        self._saves: dict[str, tuple[str, float]] = {}
        # The slots that the bucket's index may name. An earlier process may have filled any.
        self._named: set[int] | None = None
        self._last_slot = -1

    @property
    def free_slots(self) -> int:
        return SLOTS - len(self._named or ())

    @property
    def _filled_slots(self) -> set[int]:
        return {e[0] for files in self._files.values() for each in files.values() for e in each}

    async def add(
        self, urls: list[str], jobs: Mapping[str, Job], saves: Mapping[str, tuple[Job, float]]
    ) -> None:
        """Bring the parcel up to date, or raise OSError. The last URL is the index's."""
        if self._named is None:
            await self._write_index(urls, jobs)
        self._saves.update({folder: (job.id, at) for folder, (job, at) in saves.items()})
        everything = [*jobs.values(), *(job for job, _ in saves.values())]
        sizes = {job.id: _measure(job) for job in everything}
        runs = [run for job in everything for run in self._find_new(job, sizes[job.id])]
        # A running job's new checkpoint must be all there before its journal withdraws the last.
        is_piecemeal = all(job.ended for job in everything)
        due = deque(sorted(runs, key=lambda run: (run.name != JOURNAL, run.end - run.start)))
        limit_bytes = _FIRST_SLOT_BYTES
        while due:
            await self._fill_slot(urls, _take(due, limit_bytes))
            limit_bytes = min(4 * limit_bytes, _LAST_SLOT_BYTES)
            if due and is_piecemeal:
                await self._write_index(urls, jobs)
        for job_id, present in sizes.items():
            files = self._files.get(job_id, {})
            self._files[job_id] = {name: files[name] for name in present if name in files}
        await self._write_index(urls, jobs)
        for job in everything:
            job.parcelled = sizes[job.id]

    def _find_new(self, job: Job, sizes: Mapping[str, int]) -> Iterator[_Run]:
        for name, size in sizes.items():
            read: Callable[[int, int], bytes] = job.journal.read
            if name != JOURNAL:
                read = functools.partial(_read, job.outbox / name)
            start = sum(extent[2] for extent in self._files.get(job.id, {}).get(name, ()))
            if size > start:
                yield _Run(job.id, name, read, start, size)

    async def _fill_slot(self, urls: list[str], runs: list[_Run]) -> None:
        # In rotation, since a request that was given up on may still land.
        after_last = ((self._last_slot + step) % SLOTS for step in range(1, SLOTS + 1))
        taken = self._filled_slots | (self._named or set())
        slot = next((slot for slot in after_last if slot not in taken), None)
        if slot is None:
            raise OSError("the parcel is full")
        self._last_slot, offset = slot, 0
        size = sum(run.end - run.start for run in runs)
        await asyncio.to_thread(presigned.put, urls[slot], size, self._read_all(runs))
        for run in runs:
            extents = self._files.setdefault(run.job, {}).setdefault(run.name, [])
            extents.append((slot, offset, run.end - run.start))
            offset += run.end - run.start

    def _read_all(self, runs: list[_Run]) -> Iterator[bytes]:
        for run in runs:
            offset = run.start
            while offset < run.end:
                if self._is_called_off():
                    raise OSError("the orchestrator is back")
                if not (piece := run.read(offset, min(_READ_BYTES, run.end - offset))):
                    raise OSError(f"a file of {run.job} has shrunk")
                offset += len(piece)
                yield piece

    async def _write_index(self, urls: list[str], jobs: Mapping[str, Job]) -> None:
        wanted = {*jobs, *(job_id for job_id, _ in self._saves.values())}
        self._files = {job_id: files for job_id, files in self._files.items() if job_id in wanted}
        slots = self._filled_slots
        if self._named is not None:  # If this fails, the bucket may have either index.
            self._named |= slots
        index = to_json({"format": FORMAT, "files": self._files, "saves": self._saves})
        await asyncio.to_thread(presigned.put, urls[-1], len(index), [index])
        self._named = slots


def _measure(job: Job) -> dict[str, int]:
    results = job.outbox.iterdir() if job.outbox.exists() else ()
    return {JOURNAL: job.journal.size, **{path.name: path.stat().st_size for path in results}}


def _take(due: deque[_Run], limit_bytes: int) -> list[_Run]:
    taken = []
    while due and limit_bytes:
        run = due.popleft()
        if (cut := run.start + limit_bytes) < run.end:
            due.appendleft(run._replace(start=cut))
            run = run._replace(end=cut)
        taken.append(run)
        limit_bytes -= run.end - run.start
    return taken


def _read(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), size, offset)
