"""Reads a requirements file into lines that pip can take on a machine which has none of ours."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..errors import InvalidRequestError, blaming
from ..screening.requirements import logical_lines
from .source import read_text

MAX_FILES = 100
MAX_LINES = 1000
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[= ]*(.*)")
_LOCATIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_SETTINGS = (
    *("--no-index", "--pre", "--prefer-binary", "--require-hashes"),
    *("--no-binary", "--only-binary", "--trusted-host", "--use-feature"),
)
_REMOTE = re.compile(r"((git|hg|svn|bzr)\+)?(https?|ssh|git)://", re.IGNORECASE)
_LOCAL = re.compile(r"^[.~]|^file:|^[^;@]*[/\\]|^[^;@]*\.(whl|zip|tar\.gz)$", re.IGNORECASE)


def read_requirements(path: Path) -> list[str]:
    """Return the entries of a file and of those it includes.

    An entry of a constraints file becomes ``--constraint=ENTRY``, which the runner understands.
    """
    lines = list(dict.fromkeys(_entries(path, set(), is_constraint=False)))
    if len(lines) > MAX_LINES:
        raise InvalidRequestError(f"{path} is over the limit of {MAX_LINES:,} requirements.")
    return lines


def _entries(path: Path, seen: set[tuple[str, bool]], *, is_constraint: bool) -> Iterator[str]:
    text = read_text(path).removesuffix("\x1a")
    if (identity := (os.path.realpath(path), is_constraint)) in seen:
        return
    seen.add(identity)
    if len(seen) > MAX_FILES:
        raise InvalidRequestError(f"{path} is over the limit of {MAX_FILES} included files.")
    for count, (number, entry) in enumerate(logical_lines(text)):
        if count >= MAX_LINES:
            raise InvalidRequestError(f"{path} is over the limit of {MAX_LINES:,} requirements.")
        option = _OPTION.fullmatch(entry)
        with blaming(f"{path}, line {number}"):
            if not option:
                _check_requirement(entry)
                yield f"--constraint={entry}" if is_constraint else entry
            elif option[1] in ("-r", "--requirement", "-c", "--constraint"):
                included = find_included(path, option[2])
                yield from _entries(included, seen, is_constraint=option[1].lstrip("-")[0] == "c")
            else:
                yield _checked_option(entry, option[1], option[2].strip("\"'"))


def find_included(path: Path, name: str) -> Path:
    if "://" in name:
        raise InvalidRequestError("an included URL is not fetched. Include a copy instead.")
    return path.parent / name.strip("\"'").replace("\\", "/")


def _checked_option(entry: str, name: str, value: str) -> str:
    if name in ("-e", "--editable", *_LOCATIONS):
        if not (_REMOTE.match(value) or value.startswith("${")):
            raise _not_there(value)
        # Nobody edits a checkout on the job's machine.
        return entry if name in _LOCATIONS else value
    if name not in _SETTINGS:
        raise InvalidRequestError(f"pip takes no {name} in a requirements file. Remove it.")
    return entry


def _check_requirement(entry: str) -> None:
    # Options, such as hashes, may follow a requirement.
    text = re.split(r" (?=--[a-z])", entry, maxsplit=1)[0]
    if _REMOTE.match(text):
        return
    if _LOCAL.search(text):
        raise _not_there(text)
    try:
        url = Requirement(text).url
    except (InvalidRequirement, RecursionError):
        raise InvalidRequestError(
            f"{text[:80]!r} is not a requirement. Write it like name==1.0, one on each line."
        ) from None
    if url and not _REMOTE.match(url):
        raise _not_there(url)


def _not_there(location: str) -> InvalidRequestError:
    return InvalidRequestError(
        f"{location[:200]} is on this computer, where the job's pip cannot look. Remove the line: "
        "local modules go by themselves, and others go with --file, for %pip to install."
    )
