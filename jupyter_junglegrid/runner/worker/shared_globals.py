"""Keeps a variable that is a global of the user's modules too one object, across a save."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import types
from collections.abc import Collection, Mapping
from pathlib import Path

from ..disk import checksum_of
from ..library_settings.assignments import find_shared
from ..values.in_place import refresh
from .local_modules import keeping, source_of

HOMES = "the variables that modules have too"
# A module, its attribute, and the checksum of its source.
Home = tuple[str, str, str]


def find_homes(namespace: Mapping[str, object], workspace: Path) -> dict[str, list[Home]]:
    start = os.path.join(os.path.realpath(workspace), "")
    sources = ((module, source_of(module)) for module in list(sys.modules.values()))
    own = [m for m, path in sources if path.startswith(start) and "-packages" not in path]
    importable = [m for m in own if m.__name__ != "__main__" and sys.modules.get(m.__name__) is m]
    return {
        name: [(module, attribute, _version(sys.modules[module])) for module, attribute in homes]
        for name, homes in find_shared(namespace, importable).items()
    }


def share(value: object, homes: list[Home], settings: Collection[str]) -> list[str]:
    """Return the modules that have been edited since, which start anew as after a reload.

    ``settings`` names the attributes that the notebook keeps up to date, as ``module:path``.
    """
    modules = {name: importlib.import_module(name) for name, _, _ in homes}
    if edited := [name for name, _, version in homes if _version(modules[name]) != version]:
        return edited
    for name, attribute, _ in homes:
        old, key = getattr(modules[name], attribute, None), f"{name}:{attribute}"
        with keeping(modules[name], [each for each in settings if each.startswith(f"{key}.")]):
            # The module may hold its own object elsewhere too, as in a default argument.
            if old is not value:
                refresh(*((value, old) if key in settings else (old, value)), is_kept=False)
            setattr(modules[name], attribute, value)
    return []


def _version(module: types.ModuleType) -> str:
    with contextlib.suppress(OSError):
        return checksum_of(Path(source_of(module)))
    return ""
