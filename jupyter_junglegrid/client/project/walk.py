"""Finds the files that ``--file`` values stand for, and knows which ones stay home."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from ...errors import InvalidRequestError, TooLargeError
from ...runner.files.output_paths import WILDCARD
from .gitignore import IgnoreRules

MAX_FILES = 100_000
# What a glob passes over, and folders that links multiply, count only here.
MAX_ENTRIES = 1_000_000
MAX_DEPTH = 100

_CLUTTER = frozenset(
    (".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db")
)
# A folder that holds one of these is a virtual environment, a conda one, or our own home.
FOLDER_MARKS = frozenset(("pyvenv.cfg", "conda-meta", "orchestrator.log"))
_SECRET = re.compile(
    r"""\.env.* | .*\.(env|pem|key|p12|pfx|ppk|jks|kubeconfig)
    | id_(rsa|dsa|ecdsa|ed25519)(_[\w-]+)?
    | \.(ssh|aws|azure|kube|gnupg|docker|netrc|pypirc|npmrc|pgpass|git-credentials) | _netrc
    | kubeconfig | kaggle\.json | (client_secret|service[-_]account).*\.json
    | \.?(credentials|secrets)(\.(json|toml|ya?ml|ini|txt))?""",
    re.VERBOSE | re.IGNORECASE,
)
# Control characters, backslashes, bytes that are not UTF-8, and what Windows would misread.
_UNPORTABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|^[A-Za-z]:|^[. ]+$")

Source = tuple[str, os.stat_result]


class Folder(NamedTuple):
    """A folder that is being walked."""

    path: str  # Relative to the root. It ends with a slash, but the root's is empty.
    rules: IgnoreRules
    real_paths: tuple[str, ...]  # Its own and those of the folders above it.


class Walk:
    """Collects the files under the paths that it is given, within the limits."""

    def __init__(
        self, root: str, *, is_unasked: bool = False, max_bytes: int | None = None
    ) -> None:
        """A path that goes unasked was only seen in a cell, which does not vouch for a secret."""
        self._is_unasked = is_unasked
        self._room = max_bytes
        self.found: dict[str, Source] = {}
        self.named: set[str] = set()
        self._secrets: set[str] = set()
        self._root = root
        self._base = PurePath(root).as_posix().rstrip("/") + "/"
        self._skipped: dict[str, set[str]] = {}
        self._empty_folders: list[str] = []
        self._entry_count = 0
        self._match_count = 0

    def secret_notices(self, keys: set[str]) -> list[str]:
        """``keys`` are the files that were found to hold one."""
        paths = (self._secrets | keys) - self.named
        message = "Not sent, since it may hold secrets: {}. To send one, name it with --file."
        return [message.format(_list(paths))] if paths else []

    def notices(self) -> list[str]:
        skipped = [f"Not sent, {why}: {_list(paths)}." for why, paths in self._skipped.items()]
        return skipped + [
            f"Nothing in {path} is sent: it is empty, or all in it stays home or is in .gitignore. "
            "Name the files that the job needs."
            for path in self._empty_folders
        ]

    def add(self, pattern: str) -> None:
        parts = self._split(pattern)
        # A name that exists is taken as it stands, whatever brackets it has.
        count = 0
        while count < len(parts) and os.path.lexists(self._base + "/".join(parts[: count + 1])):
            count += 1
        path, glob = "/".join(parts[:count]), parts[count:]
        source = os.path.realpath(self._base + path)
        if self._is_unasked and self._stays_home(path, source):
            return
        if not is_within(source, self._root):
            raise InvalidRequestError(
                f"{path} is a link to {source}, outside {self._root}. "
                "Copy it into the project, or have the job download it."
            )
        if not os.path.exists(source) or (glob and not WILDCARD.search(glob[0])):
            raise InvalidRequestError(
                f"There is no {pattern} in {self._root}. Check the path, which starts from there."
            )
        matches_before = self._match_count
        if os.path.isdir(source):
            self._expand(self._open_named(parts[:count], source), glob)
        elif not glob:
            self._add_named_file(path, source)
        if not (glob or self._is_unasked):
            self.named.add(path)
        if self._match_count > matches_before or self._is_unasked:
            return
        if glob:
            raise InvalidRequestError(
                f"{pattern} matches nothing to send in {self._root}. Check the pattern; "
                "secrets, and folders in .gitignore, go only when they are named in full."
            )
        self._empty_folders.append(pattern)

    def _stays_home(self, path: str, source: str) -> bool:
        if not is_within(source, self._root):
            self._skip(path, "since it is a link out of the project; --file SRC:DEST sends it")
            return True
        parts = PurePath(source).relative_to(self._root).parts
        if any(_SECRET.fullmatch(part) for part in (*parts, *path.split("/"))):
            self._secrets.add(path)
            return True
        folders = (os.path.join(self._root, *parts[: n + 1]) for n in range(len(parts)))
        is_installed = any(os.path.lexists(f"{f}/{m}") for f in folders for m in FOLDER_MARKS)
        return is_installed or parts[:1] == ("artifacts",) or not all(map(is_ordinary, parts))

    def _split(self, pattern: str) -> Sequence[str]:
        text = pattern.replace("\\", "/")
        if not text.strip() or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
            raise InvalidRequestError(f"{pattern!r} is not a path that can be sent. Rename it.")
        if text.startswith("~/"):
            text = os.path.expanduser(text)
        path = PurePath(os.path.normpath(os.path.join(self._root, text)))
        if path.is_relative_to(self._root):
            return path.relative_to(self._root).parts
        # The root may be spelled through a link, as /tmp is on macOS.
        for parent in (*reversed(path.parents), path):
            if os.path.realpath(parent) == self._root:
                return path.relative_to(parent).parts
        raise InvalidRequestError(
            f"{pattern} is outside {self._root}, so the job could not find it at the same path. "
            f"Give it a place in the workspace, as in --file {pattern}:{path.name or 'data'}."
        )

    def _add_named_file(self, path: str, source: str) -> None:
        status = os.stat(source)
        if not stat.S_ISREG(status.st_mode):
            raise InvalidRequestError(f"{path} is a pipe, socket or device. Name a regular file.")
        self._keep(path, source, status)

    def _open_named(self, parts: Sequence[str], source: str) -> Folder:
        rules, path = IgnoreRules.above(self._base), ""
        for part in parts:
            rules = rules.entering(self._base + path)
            path += f"{part}/"
        # A project may lie in a folder that its repository ignores whole.
        rules = rules.sparing(self._base + path).entering(self._base + path)
        return Folder(path, rules.sparing(self._base + path) if parts else rules, (source,))

    def _expand(self, folder: Folder, glob: Sequence[str]) -> None:
        """Keep what the parts of a glob match in a folder; with none left, all that it holds."""
        is_deep = bool(glob) and glob[0] == "**"
        while glob and glob[0] == "**":
            glob = glob[1:]
        part = glob[0] if glob else "*"
        # Whoever asks for *.csv wants those files, though .gitignore has the same pattern.
        is_specific = part != "*"
        matches = re.compile(fnmatch.translate(part), re.IGNORECASE if os.name == "nt" else 0).match
        absolute, ignores = self._base + folder.path, folder.rules.ignores
        for entry in self._list_folder(folder):
            name, is_folder = entry.name, _is_folder(entry)
            is_match = not is_specific or bool(matches(name))
            if not (is_match and len(glob) <= 1) and not (is_folder and (is_match or is_deep)):
                continue
            if not (is_match and is_specific) and ignores(absolute, name, is_folder):
                if self._is_unasked and is_match and is_ordinary(name):
                    self._skip(folder.path + name, "since .gitignore lists it; --file sends it")
                continue
            if (source := self._admit(folder, entry)) is None:
                continue
            if not is_folder:
                self._add_entry(folder.path + name, source, entry)
            elif inner := self._open(folder, name, source):
                if is_match:
                    self._expand(inner, glob[1:])
                if is_deep and glob and not (is_match and len(glob) == 1):
                    self._expand(inner, ["**", *glob])

    def _list_folder(self, folder: Folder) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(folder.real_paths[0]) as entries:
                for entry in entries:
                    self._entry_count += 1
                    if self._entry_count > MAX_ENTRIES:
                        raise _over_limit(f"{MAX_ENTRIES:,} files and folders to look through")
                    yield entry
        except OSError as error:
            self._skip(folder.path or ".", f"since it cannot be listed ({error.strerror})")

    def _admit(self, folder: Folder, entry: os.DirEntry[str]) -> str | None:
        """Return where an entry really is, or None if it stays home."""
        path, source = folder.path + entry.name, entry.path
        if self._holds_results(path, source) or not is_ordinary(entry.name):
            if _SECRET.fullmatch(entry.name):
                self._secrets.add(path)
            elif _UNPORTABLE.search(entry.name):
                self._skip(ascii(path), "since not every system allows such a name")
            return None
        # Windows has junctions too, which do not count as links.
        if entry.is_symlink() or (os.name == "nt" and entry.is_dir()):
            source = os.path.realpath(source)
            if not is_within(source, self._root):
                self._skip(path, "since a link must not lead out of the project")
                return None
            target = PurePath(source).relative_to(self._root).parts
            if not all(map(is_ordinary, target)):
                self._secrets.add(path)
                return None
        return source

    def _holds_results(self, path: str, source: str) -> bool:
        return path == "artifacts"

    def _open(self, parent: Folder, name: str, source: str) -> Folder | None:
        path = f"{parent.path}{name}/"
        if any(os.path.lexists(os.path.join(source, mark)) for mark in FOLDER_MARKS):
            return None
        if source in parent.real_paths or parent.real_paths[0].startswith(source + os.sep):
            self._skip(path[:-1], "since it links to a folder that holds it")
            return None
        if len(parent.real_paths) > MAX_DEPTH:
            raise _over_limit(f"{MAX_DEPTH} folders inside one another")
        rules = parent.rules.entering(self._base + path)
        return Folder(path, rules, (source, *parent.real_paths))

    def _add_entry(self, path: str, source: str, entry: os.DirEntry[str]) -> None:
        try:
            status = entry.stat()
        except OSError:
            self._skip(path, "since it leads nowhere")
            return
        if stat.S_ISREG(status.st_mode):
            self._keep(path, source, status)
        else:
            self._skip(path, "since it is a pipe, socket or device")

    def _keep(self, path: str, source: str, status: os.stat_result) -> None:
        self._match_count += 1
        self.found[path] = source, status
        if self._room is not None:
            self._room -= status.st_size
            if self._room < 0:
                raise TooLargeError(f"{path} is over the limit.")
        if len(self.found) > MAX_FILES:
            raise _over_limit(f"{MAX_FILES:,} files")

    def _skip(self, path: str, why: str) -> None:
        self._skipped.setdefault(why, set()).add(path)


def is_within(path: str, folder: str) -> bool:
    return PurePath(path).is_relative_to(folder)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET.fullmatch(name))


@functools.lru_cache(maxsize=1 << 17)
def is_ordinary(name: str) -> bool:
    return not (name in _CLUTTER or _SECRET.fullmatch(name) or _UNPORTABLE.search(name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _list(paths: Collection[str]) -> str:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(sorted(paths)[:5]) + more


def _over_limit(limit: str) -> InvalidRequestError:
    return InvalidRequestError(
        f"--file is over the limit of {limit}. "
        "Name fewer, list some in .gitignore, or pack them into an archive."
    )
