"""Stops a download that its user has interrupted, where a session still has the results."""

from __future__ import annotations

import contextlib
import shlex

from msgspec import structs

from ...model.job import Artifact, Job, Outcome
from ...model.lifecycles import WAITING_PHASES, Phase
from ...runner.protocol.pieces import UNASKED_BYTES
from ..state.state import State

_MAX_NAMED = 5
_ONLY_COPY = (
    "No session keeps this job's results, so they are still being fetched. "
    "Cancel again to stop waiting for them."
)


def stop_waiting(job: Job, state: State) -> bool:
    """Take a user's cancel, and tell whether that is all that it asks for."""
    # A fetch is never sent a signal, since that could cost its session's variables.
    is_fetching = job.is_fetch and job.phase not in WAITING_PHASES
    if job.is_save or job.has_ended or not (is_fetching or job.phase is Phase.COLLECTING):
        return False
    state.jobs.note(job, is_given_up=True)
    if leave_results(job, state) or is_fetching:
        return True
    state.jobs.note(job, is_given_up=False)
    if not job.stop and _large_download(job, state):
        state.jobs.notify(job, _ONLY_COPY)
    return False


def leave_results(job: Job, state: State) -> bool:
    """End a job that only waits for results which can be had again, and tell whether it was one."""
    session = state.sessions.get(job.session_id)
    is_kept = session and session.is_open and session.machine_name == job.machine_name
    if not (is_kept and job.phase is Phase.COLLECTING and (left := _large_download(job, state))):
        return False
    with state.store.transaction():
        state.store.changing(job)
        if job.is_auto and not job.is_fetch:  # Or the notebook would take its older files for them.
            files = {each.place: each.size_bytes for each in left if not each.is_value}
            with contextlib.suppress(OSError, ValueError):
                state.jobs.note_unfetched_files(job, files)
        for artifact in left:
            artifact.status = "failed"
            state.store.save_artifact(job.id, artifact)
        numbers = {artifact.number for artifact in left}
        values = {
            name: structs.replace(value, number=None, problem="its download was stopped")
            for name, value in job.values.items()
            if value.number in numbers
        }
        state.jobs.note_values(job, values)
        options = [f"-o {name}" for name in values]
        options += (f"--output {shlex.quote(a.place)}" for a in left if not a.is_value)
        advice = " ".join(options[:_MAX_NAMED]) + ", and so on" * (len(options) > _MAX_NAMED)
        message = (
            f"The download was stopped, and the session on {job.machine_name} keeps the results. "
            f"To get the rest, run a cell or a job in it with {advice}."
        )
        state.jobs.abandon(job, Outcome("cancelled", message))
    return True


def _large_download(job: Job, state: State) -> list[Artifact]:
    """Return what is yet to arrive, unless that takes a moment at most."""
    if state.providers.facts(job.provider).is_this_computer:
        return []
    due = [a for a in state.store.artifacts(job.id) if a.status == "pending" and not a.is_withdrawn]
    return due if sum(artifact.size_bytes for artifact in due) > UNASKED_BYTES else []
