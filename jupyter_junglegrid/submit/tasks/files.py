"""Gathers the files of a task's ``workdir`` and ``file_mounts``."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from ...client.project import ProjectFile
from ...client.project.tree import copy_tree, is_secret_file
from ...errors import InvalidRequestError
from .mounts import Mount
from .task import Task


class TaskFiles:
    """What goes into the workspace, and what to tell the user about it."""

    def __init__(
        self, task: Task, path: Path, named: Collection[str], artifacts: Path, cache: Path
    ) -> None:
        """``named`` is what ``--file`` gave, and ``artifacts`` is where those are saved here."""
        self.groups: dict[str, list[ProjectFile]] = {}
        # A list of files cannot say that these exist.
        self.empty_folders: list[str] = []
        # The mounts that only their owner may read, as ssh demands of a key.
        self.private: list[str] = []
        self.notices: list[str] = []
        self.root: Path | None = None
        # What is left of `named` once it has vouched for secrets.
        self.patterns = list(named)
        self._path, self._artifacts, self._cache = path, artifacts, cache
        self._named = {pattern: _real(pattern) for pattern in named}
        if task.workdir and isinstance(task.workdir, str):
            self.root = self._find(task.workdir, "`workdir`", wants_folder=True)
            self._add(self.root, ".", leaving_out=self.root / "artifacts")
        for mount in task.mounts:
            self._add_mount(mount)

    def _add_mount(self, mount: Mount) -> None:
        if mount.bucket:
            self.empty_folders.append(mount.store)
            if (saved := self._artifacts / mount.bucket).is_dir():
                self._add(saved, mount.store)
        for name in mount.sources:
            source = self._find(name, f"source for {mount.place}")
            keeps_name = mount.is_list or (mount.bucket and source.is_file())
            place = posixpath.join(mount.store, source.name) if keeps_name else mount.store
            if is_secret_file(source):
                self._require_consent(name, source)
                self.private.append(place)
            elif not _real(source).is_relative_to(_real(".")):
                self.notices.append(f"{name} goes to the machine, as {mount.place}.")
            self._add(source, place, leaving_out=self._artifacts)

    def _require_consent(self, name: str, source: Path) -> None:
        """A task that somebody else wrote must not be able to take a key unasked."""
        if _real(source) not in self._named.values():
            raise InvalidRequestError(
                f"It mounts {name}, which may hold secrets. To send that, give --file {source}."
            )
        self.patterns = [each for each in self.patterns if self._named[each] != _real(source)]

    def _add(self, source: Path, place: str, leaving_out: Path | None = None) -> None:
        tree = copy_tree(source, place, self._cache, leaving_out)
        self.groups[f"{place}/"] = [*self.groups.get(f"{place}/", ()), *tree.files]
        self.empty_folders += tree.empty_folders
        self.notices += tree.notices

    def _find(self, name: str, role: str, *, wants_folder: bool = False) -> Path:
        # SkyPilot looks only where it is called; beside the file, a task works from any folder.
        path = Path(os.path.expanduser(name))
        for candidate in (path, self._path.parent / path):
            if (os.path.isdir if wants_folder else os.path.exists)(candidate):
                return Path(os.path.abspath(candidate))
        kind = "folder " if wants_folder else ""
        raise InvalidRequestError(f"There is no {kind}{name}, which is its {role}.")


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
