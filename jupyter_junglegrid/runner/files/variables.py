"""Lays out the variables that a cell is to receive, and takes away those that it sends back.

They pass through the workspace, which a worker in a container can reach too.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from pathlib import Path

from ..disk import checksum_of
from ..job import Job, SetupError
from ..protocol import messages
from ..protocol.frames import PIECE_BYTES
from ..protocol.messages import RunSpec
from ..protocol.worker_messages import Value
from .blobs import Blobs
from .restoring import lay_out_values
from .synced_files import OWN_FOLDER


class LostVariablesError(SetupError):
    """The cell needs variables that went with an earlier worker."""

    reason = "variables_lost"


class Exchange:
    """The folder through which one session's worker gets and gives values."""

    def __init__(self, job: Job, spec: RunSpec, workspace: Path) -> None:
        self._job = job
        self._spec = spec
        self.relative_folder = f"{OWN_FOLDER}/{job.id}"
        self._workspace = workspace
        self._is_used = False
        self._laid_out: list[messages.Variable] | None = None
        # What the worker is to restore first.
        self.saved: list[messages.Saved] = []
        self.saved_settings: messages.Saved | None = None

    @property
    def _folder(self) -> Path:
        return self._workspace / self.relative_folder

    async def lay_out(
        self, blobs: Blobs, worker_id: str | None, auto: messages.Auto | None
    ) -> list[messages.Variable]:
        """Return what the worker is to load; ``worker_id`` is that of the live one, if any."""
        if self._laid_out is not None:
            return self._laid_out
        variables = self._spec.get("variables") or {"entries": [], "worker": None}
        is_same_worker = worker_id is not None and worker_id == variables["worker"]
        if restore := self._spec.get("restore"):
            self.saved = [v for v in restore["variables"] if v["is_away"] or not is_same_worker]
            self.saved_settings = restore.get("settings") if worker_id is None else None
        if restore and (values := [*self.saved, *filter(None, [self.saved_settings])]):
            self._is_used = True
            await lay_out_values(self._job, restore, values, self._folder, blobs)
        restored = {name for value in self.saved for name in value["names"]}
        offered = [
            e for e in variables["entries"] if e["name"] not in restored or e["verdict"] == "send"
        ]
        entries = _choose(offered, is_same_worker=is_same_worker)
        due = [entry for entry in entries if entry["blob"] and entry["is_due"]]
        sizes = {str(entry["blob"]): entry["size"] for entry in due}
        sizes |= {str(e["labels"]): e["labels_size"] for e in due if e.get("labels")}
        if auto and (settings := auto.get("settings")):
            sizes[settings] = auto["settings_size"]
        if sizes or self._spec.get("outputs"):
            self._is_used = True
            self._folder.mkdir(parents=True, exist_ok=True)
        if sizes:
            names = ", ".join(entry["name"] for entry in due)[:200] or "the settings"
            by_blob = {str(entry["blob"]): entry["name"] for entry in due}
            source = await blobs.get(self._job, self._spec, sizes, f"Fetching {names}", by_blob)
            for digest in sizes:
                try:
                    os.link(source / digest, self._folder / digest)
                except OSError:
                    shutil.copyfile(source / digest, self._folder / digest)
        self._laid_out = entries
        return entries

    async def collect(self, values: list[Value]) -> None:
        numbers: dict[str, int] = {}
        for value in values:
            if file := value.pop("file", None):
                if file not in numbers:
                    numbers[file] = next(self._job.numbers)
                    self._job.outbox.mkdir(exist_ok=True)
                    path = (self._folder / file).replace(self._job.outbox / str(numbers[file]))
                    if self._spec.get("sums_values") and value["size"] > PIECE_BYTES:
                        value["sha256"] = await asyncio.to_thread(checksum_of, path)
                value["number"] = numbers[file]
            self._job.record("value", **value)

    def tidy(self) -> None:
        if self._is_used:
            shutil.rmtree(self._folder, ignore_errors=True)


def _choose(entries: list[messages.Variable], *, is_same_worker: bool) -> list[messages.Variable]:
    gone = ("lost",) if is_same_worker else ("lost", "assigned")
    if lost := [entry["name"] for entry in entries if entry["verdict"] in gone]:
        raise LostVariablesError(
            f"The session assigned {', '.join(lost)}, and its process has since ended. Run the "
            "cells that set that again, or use the notebook's older value with "
            f"-i {','.join(lost)}."
        )
    wanted = ("send",) if is_same_worker else ("send", "held")
    due_bundles = {e["blob"] for e in entries if e["is_bundled"] and e["verdict"] in wanted}
    chosen: list[messages.Variable] = []
    for entry in entries:
        is_carried_along = entry["is_bundled"] and entry["blob"] in due_bundles
        is_due = entry["verdict"] in wanted or (is_carried_along and entry["verdict"] == "held")
        if is_due or is_carried_along:
            chosen.append({**entry, "is_due": is_due, "is_changed": entry["verdict"] in wanted})
    return chosen
