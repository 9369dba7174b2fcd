"""Admits the fetch that a local cell is waiting for, which rents nothing and waits for nothing."""

from __future__ import annotations

from msgspec import structs

from ...errors import ConflictError
from ...model.auto import Fetch
from ...model.job import Job, Outcome
from ...model.lifecycles import MachineState, SessionState
from ...model.machine import Machine
from ...model.request import JobRequest
from ...model.security.caller import Caller
from ...model.session import Session
from ...model.variables import Fetched
from ..saving.serving import Serving, find_saved
from ..state.jobs import Jobs
from ..state.session_variables import explain_loss
from ..state.state import State
from .admission import new_job


def admit_fetch(
    request: JobRequest, fetch: Fetch, caller: Caller, key: str | None, state: State
) -> Job:
    session = state.sessions.get(fetch.session_id)
    if session is None or session.key_id != caller.key_id:
        raise ConflictError("Its session has ended.", code="VARIABLES_LOST")
    if session.saving_on:
        raise ConflictError("Its session is being saved. Try again in a moment.")
    is_live, names = session.state is SessionState.LIVE, request.outputs or []
    saved = find_saved(session, names, is_live=is_live)
    if is_live and session.saved_at:  # Its present process goes on from the earlier one.
        fetch = structs.replace(fetch, worker=session.worker_id)
    has_variables = is_live and session.worker_id == fetch.worker
    rest = [name for name in names if name not in saved]
    machine = next((m for m in state.machines.usable if m.name == session.machine_name), None)
    machine = machine if session.is_open and (has_variables if names else True) else None
    if machine and (rest or not names):
        _check_reach(machine, session, state.jobs)
    else:
        machine = None
    request = JobRequest(
        name="fetch",
        code="",
        outputs=rest,
        output_paths=request.output_paths,
        origin=request.origin,
        auto=request.auto,
        fetch=fetch,
    )
    job = new_job(request, caller.key_id, 0)
    serving = Serving(state.store, state.jobs, state.saves)
    with state.store.transaction():
        state.jobs.add_fetch(job, session, machine, names, request, key)
        serving.serve_values(job, session, saved)
        if machine is None:
            lost = f"Its session has ended. {explain_loss(session, rest)}".strip()
            if not (saved or (not names and serving.serve_files(job, session))):
                raise ConflictError(lost, code="VARIABLES_LOST")
            state.jobs.note_values(job, {name: Fetched(problem=lost) for name in rest})
            state.jobs.end(job, Outcome("completed", "Completed.", 0))
    return job


def _check_reach(machine: Machine, session: Session, jobs: Jobs) -> None:
    if machine.state is not MachineState.READY:
        raise ConflictError(f"{machine.name} is offline.")
    for other in jobs.unfinished.values():
        if other.session_id == session.id and not other.is_fetch:
            raise ConflictError(f"Its session is busy with {other.id}.")
