"""Chooses and hashes the files that go with a job."""

from __future__ import annotations

import os
import posixpath
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import InvalidRequestError
from ...model.paths import is_contained_path
from ...runner.files.output_paths import WILDCARD
from .digests import Digests
from .modules import ModuleFinder, read_imports
from .walk import Source, Walk


class ProjectFile(NamedTuple):
    """One file that goes with a job. ``path`` is its place in the workspace."""

    path: str  # Relative and "/"-separated: where the job finds it.
    source: str  # Where it is here.
    size: int
    digest: str
    is_executable: bool


class Selection(NamedTuple):
    """The files that go with a job, and what to tell the user about the others."""

    files: list[ProjectFile]
    notices: list[str]


class Project:
    """The folder that a notebook or command runs in. Keep one: it remembers what it has read."""

    def __init__(self, root: Path, cache_folder: Path) -> None:
        self._root = os.path.realpath(root)
        self._cache_folder = cache_folder
        self._digests = Digests(cache_folder, self._root)
        self._modules = ModuleFinder(self._root, self._digests)

    def select(self, patterns: Sequence[str]) -> Selection:
        """Return what ``--file`` values stand for. Each is a file, a folder or a glob."""
        walk, outside = self.walk(), []
        for pattern in patterns:
            if mapping := self.split_destination(pattern):
                outside.append(self._select_outside(*mapping))
            else:
                walk.add(pattern)
        files, notices = self.describe(walk)
        for selection in outside:
            files, notices = files + selection.files, notices + selection.notices
        return Selection(files, notices)

    def walk(self, *, is_unasked: bool = False, max_bytes: int | None = None) -> Walk:
        return Walk(self._root, is_unasked=is_unasked, max_bytes=max_bytes)

    def describe(self, walk: Walk) -> Selection:
        files, keys = self._describe(walk.found)
        files = [file for file in files if file.path not in keys or file.path in walk.named]
        return Selection(files, walk.notices() + walk.secret_notices(keys))

    def split_destination(self, pattern: str) -> tuple[str, str] | None:
        """Return the real path and the place in the workspace that ``SRC:DEST`` stands for."""
        source, _, destination = pattern.rpartition(":")
        is_drive = len(source) == 1 and destination.startswith(("/", "\\"))
        if not source or is_drive or os.path.lexists(os.path.join(self._root, pattern)):
            return None
        real = os.path.realpath(os.path.join(self._root, os.path.expanduser(source)))
        if not os.path.exists(real):
            if WILDCARD.search(pattern):
                return None
            raise InvalidRequestError(f"--file {pattern}: there is no {source}. Check the path.")
        if destination in ("", ".") or (destination.endswith("/") and os.path.isfile(real)):
            destination = os.path.join(destination, os.path.basename(real))
        place = posixpath.normpath(destination.replace("\\", "/"))
        if not is_contained_path(place):
            raise InvalidRequestError(
                f"--file {pattern}: what follows the colon is a place in the job's workspace. "
                "Give a relative path, such as data."
            )
        return real, place

    def _select_outside(self, source: str, place: str) -> Selection:
        folder, name = (source, ".") if os.path.isdir(source) else os.path.split(source)
        files, notices = Project(Path(folder), self._cache_folder).select([name])
        paths = (f"{place}/{file.path}" if name == "." else place for file in files)
        moved = [file._replace(path=path) for file, path in zip(files, paths, strict=True)]
        return Selection(moved, notices)

    def local_modules(
        self, imports: Iterable[str], search_path: Sequence[str]
    ) -> list[ProjectFile]:
        """Return the source files that dotted imports lead to, and their packages' small data.

        ``from a import b`` is given as ``a.b``. The job needs ``import_folders`` on its path.
        """
        found = self._modules.find(imports, search_path)
        files, keys = self._describe(found) if found else ([], set())
        return [file for file in files if file.path not in keys]

    @staticmethod
    def packages_used_by(modules: Iterable[ProjectFile]) -> set[str]:
        scripts = (module for module in modules if module.path.endswith(".py"))
        found = {name.partition(".")[0] for each in scripts for name in Project.imports_of(each)}
        return found.difference(sys.stdlib_module_names, [""])

    @staticmethod
    def imports_of(script: ProjectFile) -> tuple[str, ...]:
        return read_imports(script.source, "", script.digest)

    def import_folders(self, search_path: Sequence[str]) -> list[str]:
        """Return the entries of a ``sys.path`` that lie below the root, relative to it."""
        return [folder.rstrip("/") for folder in self._modules.folders(search_path) if folder]

    def _describe(self, found: Mapping[str, Source]) -> tuple[list[ProjectFile], set[str]]:
        """Return the files in order, and the paths of those that hold a private key."""
        files, keys = [], set()
        try:
            for path in sorted(found):
                source, status = found[path]
                try:
                    size, digest, is_key = self._digests.read(path, source, status)
                    is_executable = _may_be_run(source, status)
                except OSError as error:
                    raise InvalidRequestError(
                        f"Cannot read {path}: {error.strerror}. Fix that, or leave the file out."
                    ) from None
                files.append(ProjectFile(path, source, size, digest, is_executable))
                if is_key:
                    keys.add(path)
        finally:
            self._digests.save()
        return files, keys


def _may_be_run(source: str, status: os.stat_result) -> bool:
    if os.name == "posix":
        return bool(status.st_mode & 0o100)
    # Windows guesses that bit from the file's extension.
    with open(source, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))
