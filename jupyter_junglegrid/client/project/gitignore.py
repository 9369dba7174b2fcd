"""Judges one entry of a folder at a time by the ``.gitignore`` files above it, as git does."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ...text.decoding import decode

SKYIGNORE = ".skyignore"
# No pattern but a bare wildcard matches this.
_ANY_NAME = "\x01" * 17


class _Rule(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool
    is_for_folders: bool
    is_for_names: bool

    def matches(self, path: str, name: str) -> bool:
        found = self.regex.match(name if self.is_for_names else path)
        # pathspec marks with a group a match that is only of a folder above the entry.
        return found is not None and found.lastgroup is None


class _File(NamedTuple):
    base: str
    rules: tuple[_Rule, ...]
    # Most paths match no rule, which this tells many times faster than the rules would.
    may_match: Callable[[str], bool]


class IgnoreRules(NamedTuple):
    """Paths here are absolute and ``/``-separated, and those of folders end with a slash."""

    files: tuple[_File, ...] = ()  # The innermost comes first, and has the last word.
    name: str = ".gitignore"

    @classmethod
    def above(cls, folder: str) -> IgnoreRules:
        """Return the rules of a folder's parents, up to the top of its repository if it has one."""
        parents = []
        while not os.path.lexists(f"{folder}.git"):
            folder = folder[: folder.rfind("/", 0, -1) + 1]
            if not folder:
                return cls()
            parents.append(folder)
        return functools.reduce(cls.entering, reversed(parents), cls())

    def entering(self, folder: str, name: str = "") -> IgnoreRules:
        path = folder + (name or self.name)
        if os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                rules = _compile(folder, file.read(), self.name == SKYIGNORE)
                return self._replace(files=(rules, *self.files))
        return self

    def sparing(self, folder: str) -> IgnoreRules:
        """Drop the rules, such as ``data/*``, that ignore whatever a named folder holds."""

        def spare(file: _File) -> _File:
            path = folder[len(file.base) :] + _ANY_NAME
            rules = (
                rule
                for rule in file.rules
                if not (rule.ignores and not rule.is_for_folders and rule.matches(path, _ANY_NAME))
            )
            return file._replace(rules=tuple(rules))

        return self._replace(files=tuple(map(spare, self.files)))

    def ignores(self, folder: str, name: str, is_folder: bool) -> bool:
        for base, rules, may_match in self.files:
            path = folder[len(base) :] + name
            if may_match(path):
                for rule in reversed(rules):
                    if (is_folder or not rule.is_for_folders) and rule.matches(path, name):
                        return rule.ignores
        return False


@functools.lru_cache(maxsize=256)
def _compile(base: str, content: bytes, is_for_rsync: bool) -> _File:
    lines = decode(content).splitlines()
    rules = tuple(filter(None, map(_parse, map(_from_rsync, lines) if is_for_rsync else lines)))

    def any_of(*, is_for_names: bool) -> re.Pattern[str]:
        choices = "|".join(r.regex.pattern for r in rules if r.is_for_names == is_for_names)
        return re.compile(re.sub(r"\(\?P<\w+>", "(?:", choices) or "(?!)")

    any_name, any_path = any_of(is_for_names=True), any_of(is_for_names=False)

    @functools.lru_cache(maxsize=1 << 17)
    def may_match(path: str) -> bool:
        return bool(any_name.match(path.rpartition("/")[2]) or any_path.match(path))

    return _File(base, rules, may_match)


def _from_rsync(line: str) -> str:
    """For rsync, a/b matches at any depth, and a leading ! is part of a name."""
    if line.startswith("!"):
        return f"\\{line}"
    return f"**/{line}" if re.match(r"[^/#][^/]*/.", line.strip()) else line


def _parse(line: str) -> _Rule | None:
    line = re.sub(r"(?<!\\) +$", "", line)
    pattern = line.removeprefix("!").removesuffix("/")
    if not pattern or line.startswith("#"):
        return None
    try:
        (parsed,) = GitIgnoreSpec.from_lines(["/" + pattern.removeprefix("/")]).patterns
    except (ValueError, re.error):  # Git too passes over what it cannot read.
        return None
    if parsed.regex is None:
        return None
    return _Rule(parsed.regex, not line.startswith("!"), line.endswith("/"), "/" not in pattern)
