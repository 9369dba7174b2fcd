"""Puts back what an earlier machine saved."""

from __future__ import annotations

import asyncio
import hashlib
import os
import stat
from pathlib import Path

from ..disk import checksum_of, content_name, require_room
from ..job import Job, SetupError
from ..protocol.messages import BlobSource, Restore, RunSpec, Saved
from .blobs import Blobs
from .synced_files import OWN_FOLDER

_PIECE_BYTES = 1 << 20
_REPLACED = f"{OWN_FOLDER}/replaced/"
_MAX_NAMED = 5


async def restore_files(
    job: Job,
    origin: BlobSource,
    files: list[Saved],
    workspace: Path,
    blobs: Blobs,
    *,
    are_newer: bool = False,
) -> list[Saved]:
    """Return the files that were put in place. One that is here already stays, if it is newer."""
    due = await asyncio.to_thread(
        lambda: [f for f in files if _is_due(f, workspace / f["path"], is_newer=are_newer)]
    )
    source = await fetch_saved(job, origin, due, blobs, "Restoring saved files")
    if replaced := await asyncio.to_thread(_place_files, job, due, source, workspace):
        message = (
            f"Another machine saved a newer {name_some(replaced)}. What this "
            f"one had is now in the workspace's {_REPLACED}."
        )
        job.record("notice", level="warning", message=message)
    job.raise_if_stopped()
    return due


def find_new_folders(files: list[Saved], workspace: Path) -> dict[Path, float]:
    """Date each by its newest file, since code that resumes may look for the newest folder."""
    times: dict[str, float] = {}
    for file in (file for file in files if file.get("modified")):
        folder = file["path"]
        while folder := folder.rpartition("/")[0]:
            times[folder] = max(times.get(folder, 0), file["modified"])
    return {workspace / name: at for name, at in times.items() if not (workspace / name).exists()}


def name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MAX_NAMED:,} more" if paths[_MAX_NAMED:] else ""
    return ", ".join(paths[:_MAX_NAMED]) + more


def _is_due(file: Saved, target: Path, *, is_newer: bool) -> bool:
    try:
        here = target.lstat()
    except OSError:
        return True
    # Not its time of writing, which a copy or a move keeps.
    if file["path"].endswith("/") or not (is_newer or here.st_ctime < file.get("modified", 0)):
        return False
    if stat.S_ISLNK(here.st_mode):
        return os.readlink(target) != file.get("link")
    return stat.S_ISREG(here.st_mode) and (
        here.st_size != file["size"] or checksum_of(target) != file["sha256"]
    )


async def lay_out_values(
    job: Job, restore: Restore, values: list[Saved], folder: Path, blobs: Blobs
) -> None:
    names = ", ".join(name for value in values for name in value["names"])
    source = await fetch_saved(job, restore["source"], values, blobs, f"Restoring {names[:200]}")
    folder.mkdir(parents=True, exist_ok=True)
    for value in values:
        await asyncio.to_thread(_copy, value, source, folder / _name_of(value))


def _name_of(entry: Saved) -> str:
    return content_name(entry["sha256"])


async def fetch_saved(
    job: Job, origin: BlobSource, entries: list[Saved], blobs: Blobs, title: str
) -> Path:
    sizes = {_name_of(entry): entry["size"] for entry in entries if entry["size"]}
    spec: RunSpec = {"blobs": origin}
    return await blobs.get(job, spec, sizes, title)


def _place_files(job: Job, files: list[Saved], source: Path, workspace: Path) -> list[str]:
    """Return the paths of the older files that were moved out of the way."""
    replaced = []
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
        if file["path"].endswith("/"):
            continue
        draft.unlink(missing_ok=True)
        if link := file.get("link"):
            draft.symlink_to(link)
        else:
            write_saved(file, source, draft)
        if os.path.lexists(target):
            (older := workspace / _REPLACED / file["path"]).parent.mkdir(
                parents=True, exist_ok=True
            )
            target.replace(older)
            replaced.append(file["path"])
        draft.replace(target)
    return replaced


def write_saved(file: Saved, source: Path, target: Path) -> None:
    _copy(file, source, target)
    target.chmod(0o755 if file.get("is_executable") else 0o644)
    # Code that resumes often looks for the newest checkpoint.
    os.utime(target, (file.get("modified", 0),) * 2)


def _copy(entry: Saved, source: Path, target: Path) -> None:
    digest, blob = hashlib.sha256(), source / _name_of(entry) if entry["size"] else Path(os.devnull)
    with blob.open("rb") as reader, target.open("wb") as writer:
        while piece := reader.read(_PIECE_BYTES):
            digest.update(piece)
            writer.write(piece)
    if digest.hexdigest() != entry["sha256"]:
        target.unlink()
        way_out = "save --discard" if entry.get("path") else "reset"
        raise SetupError(
            f"The saved copy of {entry.get('path') or ', '.join(entry['names'])} is damaged. To go "
            f"on without what was saved, run `junglegrid {way_out}`."
        )
