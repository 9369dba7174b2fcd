"""Fills a copy of a notebook with the outputs in its job's log."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nbformat

from ..client.events import Event
from ..errors import JungleGridError
from .cell_outputs import CellOutputs, Output


class ExecutedCopy:
    """A notebook whose outputs are rebuilt from a job's events."""

    def __init__(self, notebook: Mapping[str, Any], events: Iterable[Event]) -> None:
        self._notebook = notebook
        self._cells: dict[int, CellOutputs] = {}
        # The cell that ran last, as an index into the notebook's cells.
        self.last_index: int | None = None
        displays: dict[str, list[Output]] = {}
        for event in events:
            if event.name in ("status", "terminal"):
                self._job = event.job
            elif event.name == "cell":
                self.last_index = index = event.data["index"]
                self._cells[index] = CellOutputs(event.data["execution_count"], displays)
            elif self.last_index is not None:
                self._cells[self.last_index].add(event)

    @property
    def is_complete(self) -> bool:
        return self._job["status"] == "completed"

    def save(self, path: Path) -> None:
        text = nbformat.writes(nbformat.from_dict(self._fill()))
        draft = path.with_name(f".{path.name}.draft")
        try:
            draft.write_text(text + "\n", encoding="utf-8", errors="replace")
            draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise JungleGridError(f"Cannot write {path}: {error.strerror}.") from None

    def _fill(self) -> Mapping[str, Any]:
        job, notebook = self._job, copy.deepcopy(self._notebook)
        last = self._cells.get(-1 if self.last_index is None else self.last_index)
        if last and job["status"] != "completed":
            last.fail_as(job)
        for index, cell in enumerate(notebook["cells"]):
            if cell["cell_type"] == "code" and (ran := self._cells.get(index)):
                cell.update(outputs=ran.finish(job["id"]), execution_count=ran.execution_count)
        facts = ("id", "status", "machine", "device", "run_seconds", "actual_cost_usd")
        notebook["metadata"]["junglegrid"] = {"job": {k: v for k, v in job.items() if k in facts}}
        return notebook
