"""Keeps what jobs are given, by the hash of its content, so that nothing is stored or sent twice.

A client on the orchestrator's computer writes here itself, which saves a copy of every byte.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import xxhash

from .errors import ConflictError, TooLargeError
from .runner.disk import require_room

FOLDER = "blobs"
_READ_BYTES = 1 << 20
# A blob that was found sound gets a time of change that ends in these nanoseconds.
_SEAL_NS = 314_100
_MILLISECOND_NS = 1_000_000

Pieces = Iterable[bytes | memoryview]


def digest_of(pieces: Pieces) -> str:
    digest = xxhash.xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def read_pieces(path: str | Path) -> Pieces:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(_READ_BYTES):
            yield piece


class Spool:
    """Each API key has its own, since the hash is quick rather than proof against forgery."""

    def __init__(self, home: Path, key_id: str | None = None) -> None:
        self.folder = _folder_of(home, key_id)

    def lacks(self, digests: Iterable[str]) -> list[str]:
        wanted = set(digests)
        if len(wanted) > 1000 and self.folder.exists():
            return list(wanted.difference(os.listdir(self.folder)))
        return [digest for digest in wanted if not os.path.exists(f"{self.folder}/{digest}")]

    def drop_damaged(self, digests: Iterable[str]) -> list[str]:
        """Delete and return those whose content is not what it was.

        A blob is read only if it has been touched, or the computer restarted, since it was last.
        """
        damaged, folder = [], f"{self.folder}/"
        booted_ns = time.time_ns() - time.monotonic_ns()
        for digest in digests:
            with contextlib.suppress(FileNotFoundError):
                if _is_sealed(os.stat(path := folder + digest), booted_ns):
                    continue
                if digest_of(read_pieces(path)) == digest:
                    _seal(path)
                else:
                    damaged.append(digest)
                    os.unlink(path)
        return damaged

    def write(self, digest: str, size: int, pieces: Pieces) -> bool:
        """Store a blob whole. Return False, and store nothing, if it has another digest."""
        draft, actual = None, xxhash.xxh3_128()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            require_room(self.folder, size)
            descriptor, draft = tempfile.mkstemp(".draft", dir=self.folder)
            with os.fdopen(descriptor, "wb") as file:
                for piece in pieces:
                    actual.update(piece)
                    file.write(piece)
            if actual.hexdigest() != digest:
                return False
            self._keep(Path(draft), digest)
        except OSError as error:
            raise self._no_room(error) from None
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft or "")
        return True

    def received_bytes(self, digest: str) -> int:
        try:
            return self._part(digest).stat().st_size
        except OSError:
            return 0

    def append(self, digest: str, size: int, offset: int, piece: bytes) -> None:
        """Add to a blob that comes in pieces. A piece may be repeated, but none left out."""
        if offset > self.received_bytes(digest):
            raise ConflictError(f"A piece of {digest} is missing. Send it again from its start.")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            require_room(self.folder, size - offset)
            self._part(digest).touch(mode=0o600)
            with self._part(digest).open("r+b") as file:
                file.seek(offset)
                file.write(piece)
        except OSError as error:
            self._part(digest).unlink(missing_ok=True)
            raise self._no_room(error) from None

    def complete(self, digest: str) -> bool:
        """Check the pieces that have come; keep them if they are the blob, or else drop them."""
        part = self._part(digest)
        with contextlib.suppress(FileNotFoundError):  # Another client sent the same blob.
            if digest_of(read_pieces(part)) == digest:
                self._keep(part, digest)
            else:
                part.unlink()
        return not self.lacks([digest])

    def _keep(self, draft: Path, digest: str) -> None:
        try:
            draft.replace(self.folder / digest)
        except PermissionError:
            # Windows replaces no file that is being read, and that one has the same content.
            if self.lacks([digest]):
                raise
            draft.unlink()
        else:
            _seal(self.folder / digest)

    def _part(self, digest: str) -> Path:
        return self.folder / f"{digest}.part"

    def _no_room(self, error: OSError) -> TooLargeError:
        return TooLargeError(
            f"The job's files and variables cannot be stored in {self.folder}: {error.strerror}. "
            "Free some disk space, or move JUNGLEGRID_HOME.",
            code="NO_SPACE",
        )


@functools.lru_cache(maxsize=64)  # Each cell asks several times, and paths are slow to make.
def _folder_of(home: Path, key_id: str | None) -> Path:
    return home / FOLDER / (key_id or "owner")


def _seal(path: str | Path) -> None:
    sealed_ns = time.time_ns() // _MILLISECOND_NS * _MILLISECOND_NS + _SEAL_NS
    with contextlib.suppress(OSError):  # It is then only read again.
        os.utime(path, ns=(sealed_ns, sealed_ns))


def _is_sealed(status: os.stat_result, booted_ns: int) -> bool:
    # The last test is for a program that sets the time back after it has written.
    return (
        status.st_mtime_ns % _MILLISECOND_NS == _SEAL_NS
        and status.st_mtime_ns > booted_ns
        and status.st_ctime_ns - status.st_mtime_ns < 5 * _MILLISECOND_NS
    )
