"""A sweep as one table, and its trials' artifacts each in a folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..client.mirror import Mirror
from ..client.transport import Transport, route
from ..model.errors import JungleGridError
from ..model.units import format_duration

_MAX_CELL_CHARS = 80


def tabulate(sweep: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    outputs = sweep["outputs"]
    header = ["trial", *sweep["parameters"], *outputs, "status", "time", "cost", "machine", ""]
    rows = [
        [
            str(trial["number"]),
            *map(_format, trial["parameters"].values()),
            *(_format(trial["values"].get(name, "")) for name in outputs),
            trial["status"],
            format_duration(trial["run_seconds"]) if "run_seconds" in trial else "",
            f"${trial['cost_usd']:.2f}",
            trial.get("machine", ""),
            _format(trial["status_message"]) if trial["status"] in ("failed", "queued") else "",
        ]
        for trial in sweep["trials"]
    ]
    return header, rows


def summarize_sweep(sweep: dict[str, Any]) -> str:
    cost = f"${sweep['cost_usd']:.2f}"
    if sweep["status"] == "running":
        cost += f" of at most ${sweep['max_cost_usd']:.2f}"
    return f"{sweep['status_message']} · {cost} · {sweep['id']}"


class TrialFolders:
    """Saves each trial's artifacts under ``artifacts/SWEEP/TRIAL/`` once it has ended."""

    def __init__(self, transport: Transport, artifacts: Path, sweep_id: str) -> None:
        self.folder = artifacts / sweep_id
        self.saved_count = 0
        self.errors: list[JungleGridError] = []
        self._transport = transport
        self._seen: set[str] = set()

    def sync(self, sweep: dict[str, Any]) -> None:
        for trial in sweep["trials"]:
            has_ended = trial["status"] in ("completed", "failed", "cancelled")
            if has_ended and trial.get("artifact_count") and trial["job_id"] not in self._seen:
                self._seen.add(trial["job_id"])
                job = self._transport.request("GET", route("jobs", trial["job_id"]))
                delivery = Mirror(self._transport, self.folder / str(trial["number"])).sync(job)
                self.saved_count += len(delivery.saved)
                self.errors += delivery.errors


def _format(value: object) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MAX_CELL_CHARS else text[: _MAX_CELL_CHARS - 1] + "…"
