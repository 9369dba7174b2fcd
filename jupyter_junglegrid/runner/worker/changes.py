"""Finds what a cell has changed, and packs what is small enough to go back with its end."""

from __future__ import annotations

import base64
import contextlib
import re
import weakref
from collections.abc import Callable
from typing import Any

from ..protocol import messages
from ..values import CannotTravelError, Packed, estimate_size
from ..values.reach import Reach, is_constant
from ..values.recipes import is_stale, root_of
from ..values.views import parted_from
from .notebook_side import NotebookSide
from .variables import is_users

# Up to this, a value is compared before and after the cell. A larger one is taken to have changed.
_COMPARED_BYTES = 1 << 20
_COMPARED_OBJECTS = 3000
_RETURNED_BYTES = 256 << 10
_RETURNED_IN_ALL = 1 << 20
_MAX_VIEWS = 20
_GLOBALS = re.compile(r"\bglobal +([\w, ]+)")


class Changes:
    """One cell's watch over the variables that it can reach."""

    def __init__(self, side: NotebookSide, reads: list[str], assigns: list[str], code: str) -> None:
        self._side = side
        self._room = _RETURNED_IN_ALL
        namespace = self._namespace = side.namespace
        names = {name for name in reads if name in namespace}
        reach = Reach([namespace[name] for name in names], namespace)
        names.update(reach.reads, *(twin.names for twin in side.twins.within(reach)))
        if reach.objects:
            names.update(n for n, value in namespace.copy().items() if id(value) in reach.objects)
        self._before: dict[str, str | None] = {}
        # The small ones' twins, in case the cell changes one and then lets go of it.
        self._held: dict[str, list[object]] = {}
        for name in filter(is_users, names & namespace.keys()):
            if not is_constant(value := namespace[name]):
                packed = self._pack_if_small(value)
                self._before[name] = packed.fingerprint() if packed else None
                if packed and ".resize(" not in code and (twins := side.twins.held_by(name)):
                    self._held[name] = [value, *(twin.get() for twin in twins)]
        declared = " ".join(_GLOBALS.findall(code)).replace(",", " ").split()
        bound = {*reach.writes, *declared, *(() if ".resize(" in code else assigns)}
        self._rebindable = {name: refer_to(namespace[name]) for name in bound & namespace.keys()}
        side.twins.let_go_of_arrays(code, reads)

    def rebound(self) -> set[str]:
        """Name what the cell or its functions have bound anew, though maybe under the old id."""
        tests = self._rebindable.items()
        return {n for n, is_same in tests if is_users(n) and not is_same(self._namespace.get(n))}

    def send_nothing_along(self) -> None:
        """What goes with a cell's end is journalled, and any value may hold what a user typed."""
        self._room = 0

    def collect(
        self, assigned: list[str], replaced: set[str], asked: list[str]
    ) -> messages.Changes:
        """``asked`` are the names that go back anyway, whatever their size."""
        values: dict[str, messages.Change] = {}
        first_names: dict[int, str] = {}
        due: dict[str, tuple[object, Packed | None]] = {}
        for name in sorted({*assigned, *self._before}):
            if name in replaced and name not in asked:
                self._side.twins.forget(name)
            if name not in self._namespace:
                values[name] = {"is_deleted": True}
                continue
            value, before = self._namespace[name], self._before.get(name)
            packed = None if name in asked else self._pack_if_small(value)
            if name not in assigned and packed and before == packed.fingerprint():
                continue
            due[name] = value, packed
            if packed and packed.size <= _RETURNED_BYTES and not is_constant(value):
                self._side.twins.note(name, value)  # So that each of two aliases names the other.
        for name, (value, packed) in due.items():
            change = values[name] = self._describe(name, value, packed)
            change["is_replaced"] = name in replaced
            if name in replaced and (views := parted_from(name, self._namespace)):
                change["views"] = views[:_MAX_VIEWS]
            if not is_constant(value) and first_names.setdefault(id(value), name) != name:
                change["same_as"] = first_names[id(value)]
        return {"values": values} if values else {}

    def collect_nameless(self) -> list[str]:
        """Pack the twins that variables have let go of. Call this first, while they are known."""
        found, seen = [], {id(None)}
        for name, (old, *parts) in self._held.items():
            kept = Reach([self._namespace.get(name)], limit=_COMPARED_OBJECTS).objects
            lost = [part for part in parts if id(part) not in kept and id(part) not in seen]
            now = self._pack_if_small(old) if lost and id(old) not in kept else None
            if lost and not (now and now.fingerprint() == self._before[name]):
                seen.update(map(id, lost))
                found.append(self._describe("", lost, self._pack_if_small(lost)).get("packed", ""))
                self._side.twins.forget("")
        return list(filter(None, found))

    def list_overridden(self, checks: dict[str, str], changes: messages.Changes) -> list[str]:
        """Name what the notebook must not work out again, since the cell has set it otherwise."""
        changed = changes.get("values", {})
        due = (target for target in checks if root_of(target) in changed)
        return [target for target in due if is_stale(checks[target], self._namespace)]

    def _describe(self, name: str, value: object, packed: Packed | None) -> messages.Change:
        change: messages.Change = {"size": packed.size if packed else estimate_size(value)}
        if packed and packed.size <= min(_RETURNED_BYTES, self._room):
            with contextlib.suppress(CannotTravelError):  # Asking for it tells the reason.
                self._side.check_unasked(packed)
                content = self._side.label(packed, {name: value}) + b"".join(packed.pieces())
                self._room -= len(content)
                change["packed"] = base64.b64encode(content).decode()
                change["modules"] = [*packed.modules, *packed.libraries]
        return change

    def _pack_if_small(self, value: Any) -> Packed | None:
        is_long = type(value) in (list, tuple, set, dict) and len(value) > _COMPARED_OBJECTS
        if is_long and estimate_size(value) > _COMPARED_BYTES:
            return None  # This spares a look at each item.
        reach = Reach([value], limit=_COMPARED_OBJECTS)
        is_small = reach.is_whole and reach.size <= _COMPARED_BYTES
        # A long list of numbers is small too.
        if is_small or (len(reach.objects) < _COMPARED_OBJECTS // 10 and _fits(reach, value)):
            with contextlib.suppress(CannotTravelError):
                return self._side.pack(value)
        return None


def _fits(reach: Reach, value: object) -> bool:
    return max(reach.size, estimate_size(value)) <= _COMPARED_BYTES


def refer_to(value: Any) -> Callable[[Any], bool]:
    """Return a test for this very object, whose id a new one may be given once it is freed.

    Nothing large is kept alive by it, so that code can free one model to load the next.
    """
    if type(value).__weakrefoffset__:
        reference = weakref.ref(value)
        return lambda other: other is not None and other is reference()
    if type(value) in (int, float) or estimate_size(value) <= _COMPARED_BYTES:
        return lambda other: other is value
    outline = _outline(value)
    return lambda other: _outline(other) == outline


def _outline(value: Any) -> tuple[int, int]:
    return id(value), len(value) if type(value) in (list, tuple, dict, str, bytes) else 0
