"""The folder that a job runs in, and the files that it leaves under ``artifacts/``."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import stat
from pathlib import Path

from .frames import MAX_ARTIFACTS
from .job import Job

_COPY_BYTES = 1 << 20


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._artifacts = path / "artifacts"
        self.prepare()
        # Earlier sessions sent what is here already.
        self._sent = self._scan()

    def prepare(self) -> None:
        if not os.path.lexists(self._artifacts):
            self._artifacts.mkdir(parents=True, exist_ok=True)

    async def collect_artifacts(self, job: Job) -> None:
        """Put each new or changed file in the job's outbox, and announce it in the journal."""
        if not self._has_entries():
            return
        found = await asyncio.to_thread(self._scan)
        changed = sorted(name for name, version in found.items() if self._sent.get(name) != version)
        if len(changed) > MAX_ARTIFACTS:
            message = (
                f"The job left {len(changed):,} artifacts, and only the first {MAX_ARTIFACTS:,} "
                f"are sent. Pack them into an archive; they are in {self._artifacts}."
            )
            job.record("notice", level="warning", message=message)
        for number, name in enumerate(changed[:MAX_ARTIFACTS]):
            copy = job.outbox / str(number)
            try:
                size, sha256 = await asyncio.to_thread(_snapshot, self._artifacts / name, copy)
            except OSError as error:
                message = f"artifacts/{name} could not be read: {error.strerror}."
                job.record("notice", level="warning", message=message)
            else:
                job.record("artifact", number=number, path=name, size=size, sha256=sha256)
                self._sent[name] = found[name]

    def _has_entries(self) -> bool:
        try:
            with os.scandir(self._artifacts) as entries:
                return any(entries)
        except OSError:
            return False

    def _scan(self) -> dict[str, tuple[int, int, int]]:
        """Map each regular file to its version. Links are not followed out of the folder."""
        found = {}
        for folder, _, names in os.walk(self._artifacts):
            for name in names:
                path = Path(folder, name)
                try:
                    status = path.lstat()
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode):
                    version = (status.st_ino, status.st_size, status.st_mtime_ns)
                    found[path.relative_to(self._artifacts).as_posix()] = version
        return found


def _snapshot(source: Path, copy: Path) -> tuple[int, str]:
    """Freeze a file, so that its checksum holds whatever the session writes next."""
    copy.parent.mkdir(exist_ok=True)
    try:
        return _checksum(source, copy)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
    copy.unlink(missing_ok=True)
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
