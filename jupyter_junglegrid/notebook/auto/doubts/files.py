"""Warns where a cell needs more of a file than its copy has: its time, or its latest lines."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable

from ....display.printing import say
from ...names import Names
from ..named_paths import Mentions

BY_TIME = re.compile(r"\b(get|st_)[mc]time|\bls +(-\w+ +)*-[a-zA-Z]*t")
_LEAVES_A_PROGRAM = re.compile(
    r"^\s*(!|nohup ).*(?<!&)&\s*$|\bPopen\(|^\s*%%(bash|sh|script)\b.*--bg\b", re.MULTILINE
)
_DATABASE = re.compile(r"\.(db3?|sqlite3?|duckdb)$")
_MAY_BE_OUTPUT = re.compile(r"\S+(\.(?!py$|sh$)[a-zA-Z]\w*|/[\w-]*)")


class FileDoubts:
    """Goes by the cells' text, and the paths that they name."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        # The functions and classes that may ask for a file's time.
        self._by_time: set[str] = set()
        # What remote cells named as they started a program in the background.
        self._being_written: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._being_written)

    def learn(self, code: str, mentions: Mentions, *, is_remote: bool) -> None:
        if BY_TIME.search(code):
            self._by_time.update(re.findall(r"^(?:def|class) (\w+)", code, re.MULTILINE))
        if is_remote and _LEAVES_A_PROGRAM.search(code):
            self._being_written.update(filter(_MAY_BE_OUTPUT.fullmatch, mentions))

    def check_times(self, code: str, names: Names) -> None:
        """For a cell that names files from the other side."""
        if BY_TIME.search(code) or self._by_time.intersection(names.reads):
            say(
                "A file from the other side has the time at which it was copied, so the newest by "
                "time may be the wrong one. Choose by name, or on the side that wrote them."
            )

    def check_databases(self, paths: Iterable[str]) -> None:
        for path in filter(_DATABASE.search, paths):
            if os.path.exists(f"{path}-wal") or os.path.exists(f"{path}.wal"):
                self._tell(
                    f"{path} is open here, so its latest changes are in a file beside it that is "
                    "not sent. Close its connection first."
                )

    def check_local_cell(self, paths: Iterable[str]) -> None:
        for path in sorted(self._being_written.intersection(paths)):
            self._tell(
                f"A program on the machine may still be writing {path}. The copy here follows only "
                "after each remote cell, so read it in one to see its latest."
            )


def warn_of_unsent(paths: list[str], who: str) -> None:
    """``who`` is a job that has looked for these files of the project, which it was not sent."""
    more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    shared = posixpath.commonpath(paths)
    outermost = [shared] if shared else sorted({path.partition("/")[0] for path in paths})[:3]
    say(
        f"{who} looked for {paths[0]}{more}, which only the notebook has. A file is sent when a "
        f"cell spells out its path. Add {shlex.join(w for p in outermost for w in ('--file', p))}."
    )
