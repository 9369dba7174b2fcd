"""A sweep as the API shows it, with a row for each trial."""

from __future__ import annotations

from collections import Counter
from typing import cast

from ... import wire
from ...model.sweep import Sweep, SweepRequest
from ...text.units import format_time
from ...wire.omitting import if_known, pruned
from ..state.job_secrets import JobSecrets
from ..state.jobs import Jobs
from ..state.machines import Machines

_UNRUN = ("cancelled", "This trial has not been run.")


def cost_of(sweep: Sweep, machines: Machines) -> float:
    """Return what its own machines cost, boot time included, and its time on a warm one."""
    rented = map(machines.get, sweep.rented_ids)
    own_usd = sum(machine.rental.cost_usd for machine in rented if machine and machine.rental)
    return own_usd + sweep.earlier_usd + (sweep.meter.cost_usd if sweep.meter else 0)


def describe_sweep(
    sweep: Sweep, request: SweepRequest, jobs: Jobs, machines: Machines, secrets: JobSecrets
) -> wire.Sweep:
    waiting = set(sweep.waiting)
    trials = [
        _describe_trial(sweep, request, number, jobs, is_waiting=number in waiting)
        for number in range(len(sweep.job_ids))
    ]
    counts = Counter[str](trial["status"] for trial in trials)
    status: wire.Status
    if not sweep.has_ended:
        status = "running"
    elif counts["completed"] == len(trials):
        status = "completed"
    else:
        status = "cancelled" if sweep.stop and sweep.stop[0] == "cancelled" else "failed"
    fields: wire.Sweep = {
        "id": sweep.id,
        "name": sweep.name,
        "status": status,
        "status_message": ", ".join(f"{count} {word}" for word, count in counts.most_common()),
        "created_at": format_time(sweep.created_at),
        "notebook": if_known(request.job.origin.notebook if request.job.origin else None),
        "provider": sweep.provider,
        "notices": sweep.notices,
        "secret_names": sweep.secret_names,
        "needs_secrets": bool(sweep.secret_names) and not secrets.has(sweep.id),
        "parameters": list(request.grid),
        "outputs": request.job.outputs or [],
        "trial_count": len(trials),
        "counts": counts,
        "cost_usd": round(cost_of(sweep, machines), 4),
        "max_cost_usd": round(sweep.max_cost_usd, 2),
        "budget_usd": if_known(sweep.budget_usd),
        "trials": trials,
    }
    return pruned(fields)


def _describe_trial(
    sweep: Sweep, request: SweepRequest, number: int, jobs: Jobs, *, is_waiting: bool
) -> wire.Trial:
    parameters = {name: point.label for name, point in request.points_of(number).items()}
    status, message = ("queued", "Waiting for a GPU.") if is_waiting else sweep.stop or _UNRUN
    row: wire.Trial = {
        "number": number,
        "parameters": parameters,
        "values": {},
        "status": cast("wire.Status", status),
        "status_message": message,
        "cost_usd": 0.0,
    }
    job = None if is_waiting else jobs.get(sweep.job_ids[number] or "")
    if job is None:
        return row
    row |= {
        "status": job.status,
        "status_message": job.status_message,
        "job_id": job.id,
        "machine": job.machine_name,
        "cost_usd": round(job.meter.cost_usd, 4) if job.meter else 0.0,
        "artifact_count": job.artifact_count,
        "values": {name: v.preview for name, v in job.values.items() if v.number is not None},
        "run_seconds": if_known(job.run_s),
    }
    return pruned(row)
