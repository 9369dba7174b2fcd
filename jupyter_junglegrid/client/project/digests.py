"""Hashes files, and remembers each hash for as long as the file's status stays the same."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import secrets
import time
from pathlib import Path
from typing import NamedTuple

import xxhash

_READ_BYTES = 1 << 20
_MAX_REMEMBERED = 200_000
_SECOND_NS = 1_000_000_000
_PRIVATE_KEY = re.compile(
    rb'\s*-----BEGIN [A-Z ]*PRIVATE KEY|\s*\{.*"private_key": *"-----BEGIN ', re.DOTALL
)


class Content(NamedTuple):
    """What one reading of a file found."""

    size: int
    digest: str
    is_private_key: bool


_Known = dict[str, tuple[tuple[int, int, int, int], Content]]


class Digests:
    """A cache of files' digests, kept on disk between runs."""

    def __init__(self, cache_folder: Path, root: str) -> None:
        self._file = cache_folder / f"{xxhash.xxh3_64_hexdigest(os.fsencode(root))}.json"
        self._has_news = False

    @functools.cached_property
    def _known(self) -> _Known:
        import msgspec  # noqa: PLC0415 - a cell that names no file does without it

        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_Known)
        except (OSError, ValueError):
            return {}

    def read(self, path: str, source: str, status: os.stat_result) -> Content:
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        known = self._known.get(path)
        if known and known[0] == version:
            return known[1]
        is_settled = _is_settled(status.st_mtime_ns) and _is_settled(status.st_ctime_ns)
        content = _hash(source)
        if is_settled and content.size == status.st_size:
            self._known.pop(path, None)
            self._known[path] = version, content
            self._has_news = True
        return content

    def save(self) -> None:
        """Keep what was learnt for other processes. Failing to only costs them time."""
        if not self._has_news:
            return
        import msgspec  # noqa: PLC0415

        self._has_news = False
        for oldest in list(self._known)[:-_MAX_REMEMBERED]:
            del self._known[oldest]
        partial = self._file.with_suffix(f".{secrets.token_hex(4)}")
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                partial.write_bytes(msgspec.json.encode(self._known))
                partial.replace(self._file)
            finally:
                partial.unlink(missing_ok=True)


def holds_private_key(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(_PRIVATE_KEY.match(file.read(1024)))
    return False


def _is_settled(stamp_ns: int) -> bool:
    """Tell whether the file system's clock has moved on, so that another write would show."""
    # FAT counts in steps of two seconds; the others that keep fractions tick within 16 ms.
    tick_ns = 2 * _SECOND_NS if stamp_ns % _SECOND_NS == 0 else _SECOND_NS // 20
    return abs(time.time_ns() - stamp_ns) > tick_ns


def _hash(source: str) -> Content:
    digest, size, is_key = xxhash.xxh3_128(), 0, False
    with open(source, "rb", buffering=0) as file:
        while piece := file.read(_READ_BYTES):
            is_key = is_key or (size == 0 and bool(_PRIVATE_KEY.match(piece, 0, 1024)))
            digest.update(piece)
            size += len(piece)
    return Content(size, digest.hexdigest(), is_key)
