"""Makes an edit to one of the user's modules take effect in a session that has imported it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


class LocalModules:
    """The workspace's modules that this worker has imported."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._digests: dict[str, str] = {}
        self._due: set[str] = set()
        # Functions and classes of earlier versions, which variables may still refer to.
        self._old_objects: dict[Any, Any] = {}

    def refresh(
        self,
        digests: dict[str, str] | None,
        import_paths: list[str],
        kept: list[str],
        tell: Callable[[str], None],
    ) -> None:
        """``digests`` has those of all the synced modules, or is None if they are as before.

        ``kept`` names the attributes that cells have set, as ``module:path``.
        """
        for path in reversed(import_paths):
            if (folder := os.path.normpath(self._workspace / path)) not in sys.path:
                sys.path.insert(1, folder)
        if digests is not None:
            importlib.invalidate_caches()
            edited = (path for path, digest in digests.items() if self._digests.get(path) != digest)
            self._due.update(os.path.realpath(self._workspace / path) for path in edited)
            self._digests = digests
        if not self._due:
            return
        # A module enters sys.modules anew when its import ends, so what it imports comes first.
        for module in list(sys.modules.values()):
            if (path := source_of(module)) in self._due:
                with keeping(module, kept):
                    self._reload(module)  # If that fails, it stays due.
                self._due.discard(path)
                tell(f"Reloaded {module.__name__}.")
        self._due.clear()

    def _reload(self, module: types.ModuleType) -> None:
        try:
            autoreload = importlib.import_module("IPython.extensions.autoreload")
        except ImportError:
            importlib.reload(module)
        else:
            # This also updates the old functions and classes, and so the objects made of them.
            autoreload.superreload(module, importlib.reload, self._old_objects)


@contextlib.contextmanager
def keeping(module: types.ModuleType, keys: list[str]) -> Iterator[None]:
    values = {}
    for name, _, path in (key.partition(":") for key in keys):
        with contextlib.suppress(AttributeError):
            if name == module.__name__:
                *way, last = path.split(".")
                owner = functools.reduce(getattr, way, module)
                values[path] = owner, getattr(owner, last)
    try:
        yield
    finally:
        for path, (old_owner, value) in values.items():
            *way, last = path.split(".")
            with contextlib.suppress(AttributeError):
                setattr(old_owner, last, value)  # Variables may still refer to it.
                setattr(functools.reduce(getattr, way, module), last, value)


def source_of(module: object) -> str:
    return (path := file_of(module)) and os.path.realpath(path)


def file_of(module: object) -> str:
    # Some lazy modules import half a framework when asked for an attribute.
    with contextlib.suppress(AttributeError, TypeError):
        path = object.__getattribute__(module, "__dict__").get("__file__")
        return path if isinstance(path, str) else ""
    return ""
