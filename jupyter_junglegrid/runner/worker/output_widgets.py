"""Puts what is shown inside ``with out:`` into that ``Output`` widget's own state.

A local kernel leaves this to the browser, which needs prints and comms to arrive in one order.
"""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

_PAUSE_S = 0.05
# The whole state is sent at each change, so only the end of a long text is kept.
MAX_CHARS = 1 << 20
_CUT = "… The start is left out: an Output widget keeps 1 MiB of text.\n"


class Captures:
    """The ``Output`` widgets that are capturing. The innermost gets everything."""

    def __init__(self) -> None:
        self._open: list[Any] = []
        self._streams: list[Any] = []
        self._unsent: dict[Any, list[dict[str, Any]]] = {}
        # Those that are cleared as soon as they have something new.
        self._to_clear: set[Any] = set()
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._open)

    def set(self, widget: Any, is_capturing: bool) -> None:
        with self._lock:
            self._open = [each for each in self._open if each is not widget] + [
                widget
            ] * is_capturing
            self._send()
            # On the streams themselves, since a logger's handler holds on to them.
            while self._streams:
                vars(self._streams.pop()).pop("write", None)
            for name in ("stdout", "stderr") if self._open else ():
                self._streams.append(stream := getattr(sys, f"__{name}__"))
                stream.write = functools.partial(self._write, name)

    def add(self, output: dict[str, Any]) -> None:
        with self._lock:
            if not self._open:  # Another thread has just left its block.
                return
            outputs = self._draft(widget := self._open[-1])
            if widget in self._to_clear:
                self._to_clear.remove(widget)
                outputs.clear()
            if outputs and "name" in output and outputs[-1].get("name") == output["name"]:
                output["text"] = outputs.pop()["text"] + output["text"]
            if len(output.get("text", "")) > MAX_CHARS:
                output["text"] = _CUT + output["text"][-MAX_CHARS // 2 :]
            outputs.append(output)

    def show(self, content: dict[str, Any], display_id: str | None, *, is_update: bool) -> None:
        transient = {"display_id": display_id} if display_id else {}
        with self._lock:
            if not is_update:
                self.add({"output_type": "display_data", **content, "transient": transient})
                return
            outputs = self._draft(self._open[-1])
            outputs[:] = [o | content if o.get("transient") == transient else o for o in outputs]

    def clear(self, *, wait: bool) -> None:
        with self._lock:
            if wait:
                self._to_clear.add(self._open[-1])
            else:
                self._draft(self._open[-1]).clear()

    def _write(self, name: str, text: str) -> int:
        if text:
            self.add({"output_type": "stream", "name": name, "text": text})
        return len(text)

    def _draft(self, widget: Any) -> list[dict[str, Any]]:
        if self._timer is None:
            self._timer = threading.Timer(_PAUSE_S, self._send)
            self._timer.daemon = True
            self._timer.start()
        if widget not in self._unsent:
            self._unsent[widget] = list(widget.outputs)
        return self._unsent[widget]

    def _send(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            unsent, self._unsent, self._timer = self._unsent, {}, None
            for widget, outputs in unsent.items():
                widget.outputs = tuple(outputs)
