"""The display at the top of a cell: nothing at first, then the live widget, then one line."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO, cast

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.api import Api
from ..client.events import Event
from ..display.cell_status import MARKS, Digest, label, mark_of, render_line
from ..display.results import summarize
from ..errors import JungleGridError

if TYPE_CHECKING:
    from .widget import JobWidget

# A cell that ends sooner than this never creates a widget.
_BLINK_S = 0.4
_REFRESH_S = 0.25
_CHART_POINTS = 120
_MAX_LOG_ENTRIES = 50


class _Unflushed:
    """A stream whose ``flush`` does nothing; other threads can go on writing to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        pass


class Status:
    """One job's status, in a display that is updated in place."""

    def __init__(self, shell: InteractiveShell, api: Api) -> None:
        self._shell = shell
        self._api = api
        self._display_id = os.urandom(16).hex()
        self._is_placed = False
        self._is_in_background = False
        self._widget: JobWidget | None = None
        self._next_refresh = time.monotonic() + _BLINK_S
        self._job = cast("wire.Job", {})
        self._platform_log: deque[dict[str, str]] = deque(maxlen=_MAX_LOG_ENTRIES)
        self._readings: deque[wire.Reading] = deque(maxlen=_CHART_POINTS)
        self._peak_use: float | None = None
        self.digest = Digest()

    def note(self, event: Event) -> None:
        name, data = event
        if name == "status":
            self.note_job(event.job)
        elif name == "gpus":
            self.note_readings(cast("wire.Reading", data))
        elif name == "notice":
            self.note_message(data["created_at"], data["message"], data["level"])

    def go_to_background(self) -> None:
        """Show the widget now, while its cell still runs; a thread carries on from here."""
        self._next_refresh, self._is_in_background = 0, True
        self.tick()

    def note_job(self, job: wire.Job) -> None:
        # Phases that passed between two updates belong in the log as well.
        for phase in job["phases"][len(self._job.get("phases", ())) :]:
            self.note_message(phase["started_at"], phase["message"])
        self._job = job
        self.note_message(job["updated_at"], job["status_message"])

    def note_message(self, at: str, message: str, level: str = "info") -> None:
        if not self._platform_log or self._platform_log[-1]["message"] != message:
            self._platform_log.append({"at": at, "message": message, "level": level})

    def note_readings(self, readings: wire.Reading) -> None:
        self._readings.append(readings)
        uses = [self._peak_use, *(gpu["utilization_percent"] for gpu in readings["gpus"])]
        self._peak_use = max((use for use in uses if use is not None), default=None)

    def note_text(self, text: str) -> None:
        self.digest.add("stdout", {"text": text})

    def is_placed(self) -> bool:
        return self._is_placed

    def make_room(self, was_cleared: bool) -> None:
        """Take the first place in the cell, before any output can."""
        if was_cleared:
            self._is_placed = False
        if not self._is_placed:
            widget = None if "completed_at" in self._job else self._widget
            self._publish(widget.bundle() if widget else {"text/plain": ""})

    def tick(self) -> float:
        if (wait_s := self._next_refresh - time.monotonic()) > 0:
            return wait_s
        self._next_refresh = time.monotonic() + _REFRESH_S
        # Shown again once the job has an id, which a saved notebook has to hold.
        is_new = self._widget is None or self._widget.job.get("id") != self._job.get("id")
        self._widget = widget = self._widget or load_widget()()
        with widget.hold_sync():
            if widget.job != self._job:
                widget.job, widget.sent_at = dict(self._job), time.time()
            widget.platform_log = list(self._platform_log)
            widget.readings = list(self._readings)
            widget.tail = self.digest.live_tail
            widget.figure = self.digest.live_figure
            if "device" in self._job and not widget.diagnostics:
                with contextlib.suppress(JungleGridError):
                    widget.diagnostics = dict(self._api.diagnostics(self._job["id"], patience_s=0))
        if is_new:
            self._publish(widget.bundle())
        return _REFRESH_S

    def catch_up(self) -> None:
        """Show what has been noted, before the kernel stops for a while, as at a question."""
        if self._widget:
            self._next_refresh = 0
            self.tick()

    def finish(self, job: wire.Job | None, notes: Sequence[str] = ()) -> None:
        """Leave a line that needs no kernel, so that it survives saving and export."""
        if job:
            peak = "" if self._peak_use is None else f" · peak GPU use {self._peak_use:.0f}%"
            summary = (
                self.digest.render_end(job, notes, peak)
                if self._is_in_background
                else render_line(summarize(job) + peak, *mark_of(job), notes)
            )
            self._publish(summary, has_ended=True)
        elif self._job:
            line = f"No longer watching. To see it again: %junglegrid attach {self._job['id']}"
            self._publish(render_line(line, *MARKS["cancelled"]))
        elif self._is_placed:
            self._publish({"text/plain": ""})
        if self._widget:
            self._widget.close()

    def _publish(self, data: wire.MimeBundle, *, has_ended: bool = False) -> None:
        transient, metadata = {"display_id": self._display_id}, {}
        if self._job and not has_ended:
            metadata = label(self._job["id"], is_background=self._is_in_background)
        # ipykernel flushes both streams first, with a round trip to its I/O thread for each.
        # That is a tenth of a warm cell, and the relay has flushed what it wrote.
        with contextlib.ExitStack() as stack:
            if not self._is_in_background:  # Or we would swap the streams under another cell.
                stack.enter_context(contextlib.redirect_stdout(_Unflushed(sys.stdout)))
                stack.enter_context(contextlib.redirect_stderr(_Unflushed(sys.stderr)))
            self._shell.display_pub.publish(
                data, metadata, transient=transient, update=self._is_placed
            )
        self._is_placed = True


def load_widget() -> type[JobWidget]:
    """Import the widget, which takes too long for ``%load_ext`` or for the middle of a cell."""
    from .widget import JobWidget  # noqa: PLC0415

    return JobWidget
