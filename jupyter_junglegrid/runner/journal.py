"""A job's journal: everything it produced, one JSON record a line, kept until it is collected."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .protocol.frames import to_json

_SCAN_BYTES = 1 << 20


class Journal:
    """An append-only file that readers follow by byte offset.

    Nothing is synced to disk: the page cache survives the death of any process, and a machine
    that loses power loses the job too.
    """

    def __init__(self, path: Path, on_growth: Callable[[], None]) -> None:
        self._path = path
        self._on_growth = on_growth
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size_on_disk = os.fstat(self._fd).st_size
        # Holds what a full disk refused, so that the job's end still gets home.
        self._overflow = bytearray()
        self.write_error: OSError | None = None

    @property
    def size(self) -> int:
        return self._size_on_disk + len(self._overflow)

    def append(self, kind: str, /, *, announce: bool = True, **fields: Any) -> None:
        line = to_json({"kind": kind, "time": round(time.time(), 3), **fields}) + b"\n"
        while line and self.write_error is None:
            try:
                written = os.write(self._fd, line)
            except OSError as error:
                self.write_error = error
            else:
                self._size_on_disk += written
                line = line[written:]
        self._overflow += line
        if announce:
            self._on_growth()

    def read(self, offset: int, size: int) -> bytes:
        if offset < self._size_on_disk:
            return os.pread(self._fd, min(size, self._size_on_disk - offset), offset)
        start = offset - self._size_on_disk
        return bytes(self._overflow[start : start + size])

    def repair(self) -> bool:
        """Drop a record that a crash cut short, and tell whether the job had ended."""
        self._size_on_disk = self._line_start(self.size)
        os.ftruncate(self._fd, self._size_on_disk)
        last_record = self._line_start(self.size - 1)
        return self.read(last_record, 32).startswith(b'{"kind":"ended"')

    def delete(self) -> None:
        os.close(self._fd)
        with contextlib.suppress(FileNotFoundError):
            self._path.unlink()

    def _line_start(self, end: int) -> int:
        while end > 0:
            start = max(0, end - _SCAN_BYTES)
            newline = self.read(start, end - start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
            end = start
        return 0
