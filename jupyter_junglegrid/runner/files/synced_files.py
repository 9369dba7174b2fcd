"""Keeps a workspace's copies of the user's files up to date."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
import time
from collections.abc import Container
from pathlib import Path
from typing import Any

from ..bucket.downloads import Source, download_all
from ..disk import require_room
from ..job import Job, SetupError
from ..protocol import messages
from ..protocol.frames import ARTIFACTS
from ..protocol.messages import RunSpec
from .blobs import Blobs

# In a workspace, the folder for what is ours.
OWN_FOLDER = ".junglegrid"

# The path, digest and size of a file, whether it is executable, and if a bucket has it, its URL.
Entry = list[Any]


class SyncedFiles:
    """A file that a job has changed is left alone until the user's own changes."""

    def __init__(self, workspace: Path, blobs: Blobs) -> None:
        self._workspace = workspace
        self._blobs = blobs
        self._record = workspace / OWN_FOLDER / "files.json"
        # For each path, the digest that was last put there and the time that the copy got.
        self._placed: dict[str, list[Any]] = {}
        # For each pattern, its last manifest and the paths in that.
        self._patterns: dict[str, list[Any]] = {}
        self._recorded_at: int | None = None
        self._has_just_placed = False

    @property
    def modules(self) -> dict[str, str]:
        return {path: placed[0] for path, placed in self._placed.items() if path.endswith(".py")}

    async def sync(self, job: Job, spec: RunSpec, waiting: Container[str]) -> None:
        self.load()
        auto = spec.get("auto") or {}
        if forced := self._placed.keys() & auto.get("newer_here", ()):
            self._placed = {path: v for path, v in self._placed.items() if path not in forced}
        due = [group for group in spec["files"] if forced or self._is_due(group)]
        if not due:
            return
        sizes = {group["manifest"]: group["size"] for group in due}
        folder = await self._blobs.get(job, spec, sizes, "Comparing files")
        listed = [json.loads((folder / group["manifest"]).read_bytes()) for group in due]
        # Where patterns overlap, the later one has the newer version.
        entries = {entry[0]: entry for entries in listed for entry in entries}
        for path in auto.get("newer_there", ()):
            if path in entries and (
                path in waiting or os.access(f"{self._workspace}/{path}", os.F_OK)
            ):
                del entries[path]
        stale = [entry for entry in entries.values() if self._is_stale(entry)]
        self._has_just_placed = True
        ours = [entry for entry in stale if not entry[4:]]
        sizes, paths = {e[1]: e[2] for e in ours}, {e[1]: f"/{e[0]}" for e in ours}
        await self._blobs.get(job, spec, sizes, "Fetching files", paths)
        try:
            await self._download(job, stale)
            await asyncio.to_thread(self._place_all, job, stale, folder)
            job.raise_if_stopped()
            for group, entries_of_group in zip(due, listed):
                self._adopt(group, [entry[0] for entry in entries_of_group])
        finally:
            shutil.rmtree(self._downloads_of(job), ignore_errors=True)
            self._save()
        if stale:
            count = "1 file" if len(stale) == 1 else f"{len(stale):,} files"
            job.record("notice", level="info", message=f"Synced {count}.")

    def is_old_artifact(self, path: str, written_at_ns: int) -> bool:
        """Tell whether we put this under artifacts/ as it is, so that it need not go back."""
        placed = self._placed.get(path) if path.startswith(ARTIFACTS) else None
        return bool(placed and placed[1] == written_at_ns)

    def make_folders(self, paths: list[str]) -> None:
        for path in paths:
            if not os.path.lexists(folder := self._workspace / path) and self._is_inside(folder):
                with contextlib.suppress(OSError):  # The cell then fails where it uses it.
                    folder.mkdir(parents=True)
                    self._has_just_placed = True

    def delete(self, paths: list[str]) -> None:
        """A folder that still holds something stays."""
        for target in (self._workspace / path for path in paths):
            with contextlib.suppress(OSError):
                if self._is_inside(target.parent):
                    target.rmdir() if target.is_dir() else target.unlink()
                    self._has_just_placed = True

    def is_as_placed(self, path: str) -> bool:
        with contextlib.suppress(OSError, KeyError):
            return bool(self._placed[path][1] == os.lstat(self._workspace / path).st_mtime_ns)
        return False

    def base_of(self, path: str) -> str | None:
        """Return the digest of the user's file that was last put there."""
        return str(self._placed[path][0]) if path in self._placed else None

    def note_restored(self, files: list[messages.Saved]) -> None:
        """A job's changes to the user's file outlast a machine, until the user's own changes."""
        self.load()
        for file in files:
            if base := file.get("base"):
                self._placed[file["path"]] = [base, 0, file.get("is_executable", False)]
        self._has_just_placed = True
        self._save()

    def take_just_placed(self) -> bool:
        """Tell whether we may have changed the workspace since this was last asked."""
        has_placed, self._has_just_placed = self._has_just_placed, False
        return has_placed

    def _downloads_of(self, job: Job) -> Path:
        return self._record.with_name(f"{job.id}.downloads")

    async def _download(self, job: Job, entries: list[Entry]) -> None:
        folder = self._downloads_of(job)
        sources = {folder / str(n): Source(e[4], e[2]) for n, e in enumerate(entries) if e[4:]}
        if not sources:
            return
        folder.mkdir(parents=True, exist_ok=True)
        require_room(folder, sum(source.size for source in sources.values()))
        for path, error in (await download_all(job, sources, "Fetching from the bucket")).items():
            raise SetupError(
                f"{entries[int(path.name)][0]} did not come from its bucket: {error}. Check that "
                "the machine can reach that, and run the job again with the same --file."
            )

    def _is_due(self, group: messages.FileGroup) -> bool:
        manifest, paths = self._patterns.get(group["pattern"], (None, ()))
        if manifest != group["manifest"]:
            return True
        # A cell that names a file gets it, even if an earlier cell deleted it.
        root = f"{self._workspace}/"
        return group["is_named"] and not all(os.access(root + path, os.F_OK) for path in paths)

    def _is_stale(self, entry: Entry) -> bool:
        path, digest, _, is_executable = entry[:4]
        placed = self._placed.get(path)
        is_current = placed and (placed[0], placed[2]) == (digest, is_executable)
        return not (is_current and os.access(f"{self._workspace}/{path}", os.F_OK))

    def _place_all(self, job: Job, entries: list[Entry], blobs: Path) -> None:
        require_room(self._workspace, sum(entry[2] for entry in entries if not entry[4:]))
        draft = self._record.with_name(f"{job.id}.draft")
        draft.parent.mkdir(exist_ok=True)
        ready_folders: set[Path] = set()
        try:
            for number, (path, digest, _, is_executable, *url) in enumerate(entries):
                if job.stop_reason:
                    return
                target = self._workspace / path
                if target.parent not in ready_folders:
                    self._make_folder(target.parent)
                    ready_folders.add(target.parent)
                if url:
                    (self._downloads_of(job) / str(number)).replace(draft)
                else:
                    shutil.copyfile(blobs / digest, draft)
                draft.chmod(0o755 if is_executable else 0o644)
                if path.startswith(ARTIFACTS):  # So that a write shows, however coarse the clock.
                    os.utime(draft, (time.time() - 2,) * 2)
                self._placed.pop(path, None)
                if target.is_dir() and not target.is_symlink():
                    shutil.rmtree(target)
                draft.replace(target)
                self._placed[path] = [digest, target.stat().st_mtime_ns, is_executable]
                _drop_bytecode(target)
        finally:
            draft.unlink(missing_ok=True)

    def _make_folder(self, folder: Path) -> None:
        if not self._is_inside(folder):
            raise SetupError(
                f"{folder.relative_to(self._workspace)} is a link that leads out of the workspace, "
                "so no file is put there. Remove the link."
            )
        for parent in (folder, *folder.parents):
            path = os.path.relpath(parent, self._workspace)
            if self._placed.pop(path, None):  # What was a file is now a folder.
                parent.unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)

    def _adopt(self, group: messages.FileGroup, paths: list[str]) -> None:
        """Take a pattern's new list, and delete what has left it and is still as we put it."""
        before = self._patterns.get(group["pattern"], (None, ()))[1]
        self._patterns[group["pattern"]] = [group["manifest"], paths]
        # Local modules, which have no pattern, differ from one cell to the next.
        left = set(before).difference(paths) if group["pattern"] else ()
        for path in left:
            target, placed = self._workspace / path, self._placed.pop(path, None)
            with contextlib.suppress(OSError):
                is_untouched = placed and placed[1] == target.lstat().st_mtime_ns
                if is_untouched and self._is_inside(target.parent):
                    target.unlink()

    def _is_inside(self, folder: Path) -> bool:
        return folder.resolve().is_relative_to(self._workspace.resolve())

    def load(self) -> None:
        """Read the record if it has changed, as when another session shares the workspace."""
        try:
            if (recorded_at := self._record.stat().st_mtime_ns) != self._recorded_at:
                self._placed, self._patterns = json.loads(self._record.read_bytes())
                self._recorded_at = recorded_at
        except (OSError, ValueError):
            self._placed, self._patterns = {}, {}

    def _save(self) -> None:
        with contextlib.suppress(OSError):  # Without it, the files are only copied again.
            self._record.write_text(json.dumps([self._placed, self._patterns]))
            self._recorded_at = self._record.stat().st_mtime_ns


def read_placed_times(workspace: Path) -> dict[str, int]:
    """Return the time of change that each of the user's files got when it was put there."""
    try:
        placed = json.loads((workspace / OWN_FOLDER / "files.json").read_bytes())[0]
    except (OSError, ValueError):
        return {}
    return {path: facts[1] for path, facts in placed.items()}


def _drop_bytecode(source: Path) -> None:
    """Python takes an edit for none if the file's size and its second of writing are the same."""
    if source.suffix == ".py":
        with contextlib.suppress(OSError):
            for name in os.listdir(source.parent / "__pycache__"):
                if name.startswith(f"{source.stem}."):
                    (source.parent / "__pycache__" / name).unlink()
