"""Notes what a cell seeks in its workspace, so that the notebook can name what it did not send."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..files.looks import Look, Looks, list_callers
from ..files.synced_files import OWN_FOLDER

_MAX_NOTED = 1000
# These only look on their caller's behalf.
_GO_BETWEENS = re.compile(r"(os|genericpath|posixpath|pathlib|glob)\b")
# How a note starts: that it holds in any case, or only if the cell then made nothing there.
_SURE, _UNLESS_MADE = "!", "?"


class MissedFiles:
    """The notes are kept in a file, so that forked children such as data loaders add to them."""

    def __init__(self, workspace: Path) -> None:
        self._start = f"{workspace}/"
        self._looks = Looks()
        self._notes = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - ends with us
        self._noted: set[str] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._looks.on_look = self._note
        try:
            yield
        finally:
            self._looks.on_look = None

    def collect(self) -> list[str]:
        """Return the paths that were not there, the folders that were listed, and the globs."""
        self._noted.clear()
        content = b""
        with contextlib.suppress(OSError):  # The cell may have closed every descriptor.
            if size := self._notes.tell():
                content = os.pread(self._notes.fileno(), size, 0)
                self._notes.seek(0)
        paths = (
            note[1:]
            for note in content.decode(errors="replace").splitlines()
            if note[:1] == _SURE or not os.path.lexists(self._start + note[1:])
        )
        return list(dict.fromkeys(paths))[:_MAX_NOTED]

    def _note(self, whole: str, look: Look) -> None:
        if not whole.startswith(self._start) or len(self._noted) >= _MAX_NOTED:
            return
        path = whole[len(self._start) :]
        if path in self._noted or path.startswith(OWN_FOLDER) or not path.isprintable():
            return
        if look is Look.AT and os.path.lexists(whole):
            return
        # A library tests for a file before it writes one, which is no wish to read it.
        mark = _UNLESS_MADE if look is Look.AT and not self._is_asked_by_user() else _SURE
        self._noted.add(path)
        with contextlib.suppress(OSError):
            self._notes.write(f"{mark}{path}\n".encode())

    def _is_asked_by_user(self) -> bool:
        for frame in list_callers():
            module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
            if frame.f_code.co_name == "makedirs":
                return False
            if not _GO_BETWEENS.match(module):
                return module == "__main__" or file.startswith(self._start)
        return False
