"""A sweep as the API shows it, with a row for each trial."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..model.sweep import Sweep, SweepRequest
from ..model.units import format_time
from .state import State

_UNRUN = ("cancelled", "This trial has not been run.")


def cost_of(sweep: Sweep, state: State) -> float:
    """Return what its own machines cost, boot time included, and its time on a warm one."""
    machines = (
        state.machines.unreleased.get(i) or state.store.machine(i) for i in sweep.rented_ids
    )
    own_usd = sum(machine.rental.cost_usd for machine in machines if machine and machine.rental)
    return own_usd + sweep.earlier_usd + (sweep.meter.cost_usd if sweep.meter else 0)


def describe_sweep(sweep: Sweep, request: SweepRequest, state: State) -> dict[str, Any]:
    waiting = set(sweep.waiting)
    trials = [
        _describe_trial(sweep, request, number, state, is_waiting=number in waiting)
        for number in range(len(sweep.job_ids))
    ]
    counts = Counter(trial["status"] for trial in trials)
    if not sweep.has_ended:
        status = "running"
    elif counts["completed"] == len(trials):
        status = "completed"
    else:
        status = "cancelled" if sweep.stop and sweep.stop[0] == "cancelled" else "failed"
    fields = {
        "id": sweep.id,
        "name": sweep.name,
        "status": status,
        "status_message": ", ".join(f"{count} {word}" for word, count in counts.most_common()),
        "created_at": format_time(sweep.created_at),
        "notebook": request.job.origin and request.job.origin.notebook,
        "provider": sweep.provider,
        "notices": sweep.notices,
        "secret_names": sweep.secret_names,
        "needs_secrets": bool(sweep.secret_names) and not state.secrets.has(sweep.id),
        "parameters": list(request.grid),
        "outputs": request.job.outputs or [],
        "trial_count": len(trials),
        "counts": counts,
        "cost_usd": round(cost_of(sweep, state), 4),
        "max_cost_usd": round(sweep.max_cost_usd, 2),
        "budget_usd": sweep.budget_usd,
        "trials": trials,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _describe_trial(
    sweep: Sweep, request: SweepRequest, number: int, state: State, *, is_waiting: bool
) -> dict[str, Any]:
    parameters = {name: point.label for name, point in request.points_of(number).items()}
    row = {"number": number, "parameters": parameters, "values": {}}
    job = None if is_waiting else state.jobs.get(sweep.job_ids[number] or "")
    if job is None:
        status, message = ("queued", "Waiting for a GPU.") if is_waiting else sweep.stop or _UNRUN
        return row | {"status": status, "status_message": message, "cost_usd": 0.0}
    return row | {
        "status": job.status,
        "status_message": job.status_message,
        "job_id": job.id,
        "machine": job.machine_name,
        "cost_usd": round(job.meter.cost_usd, 4) if job.meter else 0.0,
        "artifact_count": job.artifact_count,
        "values": {name: v.preview for name, v in job.values.items() if v.number is not None},
        **({} if job.run_s is None else {"run_seconds": job.run_s}),
    }
