"""A cell's outputs in the notebook's own format, rebuilt from its job's log."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any

from .. import wire
from ..client.events import Event
from ..text.stream_text import CellRoom, drop_overwritten
from .cell_status import Digest, describe_running, label, mark_of, render_line
from .results import summarize

# The panel draws an output of this type as the job's live status.
_LIVE_STATUS = "application/vnd.junglegrid.job+json"
_LOST_QUESTION = (
    "Jupyter does not ask again after a reload. If you had not answered this, the job is still "
    "waiting: cancel it, and run the cell again."
)
Output = dict[str, Any]


class CellOutputs:
    """One cell's outputs, within the limits that a live cell has."""

    def __init__(self, execution_count: int | None, displays: dict[str, list[Output]]) -> None:
        """A notebook's cells share ``displays``, since one may update what another has shown."""
        self.execution_count = execution_count
        self._displays = displays
        self._clear()

    def add(self, event: Event) -> None:
        """Take any event of the job. Those that are no output change nothing."""
        kind, data = event
        if kind == "update":
            for shown in self._displays.get(data["display_id"], ()):
                shown.update(_read_bundle(event.display))
        elif kind == "clear":
            self._clear_is_waiting = True
            if not data["wait"]:
                self._clear()
        elif kind in ("stdout", "stderr", "error", "display", "result"):
            if self._clear_is_waiting:
                self._clear()
            if kind == "error":
                fields = {name: data[name] for name in wire.Traceback.__annotations__}
                self._errors.append({"output_type": "error", **fields})
            elif "text" in data:
                self._append_text(kind, self._room.fit_text(kind, drop_overwritten(data["text"])))
            else:
                self._add_display(kind, event.display)

    def fail_as(self, job: wire.Job) -> None:
        """A crash or a kill leaves no traceback, and the cell must not look as if it had passed."""
        message = job["status_message"] if "completed_at" in job else "It was still running."
        if not self._errors:
            name = "KeyboardInterrupt" if job["status"] != "failed" else "JobFailed"
            self.add(Event("error", {"ename": name, "evalue": message, "traceback": [message]}))

    def finish(self, job_id: str) -> list[Output]:
        """Return the outputs as they would be if the log ended here. More may be added later."""
        ended = copy.copy(self)
        ended._outputs = list(map(dict, self._outputs))
        return ended._finish(job_id)

    def _finish(self, job_id: str) -> list[Output]:
        room = self._room
        if room.omitted_displays > 1 or (room.tail and room.tail.dropped_chars):
            note = f"junglegrid: output is left out here. The whole log: junglegrid logs {job_id}"
            self._append_text("stderr", f"\n{note}\n")
        for stream, text in room.tail.pieces if room.tail else ():
            self._append_text(stream, text)
        return [*self._outputs, *filter(None, [room.last_omitted]), *self._errors]

    def _clear(self) -> None:
        self._outputs: list[Output] = []
        self._errors: list[Output] = []
        self._clear_is_waiting = False
        self._room: CellRoom[Output] = CellRoom()

    def _append_text(self, stream: str, text: str) -> None:
        if self._outputs and (last := self._outputs[-1]).get("name") == stream:
            closed, newline, opened = last["text"].rpartition("\n")
            last["text"] = closed + newline + drop_overwritten(opened + text)
        elif text:
            self._outputs.append({"output_type": "stream", "name": stream, "text": text})

    def _add_display(self, kind: str, display: wire.Display) -> None:
        output = {"output_type": "display_data", **_read_bundle(display)}
        if kind == "result":
            output |= {"output_type": "execute_result", "execution_count": self.execution_count}
        if self._room.fit_display(output, output["data"]):
            self._outputs.append(output)
        if display_id := display.get("display_id"):
            self._displays.setdefault(display_id, []).append(output)


class RebuiltCell:
    """All that a job's cell shows, the status included."""

    def __init__(self, execution_count: int | None, *, is_background: bool) -> None:
        self._digest = Digest() if is_background else None
        self._outputs = CellOutputs(execution_count, {})
        self._question: str | None = None

    def add(self, event: Event) -> None:
        self._question = event.prompt["prompt"] if event.name == "prompt" else None
        if self._digest:
            self._digest.add(*event)
        else:
            self._outputs.add(event)

    def outputs(self, job: wire.Job, warnings: list[str]) -> list[Output]:
        digest, notes = self._digest, [f"junglegrid: {warning}" for warning in warnings]
        data: Mapping[str, object]
        if "completed_at" not in job:
            live = {"id": job["id"]}
            if digest:
                live |= {"tail": digest.live_tail, "figure": digest.live_figure}
            data = {_LIVE_STATUS: live, "text/plain": describe_running(job["id"])}
        elif digest:
            data = digest.render_end(job, notes)
        else:
            data = render_line(summarize(job), *mark_of(job), notes)
            if job["status"] != "completed":
                self._outputs.fail_as(job)
        metadata = {} if "completed_at" in job else label(job["id"], is_background=bool(digest))
        status = {"output_type": "display_data", "data": data, "metadata": metadata}
        outputs = [status] if digest else [status, *self._outputs.finish(job["id"])]
        if self._question is not None and "completed_at" not in job:
            text = f"{self._question}\njunglegrid: {_LOST_QUESTION}\n"
            outputs.append({"output_type": "stream", "name": "stderr", "text": text})
        return outputs


def _read_bundle(display: wire.Display) -> Output:
    """Outside JSON types, a notebook holds only text, whatever the job displayed."""
    data = {
        mime: value if isinstance(value, str) or _is_json(mime) else json.dumps(value)
        for mime, value in display["data"].items()
    }
    return {"data": data, "metadata": display["metadata"]}


def _is_json(mime: str) -> bool:
    return mime.startswith("application/") and mime.endswith(("/json", "+json"))
