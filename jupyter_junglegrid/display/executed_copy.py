"""Fills a copy of a notebook with the outputs in its job's log."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat

from ..client.events import Event
from ..errors import JungleGridError
from .cell_outputs import OUTPUT_KINDS, CellOutputs, Output, read_bundle


class ExecutedCopy:
    """A notebook whose outputs are rebuilt from a job's events."""

    def __init__(self, notebook: dict[str, Any], events: Iterable[Event]) -> None:
        self._notebook = notebook
        self._cells: dict[int, CellOutputs] = {}
        self._job: dict[str, Any] = {}
        # The cell that ran last, as an index into the notebook's cells.
        self.last_index: int | None = None
        displays: dict[str, list[Output]] = {}
        for kind, data in events:
            if kind in ("status", "terminal"):
                self._job = data
            elif kind == "cell":
                self.last_index = data["index"]
                self._cells[data["index"]] = CellOutputs(data["execution_count"])
            elif kind == "update":
                for shown in displays.get(data["display_id"], ()):
                    shown.update(read_bundle(data))
            elif kind in OUTPUT_KINDS and self.last_index is not None:
                output = self._cells[self.last_index].add(kind, data)
                if output and data.get("display_id"):
                    displays.setdefault(data["display_id"], []).append(output)

    @property
    def is_complete(self) -> bool:
        return bool(self._job["status"] == "completed")

    def save(self, path: Path) -> None:
        text = nbformat.writes(nbformat.from_dict(self._fill()))
        draft = path.with_name(f".{path.name}.draft")
        try:
            draft.write_text(text + "\n", encoding="utf-8", errors="replace")
            draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise JungleGridError(f"Cannot write {path}: {error.strerror}.") from None

    def _fill(self) -> dict[str, Any]:
        job, notebook = self._job, copy.deepcopy(self._notebook)
        last = self._cells.get(-1 if self.last_index is None else self.last_index)
        if last and job["status"] != "completed":
            last.fail_as(job)
        for index, cell in enumerate(notebook["cells"]):
            if cell["cell_type"] == "code" and (ran := self._cells.get(index)):
                cell.update(outputs=ran.finish(job["id"]), execution_count=ran.execution_count)
        facts = ("id", "status", "machine", "device", "run_seconds", "actual_cost_usd")
        notebook["metadata"]["junglegrid"] = {"job": {k: job[k] for k in facts if k in job}}
        return notebook
