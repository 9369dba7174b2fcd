"""Files cross a link in pieces, which the end that wants them asks for. Both ends use this module.

Two things spare a round trip or a piece. Small files are sent unasked, along with a job or its
results. And whoever asks names the digest of that piece in an older copy, which may still do.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Union

from .frames import PIECE_BYTES

# How much of one job's files is sent unasked, each way.
UNASKED_BYTES = 1 << 20
_LEAST_COST_BYTES = 1 << 10
_PIECES_AHEAD = 1024
# Where a link is not paced, all else travels behind what has been asked for.
_BYTES_AHEAD = 2 << 20
_PACED_BYTES_AHEAD = 8 << 20

# A result's number, an upload's place in the job's inputs, or a blob's digest.
Number = Union[int, str]
# Asks for the piece at an offset, unless it has this digest.
Ask = Callable[[Number, int, "str | None"], None]


class Answer(NamedTuple):
    """A piece, or else the digest that the asker named, if the piece has that."""

    body: bytes
    same_as: str | None = None


def answer_from(path: Path, offset: int, unless: str | None = None) -> Answer:
    """A file that cannot be read gives a short answer, which the asker takes as its loss."""
    piece = _read(path, offset, PIECE_BYTES)
    return Answer(b"", unless) if unless and _digest(piece) == unless else Answer(piece)


class Allowance:
    """What may yet go unasked for one job."""

    def __init__(self) -> None:
        self._left_bytes = UNASKED_BYTES

    def spend(self, size: int) -> bool:
        cost = max(size, _LEAST_COST_BYTES)
        if not 0 < size <= PIECE_BYTES or cost > self._left_bytes:
            return False
        self._left_bytes -= cost
        return True

    def read(self, path: Path) -> bytes:
        """Return the whole file if it may go, and otherwise nothing."""
        with contextlib.suppress(OSError):
            if self._left_bytes >= _LEAST_COST_BYTES and self.spend(size := path.stat().st_size):
                return _read(path, 0, size)
        return b""


class _Asked(NamedTuple):
    number: Number
    offset: int
    size: int
    older: bytes
    digest: str | None
    arrival: asyncio.Future[bytes]


class Inbox:
    """One job's pieces: those that are awaited, and those that came unasked."""

    def __init__(self) -> None:
        self._ask: Ask = lambda number, offset, unless: None
        self._most_bytes = _BYTES_AHEAD
        self._awaited: dict[tuple[Number, int], _Asked] = {}
        self._unasked: dict[Number, bytes] = {}
        self._downloads: deque[Download] = deque()
        self._bytes_ahead = self._pieces_ahead = 0

    def attach(self, ask: Ask, *, is_paced: bool) -> None:
        """Ask over a new link, starting with what the last one left unanswered."""
        self._ask, self._most_bytes = ask, _PACED_BYTES_AHEAD if is_paced else _BYTES_AHEAD
        for asked in self._awaited.values():
            ask(asked.number, asked.offset, asked.digest)

    def download(
        self, number: Number, size: int, start: int = 0, older: Sequence[Path] = ()
    ) -> Download:
        """Queue a file. Once any is being read, the pieces of those in the queue are asked for."""
        self._downloads.append(Download(self, number, range(start, size, PIECE_BYTES), older))
        return self._downloads[-1]

    def deliver(self, number: Number, offset: int, answer: Answer) -> bool:
        """Tell whether this answer was awaited."""
        asked = self._awaited.get((number, offset))
        if asked is None or answer.same_as not in (None, asked.digest):
            return False
        del self._awaited[number, offset]
        if not asked.arrival.done():
            asked.arrival.set_result(asked.older if answer.same_as else answer.body)
        return True

    def keep(self, number: Number, content: bytes) -> None:
        """Take a small file that came unasked."""
        if (number, 0) in self._awaited:
            self.deliver(number, 0, Answer(content))
        else:
            self._unasked[number] = content

    def ask_ahead(self) -> None:
        while self._downloads and (
            self._bytes_ahead < self._most_bytes and self._pieces_ahead < _PIECES_AHEAD
        ):
            if not self._downloads[0].ask_for_more():
                self._downloads.popleft()

    def expect(self, number: Number, offset: int, size: int, older: bytes) -> _Asked:
        arrival: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        asked = _Asked(number, offset, size, older, _digest(older) if older else None, arrival)
        self._bytes_ahead += size
        self._pieces_ahead += 1
        if offset == 0 and number in self._unasked:
            arrival.set_result(self._unasked.pop(number))
        else:
            self._awaited[number, offset] = asked
            self._ask(number, offset, asked.digest)
        return asked

    def release(self, asked: _Asked) -> None:
        self._awaited.pop((asked.number, asked.offset), None)
        self._bytes_ahead -= asked.size
        self._pieces_ahead -= 1


class Download:
    """One file's pieces, in order."""

    def __init__(self, inbox: Inbox, number: Number, offsets: range, older: Sequence[Path]) -> None:
        self._inbox = inbox
        self._number = number
        self._offsets = offsets
        self._older = older
        self._asked: deque[_Asked] = deque()

    def ask_for_more(self) -> bool:
        if not self._offsets:
            return False
        offset, size = self._offsets[0], min(PIECE_BYTES, self._offsets.stop - self._offsets[0])
        self._offsets = range(offset + size, self._offsets.stop, PIECE_BYTES)
        copies = (_read(path, offset, size) for path in self._older)
        older = next((piece for piece in copies if len(piece) == size), b"")
        self._asked.append(self._inbox.expect(self._number, offset, size, older))
        return True

    def next(self) -> asyncio.Future[bytes]:
        """Return the next piece's arrival. One is always asked for, so no file waits on another."""
        if not self._asked:
            self.ask_for_more()
        self._inbox.ask_ahead()
        return self._asked[0].arrival

    def take(self) -> bytes | None:
        """Return the piece that has arrived, or None if the other end no longer has all of it."""
        asked = self._asked.popleft()
        self._inbox.release(asked)
        piece = asked.arrival.result()
        return piece if len(piece) == asked.size else None

    def close(self) -> None:
        self._offsets = range(0)
        while self._asked:
            self._inbox.release(self._asked.pop())


def _read(path: Path, offset: int, size: int) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
    return b""


def _digest(piece: bytes) -> str:
    return hashlib.sha256(piece).hexdigest()[:32]
