"""Measures and trims streams of text as a notebook will show them."""

from __future__ import annotations

import json
from collections import deque
from typing import Generic, TypeVar

from .plain_text import strip_ansi

# What one cell of a notebook holds at most.
HEAD_CHARS = 256 << 10
TAIL_CHARS = 64 << 10
MAX_DISPLAYS = 1000
MAX_DISPLAY_BYTES = 64 << 20

Shown = TypeVar("Shown")


def drop_overwritten(text: str) -> str:
    """Drop what a later carriage return covers, such as the old frames of a progress bar."""
    if "\r" not in text:
        return text
    return "\n".join(line[max(0, line.rstrip("\r").rfind("\r")) :] for line in text.split("\n"))


class Budget:
    """Counts the characters that stay in a cell; a line that is redrawn counts once."""

    def __init__(self, chars: int) -> None:
        self._left = chars
        self._open_line = 0

    def take(self, text: str) -> tuple[str, str]:
        """Split text into what still fits, in whole lines if it can be, and the rest."""
        if text.startswith("\r") and not text.startswith("\r\n"):
            self._open_line = 0
        room = max(0, self._left - self._open_line)
        if len(text) > room:
            cut = text.rfind("\n", 0, room) + 1 or room
            return text[:cut], text[cut:]
        closed, newline, opened = text.rpartition("\n")
        if newline:
            self._left -= self._open_line + len(closed) + 1
            self._open_line = 0
        self._open_line = len(opened) + (0 if "\r" in opened else self._open_line)
        return text, ""


class Tail:
    """Keeps the end of the output, and counts what falls off its start."""

    def __init__(self, max_chars: int) -> None:
        self.pieces: deque[tuple[str, str]] = deque()
        self.dropped_lines = 0
        self.dropped_chars = 0
        self._max_chars = max_chars
        self._chars = 0

    def add(self, stream: str, text: str) -> None:
        if self.pieces and self.pieces[-1][0] == stream:
            earlier = self.pieces.pop()[1]
            self._chars -= len(earlier)
            start = earlier.rfind("\n") + 1
            text = earlier[:start] + drop_overwritten(earlier[start:] + text)
        self.pieces.append((stream, text))
        self._chars += len(text)
        while (excess := self._chars - self._max_chars) > 0:
            stream, oldest = self.pieces.popleft()
            cut = oldest.find("\n", excess - 1, len(oldest) - 1) + 1 or min(excess, len(oldest))
            self.dropped_lines += oldest.count("\n", 0, cut)
            self.dropped_chars += cut
            self._chars -= cut
            if oldest[cut:]:
                self.pieces.appendleft((stream, oldest[cut:]))

    def last_lines(self, count: int, max_chars: int) -> str:
        """Return the end as plain text, for a place that cannot interpret escapes."""
        text = ""
        for _, piece in reversed(self.pieces):
            if len(text := piece[-max_chars:] + text) >= max_chars:
                break
        lines = drop_overwritten(strip_ansi(text[-max_chars:])).replace("\r", "").splitlines()
        return "\n".join(lines[-count:])


class CellRoom(Generic[Shown]):
    """Says what one cell still has room for, and keeps the end of what did not fit."""

    def __init__(self) -> None:
        self.tail: Tail | None = None
        self.omitted_displays = 0
        self.last_omitted: Shown | None = None
        self._budget = Budget(HEAD_CHARS)
        self._displays = self._display_bytes = 0

    def fit_text(self, stream: str, text: str) -> str:
        """Return the start of the text that fits. The rest goes to the tail."""
        fitting, rest = ("", text) if self.tail else self._budget.take(text)
        if rest:
            self.tail = self.tail or Tail(TAIL_CHARS)
            self.tail.add(stream, rest)
        return fitting

    def fit_display(self, display: Shown, data: object) -> bool:
        self._displays += 1
        self._display_bytes += len(json.dumps(data))
        fits = self._displays <= MAX_DISPLAYS and self._display_bytes <= MAX_DISPLAY_BYTES
        if not fits:
            self.omitted_displays, self.last_omitted = self.omitted_displays + 1, display
        return fits
