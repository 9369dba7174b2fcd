"""Names what a job had yet to hand over when it ended, so that nothing is lost without a word."""

from __future__ import annotations

from ...model.job import Artifact, Job
from ...model.save import name_some
from ...text.units import format_bytes
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.store import Store


def note_losses(job: Job, store: Store, jobs: Jobs, machines: Machines) -> None:
    """Tell the job; and its machine too, if that is being released."""
    machine = machines.unreleased.get(job.machine_id)
    if machine is None or job.runner_started_at is None:
        return
    if machine.is_usable and (job.is_save or not machine.is_gone):
        return
    artifacts = store.artifacts(job.id)
    newest = {(a.is_value, a.is_output, a.path): a for a in artifacts}.values()
    lost = [_name(a) for a in newest if a.status != "ready" and not a.is_withdrawn]
    if not job.journal_is_complete:
        lost.insert(0, "its last output, and any files that it wrote since")
    if lost:
        message = f"Lost with {machine.name}, from {job.id}: {name_some(lost)}."
        jobs.notify(job, message)
        if message not in machine.losses:
            machine.losses.append(message)
            machines.save(machine)


def _name(artifact: Artifact) -> str:
    folder = "" if artifact.is_value or artifact.is_output else "artifacts/"
    return f"{folder}{artifact.path} ({format_bytes(artifact.size_bytes)})"
