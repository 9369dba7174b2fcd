"""Keeps the state of a worker's widgets, in memory alone, for kernels to catch up with.

Each change has a number, so a kernel gets only the newest value of what it has not seen, however
fast the worker writes and however long its link was cut.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .protocol.widget_messages import WidgetMessage

_REMEMBERED_CLOSED = 10_000
_KEPT_CUSTOM_BYTES = 32 << 20


class _Value(NamedTuple):
    version: int
    content: object
    is_echo: bool


class Widgets:
    """The models of one worker."""

    def __init__(self) -> None:
        self.version = 0
        self.on_change: set[Callable[[], None]] = set()
        self._states: dict[str, dict[str, _Value]] = {}
        self._past_passwords: set[str] = set()
        # Every model's last change, in that order. One that has no state was closed.
        self._changed: dict[str, int] = {}
        self._customs: deque[tuple[int, int, WidgetMessage]] = deque()
        self._custom_bytes = 0

    def take(self, message: WidgetMessage, size: int) -> None:
        self.version += 1
        model = message["id"]
        if "custom" in message:
            self._customs.append((self.version, size, message))
            self._custom_bytes += size
            while self._custom_bytes > _KEPT_CUSTOM_BYTES:
                self._custom_bytes -= self._customs.popleft()[1]
        else:
            self._changed.pop(model, None)
            self._changed[model] = self.version
            state = self._states.setdefault(model, {})
            before, is_echo = _password_in(state), bool(message.get("is_echo"))
            for key, content in message.get("state", {}).items():
                state[key] = _Value(self.version, content, is_echo)
            now = "" if message.get("is_closed") else _password_in(state)
            # A login form empties its field. Keeping each keystroke would mask ordinary words.
            if before and not (now and (now.startswith(before) or before.startswith(now))):
                self._past_passwords.add(before)
        if message.get("is_closed"):
            del self._states[model]
            if len(self._changed) > len(self._states) + 2 * _REMEMBERED_CLOSED:
                for old in [m for m in self._changed if m not in self._states][:_REMEMBERED_CLOSED]:
                    del self._changed[old]
        for listener in self.on_change:
            listener()

    def since(self, version: int, mask: Callable[[Any], Any]) -> Iterator[WidgetMessage]:
        """What the browser said itself is not masked, or its user would type on after the mask."""
        news: list[WidgetMessage] = []
        for model, changed in reversed(self._changed.items()):
            if changed <= version:
                break
            if (state := self._states.get(model)) is None:
                news.append({"id": model, "is_closed": True})
            else:
                fresh = {
                    key: value.content if value.is_echo else mask(value.content)
                    for key, value in state.items()
                    if value.version > version
                }
                news.append({"id": model, "state": fresh})
        yield from reversed(news)
        yield from (mask(message) for at, _, message in self._customs if at > version)

    def passwords(self) -> set[str]:
        return self._past_passwords.union(filter(None, map(_password_in, self._states.values())))


def _password_in(state: dict[str, _Value]) -> str:
    name, value = state.get("_model_name"), state.get("value")
    return str(value.content) if name and value and name.content == "PasswordModel" else ""
