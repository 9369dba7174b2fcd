"""Which spooled blobs a request needs, and which are no longer needed by any."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...errors import ConflictError, InvalidRequestError
from ...model.job import Job
from ...model.paths import is_contained_path
from ...model.request import JobRequest
from ...model.variables import Digest, Size
from ...spool import FOLDER, Spool

_MAX_MANIFEST_BYTES = 64 << 20
# A client may be about to submit what it has just spooled.
_GRACE_S = 600
_SPARE_BYTES = 2 << 30
_SPARE_S = 7 * 86_400


class _Entry(NamedTuple):
    path: str
    digest: Digest
    size: Size
    is_executable: bool
    # Of a file that the machine fetches from a bucket, and that is not here.
    url: str | None = None


class Blobs:
    """The orchestrator's view of the spool."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._listed_in = functools.lru_cache(maxsize=32)(self._read_manifest)
        self._whole_manifests: set[tuple[str | None, str]] = set()
        self._last_checked: tuple[str | None, dict[str, str]] = (None, {})

    def spool(self, key_id: str | None) -> Spool:
        return Spool(self._home, key_id)

    def size_of(self, digest: str, key_id: str | None) -> int:
        try:
            return os.path.getsize(f"{self.spool(key_id).folder}/{digest}")
        except OSError:
            return 1  # The runner then finds it short, and fails the job with the reason.

    def needed_by(self, job: Job, request: JobRequest) -> set[str]:
        return request.value_blobs | self.of_manifests(job.files.values(), job.key_id)

    def of_manifests(self, manifests: Iterable[str], key_id: str | None) -> set[str]:
        found = set(manifests)
        for manifest in list(found):
            with contextlib.suppress(OSError):
                found |= self._listed_in(key_id, manifest)
        return found

    def check(self, request: JobRequest, key_id: str | None) -> None:
        """Refuse a request whose files or variables are not all here."""
        manifests = {(key_id, digest) for digest in (request.files or {}).values()}
        unchecked = (digest for _, digest in manifests - self._whole_manifests)
        self.require(request.value_blobs | self.of_manifests(unchecked, key_id), key_id)
        self._whole_manifests |= manifests

    def are_sound(self, job: Job, request: JobRequest) -> bool:
        """Check what a job is about to be given, and delete any of it that is damaged."""
        # A session that has just been given these files does not read them again.
        is_repeat = job.session_id and self._last_checked == (job.session_id, job.files)
        manifests, spool = () if is_repeat else job.files.values(), self.spool(job.key_id)
        if spool.drop_damaged({*request.value_blobs, *manifests}) or spool.drop_damaged(
            self.of_manifests(manifests, job.key_id)
        ):
            self._whole_manifests = set()
            return False
        self._last_checked = (job.session_id, dict(job.files))
        return True

    def require(self, digests: Iterable[str], key_id: str | None) -> None:
        if self.spool(key_id).lacks(digests):
            raise ConflictError(
                "Some of the job's files or variables are not stored here, or no longer. "
                "Run its cell or command again.",
                code="BLOBS_MISSING",
            )

    def find_spare(self, needed: set[str]) -> list[Path]:
        """Of the blobs that nothing needs, return all but the newest few."""
        spare, kept_bytes, now = [], 0, time.time()
        for changed_at, size, path in sorted(self._list_all(), reverse=True):
            if path.name in needed or now - changed_at < _GRACE_S:
                continue
            kept_bytes += size
            if kept_bytes > _SPARE_BYTES or now - changed_at > _SPARE_S:
                spare.append(path)
        return spare

    def delete(self, paths: Iterable[Path]) -> None:
        self._whole_manifests = set()
        for path in paths:
            path.unlink(missing_ok=True)

    def _list_all(self) -> Iterator[tuple[float, int, Path]]:
        for path in (self._home / FOLDER).glob("*/*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                yield status.st_mtime, status.st_size, path

    def _read_manifest(self, key_id: str | None, digest: str) -> frozenset[str]:
        with (self.spool(key_id).folder / digest).open("rb") as file:
            text = file.read(_MAX_MANIFEST_BYTES)
        try:
            entries = msgspec.json.decode(text, type=list[_Entry])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidRequestError(f"`files` names what is no manifest: {error}.") from None
        for entry in entries:
            if not is_contained_path(entry.path):
                raise InvalidRequestError(
                    f"The file {entry.path[:200]!r} has no safe place in a workspace. Rename it."
                )
        return frozenset(entry.digest for entry in entries if entry.url is None)
