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
import random
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..after_import import AfterImport
from ..values import CannotTravelError, estimate_size, pack, unpack
from ..values.in_place import is_refreshable, refresh
from ..values.landing import Relocation
from .table import FORMER_NAMES, ROWS, SAVED_ROWS, Row, Values

# Rows by their names.
Snapshot = dict[str, Values]
ENVIRONMENT, ATTRIBUTES, FOLDERS = "the environment", "modules' attributes", "the folders"
# These variables describe a computer, or are our own settings.
OF_ONE_COMPUTER = re.compile(
    r"(JUNGLEGRID|DIGITALOCEAN|ORCH|JPY|JUPYTER|CONDA)_.*|KUBE.*|.*_VISIBLE_DEVICES"
    r"|GPU_DEVICE_ORDINAL|(LD_LIBRARY_|PYTHON)?PATH|LD_PRELOAD|HOME|VIRTUAL_ENV|MPLBACKEND"
)
MAX_ATTRIBUTE_BYTES = 256 << 10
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
        # Those of them that the last reading left out for their size.
        self.too_large: list[str] = []
        # How each library stood once it had been imported, if that was while we were watching.
        self.at_import: Snapshot = {}
        self._namespace = namespace
        self._waiting: dict[str, list[Callable[[], None]]] = {}
        # What a save gave: the rows whose libraries are yet to be imported, and the other rows.
        self._unrestored: dict[str, bytes] = {}
        self._restored: Snapshot = {}
        self._finder = AfterImport(self._on_import, self._importing)
        # The modules that the other side has imported first, and how the last of those to be
        # imported here left the generators. That is None while one is being imported.
        self._repeated: set[str] = set()
        self._after_repeats: Snapshot | None = {}
        self.rows = {
            ENVIRONMENT: Row("os", self._read_environment, self._write_environment),
            FOLDERS: Row("os", self._read_folders, self._write_folder),
            **ROWS,
            ATTRIBUTES: Row("sys", self._read_attributes, self._write_attribute),
        }

    def read(self) -> Snapshot:
        return self._read_rows(self.rows)

    def watch_imports(self) -> None:
        for row in self.rows.values():
            if row.module not in sys.modules:
                self._watch(row.module)

    def expect_repeats(self, modules: Iterable[str]) -> None:
        """One notebook would import each only once, so a seed that it sets is not set again."""
        for module in (each for each in modules if each not in sys.modules):
            self._repeated.add(module)
            self._watch(module)

    def read_generators(self) -> Snapshot:
        return self._read_rows(name for name, row in self.rows.items() if row.is_generator)

    def dump(self, snapshot: Snapshot) -> bytes:
        """Each row is packed by itself, since unpacking one may need its library."""
        return self._pack(self._pack_rows(snapshot))

    def read_for_save(self, variables: list[str], attributes: list[str]) -> Snapshot:
        """Read all rows, with these variables and attributes besides the notebook's."""
        given, restored = (self.variables, self.attributes), self._restored.get(ATTRIBUTES, {})
        self.variables = [*self.variables, *variables, *self._restored.get(ENVIRONMENT, ())]
        self.attributes = [*self.attributes, *attributes, *restored]
        try:
            snapshot = self.read()
        finally:
            self.variables, self.attributes = given
        waiting = {k: v for k, v in restored.items() if k.partition(":")[0] not in sys.modules}
        snapshot[ATTRIBUTES] = {**waiting, **snapshot.get(ATTRIBUTES, {})}
        return snapshot | {
            name: values for name in SAVED_ROWS if (values := self._read(name)) is not None
        }

    def save(self, snapshot: Snapshot) -> bytes:
        """With the notebook's last values, so that it later sets only what it has changed since."""
        rows = {}
        for name, now in snapshot.items():
            agreed = (self.agreed or {}).get(name, {})
            rows[name] = {"now": now, "agreed": {k: v for k, v in agreed.items() if k in now}}
        return self._pack({**self._unrestored, **self._pack_rows(rows)})

    def restore(self, content: bytes, warn: Callable[[str], None], *, is_trusted: bool) -> None:
        """Set what an earlier process saved, now or as soon as each library is imported."""
        saved = self._unpack(content, is_trusted=False)
        rows = {FORMER_NAMES.get(name, name): row for name, row in saved.items()}
        for name, row in {**self.rows, **SAVED_ROWS}.items():
            if name in rows and (is_trusted or row.is_harmless):
                self._unrestored[name] = rows[name]
                self.once_imported(row.module, functools.partial(self._restore, name, row, warn))

    def read_saved(self, content: bytes, name: str) -> Values:
        """Return a row of plain data that was saved with the others, and is no library's."""
        row = self._unpack(content, is_trusted=False).get(name)
        return dict(self._unpack(row, is_trusted=False)["now"]) if row else {}

    def take(self, content: bytes, *, is_trusted: bool) -> None:
        """Set what the other side has changed, now or as soon as its library is imported."""
        rows = self._unpack(content, is_trusted=False)
        for name, row in self.rows.items():
            if name in rows and (is_trusted or row.is_harmless):
                work = functools.partial(self._write, name, rows[name], is_trusted)
                self.once_imported(row.module, work)

    def once_imported(self, module: str, work: Callable[[], None]) -> None:
        if module in sys.modules:
            work()
        else:
            self._waiting.setdefault(module, []).append(work)
            self._watch(module)

    def _restore(self, name: str, row: Row, warn: Callable[[str], None]) -> None:
        try:
            # A harmless row may have come from any machine, by way of a trusted one's save.
            saved = self._unpack(self._unrestored.pop(name), is_trusted=not row.is_harmless)
            now, present = saved["now"], self._read(name) or {}
            self.variables = [*now] if name == ENVIRONMENT else self.variables
            for key in now if row.is_one_way else changed_keys(now, present, has_all=False):
                # Another version may lack an option, but a generator changes what is computed.
                lenience = () if row.is_generator else (Exception,)
                with contextlib.suppress(*lenience), _quietly(row):
                    row.write(sys.modules[row.module], key, now[key], None)
            self._restored[name] = now
            if self.agreed is not None:
                self.agreed[name] = dict(saved["agreed"])
        except Exception as error:
            warn(f"Of the saved settings, {name} could not be restored: {error}")

    def _read_rows(self, names: Iterable[str]) -> Snapshot:
        loaded = [name for name in names if self.rows[name].module in sys.modules]
        return {name: values for name in loaded if (values := self._read(name)) is not None}

    def _read(self, name: str) -> Values | None:
        row = self.rows.get(name) or SAVED_ROWS[name]
        try:
            return row.read(sys.modules[row.module])
        except Exception:  # It is not imported, or another version keeps this elsewhere.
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

    def _importing(self, module: str) -> contextlib.AbstractContextManager[None]:
        return self.repeating() if module in self._repeated else contextlib.nullcontext()

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        """Repeated imports share a stream of their own, as one may seed and the next one draw."""
        if (theirs := self._after_repeats) is None:
            yield
            return
        ours, self._after_repeats = self.read_generators(), None
        self._set_generators(theirs)
        try:
            yield
        finally:
            now = self.read_generators()
            # Setting a GPU's seed again would start its stream anew.
            self._after_repeats = {n: v for n, v in now.items() if not self.rows[n].is_one_way}
            self._set_generators({**self.at_import, **ours})

    @contextlib.contextmanager
    def importing_for_values(self) -> Iterator[None]:
        """Some libraries draw numbers as they are imported, which the other side has done."""
        before, count = self.read_generators(), len(sys.modules)
        try:
            yield
        finally:
            if len(sys.modules) != count:
                self._set_generators({**self.at_import, **before})

    def _set_generators(self, states: Snapshot) -> None:
        for name, now in self.read_generators().items():
            row, state = self.rows[name], states.get(name, {})
            for key in changed_keys(state, now, has_all=False):
                with contextlib.suppress(Exception):
                    row.write(sys.modules[row.module], key, state[key], None)

    def _on_import(self, module: str) -> None:
        for work in self._waiting.pop(module, ()):
            with contextlib.suppress(Exception):  # The user's import must not fail for a setting.
                work()
        for name, row in self.rows.items():
            if row.module == module:
                self.at_import[name] = self._read(name) or {}

    def _pack_rows(self, snapshot: Snapshot) -> dict[str, bytes]:
        rows = {}
        for name, values in snapshot.items():
            with contextlib.suppress(CannotTravelError):
                rows[name] = self._pack(values)
        return rows

    def _pack(self, value: object) -> bytes:
        # Settings arrive before variables, so a class cannot go by its name.
        return b"".join(pack(value, self._namespace, is_going_home=True).pieces())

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
        return _describe_folders(self.root, os.getcwd(), tuple(sys.path))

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
        values, self.too_large = {}, []
        for key, value in look_up_attributes(self.attributes).items():
            with contextlib.suppress(CannotTravelError):
                if estimate_size(value) <= MAX_ATTRIBUTE_BYTES:
                    values[key] = self._pack(value)
                else:
                    self.too_large.append(key)
        return values

    def _write_attribute(self, _: object, key: str, content: bytes | None, __: object) -> None:
        module, _, path = key.partition(":")
        if content is not None and module not in sys.modules:
            work = functools.partial(self._write_attribute, None, key, content, None)
            self.once_imported(module, work)
        elif content is not None:
            *way, name = path.split(".")
            owner = functools.reduce(getattr, way, sys.modules[module])
            old, new = getattr(owner, name, None), self._unpack(content, is_trusted=True)
            if not _fill_in_place(old, new):
                setattr(owner, name, new)


def look_up_attributes(keys: Iterable[str]) -> dict[str, object]:
    """Return the value of each ``module:path`` that has one."""
    values = {}
    for key in keys:
        module, _, path = key.partition(":")
        with contextlib.suppress(KeyError, AttributeError):
            values[key] = operator.attrgetter(path)(sys.modules[module])
    return values


@functools.lru_cache(maxsize=1)
def _describe_folders(root: str, current: str, searched: tuple[str, ...]) -> Values:
    start = os.path.join(root, "")

    def within(path: str) -> str | None:
        if path.startswith((sys.prefix, sys.base_prefix)) and sys.prefix != root:
            return None
        whole = os.path.normpath(os.path.join(current, path))
        is_inside = f"{whole}{os.sep}".startswith(start)
        return whole[len(start) :].replace(os.sep, "/") or "." if is_inside else None

    paths = (within(entry) for entry in searched if "-packages" not in entry)
    folders = [path for path in paths if path not in (None, ".")]
    return {"current": within(""), "searched": list(dict.fromkeys(folders))}


def _fill_in_place(old: Any, new: Any) -> bool:
    """Variables that were imported from a module go on sharing its collections and generators."""
    if type(old) is type(new) is random.Random:  # `refresh` expects its state to follow.
        old.setstate(new.getstate())
        return True
    is_state = isinstance(old, (list, dict, set, deque)) or "numpy.random" in type(old).__module__
    return bool(is_state and is_refreshable(old) and refresh(old, new, is_kept=False))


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
