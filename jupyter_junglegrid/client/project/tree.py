"""Takes a file or a folder whole, as SkyPilot's rsync does: with empty folders, and with .git."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from ...text.units import format_bytes
from . import Project, ProjectFile
from .digests import holds_private_key
from .gitignore import SKYIGNORE, IgnoreRules
from .walk import Folder, Walk, is_secret_name

MAX_HISTORY_BYTES = 100_000_000
_CREDENTIALS = re.compile(rb"https?://[^/\s]+@|(extraheader|password|token)\s*=", re.IGNORECASE)


class Tree(NamedTuple):
    """What a source holds, by the paths that it gets in the workspace."""

    files: list[ProjectFile]
    empty_folders: list[str]
    notices: list[str]


def copy_tree(source: Path, place: str, cache: Path, leaving_out: Path | None = None) -> Tree:
    source = Path(os.path.realpath(source))
    if not source.is_dir():
        files, notices = Project(source.parent, cache).select([source.name])
        return Tree([file._replace(path=place) for file in files], [], notices)
    walk = _TreeWalk(str(source), os.path.realpath(leaving_out) if leaving_out else None)
    walk.add_all()
    history_notices = walk.add_history()
    files, notices = Project(source, cache).describe(walk)
    parents = {posixpath.dirname(path) for path in (*(f.path for f in files), *walk.folders)}
    empty = sorted(set(walk.folders) - parents) if files or walk.folders else ["."]

    def moved(path: str) -> str:
        return posixpath.normpath(f"{place}/{path}")

    return Tree(
        [file._replace(path=moved(file.path)) for file in files],
        list(map(moved, empty)),
        notices + history_notices,
    )


def is_secret_file(path: Path) -> bool:
    """Judge a file or a folder by its name, the folders above it, and whether it holds a key."""
    real = Path(os.path.realpath(path))
    # What the folders above the user's own are called says nothing.
    ways = (
        each.relative_to(Path.cwd()) if each.is_relative_to(Path.cwd()) else each
        for each in (path, real)
    )
    if any(is_secret_name(part) for way in ways for part in way.parts):
        return real.suffix != ".pub"
    return real.is_file() and holds_private_key(real)


def _has_credentials(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return bool(_CREDENTIALS.search(path.read_bytes()))
    return True


class _TreeWalk(Walk):
    def __init__(self, root: str, leaving_out: str | None) -> None:
        super().__init__(root)
        self.folders: list[str] = []
        self._leaving_out = leaving_out
        if os.path.isfile(self._base + SKYIGNORE):
            rules = IgnoreRules(name=SKYIGNORE)
        else:
            rules = IgnoreRules().entering(self._base, ".git/info/exclude")
        self._rules = rules.entering(self._base)

    def add_all(self) -> None:
        self._expand(Folder("", self._rules, (self._root,)), ())

    def add_history(self) -> list[str]:
        """Add .git, to whose files no rule applies, and return what to tell the user."""
        history = Path(self._root, ".git")
        is_ignored = self._rules.name == SKYIGNORE and self._rules.ignores(self._base, ".git", True)
        if is_ignored or not history.is_dir():
            return []
        paths = [path for path in history.rglob("*") if not path.is_symlink()]
        statuses = {path: path.stat() for path in paths if path.is_file()}
        if (size := sum(status.st_size for status in statuses.values())) > MAX_HISTORY_BYTES:
            return [
                f"Not sent, since it has {format_bytes(size)}: {history}, so git will not work "
                f"there. The limit is {format_bytes(MAX_HISTORY_BYTES)}. Use a shallow clone."
            ]
        self.folders += [p.relative_to(self._root).as_posix() for p in paths if p.is_dir()]
        for path, status in statuses.items():
            name = path.relative_to(self._root).as_posix()
            # These repeat a remote's URL, which may have a token in it.
            has_urls = path.name in ("config", "FETCH_HEAD") or "/logs/" in name
            if has_urls and _has_credentials(path):
                self._secrets.add(name)
            else:
                self._keep(name, str(path), status)
        return []

    def _open(self, parent: Folder, name: str, source: str) -> Folder | None:
        if folder := super()._open(parent, name, source):
            self.folders.append(parent.path + name)
        return folder

    def _holds_results(self, path: str, source: str) -> bool:
        return source == self._leaving_out
