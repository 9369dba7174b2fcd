"""Takes what a job has saved into the home's saves, as the job ends in whatever way."""

from __future__ import annotations

import time

import msgspec
from msgspec import structs

from ...errors import JungleGridError
from ...model.job import Job
from ...model.paths import is_contained_path
from ...model.save import MAX_LEFT_BYTES, Entry, Kept, Save, name_some
from ...model.session import Session
from ...model.variables import SavedValue, SessionVariable
from ...runner.protocol.frames import ARTIFACTS
from ...runner.protocol.messages import SETTINGS
from ...text.plain_text import printable
from ...text.units import format_bytes
from ..state.machines import Machines
from ..state.saves import Saves
from ..state.state import State

_MAX_PATHS = 10
_A_NOTEBOOKS = "it is large, and was still as a notebook had sent it"


def adopt(job: Job, state: State) -> None:
    if job.save_key is None or not (job.has_saved or job.artifact_count):
        return
    try:
        kept = _adopt(job, job.save_key, state)
    except (OSError, JungleGridError, msgspec.DecodeError) as error:
        kept = Kept(missed=[f"everything, which could not be stored here ({error})"])
    state.jobs.note(job, kept=kept)
    if kept and kept.missed and not job.is_save:
        limit = format_bytes(MAX_LEFT_BYTES)
        state.jobs.notify(
            job,
            f"Not kept: {name_some(kept.missed)}. Up to {limit} of what a job leaves is kept. "
            "To get a larger file, write it under artifacts/ or name it with --output.",
        )


def _adopt(job: Job, key: str, state: State) -> Kept | None:
    entries = _store_contents(job, state)
    is_trusted = bool(job.trusts_pickles)
    for entry in entries:
        entry.number, entry.is_trusted = None, is_trusted
    _replace_files(job, key, [e for e in entries if e.path], state.saves, state.machines)
    if not job.has_saved:
        return None
    session = state.sessions.get(job.session_id)
    absent = sorted((e for e in entries if not (e.sha256 or e.is_waiting)), key=lambda e: -e.size)
    if settings := next((entry for entry in entries if entry.names == [SETTINGS]), None):
        entries.remove(settings)
    if job.is_save and session:
        if job.worker_id and session.worker_id == job.worker_id:
            _note_variables(session, [entry for entry in entries if entry.names], job)
            if settings and settings.sha256:
                session.saved_settings = _as_value(settings, settings.sha256)
        session.has_newer_files = False
        state.store.save_session(session)
    here = [
        e for e in entries if (e.sha256 or e.is_waiting) and (job.is_save or not _is_artifact(e))
    ]
    paths = ("".join(str(e.path).partition("/")[:2]) for e in here if e.path)
    return Kept(
        sum(len(entry.names) for entry in here),
        sum(bool(entry.path) for entry in here),
        sum(entry.size for entry in here),
        sorted(set(paths))[:_MAX_PATHS],
        [f"{printable(e.title)} ({_cause(e)})" for e in absent if _is_unfit(e)][:1000],
        [_with_size(e) for e in absent if not _is_unfit(e)][:1000],
    )


def _is_unfit(entry: Entry) -> bool:
    return bool(entry.names and entry.problem)


def _store_contents(job: Job, state: State) -> list[Entry]:
    """Return all that was offered. What has not arrived is left with no checksum."""
    files, entries = state.jobs.files(job), {}
    for _, line in files.saved.read(0, files.saved.size):
        for entry in msgspec.json.decode(line, type=list[Entry]):
            entries[entry.path, *entry.names] = entry
    numbers = {(entry.number, entry.sha256) for entry in entries.values()}
    for artifact in state.store.artifacts(job.id):
        is_here = artifact.status == "ready" and not artifact.is_withdrawn
        entry = Entry(size=artifact.size_bytes, sha256=artifact.sha256 or None)
        is_file = not (artifact.is_value or artifact.is_output)
        if is_here and entry.sha256 and (is_file or (artifact.number, entry.sha256) in numbers):
            state.saves.keep(entry, job.key_id, files.artifact(artifact.number))
        if is_here and is_file:
            entry.path, entry.modified = artifact.place, artifact.created_at
            entries[(entry.path,)] = entry
        elif (artifact.number, entry.sha256) in numbers:
            state.store.delete_artifact(job.id, artifact.number)
            files.artifact(artifact.number).unlink(missing_ok=True)
    for entry in entries.values():
        if not (entry.names or is_contained_path((entry.path or "").rstrip("/"))):
            entry.sha256, entry.problem = None, "Its name cannot be used on every system."
        elif not state.saves.has(entry, job.key_id):
            entry.sha256 = None
    return [*entries.values()]


def _replace_files(
    job: Job, key: str, files: list[Entry], saves: Saves, machines: Machines
) -> None:
    old = saves.get(key, job.key_id)
    machine = machines.unreleased.get(job.machine_id)
    holding = machine.holdings.get(key) if machine else None
    had_old = old is None or bool(holding and holding.save_id == old.id)
    listed = {entry.path for entry in files}
    # A file that a full list lacks was deleted, unless this machine was never given it.
    kept = {
        path: entry
        for path, entry in (old.files if old else {}).items()
        if path in listed
        or not (job.is_save and had_old and entry.is_trusted >= bool(job.trusts_pickles))
    }
    kept |= {str(entry.path): entry for entry in files if entry.sha256}
    save = Save(id=job.id, machine=job.machine_name, saved_at=time.time(), files=kept)
    saves.put(key, job.key_id, save if kept else None)
    if machine and holding and had_old:
        holding.save_id = save.id
        machines.save(machine)


def _note_variables(session: Session, entries: list[Entry], job: Job) -> None:
    earlier = {name: holding.saved for name, holding in session.variables.items()}
    for holding in session.variables.values():
        if not holding.is_away:
            holding.saved = None
            # Unless it is listed, it was passed over as a large copy of a notebook's.
            holding.unsaved = _A_NOTEBOOKS if holding.digest else holding.unsaved
    for entry in entries:
        for name in entry.names:
            holding = session.variables.setdefault(name, SessionVariable(session.client_id, 0))
            holding.is_away = False
            holding.unsaved = None if entry.sha256 else _cause(entry)
            holding.saved = None
            if entry.sha256:
                holding.saved = _as_value(entry, entry.sha256)
            elif older := earlier.get(name):
                # That is better than none, and a cell that gets it is told.
                holding.saved = structs.replace(older, is_stale=True)
    session.saved_at, session.has_run_since_save = job.created_at, False


def _as_value(entry: Entry, sha256: str) -> SavedValue:
    return SavedValue(sha256, entry.size, len(entry.names) > 1, entry.needs, entry.is_trusted)


def _is_artifact(entry: Entry) -> bool:
    return (entry.path or "").startswith(ARTIFACTS)


def _cause(entry: Entry) -> str:
    cause = entry.problem or f"its {format_bytes(entry.size)} did not arrive in time"
    first_sentence = printable(cause).partition(". ")[0].rstrip(".")
    return first_sentence[:1].lower() + first_sentence[1:200]


def _with_size(entry: Entry) -> str:
    cause = f": {_cause(entry)}" if entry.problem else ""
    return f"{printable(entry.title)} ({format_bytes(entry.size)}{cause})"
