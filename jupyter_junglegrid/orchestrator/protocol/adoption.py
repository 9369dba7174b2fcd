"""Takes a runner's word for its jobs after a restart, since the store may have lost some."""

from __future__ import annotations

import re
import time

from ...model.job import Job
from ...model.lifecycles import WAITING_PHASES, JobStep
from ...model.machine import Machine
from ...model.request import JobRequest
from ..state.jobs import Jobs
from ..state.store import Store

# A runner is not trusted, and must not get to fill the store.
_MAX_ADOPTED = 64
_NOTICE = (
    "This computer lost its record of this job, as in a power cut, and found it on {}. Its "
    "output and artifacts/ are collected, but not the variables or --output files that it named."
)


def adopt_jobs(job_ids: list[str], machine: Machine, store: Store, jobs: Jobs) -> None:
    unknown = []
    for job_id in job_ids:
        job = jobs.get(job_id)
        if job is None:
            unknown += [job_id] if re.fullmatch("job_[0-9a-f]{16}", job_id) else []
        elif job.machine_id == machine.id:
            jobs.in_doubt.add(job_id)
            if job.phase in WAITING_PHASES:
                jobs.advance(job, JobStep.DISPATCH, f"Starting on {machine.name}.")
    for job_id in unknown[:_MAX_ADOPTED]:
        _adopt(job_id, machine, store, jobs)


def _adopt(job_id: str, machine: Machine, store: Store, jobs: Jobs) -> None:
    job = Job(
        id=job_id,
        name=f"found on {machine.name}",
        workload_type="batch",
        created_at=time.time(),
        updated_at=time.time(),
        provider=machine.provider,
        machine_id=machine.id,
        machine_name=machine.name,
        diagnostics_id=machine.diagnostics_id,
        device=machine.diagnostics.device if machine.diagnostics else None,
        key_id=machine.key_id,
        boot_timeout_s=0,
        is_adopted=True,
    )
    with store.transaction():
        jobs.add(job, JobRequest(name=job.name, code=""), None)
        jobs.advance(job, JobStep.DISPATCH, f"Found on {machine.name}.")
        jobs.notify(job, _NOTICE.format(machine.name))
    jobs.in_doubt.add(job_id)
