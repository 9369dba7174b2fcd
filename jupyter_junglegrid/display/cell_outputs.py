"""A cell's outputs in the notebook's own format, rebuilt from its job's log."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any

from .. import wire
from ..text.stream_text import (
    HEAD_CHARS,
    MAX_DISPLAY_BYTES,
    MAX_DISPLAYS,
    TAIL_CHARS,
    Budget,
    Tail,
    drop_overwritten,
)
from .cell_status import Digest, describe_running, label, mark_of, render_line
from .results import summarize

# The panel draws an output of this type as the job's live status.
_LIVE_STATUS = "application/vnd.junglegrid.job+json"
Output = dict[str, Any]
OUTPUT_KINDS = ("stdout", "stderr", "display", "result", "clear", "error")


class CellOutputs:
    """One cell's outputs, within the limits that a live cell has."""

    def __init__(self, execution_count: int | None) -> None:
        self.execution_count = execution_count
        self._clear_is_waiting = False
        self._clear()

    def add(self, kind: str, record: dict[str, Any]) -> Output | None:
        """Take a record, and return the display that it became, if any."""
        if not record["wait"] if kind == "clear" else self._clear_is_waiting:
            self._clear()
        if kind == "clear":
            self._clear_is_waiting = record["wait"]
        elif kind in ("stdout", "stderr"):
            self._add_text(kind, drop_overwritten(record["text"]))
        elif kind == "error":
            fields = {name: record[name] for name in ("ename", "evalue", "traceback")}
            self._errors.append({"output_type": "error", **fields})
        else:
            return self._add_display(kind, record)
        return None

    def fail_as(self, job: Mapping[str, Any]) -> None:
        """A crash or a kill leaves no traceback, and the cell must not look as if it had passed."""
        message = job["status_message"] if "completed_at" in job else "It was still running."
        if not self._errors:
            name = "KeyboardInterrupt" if job["status"] != "failed" else "JobFailed"
            self.add("error", {"ename": name, "evalue": message, "traceback": [message]})

    def finish(self, job_id: str) -> list[Output]:
        """Return the outputs as they would be if the log ended here. More may be added later."""
        ended = copy.copy(self)
        ended._outputs = list(map(dict, self._outputs))
        return ended._finish(job_id)

    def _finish(self, job_id: str) -> list[Output]:
        if self._omitted_displays > 1 or (self._tail and self._tail.dropped_chars):
            note = f"junglegrid: output is left out here. The whole log: junglegrid logs {job_id}"
            self._append_text("stderr", f"\n{note}\n")
        for stream, text in self._tail.pieces if self._tail else ():
            self._append_text(stream, text)
        return [*self._outputs, *filter(None, [self._last_omitted]), *self._errors]

    def _clear(self) -> None:
        self._outputs: list[Output] = []
        self._errors: list[Output] = []
        self._clear_is_waiting = False
        self._budget = Budget(HEAD_CHARS)
        self._tail: Tail | None = None
        self._displays = self._display_bytes = self._omitted_displays = 0
        self._last_omitted: Output | None = None

    def _add_text(self, stream: str, text: str) -> None:
        if self._tail is None:
            fitting, text = self._budget.take(text)
            self._append_text(stream, fitting)
            self._tail = Tail(TAIL_CHARS) if text else None
        if self._tail:
            self._tail.add(stream, text)

    def _append_text(self, stream: str, text: str) -> None:
        if self._outputs and (last := self._outputs[-1]).get("name") == stream:
            closed, newline, opened = last["text"].rpartition("\n")
            last["text"] = closed + newline + drop_overwritten(opened + text)
        elif text:
            self._outputs.append({"output_type": "stream", "name": stream, "text": text})

    def _add_display(self, kind: str, record: dict[str, Any]) -> Output:
        output = {"output_type": "display_data", **read_bundle(record)}
        if kind == "result":
            output |= {"output_type": "execute_result", "execution_count": self.execution_count}
        self._displays += 1
        self._display_bytes += len(json.dumps(output["data"]))
        if self._displays > MAX_DISPLAYS or self._display_bytes > MAX_DISPLAY_BYTES:
            self._omitted_displays += 1
            self._last_omitted = output
        else:
            self._outputs.append(output)
        return output


class RebuiltCell:
    """All that a job's cell shows, the status included."""

    def __init__(self, execution_count: int | None, *, is_background: bool) -> None:
        self._digest = Digest() if is_background else None
        self._outputs = CellOutputs(execution_count)
        self._displays: dict[str, list[Output]] = {}

    def add(self, kind: str, record: dict[str, Any]) -> None:
        if self._digest:
            self._digest.add(kind, record)
        elif kind == "update":
            for shown in self._displays.get(record["display_id"], ()):
                shown.update(read_bundle(record))
        elif kind in OUTPUT_KINDS:
            output = self._outputs.add(kind, record)
            if output and record.get("display_id"):
                self._displays.setdefault(record["display_id"], []).append(output)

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
        return [status] if digest else [status, *self._outputs.finish(job["id"])]


def read_bundle(record: dict[str, Any]) -> Output:
    """Outside JSON types, a notebook holds only text, whatever the job displayed."""
    data = {
        mime: value if isinstance(value, str) or _is_json(mime) else json.dumps(value)
        for mime, value in record["data"].items()
    }
    return {"data": data, "metadata": record["metadata"]}


def _is_json(mime: str) -> bool:
    return mime.startswith("application/") and mime.endswith(("/json", "+json"))
