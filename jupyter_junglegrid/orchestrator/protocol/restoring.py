"""Chooses what a job is given of what was saved: all files, and the variables that it can read."""

from __future__ import annotations

import contextlib
import re

import msgspec

from ...errors import ConflictError
from ...model.job import Job
from ...model.lifecycles import SessionState
from ...model.machine import Machine
from ...model.request import JobRequest
from ...model.save import Entry, Save
from ...model.session import Session
from ...model.variables import judge
from ...runner.disk import content_name
from ...runner.protocol import messages
from ..state.state import State

_READS_ANY = re.compile(r"\b(globals|locals|eval|exec|dir)\(|^\s*%who", re.MULTILINE)


def describe_restore(job: Job, machine: Machine, state: State) -> messages.Restore | None:
    session, save = state.sessions.get(job.session_id), find_due_save(job, machine, state)
    if job.is_fetch or not (save or (session and session.saved_at)):
        return None
    request, folder = state.store.request(job.id), state.saves.folder(job.key_id)
    # A borrowed machine's work is safe on another such machine, and is no harm to itself.
    takes_any = (
        bool(request.trust or (request.auto and request.auto.trust)) or not job.trusts_pickles
    )
    files = [*save.files.values()] if save else []
    is_here = state.providers.facts(job.provider).is_this_computer
    return {
        "source": {"owner": f"saved-{folder.name}", "spool": str(folder) if is_here else None},
        "files": msgspec.to_builtins([file for file in files if file.is_trusted or takes_any]),
        "withheld": sum(not (file.is_trusted or takes_any) for file in files),
        # With a bucket, a machine is meant to do without this computer.
        "may_wait": bool(session)
        and not (is_here or (machine.rental and machine.rental.has_parcel)),
        "variables": _choose_variables(request, session, takes_any) if session else [],
    }


def list_contents(job: Job, state: State) -> set[str]:
    """Name the saved contents that a job may fetch. Any file may be waiting to go."""
    session, files = state.sessions.get(job.session_id), []
    with contextlib.suppress(ConflictError):  # The next job fails, and says why.
        key = session.save_key if session else job.save_key
        save = state.saves.get(key, job.key_id) if key else None
        files = [*save.files.values()] if save else []
    values = _choose_variables(state.store.request(job.id), session, True) if session else []
    return {*(content_name(f.sha256) for f in files), *(content_name(v["sha256"]) for v in values)}


def check_saved(job: Job, machine: Machine, state: State) -> None:
    """Raise ConflictError if the job is due something that is damaged or is no longer here."""
    if (restore := describe_restore(job, machine, state)) is None:
        return
    session = state.sessions.get(job.session_id)
    is_live = session is not None and session.state is SessionState.LIVE
    for each in (
        *restore["files"],
        *(v for v in restore["variables"] if v["is_away"] or not is_live),
    ):
        if not state.saves.has(Entry(size=each["size"], sha256=each["sha256"]), job.key_id):
            way_out = "save --discard" if "path" in each else "reset"
            raise ConflictError(
                f"The saved copy of {each.get('path') or ', '.join(each['names'])} is no longer "
                f"here. To go on without what was saved, run `junglegrid {way_out}`."
            )


def find_due_save(job: Job, machine: Machine, state: State) -> Save | None:
    """Return the save of the job's workspace, unless the machine has had it."""
    if not (job.save_key and (job.session_id or job.attempt)):
        return None
    save, holding = state.saves.get(job.save_key, job.key_id), machine.holdings.get(job.save_key)
    return None if save and holding and holding.save_id == save.id else save


def _choose_variables(
    request: JobRequest, session: Session, takes_any: bool
) -> list[messages.Saved]:
    """Return them in groups as they were packed, each after those that it needs."""
    saved = {name: holding for name, holding in session.variables.items() if holding.saved}
    code, kernel = request.code or "", request.origin.kernel if request.origin else None
    reads = request.auto.reads if request.auto else re.findall(r"\w+", code)
    reads = [*saved] if _READS_ANY.search(code) else [*reads, *(request.outputs or ())]
    offered = {v.name: judge(v, saved.get(v.name), kernel) for v in request.variables or ()}
    wanted = dict.fromkeys([*reads, *offered, messages.SETTINGS])
    waiting = [(name, False) for name in wanted if offered.get(name) != "send"]
    chosen: list[messages.Saved] = []
    seen: set[str] = set()
    while waiting:
        name, is_ready = waiting.pop()
        if not (name in saved and (value := saved[name].saved)):
            continue
        if is_ready:
            mates = [n for n, h in saved.items() if h.saved and h.saved.sha256 == value.sha256]
            chosen.append(
                {
                    "names": mates if value.is_bundle else [name],
                    "size": value.size,
                    "sha256": value.sha256,
                    "is_bundle": value.is_bundle,
                    "is_trusted": value.is_trusted or takes_any,
                    "is_away": saved[name].is_away,
                }
            )
        elif (identity := value.sha256 if value.is_bundle else name) not in seen:
            seen.add(identity)
            waiting += [(name, True), *((need, False) for need in value.needs)]
    return chosen
