"""Mends what one cell may break for all later ones: its output streams and its working folder."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from pathlib import Path

_STREAMS = {"stdout": 1, "stderr": 2}


class Repairs:
    """Each repair is told, since the cell did ask for what is being undone."""

    def __init__(self, workspace: Path, warn: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._warn = warn
        self._spares = {number: os.dup(number) for number in _STREAMS.values()}

    def make(self, exchange: Path) -> None:
        """``exchange`` is the folder in the workspace by which a cell's values leave."""
        for name, number in _STREAMS.items():
            if self._reopen(name, number):
                self._warn(f"sys.{name} was closed. It is open again, for the cells that follow.")
        try:
            os.getcwd()
        except FileNotFoundError:
            if not exchange.parent.exists():
                exchange.mkdir(parents=True, exist_ok=True)
            os.chdir(self._workspace)
            self._warn(f"The working folder was deleted. Cells now run in {self._workspace}.")

    def _reopen(self, name: str, number: int) -> bool:
        try:
            os.fstat(number)
            was_closed = False
        except OSError:
            os.dup2(self._spares[number], number)
            was_closed = True
        if _is_closed(getattr(sys, name, None)):
            if _is_closed(stream := getattr(sys, f"__{name}__", None)):
                raw = io.FileIO(number, "w", closefd=False)
                stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
                setattr(sys, f"__{name}__", stream)
            setattr(sys, name, stream)
            was_closed = True
        return was_closed


def _is_closed(stream: object) -> bool:
    try:
        return stream is None or getattr(stream, "closed", False) is True
    except ValueError:  # Its buffer has been detached.
        return True
