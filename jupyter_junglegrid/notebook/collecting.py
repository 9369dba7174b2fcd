"""Brings home what a job or a sweep has made while no cell was waiting for it.

The panel has the notebook's kernel evaluate ``collect``, with or without the extension loaded.
"""

from __future__ import annotations

import hashlib
import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.display import JSON
from IPython.core.interactiveshell import InteractiveShell

from ..client.artifacts import Artifact
from ..client.client import Client
from ..client.job import Job
from ..client.sweep import Sweep
from ..display.results import describe_saved
from ..errors import JungleGridError
from ..text.units import format_count

if TYPE_CHECKING:
    from .frontend import NotebookFrontend


def collect(subject_id: str, kernel: str | None) -> JSON:
    """Return the lines that tell of it. ``kernel`` is the one that started the job or the sweep."""
    shell = InteractiveShell.instance()
    frontend = shell.meta["junglegrid"].frontend if "junglegrid" in shell.meta else None
    client = frontend.client if frontend else Client()
    own = frontend if frontend and frontend.client_id == kernel else None
    folder = Path(shell.starting_dir, "artifacts")
    try:
        if subject_id.startswith("sweep_"):
            lines = _collect_sweep(client.sweep(subject_id), folder / subject_id, own)
        else:  # Its own kernel has gone on waiting for it, whatever became of the page.
            lines = [] if own else _collect_job(client.job(subject_id), folder)
    except JungleGridError as error:
        lines = [f"junglegrid: {error} To try again: %junglegrid attach {subject_id}"]
    return JSON(lines)


def _collect_job(job: Job, folder: Path) -> list[str]:
    saved, lines = [], []
    for artifact in job.artifacts():
        root = folder.parent if artifact.is_output else folder
        if _is_superseded(artifact, root):
            lines.append(
                f"junglegrid: {artifact.filename} is newer here, and is left so. "
                f"For the job's: %junglegrid artifacts {job.id}"
            )
        else:
            saved.append((artifact, artifact.download(root)))
    if job.status == "completed":
        lines.append(_explain_variables(job.id, job.info.get("outputs", [])))
    return [*describe_saved(saved, folder), *lines]


def _collect_sweep(sweep: Sweep, folder: Path, own: NotebookFrontend | None) -> list[str]:
    count = 0
    for trial in (trial for trial in sweep.info["trials"] if trial.get("artifact_count")):
        root = folder / str(trial["number"])
        for artifact in sweep.job(trial["number"]).artifacts():
            if not _is_superseded(artifact, root):
                artifact.download(root)
                count += 1
    lines = [f"Saved {format_count(count, 'file')} under artifacts/{sweep.id}/"] if count else []
    if own:
        return lines + own.sweep_values.refresh(sweep.id)
    outputs = sweep.info["outputs"]
    return [*lines, _explain_variables(sweep.id, outputs)] if outputs else lines


def _explain_variables(subject_id: str, outputs: list[str]) -> str:
    """They are not bound unasked, since this kernel may have its own by those names."""
    advice = f" For {', '.join(outputs)}: %junglegrid attach {subject_id}" if outputs else ""
    return f"junglegrid: An earlier kernel started this, so its variables are not here.{advice}"


def _is_superseded(artifact: Artifact, root: Path) -> bool:
    """Tell whether another file has been written in its place since the job wrote it."""
    path, written = artifact.place_in(root), datetime.fromisoformat(artifact.info["created_at"])
    if not os.path.isfile(path) or path.stat().st_mtime < written.timestamp():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != artifact.sha256
