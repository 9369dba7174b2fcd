"""Tells how a job goes, how it went, and where its artifacts are."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

from .. import wire
from ..client.artifact_sync import ArtifactSync
from ..client.artifacts import Artifact, Download
from ..client.events import Event
from ..client.job import Job
from ..text.plain_text import output_as_text, printable
from ..text.units import format_bytes, format_count, format_duration
from .printing import say, write

_MAX_LISTED_ARTIFACTS = 10
_MAX_LISTED_NAMES = 12


class TerminalViewer:
    """Prints a job's output and notices as plain text."""

    _last_message = ""

    def show(self, event: Event) -> None:
        if output := output_as_text(*event):
            write(*output)
        elif event.name == "notice":
            say(event.data["message"])
        elif event.name == "status" and event.data["status"] in ("queued", "assigned"):
            if (message := event.data["status_message"]) != self._last_message:
                say(message)
            self._last_message = message

    def tick(self) -> float:
        return math.inf


def summarize(job: wire.Job) -> str:
    """Describe a job in one line: how it went, where, for how long and at what cost."""
    status = job["status"].capitalize()
    if "run_seconds" in job:
        word = "in" if job["status"] == "completed" else "after"
        status += f" {word} {format_duration(job['run_seconds'])}"
    status += f" on {job['machine']}"
    if failed := job.get("failed_lines"):
        status += f", but {printable(failed[0])}" + f" (and {len(failed) - 1} more failed)" * bool(
            failed[1:]
        )
    facts = [status, job.get("device"), f"${job['actual_cost_usd']:.2f}"]
    if names := job.get("received"):
        more = f" and {len(names) - _MAX_LISTED_NAMES} more" if names[_MAX_LISTED_NAMES:] else ""
        facts.append(f"sent {', '.join(names[:_MAX_LISTED_NAMES])}{more}")
    if (kept := job.get("kept")) and kept["paths"]:
        listed = printable(", ".join(kept["paths"][:3])) + " and more" * bool(kept["paths"][3:])
        size = format_bytes(kept["size_bytes"])
        facts.append(f"left {listed} ({size}), which `junglegrid get --job {job['id']} .` fetches")
    if "machine_warm_seconds" in job:
        warm, price = format_duration(job["machine_warm_seconds"]), job["price_per_hour_usd"]
        facts.append(f"the machine stays for {warm} idle" + f" at ${price:.2f}/h" * bool(price))
    return " · ".join(filter(None, [*facts, job["id"]]))


def deliver_artifacts(
    job: Job, sync: ArtifactSync, program: str, report: Callable[[str], None]
) -> bool:
    """Save the job's artifacts, say where they are, and tell whether all were saved."""
    saved, errors = sync.sync(job.info)
    for error in errors:
        say(f"{error} It is kept: `{program} artifacts {job.id} --to FOLDER`.")
    for _, (path, kept_copy) in saved:
        if kept_copy:
            say(f"The {_shorten(path)} that you had is kept as {kept_copy.name}.")
    for line in describe_saved(saved, sync.folder):
        report(line)
    return not errors


def print_estimate(estimate: wire.Estimate) -> int:
    """Say what would happen to a request, and return 1 if it would be refused."""
    print(f"Screening: {'passed' if estimate['screening']['can_submit'] else 'blocked'}")
    for finding in estimate["screening"]["findings"]:
        numbers = {"cell": finding.get("cell"), "line": finding.get("line")}
        place = ", ".join(f"{name} {number}" for name, number in numbers.items() if number)
        parts = (finding["severity"], place, f"{finding['message']} {finding['fix']}")
        print(f"  {': '.join(filter(None, parts))}")
    print(f"Route: {estimate['explanation']}")
    if cost := estimate.get("estimated_cost_usd"):
        print(f"Cost: ${cost['min']:.2f} to ${cost['max']:.2f}")
    print("Nothing was started.")
    return int(not estimate["can_submit"])


def describe_saved(saved: list[tuple[Artifact, Download]], folder: Path) -> list[str]:
    lines = [
        f"Saved {_shorten(download.path)} ({format_bytes(artifact.size_bytes)})"
        for artifact, download in saved[:_MAX_LISTED_ARTIFACTS]
    ]
    if unlisted := len(saved) - len(lines):
        lines.append(f"Saved {format_count(unlisted, 'more file')} under {_shorten(folder)}")
    return lines


def _shorten(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
