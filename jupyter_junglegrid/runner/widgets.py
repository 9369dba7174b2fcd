"""Keeps the state of a worker's widgets, in memory alone, for kernels to catch up with.

Each change has a number, so a kernel gets only the newest value of what it has not seen, however
fast the worker writes and however long its link was cut.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

from .protocol.widget_messages import WidgetMessage

_REMEMBERED_CLOSED = 10_000
_KEPT_CUSTOM_BYTES = 32 << 20


class Widgets:
    """The models of one worker."""

    def __init__(self) -> None:
        self.version = 0
        self.on_change: set[Callable[[], None]] = set()
        self._states: dict[str, dict[str, tuple[int, object]]] = {}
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
            state.update((k, (self.version, v)) for k, v in message.get("state", {}).items())
        if message.get("is_closed"):
            del self._states[model]
            if len(self._changed) > len(self._states) + 2 * _REMEMBERED_CLOSED:
                for old in [m for m in self._changed if m not in self._states][:_REMEMBERED_CLOSED]:
                    del self._changed[old]
        for listener in self.on_change:
            listener()

    def since(self, version: int) -> Iterator[WidgetMessage]:
        news: list[WidgetMessage] = []
        for model, changed in reversed(self._changed.items()):
            if changed <= version:
                break
            if (state := self._states.get(model)) is None:
                news.append({"id": model, "is_closed": True})
            else:
                fresh = {key: value for key, (at, value) in state.items() if at > version}
                news.append({"id": model, "state": fresh})
        yield from reversed(news)
        yield from (message for at, _, message in self._customs if at > version)

    def passwords(self) -> list[str]:
        return [
            str(state["value"][1])
            for state in self._states.values()
            if state.get("_model_name", (0, ""))[1] == "PasswordModel" and "value" in state
        ]
