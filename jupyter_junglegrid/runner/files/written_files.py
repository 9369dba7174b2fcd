"""Finds the files that a cell has written in its workspace, or deleted there."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from ..protocol import messages
from .synced_files import OWN_FOLDER, SyncedFiles

PASSED_OVER = (OWN_FOLDER, ".git", "__pycache__", ".ipynb_checkpoints")
# In a larger workspace, a folder that has gained and lost nothing is taken to be a dataset, and
# only those of its files that cells have written before are looked at again.
_MAX_LOOKED_AT = 2000
_MAX_INLINE = 200
_MAX_LISTED = 10_000
# A folder that changed this recently may change again within the same tick of the disk's clock.
_SETTLED_NS = 50_000_000
Version = tuple[int, int, int]
_FOLDER: Version = (0, 0, 0)


class WrittenFiles:
    """Compares each look at a workspace with the last."""

    def __init__(self, workspace: Path) -> None:
        self._root = f"{workspace}/"
        # For each folder, its time of change and what is in it. Folders' paths end with a slash.
        self._folders: dict[str, tuple[int, dict[str, Version]]] = {}
        self._written: set[str] = set()
        self._count = 0

    async def begin(self, sent: SyncedFiles) -> None:
        """What is there before a session's first cell, or came from the notebook, is no news."""
        is_first = not self._folders
        if sent.take_just_placed() or is_first:
            written, _ = await asyncio.to_thread(self._look)
            # A program in the background wrote these, so the next look is to find them anew.
            for path in () if is_first else written:
                if path[-1] != "/" and not sent.is_as_placed(path):
                    self._folders[path[: path.rfind("/") + 1]][1][path] = _FOLDER
                    self._written.add(path)

    def note_restored(self, path: str) -> None:
        if known := self._folders.get(path[: path.rfind("/") + 1]):
            known[1].update(self._versions([path]))

    async def collect(self) -> messages.Changes:
        is_quick = self._count <= _MAX_INLINE
        written, deleted = self._look() if is_quick else await asyncio.to_thread(self._look)
        self._written.update(written)
        changes: messages.Changes = {}
        if written:
            changes["written"] = _summarize(written)
        if deleted:
            changes["deleted"] = deleted[:_MAX_LISTED]
        return changes

    def _look(self) -> tuple[dict[str, int], list[str]]:
        before, self._folders = self._folders, {}
        written: dict[str, int] = {}
        deleted: list[str] = []
        pending = [""]
        for folder in pending:
            changed_at, known = before.get(folder, (None, {}))
            with contextlib.suppress(OSError):
                stamp = os.stat(self._root + folder).st_mtime_ns
                if folder and stamp == changed_at and self._count > _MAX_LOOKED_AT:
                    found = {**known, **dict(self._versions(known.keys() & self._written))}
                else:
                    found = dict(self._list(folder))
                is_settled = time.time_ns() - stamp > _SETTLED_NS
                self._folders[folder] = stamp if is_settled else 0, found
                pending += (path for path in found if path[-1] == "/")
                if found != known:
                    written.update({p: v[1] for p, v in found.items() if known.get(p) != v})
                    deleted += known.keys() - found.keys()
        for folder in sorted(before.keys() - set(pending)):  # These went with all that they held.
            deleted += before[folder][1]
        self._count = sum(len(found) for _, found in self._folders.values())
        return written, deleted

    def _list(self, folder: str) -> Iterable[tuple[str, Version]]:
        files = []
        with os.scandir(self._root + folder) as entries:
            for entry in entries:
                path = folder + entry.name
                if entry.name in PASSED_OVER or path == "artifacts" or not path.isprintable():
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield f"{path}/", _FOLDER
                elif entry.is_symlink() or entry.is_file():
                    files.append(path)
        yield from self._versions(files)

    def _versions(self, paths: Iterable[str]) -> Iterable[tuple[str, Version]]:
        for path in paths:
            with contextlib.suppress(OSError):
                if path[-1] != "/":
                    status = os.lstat(self._root + path)
                    yield path, (status.st_ino, status.st_size, status.st_mtime_ns)


def _summarize(written: dict[str, int]) -> dict[str, int]:
    """Of too many, list the outermost, and count the rest toward the folders that hold them."""
    listed = dict(list(written.items())[:_MAX_LISTED])
    for path in list(written)[_MAX_LISTED:]:
        folder = f"{path.partition('/')[0]}/" if "/" in path else "./"
        listed[folder] = listed.get(folder, 0) + max(written[path], 1)
    return listed
