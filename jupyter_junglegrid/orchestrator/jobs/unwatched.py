"""Tells a notebook's new kernel of the jobs that an earlier one left running."""

from __future__ import annotations

from ...model.request import JobRequest
from ..state.jobs import Jobs
from ..state.sessions import Sessions


class UnwatchedJobs:
    """Finds a notebook's running jobs that no kernel follows any more."""

    def __init__(self, jobs: Jobs, sessions: Sessions) -> None:
        self._jobs = jobs
        self._sessions = sessions
        self._told: set[tuple[str, str]] = set()

    def tell(self, request: JobRequest, key_id: str | None) -> list[str]:
        """Return a notice for each job or sweep that this kernel has not heard of yet."""
        origin = request.origin
        if not (origin and origin.notebook and (kernel := origin.kernel)):
            return []
        notices = []
        for job in self._jobs.unfinished.values():
            name = job.sweep_id or job.gang_id or job.id
            if (
                (job.notebook, job.key_id) == (origin.notebook, key_id)
                and job.kernel_id not in (None, kernel)
                and not (job.stop or self._sessions.is_present(job.kernel_id))
                and (kernel, name) not in self._told
            ):
                self._told.add((kernel, name))
                notices.append(
                    f"{name}, from this notebook's last kernel, still runs on {job.machine_name}. "
                    f"See it with `%junglegrid attach {name}`, "
                    f"or stop it with `%junglegrid cancel {name}`."
                )
        return notices
