"""Tells of each path that Python code is about to look at, however it came by that path."""

from __future__ import annotations

import enum
import functools
import glob
import itertools
import os
import pathlib
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# These list the folders on sys.path, in search of other kinds of files.
FINDERS = re.compile(r"(_frozen_)?importlib(\._boot|.metadata|_external)|pkg_resources|pkgutil")
# These list a folder for a pattern's sake, which is not to need all that it holds.
_MATCHERS = re.compile(r"(glob|fsspec)\b|pathlib\b.*:(?!iterdir)")
_GLOB = "glob.glob/2" if sys.version_info >= (3, 10) else "glob.glob"
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = {"open", "sqlite3.connect", *_LISTINGS, _GLOB, "pathlib.Path.glob", "pathlib.Path.rglob"}


class Look(enum.Enum):
    """What code wants of a path."""

    AT = "the file, or whether it is there"
    INTO = "what is in the folder"
    FOR = "what matches the pattern"


class Looks:
    """Watches until the process ends, and calls ``on_look`` with absolute paths while it is set."""

    def __init__(self) -> None:
        self.on_look: Callable[[str, Look], None] | None = None
        self._inside = threading.local()
        sys.addaudithook(self._make_hook())
        call_before_stat(self._on_stat)

    def _make_hook(self) -> Callable[[str, tuple[Any, ...]], None]:
        # Even id() is an event, and Python calls a function in half the time of a method.
        def hook(event: str, given: tuple[Any, ...]) -> None:
            if event in _EVENTS and self.on_look:
                self._on_event(event, given)

        return hook

    def _on_event(self, event: str, given: tuple[Any, ...]) -> None:
        if event in _LISTINGS:
            frame = next(list_callers(), None)
            caller = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}" if frame else ""
            if not (FINDERS.match(caller) or _MATCHERS.match(caller)):
                self._tell(Look.INTO, given[0] or ".")
        elif event == _GLOB:
            self._tell(Look.FOR, *filter(None, given[2:3]), given[0])
        elif event.startswith("pathlib"):
            self._tell(Look.FOR, given[0], *["**"] * event.endswith("rglob"), given[1])
        # Without a mode it is os.open, whose path may start from another folder.
        elif event != "open" or (given[1] and not given[2] & os.O_TRUNC):
            self._tell(Look.AT, given[0])

    def _on_stat(self, path: Any, options: dict[str, Any]) -> None:
        if self.on_look and options.get("dir_fd") is None:
            self._tell(Look.AT, path)

    def _tell(self, look: Look, *parts: Any) -> None:
        if getattr(self._inside, "is_set", False) or not (on_look := self.on_look):
            return
        try:
            path = os.path.abspath(os.path.join(*map(os.fsdecode, parts)))
        except (TypeError, ValueError, OSError):  # A descriptor, or the call itself will fail.
            return
        self._inside.is_set = True
        try:
            on_look(path, look)
        finally:
            self._inside.is_set = False


def list_callers() -> Iterator[FrameType]:
    """Return the frames that led to the look at hand, from the innermost outward."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    from_here = itertools.dropwhile(lambda frame: frame.f_globals is not globals(), frames)
    return (frame for frame in from_here if frame.f_globals is not globals())


def call_before_stat(callback: Callable[[Any, dict[str, Any]], None]) -> None:
    """These have no audit event. ``callback`` is given the path and the keyword arguments."""
    for name in ("stat", "lstat", "access"):
        _wrap(name, callback)


def _wrap(name: str, callback: Callable[[Any, dict[str, Any]], None]) -> None:
    real = getattr(os, name)

    @functools.wraps(real)
    def watched(path: Any, *others: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        callback(path, options)
        return real(path, *others, **options)

    watched.__module__ = "os"  # Or it could not be pickled.
    setattr(os, name, watched)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([watched] * (real in able))
    os.supports_effective_ids.update([watched] * (real in os.supports_effective_ids))
    # Some versions of Python keep their own references.
    for owner in (vars(pathlib).get("_NormalAccessor"), vars(glob).get("_StringGlobber")):
        if getattr(owner, name, None) is real:
            setattr(owner, name, staticmethod(watched))
