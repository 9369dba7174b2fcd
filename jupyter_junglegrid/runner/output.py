"""Reads a process's stdout or stderr and hands it on as text, in few pieces and without delay."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import fcntl
import os
from collections.abc import Callable

_PIPE_BYTES = 1 << 20
_F_SETPIPE_SZ = 1031  # Python 3.9's fcntl has no name for it.
_REST_S = 0.005
_RECORD_CHARS = 64 << 10


class OutputPipe:
    """One captured stream.

    The first write is passed on at once. Then the pipe rests for 5 ms, during which a flood
    gathers in the kernel instead of waking us for every line.
    """

    def __init__(self, deliver: Callable[[str], None]) -> None:
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._partial_line = ""
        self._rest: asyncio.TimerHandle | None = None
        self._fd, self.write_fd = os.pipe()
        os.set_blocking(self._fd, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._fd, _F_SETPIPE_SZ, _PIPE_BYTES)
        self._loop.add_reader(self._fd, self._poll)

    def drain(self) -> None:
        """Deliver everything that was written so far."""
        text, self._partial_line = self._partial_line + self._read(), ""
        self._deliver_in_pieces(text)

    def close(self) -> None:
        self.drain()
        self._deliver_in_pieces(self._decoder.decode(b"", final=True))
        if self._rest:
            self._rest.cancel()
        self._loop.remove_reader(self._fd)
        os.close(self._fd)
        os.close(self.write_fd)

    def _poll(self) -> None:
        fresh = self._read()
        text, self._partial_line = self._partial_line + fresh, ""
        # print() writes its text and its newline apart, so a line's start waits one rest.
        if "\n" in fresh or len(text) == len(fresh):
            cut = text.rfind("\n") + 1
            text, self._partial_line = text[:cut], text[cut:]
        self._deliver_in_pieces(text)
        if fresh:
            self._loop.remove_reader(self._fd)
            self._rest = self._loop.call_later(_REST_S, self._poll)
        else:
            self._loop.add_reader(self._fd, self._poll)

    def _read(self) -> str:
        # We keep the write end open, so the pipe never reports its end and never spins the loop.
        try:
            return self._decoder.decode(os.read(self._fd, _PIPE_BYTES))
        except BlockingIOError:
            return ""

    def _deliver_in_pieces(self, text: str) -> None:
        for start in range(0, len(text), _RECORD_CHARS):
            self._deliver(text[start : start + _RECORD_CHARS])
