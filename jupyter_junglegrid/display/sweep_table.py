"""A sweep as one table, and its trials' artifacts each in a folder."""

from __future__ import annotations

import html
from pathlib import Path

from .. import wire
from ..client.api import Api
from ..client.artifact_sync import ArtifactSync
from ..errors import JungleGridError
from ..text.units import format_duration
from .cell_status import MARKS, label, render_line
from .printing import align_columns, print_table

_MAX_CELL_CHARS = 80
_MAX_ROWS = 100
_COLORS = {"completed": "success", "failed": "error", "cancelled": "warn", "running": "brand"}


def tabulate(sweep: wire.Sweep) -> tuple[list[str], list[list[str]]]:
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


def summarize_sweep(sweep: wire.Sweep) -> str:
    cost = f"${sweep['cost_usd']:.2f}"
    if sweep["status"] == "running":
        cost += f" of at most ${sweep['max_cost_usd']:.2f}"
    return f"{sweep['status_message']} · {cost} · {sweep['id']}"


def render_sweep(sweep: wire.Sweep, footnotes: list[str]) -> tuple[dict[str, str], wire.MimeBundle]:
    """Return the data and the metadata of a cell's table."""
    header, rows = tabulate(sweep)
    notes, status = [*sweep["notices"], *footnotes], len(header) - 5
    if len(rows) > _MAX_ROWS:
        # Those that are at work or have gone wrong matter most.
        urgency = {"running": 0, "assigned": 0, "failed": 1, "completed": 2}
        chosen = sorted(rows, key=lambda row: urgency.get(row[status], 3))[:_MAX_ROWS]
        notes.append(f"{_MAX_ROWS} of {len(rows)} trials. All: %junglegrid sweeps {sweep['id']}")
        rows = sorted(chosen, key=lambda row: int(row[0]))
    line = render_line(summarize_sweep(sweep), *MARKS.get(sweep["status"], ("●", "brand")), notes)

    def cell(row: list[str], column: int) -> str:
        color = _COLORS.get(row[column]) if column == status else None
        style = (
            f"color:var(--jp-{color}-color1)"
            if color
            else "text-align:left" * (column > status + 2)
        )
        return f'<td style="{style}">{html.escape(row[column])}</td>'

    head = "".join(f"<th>{html.escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(cell(row, n) for n in range(len(row)))}</tr>" for row in rows)
    data = {
        "text/plain": f"{line['text/plain']}\n{align_columns([header, *rows])}",
        "text/html": (
            f'{line["text/html"]}<table class="tex2jax_ignore mathjax_ignore" style="margin:6px 0">'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        ),
    }
    return data, label(sweep["id"], counts=sweep["counts"])


class TrialFolders:
    """Saves each trial's artifacts under ``artifacts/SWEEP/TRIAL/`` once it has ended."""

    def __init__(self, api: Api, artifacts: Path, sweep_id: str) -> None:
        self.folder = artifacts / sweep_id
        self.saved_count = 0
        self.errors: list[JungleGridError] = []
        self._api = api
        self._seen: set[str] = set()

    def sync(self, sweep: wire.Sweep) -> None:
        for trial in sweep["trials"]:
            has_ended = trial["status"] in ("completed", "failed", "cancelled")
            if has_ended and trial.get("artifact_count") and trial["job_id"] not in self._seen:
                self._seen.add(trial["job_id"])
                job = self._api.job(trial["job_id"])
                delivery = ArtifactSync(self._api, self.folder / str(trial["number"])).sync(job)
                self.saved_count += len(delivery.saved)
                self.errors += delivery.errors


def _format(value: object) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MAX_CELL_CHARS else text[: _MAX_CELL_CHARS - 1] + "…"


def print_trials(sweep: wire.Sweep) -> None:
    print_table(*tabulate(sweep))
    print(summarize_sweep(sweep))
