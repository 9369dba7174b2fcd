"""Sends the files that a cell names, and keeps those that a session was sent in step."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import os
import posixpath
import re
import shlex
import sys
import tokenize
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from ...client.project import Project, ProjectFile
from ...errors import InvalidRequestError, TooLargeError
from ...model.paths import is_contained_path
from ...runner.files.output_paths import WILDCARD
from ...runner.protocol.frames import ARTIFACTS
from ...submit.frontend import Frontend
from ...text.decoding import decode
from ...text.units import format_bytes
from ...wire import requests as wire
from .named_artifacts import list_named_artifacts
from .named_paths import HOME, LISTING, Mentions, mentions_in_code, merge
from .newer import Key, Ledger, Place

MAX_UNASKED_BYTES = 1 << 30
# A folder whose name is only a word in a cell goes if it is this small.
MAX_GUESSED_BYTES = 16 << 20
# So many files of one folder stand for the folder.
_MAX_SIBLINGS = 200
_MAX_READ_SCRIPTS = 200
_MAX_SOUGHT = 1000
_MAX_CONFIGURATION_BYTES = 64 << 10
_VALUE = re.compile(r"""[:=,\[-]\s*["']?([\w./][\w./-]*)["']?[ \t\r]*(?=[,\]}#]|$)""", re.MULTILINE)
_CONFIGURATIONS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
_LISTS = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_LIST_START_BYTES = 2048
_LISTED_FILE = re.compile(r"(?<![\w./:-])(?:\./)?([\w-]+)/[\w./-]+\.[A-Za-z]\w*")
Groups = dict[str, list[ProjectFile]]


@dataclasses.dataclass
class _Sent:
    """What one session has been sent."""

    named: dict[str, None] = dataclasses.field(default_factory=dict)
    # What --file has named.
    asked: dict[str, None] = dataclasses.field(default_factory=dict)
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)


def relative_to(root: str, text: str, start: str = "") -> str | None:
    """Return the path in the project that a text stands for, from the folder ``start`` in it."""
    if text.startswith("~/"):
        text = os.path.expanduser(text)
    if os.path.isabs(text):
        if not os.path.normpath(text).startswith(os.path.join(root, "")):
            return None
        start, text = "", os.path.normpath(text)[len(root) :].lstrip(os.sep)
    path = posixpath.normpath(posixpath.join(start, text.replace(os.sep, "/")))
    return None if path == "." or path.split("/")[0] == ".." else path


def version_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class SentFiles:
    """The notebook's side decides what goes, and never the machine."""

    def __init__(self, ledger: Ledger, frontend: Frontend, tell: Callable[[str], None]) -> None:
        self._frontend = frontend
        self._ledger = ledger
        self._tell = tell
        self._sent: dict[tuple[str, Key], _Sent] = collections.defaultdict(_Sent)

    def has_sent(self, root: str, key: Key | None) -> bool:
        return key is not None and (root, key) in self._sent

    def places(
        self, project: Project, root: str, key: Key | None, asked: Iterable[str]
    ) -> dict[str, str]:
        """Map the notebook's folders to their places in the workspace."""
        places = {root: "."}
        earlier = self._sent[root, key].asked if key and self.has_sent(root, key) else ()
        for pattern in (*earlier, *asked):
            with contextlib.suppress(InvalidRequestError):
                if mapping := project.split_destination(pattern):
                    typed = pattern.rpartition(":")[0].rstrip("/")
                    spellings = [mapping[0], os.path.abspath(os.path.expanduser(typed))]
                    spellings += [typed] if typed.startswith(("..", "~")) else []
                    places |= dict.fromkeys(spellings, mapping[1])
        return places

    def choose(
        self,
        project: Project,
        root: str,
        key: Key | None,
        mentions: Mentions,
        groups: Groups,
        auto: wire.Auto,
    ) -> list[ProjectFile] | None:
        """Return all that a session is to have in step, if it has ever been sent anything."""
        choice = _Choice(project, root, self._tell)
        mentions = dict(mentions)
        for module in groups.get("", [])[:_MAX_READ_SCRIPTS]:
            merge(mentions, _mentions_in_file(module.source, module.digest))
        choice.add(mentions)
        asked = [pattern for pattern in groups if pattern]
        if choice.folders:
            auto["folders"] = sorted(choice.folders)[:1000]
        if choice.artifacts:
            earlier = self._sent[root, key].asked if key and self.has_sent(root, key) else {}
            chosen = self._select_asked(project, {*earlier, *asked}, groups)
            auto["artifacts"] = list_named_artifacts(
                self._frontend, choice.artifacts, {file.path for file in chosen}, self._tell
            )
        if not (choice.patterns or asked or self.has_sent(root, key)):
            return None
        sent = self._sent[root, key] if key else _Sent()
        sent.asked |= dict.fromkeys(asked)
        files = {file.path: file for file in self._select_asked(project, sent.asked, groups)}
        place = self._ledger.by_key.get(key) if key else None
        base = root.replace(os.sep, "/")
        # --file sends again what a cell has deleted there.
        for whole in (f"{base}/{file.path}" for pattern in asked for file in groups[pattern]):
            if (
                (newer := self._ledger.files.get(whole))
                and newer.is_deleted
                and newer.place is place
            ):
                del self._ledger.files[whole]
        self._add_named(choice, sent, files, place, auto)
        self._note_sides(root, place, files, auto)
        sent.sizes = {path: file.size for path, file in files.items()}
        return list(files.values())

    def find_unsent(
        self, project: Project, root: str, key: Key | None, groups: Groups, sought: list[str]
    ) -> list[str]:
        """Name the files that a cell's searches would have found here, and that it did not have."""
        walk = project.walk(is_unasked=True)
        walked: set[str] = set()
        for path in sorted(sought[:_MAX_SOUGHT]):
            if is_contained_path(path) and walked.isdisjoint(map(str, PurePosixPath(path).parents)):
                walked.add(path)
                with contextlib.suppress(InvalidRequestError):  # It is not here either.
                    walk.add(path)
        if not walk.found:
            return []
        sent = {file.path for files in groups.values() for file in files}
        place, base = self._ledger.by_key.get(key) if key else None, root.replace(os.sep, "/")
        known = ((path, self._ledger.files.get(f"{base}/{path}")) for path in walk.found)
        return sorted(
            p for p, newer in known if not (p in sent or (newer and newer.place is place))
        )

    def _select_asked(
        self, project: Project, asked: Iterable[str], groups: Groups
    ) -> Iterable[ProjectFile]:
        for pattern in asked:
            with contextlib.suppress(InvalidRequestError):  # It has been deleted since.
                yield from groups[pattern] if pattern in groups else project.select([pattern]).files

    def _add_named(
        self,
        choice: _Choice,
        sent: _Sent,
        files: dict[str, ProjectFile],
        place: Place | None,
        auto: wire.Auto,
    ) -> None:
        walk, new_bytes = choice.project.walk(is_unasked=True), 0
        base = choice.root.replace(os.sep, "/")
        for pattern in {**sent.named, **choice.patterns}:
            count = len(walk.found)
            try:
                walk.add(pattern)
            except InvalidRequestError as error:
                if "over the limit" in error.message:
                    auto["unsent"] = f"This cell names {pattern}. {error.message}"
            added = list(walk.found)[count:]
            size = 0
            for path in added:
                newer = self._ledger.files.get(f"{base}/{path}")
                if path not in files and not (newer and newer.place is place):
                    size += max(0, walk.found[path][1].st_size - sent.sizes.get(path, 0))
            if new_bytes + size > MAX_UNASKED_BYTES or "unsent" in auto:
                auto.setdefault("unsent", _explain_limit(pattern, size))
                for path in added:
                    del walk.found[path]
                sent.named.pop(pattern, None)
            else:
                new_bytes += size
                sent.named[pattern] = None
        named, notices = choice.project.describe(walk)
        for notice in notices:
            self._tell(notice)
        for file in (*named, *choice.modules_of_scripts(named)):
            files.setdefault(file.path, file)
        for file in (file for file in named if file.path in choice.patterns):
            self._warn_of_listed(choice.root, file, files)

    def _warn_of_listed(self, root: str, file: ProjectFile, sent: Iterable[str]) -> None:
        """They are not sent, since a machine may have written the file that lists them."""
        texts = _paths_in_data(file.source, file.size, file.digest)
        starts = ("", posixpath.dirname(file.path))
        for path in dict.fromkeys(relative_to(root, t, start) for t in texts for start in starts):
            is_here = path and os.path.exists(os.path.join(root, path))
            if path and is_here and not any(f"{each}/".startswith(f"{path}/") for each in sent):
                self._tell(
                    f"{file.path} names {path}, which is not sent. If the cell needs it, add "
                    f"--file {shlex.quote(path)}."
                )

    def _note_sides(
        self, root: str, place: Place | None, files: dict[str, ProjectFile], auto: wire.Auto
    ) -> None:
        """Of the files that the session wrote, say which have been changed here since."""
        base = f"{root.replace(os.sep, '/')}/"
        there, here = [], []
        for whole, newer in list(self._ledger.files.items()):
            path = whole.removeprefix(base)
            if newer.place is not place or path not in files:
                continue
            if version_of(whole) != newer.own_version:
                here.append(path)
                del self._ledger.files[whole]
            elif newer.is_deleted:
                del files[path]
            else:
                there.append(path)
        if there or here:
            auto |= {"newer_there": there[:20_000], "newer_here": here[:20_000]}


class _Choice:
    """Decides which of a cell's mentions are paths in the project."""

    def __init__(self, project: Project, root: str, tell: Callable[[str], None]) -> None:
        self.project = project
        self.root = root
        self.patterns: dict[str, None] = {}
        self.artifacts: set[str] = set()
        self.folders: set[str] = set()
        self._tell = tell
        self._read_scripts: set[str] = set()

    @functools.cached_property
    def _outermost(self) -> set[str]:
        return set(os.listdir(self.root))

    def add(self, mentions: Mentions) -> None:
        if LISTING in mentions:
            self._tell("The job's folder holds only the files that cells have named or written.")
        if HOME in mentions:
            self._tell(
                "The machine has its own home folder, and files under yours are not sent. Keep "
                "those that both sides need in the project, and name them by relative paths."
            )
        start = relative_to(self.root, os.getcwd()) or "" if mentions else ""
        paths: Mentions = {}
        for text, is_sure in mentions.items():
            if path := relative_to(self.root, text, start):
                first = path.partition("/")[0]
                if f"{first}/" == ARTIFACTS:
                    self.artifacts.add(path)
                if first in self._outermost or WILDCARD.search(first):
                    merge(paths, {path: is_sure})
        siblings = collections.Counter(map(posixpath.dirname, paths))
        for path, is_sure in paths.items():
            folder = posixpath.dirname(path)
            is_one_of_many = folder and siblings[folder] > _MAX_SIBLINGS
            self._add(folder if is_one_of_many else path, is_sure=is_sure)

    def modules_of_scripts(self, files: list[ProjectFile]) -> list[ProjectFile]:
        """Return what the named scripts import, each from its own folder."""
        modules: list[ProjectFile] = []
        for file in [file for file in files if file.path.endswith(".py")][:_MAX_READ_SCRIPTS]:
            search_path = [os.path.dirname(file.source), self.root, *sys.path[1:]]
            modules += self.project.local_modules(self.project.imports_of(file), search_path)
        return modules

    def _add(self, path: str, *, is_sure: bool) -> None:
        whole = os.path.join(self.root, path)
        if path in self.patterns:
            return
        if os.path.isfile(whole):
            self.patterns[path] = None
            if path.endswith(".py") and len(self._read_scripts) < _MAX_READ_SCRIPTS:
                self._read_scripts.add(path)
                self.add(_mentions_in_file(whole, version_of(whole)))
            return
        if (os.path.isdir(whole) or WILDCARD.search(path)) and self._has_files(path, is_sure):
            self.patterns[path] = None
        folder = path if is_sure else posixpath.dirname(path)
        while folder and not os.path.isdir(os.path.join(self.root, folder)):
            folder = posixpath.dirname(folder)
        if folder and folder.strip(". "):
            self.folders.add(folder)

    def _has_files(self, pattern: str, is_sure: bool) -> bool:
        walk = self.project.walk(is_unasked=True, max_bytes=0 if is_sure else MAX_GUESSED_BYTES)
        try:
            walk.add(pattern)
        except (TooLargeError, InvalidRequestError) as error:
            return is_sure and isinstance(error, TooLargeError)
        return bool(walk.found or (is_sure and walk.notices()))


@functools.lru_cache(maxsize=1024)
def _mentions_in_file(source: str, _version: object) -> Mentions:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if source.endswith(".py"):
            with tokenize.open(source) as file:
                found = mentions_in_code(file.read())
            # A module has many words, and lists folders for its own reasons.
            return {text: is_sure for text, is_sure in found.items() if is_sure and text != LISTING}
    return {}


@functools.lru_cache(maxsize=64)
def _paths_in_data(source: str, size: int, _version: object) -> list[str]:
    """Return a configuration's values, or the outermost folder of the first file in a list."""
    with contextlib.suppress(OSError):
        if source.endswith(_CONFIGURATIONS) and size <= _MAX_CONFIGURATION_BYTES:
            return _VALUE.findall(decode(Path(source).read_bytes()))[:_MAX_SIBLINGS]
        if source.endswith(_LISTS):
            with open(source, "rb") as file:
                start = file.read(_LIST_START_BYTES).decode(errors="replace")
            return _LISTED_FILE.findall(start)[:1]
    return []


def _explain_limit(pattern: str, size: int) -> str:
    return (
        f"This cell names {pattern} ({format_bytes(size)}), and only up to "
        f"{format_bytes(MAX_UNASKED_BYTES)} of files goes unasked. To send it, add "
        f"--file {shlex.quote(pattern)}. If the cell does not need it, add --no-auto."
    )
