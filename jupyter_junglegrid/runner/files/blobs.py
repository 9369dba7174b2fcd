"""The machine's store of files and values by their digests, so that each comes here once."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from ..job import Job
from ..protocol.frames import PIECE_BYTES
from ..protocol.messages import RunSpec
from .inputs import Wanted, fetch

_KEPT_BYTES = 20 << 30
# A blob that came this recently may be about to be used.
_GRACE_S = 600


class Blobs:
    """Fetches the blobs that the machine lacks."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "blobs"
        # Trials that start together want the same blobs, and one fetches each that is large.
        self._arriving: dict[Path, asyncio.Event] = {}
        # For each owner's variable or file, the last large blob that it had.
        self._latest: dict[tuple[Path, str], Path] = {}

    async def get(
        self,
        job: Job,
        spec: RunSpec,
        sizes: Mapping[str, int],
        title: str,
        names: Mapping[str, str] | None = None,
    ) -> Path:
        """Return a folder that holds these blobs. One with a name may be much like its last."""
        source = spec["blobs"]
        if source["spool"]:
            return Path(source["spool"])
        folder, names = self._folder / str(source["owner"]), names or {}
        lacking = [digest for digest in sizes if _is_lacking(folder / digest, sizes[digest])]
        if lacking:
            await asyncio.to_thread(_prune, folder, sizes)
        while lacking := [d for d in lacking if _is_lacking(folder / d, sizes[d])]:
            ours = [digest for digest in lacking if folder / digest not in self._arriving]
            lacking = [digest for digest in lacking if folder / digest in self._arriving]
            if ours:
                wanted = [self._describe(folder / d, sizes[d], names.get(d, "")) for d in ours]
                await self._fetch(job, wanted, title)
            else:
                await job.unless_stopped(self._arriving[folder / lacking[0]].wait())
        for digest, name in names.items():
            if sizes[digest] > PIECE_BYTES:
                self._latest[folder, name] = folder / digest
        return folder

    def _describe(self, path: Path, size: int, name: str) -> Wanted:
        if size <= PIECE_BYTES:
            return Wanted(path.name, size, path)
        remnant, latest = path.with_suffix(".part"), self._latest.get((path.parent, name))
        older = [copy for copy in (remnant, latest) if copy and copy.exists()]
        return Wanted(path.name, size, path, older, remnant)

    async def _fetch(self, job: Job, wanted: list[Wanted], title: str) -> None:
        is_over = asyncio.Event()
        large = [blob.path for blob in wanted if blob.size > PIECE_BYTES]
        self._arriving.update(dict.fromkeys(large, is_over))
        try:
            await fetch(job, wanted, title)
        finally:
            for path in large:
                del self._arriving[path]
            is_over.set()


def _is_lacking(path: Path, size: int) -> bool:
    """Blobs are not synced to disk, so a loss of power can leave one short."""
    try:
        return path.stat().st_size < size
    except OSError:
        return True


def _prune(folder: Path, needed: Mapping[str, int]) -> None:
    """Drop the oldest blobs beyond the limit, which is lower on a disk that is nearly full."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        disk = os.statvfs(folder)
        room = min(_KEPT_BYTES, disk.f_bavail * disk.f_frsize - 2 * sum(needed.values()))
        found = [(e.stat().st_mtime, e.stat().st_size, e.name) for e in entries]
        for arrived_at, size, name in sorted(found, reverse=True):
            room -= size
            if room < 0 and name not in needed and time.time() - arrived_at > _GRACE_S:
                (folder / name).unlink()
