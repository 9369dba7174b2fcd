"""Finds what code could get at from some values: their parts, and the globals that they use.

The walk goes level by level and stops at a limit, so in a huge value it sees the outer parts. Long
collections wait until last, or a tokenizer's vocabulary would crowd out the model beside it.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import heapq
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from .forms import is_from
from .functions import scan_code
from .glance import estimate_size
from .in_place import can_refresh, is_refreshable
from .layout import MAX_VIEWED_BYTES
from .tables import added_attributes
from .training import HOOK_HANDLE

MAX_OBJECTS = 50_000
# Following each list in a longer table would slow down every cell that reads it.
_MAX_ENTERED_ROWS = 10_000
_MANY_ITEMS, _MANY_ATTRIBUTES = 16, 200
_COLLECTIONS = frozenset((list, tuple, dict, set))
_ATOMS = frozenset((int, float, bool, complex, str, bytes, type(None), type(...), range))
# Each side has its own of these, and they lead to half of the process.
_DEAD_ENDS = (
    ("types", "ModuleType"),
    ("types", "CodeType"),
    ("logging", "Logger"),
    ("io", "IOBase"),
    ("comm.base_comm", "BaseComm"),
    ("IPython.core.interactiveshell", "InteractiveShell"),
)
_TABLES = (
    ("pandas", "DataFrame"),
    ("pandas", "Series"),
    ("pandas", "Index"),
    ("pandas.api.extensions", "ExtensionArray"),
)


def is_constant(value: object) -> bool:
    """Tell whether no code could change a value in a way that travels with it."""
    return type(value) in _ATOMS or isinstance(value, types.ModuleType)


def _stays_as_it_is(value: object) -> bool:
    """Tell whether code that only has hold of a value is unlikely to change it."""
    is_code = isinstance(value, (type, types.FunctionType))
    return is_code or is_constant(value) or is_from(value, "ipywidgets", "Widget")


class Reach:
    """One walk. With a ``namespace`` it goes on into the globals that functions and methods use."""

    def __init__(
        self,
        values: Iterable[object],
        namespace: dict[str, Any] | None = None,
        limit: int = MAX_OBJECTS,
    ) -> None:
        self.objects: dict[int, Any] = {}
        # For each array and tensor, by its id, where the memory that it views begins.
        self.memory: dict[int, int] = {}
        self.reads: dict[str, None] = {}
        self.writes: set[str] = set()
        self.texts: list[str] = []
        # Roughly, in bytes, and only of what was seen.
        self.size = 0
        self.is_whole = True
        # The collections of objects at which the limit stopped it.
        self.unvisited: list[Collection[Any]] = []
        self._namespace = namespace
        self._limit = limit
        # A heap of what long collections hold, by how many such items there may be in all.
        self._waiting: list[tuple[int, int, Collection[Any]]] = []
        self._uncarried: list[Any] = []
        self._roots = list(values)
        # What code has a name for, and so may call backward() on.
        self._named = set(map(id, self._roots if namespace is not None else ()))
        self._walk(self._roots)
        while self._waiting:
            crowd, _, parts = heapq.heappop(self._waiting)
            self._walk(parts, crowd)
        self._carried_count = len(self.objects)
        self._walk(self._uncarried[:])

    @property
    def carried(self) -> list[Any]:
        """The objects that a copy has too. It lacks a large array that it views, and a history."""
        return list(self.objects.values())[: self._carried_count]

    @property
    def refreshable(self) -> list[Any]:
        return list(filter(is_refreshable, self.carried))

    @property
    def aliased_memory(self) -> set[int]:
        """Where the tensors are that view no other, and so stay shared with their aliases."""
        tensors = (each for each in self.carried if is_from(each, "torch", "Tensor"))
        return {self.memory.get(id(each), 0) for each in tensors if each._base is None} - {0}

    def list_changeable(self) -> list[str]:
        """Name the variables that it came upon, and that code may well change in place."""
        pairs = dict(self._namespace or {}).items()
        return [n for n, value in pairs if id(value) in self.objects and not _stays_as_it_is(value)]

    def _within_limit(self, parts: Collection[Any]) -> Collection[Any]:
        if len(parts) <= self._limit:
            return parts
        self.is_whole = False
        # Most long collections hold nothing but numbers or text, which this finds out quickly.
        if not (kinds := set(map(type, parts)) - _ATOMS):
            return []
        self.unvisited.append(parts)
        return [each for each in parts if type(each) in kinds][: self._limit]

    def _walk(self, level: Collection[Any], crowd: int = 1) -> None:
        while level:
            level = self._step(level, crowd)

    def _step(self, level: Collection[Any], crowd: int) -> list[Any]:
        following: list[Any] = []
        for each in self._within_limit(level):
            cls: Any = type(each)
            if cls in _ATOMS:
                self.size += len(each) if cls in (str, bytes) else 8
                if cls is str:
                    self.texts.append(each)
            elif len(self.objects) >= self._limit:
                self.is_whole = False
                self.unvisited += [level, following, *(parts for *_, parts in self._waiting)]
                self._waiting.clear()
                return []
            elif id(each) not in self.objects and each is not self._namespace:
                self.objects[id(each)] = each
                self.size += 16
                with contextlib.suppress(Exception):  # Such as a tensor that has no storage.
                    count = len(parts := getattr(self, _kind_of(cls))(each))
                    if count > _MANY_ITEMS and (cls in _COLLECTIONS or count > _MANY_ATTRIBUTES):
                        heapq.heappush(self._waiting, (crowd * count, len(self.objects), parts))
                    else:
                        following += parts
        return following

    def _dead_end(self, _: object) -> list[Any]:
        return []

    def _other(self, value: Any) -> Collection[Any]:
        if type(value) is list:  # Copying a long one takes as long as looking through it.
            return value
        if type(value) is bytearray or hasattr(type(value), "nbytes"):
            self.size += estimate_size(value)
        return gc.get_referents(value)

    def _table(self, table: Any) -> list[Any]:
        """Pandas shares columns between frames behind their backs, so its insides are its own.

        The objects in its cells are the user's, and a copy of the table holds the same ones.
        """
        self.size += estimate_size(table)
        is_entered = hasattr(table, "_mgr") and len(table) <= _MAX_ENTERED_ROWS
        found = [*added_attributes(table).values()]
        for block in table._mgr.blocks if is_entered else ():
            cells = block.values.ravel("K").tolist() if block.dtype == "O" else ()
            if kinds := set(filter(_may_change, set(map(type, cells)))):
                found += [each for each in cells if type(each) in kinds]
        return found

    def _array(self, array: Any) -> list[Any]:
        self.size += array.nbytes
        owner = array.base if is_from(array.base, "numpy", "ndarray") else array
        self.memory[id(array)] = owner.__array_interface__["data"][0]
        items = array.flat[: MAX_OBJECTS + 1] if array.dtype.kind == "O" else ()
        return [*self._unless_large(array.base), *items]

    def _tensor(self, tensor: Any) -> list[Any]:
        self.size += estimate_size(tensor)
        with contextlib.suppress(RuntimeError, NotImplementedError):
            self.memory[id(tensor)] = tensor.untyped_storage().data_ptr()
        gradient = tensor.grad if tensor.is_leaf else None
        if id(tensor) in self._named:
            self._uncarried += _list_leaves(tensor)
        return [*self._unless_large(tensor._base), gradient, *vars(tensor).values()]

    def _unless_large(self, base: Any) -> list[Any]:
        if base is None or getattr(base, "nbytes", 0) <= MAX_VIEWED_BYTES:
            return [base]
        self._uncarried.append(base)
        return []

    def _model(self, model: Any) -> list[Any]:
        """Each layer has a dozen empty tables, which in a large model would use up the limit."""
        pairs = vars(model).items()
        return [type(model), *(each for name, each in pairs if not _is_torchs_table(name) or each)]

    def _hook_handle(self, handle: Any) -> list[Any]:
        return [*handle.__getstate__()]

    def _class(self, cls: type) -> list[Any]:
        is_wanted = self._namespace is not None or any(cls is root for root in self._roots)
        if cls.__module__ != "__main__" or not is_wanted:
            return []
        return [*vars(cls).values(), *cls.__bases__]

    def _function(self, function: Any) -> list[Any]:
        found = [*(function.__closure__ or ()), *vars(function).values()]
        if function.__module__ == "__main__":
            found += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
        if (namespace := self._namespace) is function.__globals__ and namespace is not None:
            reads, writes, _ = scan_code(function.__code__)
            self.reads.update(dict.fromkeys(reads))
            self.writes.update(writes)
            found += [namespace.get(name) for name in reads]
            self._named.update(map(id, found))
        elif function.__module__ == "__main__" and function.__globals__ is not _main_globals():
            # It is from a script that %run ran, and brings that script's globals along.
            found += map(function.__globals__.get, scan_code(function.__code__)[0])
        return found


def _list_leaves(tensor: Any) -> list[Any]:
    """Return the tensors whose gradients a ``backward`` from this one would fill."""
    steps = [tensor.grad_fn]
    seen: set[object] = set()
    for step in steps:
        if step is not None and step not in seen and len(seen) < MAX_OBJECTS:
            seen.add(step)
            steps += (earlier for earlier, _ in step.next_functions)
    return [step.variable for step in steps if hasattr(step, "variable")]


@functools.lru_cache(maxsize=4096)
def _is_torchs_table(name: str) -> bool:
    return name.startswith("_") and name in vars(sys.modules["torch.nn"].Module())


def _may_change(cls: type) -> bool:
    return can_refresh(cls) or issubclass(cls, (tuple, types.FunctionType))


def _main_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


@functools.lru_cache(maxsize=4096)
def _kind_of(cls: type) -> str:
    def is_a(module: str, name: str) -> bool:
        base = getattr(sys.modules.get(module), name, None)
        return isinstance(base, type) and issubclass(cls, base)

    kinds = {
        "_class": issubclass(cls, type),
        "_function": cls is types.FunctionType,
        "_array": is_a("numpy", "ndarray"),
        "_tensor": is_a("torch", "Tensor"),
        "_model": is_a("torch.nn", "Module"),
        "_hook_handle": is_a(*HOOK_HANDLE),
        "_table": any(is_a(*each) for each in _TABLES),
        "_dead_end": any(is_a(*each) for each in _DEAD_ENDS),
    }
    return next((kind for kind, applies in kinds.items() if applies), "_other")
