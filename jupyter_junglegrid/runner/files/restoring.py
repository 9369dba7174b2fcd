"""Puts back what an earlier machine saved."""

from __future__ import annotations

import asyncio
import hashlib
import os
from pathlib import Path

from ..disk import content_name, require_room
from ..job import Job, SetupError
from ..protocol.messages import Restore, RunSpec, Saved
from .blobs import Blobs
from .synced_files import OWN_FOLDER

_PIECE_BYTES = 1 << 20


async def restore_files(job: Job, restore: Restore, workspace: Path, blobs: Blobs) -> list[Saved]:
    """Return the files that were missing. One that is here already may be newer, and stays."""
    files = restore["files"]
    missing = await asyncio.to_thread(
        lambda: [file for file in files if not os.path.lexists(workspace / file["path"])]
    )
    source = await _fetch(job, restore, missing, blobs, "Restoring saved files")
    await asyncio.to_thread(_place_files, job, missing, source, workspace)
    job.raise_if_stopped()
    return missing


async def lay_out_values(
    job: Job, restore: Restore, values: list[Saved], folder: Path, blobs: Blobs
) -> None:
    names = ", ".join(name for value in values for name in value["names"])
    source = await _fetch(job, restore, values, blobs, f"Restoring {names[:200]}")
    folder.mkdir(parents=True, exist_ok=True)
    for value in values:
        await asyncio.to_thread(_copy, value, source, folder / _name_of(value))


def _name_of(entry: Saved) -> str:
    return content_name(entry["sha256"])


async def _fetch(
    job: Job, restore: Restore, entries: list[Saved], blobs: Blobs, title: str
) -> Path:
    sizes = {_name_of(entry): entry["size"] for entry in entries if entry["size"]}
    spec: RunSpec = {"blobs": restore["source"]}
    return await blobs.get(job, spec, sizes, title)


def _place_files(job: Job, files: list[Saved], source: Path, workspace: Path) -> None:
    draft = workspace / OWN_FOLDER / f"{job.id}.draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    require_room(workspace, sum(file["size"] for file in files))
    for file in files:
        target = workspace / file["path"]
        if job.stop_reason or not target.parent.resolve().is_relative_to(workspace.resolve()):
            continue
        try:
            (target if file["path"].endswith("/") else target.parent).mkdir(
                parents=True, exist_ok=True
            )
        except (FileExistsError, NotADirectoryError):  # A newer file has that folder's name.
            continue
        if link := file.get("link"):
            target.symlink_to(link)
        elif not file["path"].endswith("/"):
            _copy(file, source, draft)
            draft.chmod(0o755 if file.get("is_executable") else 0o644)
            # Code that resumes often looks for the newest checkpoint.
            os.utime(draft, (file.get("modified", 0),) * 2)
            draft.replace(target)


def _copy(entry: Saved, source: Path, target: Path) -> None:
    digest, blob = hashlib.sha256(), source / _name_of(entry) if entry["size"] else Path(os.devnull)
    with blob.open("rb") as reader, target.open("wb") as writer:
        while piece := reader.read(_PIECE_BYTES):
            digest.update(piece)
            writer.write(piece)
    if digest.hexdigest() != entry["sha256"]:
        target.unlink()
        raise SetupError(
            f"The saved copy of {entry.get('path') or ', '.join(entry['names'])} is damaged. To go "
            "on without what was saved, run `junglegrid save --discard`."
        )
