"""Brings a session's file as a local cell is about to use it, by a path that the cell works out."""

from __future__ import annotations

import collections
import functools
import os
import posixpath
import threading

from ...runner.files.looks import Look, Looks, list_callers
from .catching_up import CatchUp
from .newer import Newer
from .written_files import WrittenFiles

# A cell that has used so many files of one folder is likely to use the rest.
_FILES_BEFORE_FOLDER = 3


class UsedFiles:
    """One local cell's watch. Its text has named most of what it uses, and that is here already."""

    def __init__(self, files: WrittenFiles, catch_up: CatchUp) -> None:
        self._files = files
        self._catch_up = catch_up
        self._runner = os.getpid(), threading.get_ident()
        self._used: collections.Counter[str] = collections.Counter()
        _looks().on_look = self._on_look

    def close(self) -> None:
        _looks().on_look = None

    @functools.cached_property
    def _waiting(self) -> dict[str, Newer]:
        return self._files.waiting()

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {posixpath.dirname(path.removesuffix("/")) for path in self._waiting}

    def _on_look(self, whole: str, look: Look) -> None:
        if self._runner != (os.getpid(), threading.get_ident()):
            return
        path = whole.replace(os.sep, "/")
        is_folder = f"{path}/" in self._waiting and not self._waiting[f"{path}/"].is_deleted
        is_due = path in (self._folders if look is Look.INTO else self._waiting)
        if not (is_due or is_folder or look is Look.FOR) or _is_ours_looking():
            return
        if look is Look.AT and is_folder:
            self._files.make_folder(f"{path}/")
            return
        mentions, folder = {whole: True}, os.path.dirname(whole)
        if look is Look.AT:
            del self._waiting[path]
            self._used[folder] += 1
            mentions |= {folder: False} if self._used[folder] == _FILES_BEFORE_FOLDER else {}
        self._catch_up.bring_files(mentions, ())
        self._catch_up.tell_what_came()


@functools.cache
def _looks() -> Looks:
    return Looks()


def _is_ours_looking() -> bool:
    """A command such as ``%junglegrid vars`` asks about files, and needs none of them."""
    modules = (str(frame.f_globals.get("__name__")) for frame in list_callers())
    return any(module.startswith("jupyter_junglegrid.") for module in modules)
