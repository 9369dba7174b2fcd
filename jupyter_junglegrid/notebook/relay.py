"""Passes a job's output on as ordinary cell output, within what a notebook can bear.

A Jupyter server drops what a kernel sends above 1,000 messages or 1 MB a second, and a browser
chokes on far less. So output goes in paced batches, and once a cell holds its share of text,
only the end is kept for it. The whole of it is always in the job's log.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

from IPython.core import page
from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.events import Event
from ..display.printing import write
from ..text.stream_text import HEAD_CHARS, CellRoom, Tail, drop_overwritten
from ..text.units import format_count
from .frames import Bundle, Frames, as_bundle

_MIN_PAUSE_S = 0.02
# Leaves a browser time for clicks between two frames.
_FRAME_PAUSE_S = 0.1
_MESSAGES_PER_S = 400
_CHARS_PER_S = 250_000
# Past this many pieces in a batch, stdout and stderr are no longer kept strictly interleaved.
_MAX_PIECES = 20
_STREAMS = ("stdout", "stderr")


@dataclass
class _Output:
    kind: str
    text: str = ""
    display: wire.Display | None = None


class _RemoteValue:
    """Stands for a cell's last expression, whose value stays on the machine."""

    def __init__(self, display: wire.Display) -> None:
        self._display = display

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return self._display["data"], self._display["metadata"]

    def __repr__(self) -> str:
        return str(self._display["data"].get("text/plain", ""))


class Relay:
    """Writes one job's records to its cell, and counts them against the limits."""

    def __init__(
        self,
        shell: InteractiveShell,
        make_room: Callable[[bool], None],
        has_status: Callable[[], bool] = bool,
    ) -> None:
        """``make_room(was_cleared)`` is called before each batch, to put the status above it."""
        self._has_status = has_status
        # While the output is redrawn in place: what holds it, and the current frame.
        self._frames: Frames | None = None
        self._frame: list[_Output] = []
        self._has_published = False
        self.job_id = ""
        self._shell = shell
        self._make_room = make_room
        self._next_flush = 0.0
        self._clear_is_due = False
        self._clear_is_waiting = False
        self._updates: dict[str, wire.Display] = {}
        self._start_afresh()

    def add(self, event: Event) -> None:
        kind, data = event
        if kind == "update":
            self._updates[data["display_id"]] = event.display
        elif kind == "clear":
            self._clear_is_waiting = True
            if not data["wait"]:
                self.clear_if_waiting()
        elif kind in _STREAMS:
            self.add_text(kind, data["text"])
        else:
            self.add_display(event.display, kind)

    def add_text(self, stream: str, text: str) -> None:
        self.clear_if_waiting()
        self._queue_text(stream, self._room.fit_text(stream, drop_overwritten(text)))
        self._tail_has_grown = self._room.tail is not None

    def add_display(self, display: wire.Display, kind: str = "display") -> None:
        self.clear_if_waiting()
        # An update that came before this display must not be applied after it.
        self._updates.pop(display.get("display_id") or "", None)
        if self._room.fit_display(output := _Output(kind, display=display), display["data"]):
            self._pending.append(output)

    def clear_if_waiting(self) -> None:
        if self._clear_is_waiting:
            self._clear_is_waiting, self._clear_is_due = False, True
            self._start_afresh()

    def tick(self) -> float:
        """Send what has gathered if it is time, and return the seconds until it will be."""
        if not (self._pending or self._updates or self._clear_is_due or self._tail_has_grown):
            return math.inf
        if (wait_s := self._next_flush - time.monotonic()) > 0:
            return wait_s
        self._flush()
        return math.inf

    def finish(self) -> None:
        """Send everything that is left, the end of the text included."""
        if (wait_s := self._next_flush - time.monotonic()) > 1:
            time.sleep(wait_s - 1)  # The server averages over three seconds.
        room = self._room
        if room.tail:
            self._tail_has_grown = False
            self._show_in_gap(self._describe_gap(room.tail))
            for stream, text in room.tail.pieces:
                self._queue_text(stream, text)
        if room.last_omitted:
            omitted = format_count(room.omitted_displays - 1, "display")
            note = f"junglegrid: {omitted} left out to keep the notebook small; the last follows.\n"
            self._queue_text("stderr", note if room.omitted_displays > 1 else "")
            self._pending.append(room.last_omitted)
        self._has_status = bool  # The last frame stays, as ordinary output.
        if self._frames:
            self._flush()
        self._next_flush = 0
        self.tick()

    def _start_afresh(self) -> None:
        self._pending: list[_Output] = []
        self._room: CellRoom[_Output] = CellRoom()
        self._tail_has_grown = False
        self._gap_id: str | None = None

    def _queue_text(self, stream: str, text: str) -> None:
        reach = 2 if len(self._pending) > _MAX_PIECES else 1
        for output in reversed(self._pending[-reach:]):
            if output.kind == stream:
                output.text += text
                return
            if output.kind not in _STREAMS:
                break
        if text:
            self._pending.append(_Output(stream, text))

    def _flush(self) -> None:
        if self._room.tail and self._tail_has_grown:
            self._tail_has_grown = False
            self._show_in_gap("…\n" + self._room.tail.last_lines(10, 1500))
        outputs = self._pending + [_Output("update", display=d) for d in self._updates.values()]
        self._pending, self._updates = [], {}
        outputs, frame = self._choose_frame(outputs)
        if self._clear_is_due:
            # The status follows at once, so waiting for it only saves a flicker.
            self._shell.display_pub.clear_output(wait=True)
        self._make_room(self._clear_is_due)
        self._clear_is_due = False
        for output in outputs:
            output.text = drop_overwritten(output.text)
            self._publish(output)
        if self._frames:
            self._frames.show(frame)
            outputs = self._frame
        chars = sum(len(output.text) for output in outputs)
        pause_s = max(
            _FRAME_PAUSE_S if self._frames else _MIN_PAUSE_S,
            len(outputs) / _MESSAGES_PER_S,
            (chars - HEAD_CHARS / 8) / _CHARS_PER_S,
        )
        self._next_flush = time.monotonic() + pause_s

    def _choose_frame(self, outputs: list[_Output]) -> tuple[list[_Output], list[Bundle]]:
        """Return what to publish as ordinary output, or else what to redraw in place."""
        if not (self._frames or (self._clear_is_due and self._has_status())):
            return outputs, []
        frame = [] if self._clear_is_due else self._frame
        for output in outputs:
            if frame and output.kind in _STREAMS and output.kind == frame[-1].kind:
                frame[-1].text = drop_overwritten(frame[-1].text + output.text)
            else:
                frame.append(output)
        bundles = [as_bundle(output.kind, output.text, output.display) for output in frame]
        if self._has_status() and Frames.fits(bundles, sum(len(output.text) for output in frame)):
            self._clear_is_due = self._frames is None and self._has_published
            self._frames, self._frame = self._frames or Frames(self._shell), frame
            return [], list(filter(None, bundles))
        self._frames, self._frame, self._clear_is_due = None, [], True
        return frame, []

    def _publish(self, output: _Output) -> None:
        display, self._has_published = output.display, True
        if display is None:
            write(output.kind, output.text)
        elif output.kind == "result":
            sys.displayhook(_RemoteValue(display))
        elif display["metadata"].get("is_page") and hasattr(self._shell, "kernel"):
            page.page(display["data"])
        else:
            display_id = display.get("display_id")
            self._shell.display_pub.publish(
                display["data"],
                display["metadata"],
                transient={"display_id": display_id} if display_id else None,
                update=output.kind == "update",
            )

    def _show_in_gap(self, text: str) -> None:
        """Set the display that stands between the text's start and its end."""
        is_new = self._gap_id is None
        self._gap_id = self._gap_id or uuid4().hex
        gap = wire.Display(data={"text/plain": text}, metadata={}, display_id=self._gap_id)
        if is_new:
            self._pending.append(_Output("display", display=gap))
        else:
            self._updates[self._gap_id] = gap

    def _describe_gap(self, tail: Tail) -> str:
        if not tail.dropped_chars:
            return ""
        lines, chars = tail.dropped_lines, tail.dropped_chars
        amount = format_count(lines, "line") if lines > 1 else format_count(chars, "character")
        return f"… {amount} not shown. The whole log: junglegrid logs {self.job_id}"
