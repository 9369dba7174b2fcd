"""Keeps libraries' settings, such as seeds and print options, the same on both sides.

Each side sets only the keys that have changed on the other since they last agreed, so whichever
changed one last wins.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.abc
import importlib.util
import io
import operator
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from ..after_import import AfterImport
from ..values import CannotTravelError, estimate_size, pack, unpack
from ..values.in_place import refresh
from ..values.landing import Relocation
from .table import ROWS, Row, Values

# Rows by their names.
Snapshot = dict[str, Values]
ENVIRONMENT, ATTRIBUTES, FOLDERS = "the environment", "modules' attributes", "the folders"
_MAX_ATTRIBUTE_BYTES = 256 << 10
# Stands for the project's folder inside an environment variable, which can hold no NUL itself.
_ROOT = "\0"


class LibrarySettings:
    """One side's settings. ``root`` is the project's folder there."""

    def __init__(self, namespace: dict[str, Any], root: str) -> None:
        self.root = root
        # A session gets whole snapshots, and sets what differs from the last. A notebook gets
        # only changes, and has none.
        self.agreed: Snapshot | None = None
        # Only what a cell's own text has set goes along: variables by name, and "module:attribute".
        self.variables: list[str] = []
        self.attributes: list[str] = []
        # How each library stood once it had been imported, if that was while we were watching.
        self.at_import: Snapshot = {}
        self._namespace = namespace
        self._waiting: dict[str, list[Callable[[], None]]] = {}
        self._finder = AfterImport(self._on_import)
        self.rows = {
            ENVIRONMENT: Row("os", self._read_environment, self._write_environment),
            FOLDERS: Row("os", self._read_folders, self._write_folder),
            **ROWS,
            ATTRIBUTES: Row("sys", self._read_attributes, self._write_attribute),
        }

    def read(self) -> Snapshot:
        return {name: values for name in self.rows if (values := self._read(name)) is not None}

    def watch_imports(self) -> None:
        for row in self.rows.values():
            if row.module not in sys.modules:
                self._watch(row.module)

    def dump(self, snapshot: Snapshot) -> bytes:
        """Each row is packed by itself, since unpacking one may need its library."""
        rows = {}
        for name, values in snapshot.items():
            with contextlib.suppress(CannotTravelError):
                rows[name] = self._pack(values)
        return self._pack(rows)

    def take(self, content: bytes, *, is_trusted: bool) -> None:
        """Set what the other side has changed, now or as soon as its library is imported."""
        rows = self._unpack(content, is_trusted=False)
        for name, row in self.rows.items():
            if name in rows and (is_trusted or row.is_harmless):
                work = functools.partial(self._write, name, rows[name], is_trusted)
                if row.module in sys.modules:
                    work()
                else:
                    self._waiting.setdefault(row.module, []).append(work)
                    self._watch(row.module)

    def _read(self, name: str) -> Values | None:
        row = self.rows[name]
        with contextlib.suppress(Exception):  # Another version may keep it elsewhere.
            return row.read(sys.modules[row.module]) if row.module in sys.modules else None
        return None

    def _write(self, name: str, content: bytes, is_trusted: bool) -> None:
        row = self.rows[name]
        with contextlib.suppress(CannotTravelError, AttributeError):
            new, present = self._unpack(content, is_trusted), self._read(name) or {}
            before = self.agreed.get(name, {}) if self.agreed is not None else present
            for key in changed_keys(new, before, has_all=self.agreed is not None):
                if _differ(new.get(key), present.get(key)) or row.is_one_way:
                    # Another version may not have this key, or may have retired it.
                    with contextlib.suppress(Exception), _quietly(row):
                        row.write(sys.modules[row.module], key, new.get(key), before.get(key))
            if self.agreed is not None:
                self.agreed[name] = new

    def _watch(self, module: str) -> None:
        self._finder.modules.add(module)
        if self._finder not in sys.meta_path:
            sys.meta_path.insert(0, self._finder)

    def _on_import(self, module: str) -> None:
        for work in self._waiting.pop(module, ()):
            work()
        for name, row in self.rows.items():
            if row.module == module:
                self.at_import[name] = self._read(name) or {}

    def _pack(self, value: object) -> bytes:
        return b"".join(pack(value, self._namespace).pieces())

    def _unpack(self, content: bytes, is_trusted: bool) -> Any:
        return unpack(io.BytesIO(content), self._namespace, is_trusted=is_trusted)

    def _read_environment(self, _: object) -> Values:
        return {name: self._leave(os.environ.get(name)) for name in self.variables}

    def _write_environment(self, _: object, name: str, value: str | None, __: object) -> None:
        if value is None:
            os.environ.pop(name, None)
        elif name in self.variables:
            os.environ[name] = value.replace(_ROOT, self.root)

    def _leave(self, text: str | None) -> str | None:
        return text and Relocation({self.root: _ROOT})(text)

    def _read_folders(self, _: object) -> Values:
        paths = (self._within(entry) for entry in sys.path if "-packages" not in entry)
        folders = [path for path in paths if path not in (None, ".")]
        return {"current": self._within(""), "searched": list(dict.fromkeys(folders))}

    def _within(self, path: str) -> str | None:
        if path.startswith((sys.prefix, sys.base_prefix)) and sys.prefix != self.root:
            return None
        whole, start = os.path.abspath(path), os.path.join(self.root, "")
        return (
            whole[len(start) :].replace(os.sep, "/") or "."
            if f"{whole}{os.sep}".startswith(start)
            else None
        )

    def _write_folder(self, _: object, key: str, value: Any, __: object) -> None:
        if key == "current" and value:
            os.makedirs(os.path.join(self.root, value), exist_ok=True)
            os.chdir(os.path.join(self.root, value))
        elif key == "searched":
            known = self._read_folders(None)["searched"]
            new = (os.path.normpath(os.path.join(self.root, p)) for p in value if p not in known)
            sys.path[1:1] = new
            importlib.invalidate_caches()

    def _read_attributes(self, _: object) -> Values:
        values = {}
        for key in self.attributes:
            module, _, path = key.partition(":")
            with contextlib.suppress(KeyError, AttributeError, CannotTravelError):
                value = operator.attrgetter(path)(sys.modules[module])
                if estimate_size(value) <= _MAX_ATTRIBUTE_BYTES:
                    values[key] = self._pack(value)
        return values

    def _write_attribute(self, _: object, key: str, content: bytes | None, __: object) -> None:
        module, _, path = key.partition(":")
        if content is not None and module not in sys.modules:
            self._waiting.setdefault(module, []).append(
                functools.partial(self._write_attribute, None, key, content, None)
            )
            self._watch(module)
        elif content is not None:
            *way, name = path.split(".")
            owner = functools.reduce(getattr, way, sys.modules[module])
            old, new = getattr(owner, name, None), self._unpack(content, is_trusted=True)
            # In place, for the variables that were imported from the module.
            if not (type(old) in (list, dict, set) and refresh(old, new, is_kept=False)):
                setattr(owner, name, new)


def changed_keys(new: Values, before: Values, *, has_all: bool = True) -> list[str]:
    keys = {**before, **new} if has_all else new
    return [key for key in keys if key not in before or _differ(new.get(key), before[key])]


def _differ(one: object, other: object) -> bool:
    try:
        return not (one is other or one == other)
    except Exception:  # An array has no one answer.
        return True


def _quietly(row: Row) -> contextlib.AbstractContextManager[object]:
    """Setting a retired option warns. Leaving this puts the filters back, so not for those."""
    stack = contextlib.ExitStack()
    if row.module not in ("warnings", "sys"):
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
    return stack
