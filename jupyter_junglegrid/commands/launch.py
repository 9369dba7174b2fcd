"""Starts a request as a job or a sweep, and follows a sweep, for any front end."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .. import wire
from ..client.events import EventStream
from ..client.interrupts import counting_interrupts
from ..client.sweep import Sweep
from ..display.printing import say
from ..display.results import print_estimate
from ..display.sweep_table import TrialFolders
from ..submit.frontend import Frontend
from ..submit.job_options import JobOptions
from ..submit.parsing import UsageError
from ..text.units import format_count

Points = dict[str, list["wire.Point"]]


def launch(
    request: wire.Request,
    grid: dict[str, list[Any]],
    options: JobOptions,
    frontend: Frontend,
    *,
    detach: bool,
) -> int:
    """Run a script's or a command's request, once or over a grid, and return the exit status."""
    if grid:
        points: Points = {
            name: [{"label": _label(v)} for v in values] for name, values in grid.items()
        }
        sweep = start_sweep(request, grid, points, options, frontend)
        if isinstance(sweep, int):
            return sweep
        if detach:
            return _leave(sweep.id, sweep.info["notices"], frontend)
        return frontend.attach(sweep, JobOptions())
    if options.dry_run:
        return print_estimate(frontend.client.api.estimate_job(request))
    if detach:
        return start_detached(request, frontend)
    return frontend.watch(EventStream(frontend.client.api, request=request))


def start_detached(request: wire.Request, frontend: Frontend, attach_options: str = "") -> int:
    api = frontend.client.api
    job_id = api.submit_job(request)["id"]
    notices = [each["message"] for each in api.events(job_id)["items"] if each["type"] == "notice"]
    return _leave(job_id, notices, frontend, attach_options)


def _leave(name: str, notices: list[str], frontend: Frontend, attach_options: str = "") -> int:
    """Print only the id on stdout, for a script to keep. The notices have the price."""
    print(name, flush=True)
    say(*notices)
    say(f"For its output and artifacts, run `{frontend.program} attach {name}{attach_options}`.")
    return 0


def _label(value: Any) -> wire.Scalar:
    is_plain = isinstance(value, (bool, int)) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)


def start_sweep(
    request: wire.Request,
    grid: dict[str, list[Any]],
    points: Points,
    options: JobOptions,
    frontend: Frontend,
) -> Sweep | int:
    """Return the sweep; for a dry run, the command's exit status."""
    if options.session:
        raise UsageError("Each trial has a fresh process, so --grid cannot go with --session.")
    body: wire.SweepBody = {"job": request, "grid": points, "parallel": options.parallel}
    if options.dry_run:
        return print_estimate(frontend.client.api.estimate_sweep(body))
    api = frontend.client.api
    trust, secrets = bool(options.trust), request.get("secrets")
    return Sweep(api, api.submit_sweep(body), trust=trust, secrets=secrets, grid=grid)


def watch_sweep(sweep: Sweep, frontend: Frontend, show: Callable[[wire.Sweep], None]) -> None:
    """Follow a sweep to its end. One interrupt cancels it, and two kill its trials."""
    folders = TrialFolders(frontend.client.api, frontend.folder / "artifacts", sweep.id)
    cancels_sent = 0
    with counting_interrupts() as interrupts:
        for info in sweep.changes():
            show(info)
            if cancels_sent < interrupts():
                cancels_sent = interrupts()
                sweep.cancel(force=cancels_sent > 1)
            folders.sync(info)
    say(*(error.message for error in folders.errors))
    if folders.saved_count:
        files = format_count(folders.saved_count, "file")
        frontend.report(f"Saved {files} under artifacts/{sweep.id}/, in a folder for each trial")
