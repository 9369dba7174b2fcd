"""Chooses which of the artifacts that a cell names it is given from other workspaces' jobs."""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

from ...errors import ConflictError
from ...model.job import Artifact, Job
from ...model.request import JobRequest
from ...model.save import Entry
from ...runner.protocol import messages
from ...text.units import format_bytes
from ..state.jobs import Jobs
from ..state.saves import Saves
from ..state.store import Store

_MAX_BYTES = 1 << 30
_NOT_OURS = "no recent job of this notebook wrote it as it is now"
_UNTRUSTED = "a borrowed machine wrote it, and the cell has no --trust"
_TOO_LARGE = f"only {format_bytes(_MAX_BYTES)} of artifacts goes unasked"


class _Writer(NamedTuple):
    job: Job
    artifacts: dict[str, Artifact]


def choose_artifacts(job: Job, store: Store, jobs: Jobs, saves: Saves) -> list[messages.Saved]:
    """Return them with the smallest first. One that is not given has a problem."""
    request = store.request(job.id)
    if not (request.auto and request.auto.artifacts):
        return []
    takes_any = request.trust or request.auto.trust or not job.trusts_pickles
    find_writer = functools.cache(functools.partial(_find_writer, job, request, store))
    own: dict[str, Entry] = {}
    with contextlib.suppress(ConflictError):  # The job fails, and says why.
        own = save.files if job.save_key and (save := saves.get(job.save_key, job.key_id)) else {}
    files: list[messages.Saved] = []
    for path, writer_id in request.auto.artifacts.items():
        writer = find_writer(writer_id)
        if writer and job.save_key and writer.job.save_key == job.save_key:
            continue  # The workspace has that one or a newer, unless a cell has deleted it.
        if not (writer and (artifact := writer.artifacts.get(path))):
            files.append({"path": path, "size": 0, "problem": _NOT_OURS})
            continue
        saved = own.get(path)
        if saved and (saved.sha256 == artifact.sha256 or saved.modified >= artifact.created_at):
            continue
        file: messages.Saved = {"path": path, "size": artifact.size_bytes}
        file |= {"sha256": artifact.sha256, "modified": artifact.created_at}
        if not (takes_any or writer.job.trusts_pickles):
            file["problem"] = _UNTRUSTED
        else:
            entry = Entry(size=artifact.size_bytes, sha256=artifact.sha256)
            try:
                saves.keep(entry, job.key_id, jobs.files(writer.job).artifact(artifact.number))
            except OSError:  # It has been pruned.
                file["problem"] = _NOT_OURS
        files.append(file)
    files.sort(key=lambda file: file["size"])
    room = _MAX_BYTES
    for file in (file for file in files if "problem" not in file):
        if (room := room - file["size"]) < 0:
            file["problem"] = _TOO_LARGE
    return files


def _find_writer(job: Job, request: JobRequest, store: Store, writer_id: str) -> _Writer | None:
    writer = store.job(writer_id)
    if writer is None or writer.key_id != job.key_id:
        return None
    ours, theirs = request.origin, store.request(writer.id).origin
    is_a_cell = ours and theirs and theirs.cell_number and theirs.notebook == ours.notebook
    if not (is_a_cell or (job.save_key and writer.save_key == job.save_key)):
        return None
    found = (each for each in store.artifacts(writer.id) if not each.is_value)
    return _Writer(
        writer, {a.place: a for a in found if a.status == "ready" and not a.is_withdrawn}
    )
