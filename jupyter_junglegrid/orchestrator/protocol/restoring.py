"""Chooses what a job is given of a save: files, settings, and the variables that it can read."""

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
from ...model.variables import SavedValue, judge
from ...runner.disk import content_name
from ...runner.protocol import messages
from ..state.saves import Saves
from ..state.state import State
from .named_artifacts import choose_artifacts

_READS_ANY = re.compile(r"\b(globals|locals|eval|exec|dir)\(|^\s*%who", re.MULTILINE)


def describe_restore(job: Job, machine: Machine, state: State) -> messages.Restore | None:
    """Raise ConflictError if the job is due something that is damaged or is no longer here."""
    session, save = state.sessions.get(job.session_id), find_due_save(job, machine, state.saves)
    if job.is_fetch or not (save or (session and session.saved_at)):
        return None
    request = state.store.request(job.id)
    # A borrowed machine's work is safe on another such machine, and is no harm to itself.
    takes_any = (
        bool(request.trust or (request.auto and request.auto.trust)) or not job.trusts_pickles
    )
    files = [*save.files.values()] if save else []
    is_here = state.providers.facts(job.provider).is_this_computer
    # Such a machine is meant to do without this computer.
    has_bucket = job.id in state.staged or (machine.rental and machine.rental.has_parcel)
    restore: messages.Restore = {
        "source": describe_source(job, state.saves, is_here=is_here),
        "files": msgspec.to_builtins([file for file in files if file.is_trusted or takes_any]),
        "withheld": sum(not (file.is_trusted or takes_any) for file in files),
        "may_wait": bool(session) and not (is_here or has_bucket),
        "variables": _choose_variables(request, session, takes_any) if session else [],
        "settings": None,
    }
    due = [*restore["files"], *list_due_values(restore, session)]
    if session and (value := session.saved_settings):
        restore["settings"] = settings = _describe(value, [messages.SETTINGS], takes_any)
        due += [settings] * (session.state is not SessionState.LIVE)
    _require(due, job, state.saves)
    return restore


def describe_source(job: Job, saves: Saves, *, is_here: bool) -> messages.BlobSource:
    folder = saves.folder(job.key_id)
    return {"owner": f"saved-{folder.name}", "spool": str(folder) if is_here else None}


def list_due_values(restore: messages.Restore, session: Session | None) -> list[messages.Saved]:
    """The others are offered only in case the session's process has died meanwhile."""
    is_live = session is not None and session.state is SessionState.LIVE
    return [value for value in restore["variables"] if value["is_away"] or not is_live]


def list_contents(job: Job, state: State) -> set[str]:
    """Name the saved contents that a job may fetch. Any file may be waiting to go."""
    request, session = state.store.request(job.id), state.sessions.get(job.session_id)
    named = choose_artifacts(job, state.store, state.jobs, state.saves)
    sums: list[str | None] = [file["sha256"] for file in named if "problem" not in file]
    with contextlib.suppress(ConflictError):  # The next job fails, and says why.
        key = session.save_key if session else job.save_key
        save = state.saves.get(key, job.key_id) if key else None
        sums += (file.sha256 for file in (save.files.values() if save else ()))
    if session:
        sums += (value["sha256"] for value in _choose_variables(request, session, True))
        sums += [session.saved_settings.sha256] if session.saved_settings else []
    return set(map(content_name, sums))


def _require(due: list[messages.Saved], job: Job, saves: Saves) -> None:
    for each in due:
        if not saves.has(Entry(size=each["size"], sha256=each["sha256"]), job.key_id):
            way_out = "save --discard" if "path" in each else "reset"
            raise ConflictError(
                f"The saved copy of {each.get('path') or ', '.join(each['names'])} is no longer "
                f"here. To go on without what was saved, run `junglegrid {way_out}`."
            )


def _describe(value: SavedValue, names: list[str], takes_any: bool) -> messages.Saved:
    return {
        "names": names,
        "size": value.size,
        "sha256": value.sha256,
        "is_bundle": value.is_bundle,
        "is_trusted": value.is_trusted or takes_any,
    }


def find_due_save(job: Job, machine: Machine, saves: Saves) -> Save | None:
    """Return the save of the job's workspace, unless the machine has had it."""
    if not (job.save_key and (job.session_id or job.attempt)):
        return None
    save, holding = saves.get(job.save_key, job.key_id), machine.holdings.get(job.save_key)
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
    # Modules have these too, and their functions read them whatever a cell names.
    shared = session.saved_settings.needs if session.saved_settings else ()
    wanted = dict.fromkeys([*reads, *offered, *shared])
    waiting = [(name, False) for name in wanted if offered.get(name) != "send"]
    chosen: list[messages.Saved] = []
    seen: set[str] = set()
    while waiting:
        name, is_ready = waiting.pop()
        if not (name in saved and (value := saved[name].saved)):
            continue
        if is_ready:
            mates = [n for n, h in saved.items() if h.saved and h.saved.sha256 == value.sha256]
            chosen.append(_describe(value, mates if value.is_bundle else [name], takes_any))
            chosen[-1]["is_away"] = saved[name].is_away
        elif (identity := value.sha256 if value.is_bundle else name) not in seen:
            seen.add(identity)
            waiting += [(name, True), *((need, False) for need in value.needs)]
    return chosen
