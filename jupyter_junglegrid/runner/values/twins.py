"""Remembers which objects have a copy on the other side, and which variables hold them.

That is how sharing outlives a journey: a value that arrives refreshes the objects that it is a
copy of, instead of standing beside them.
"""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .forms import is_from
from .layout import WHOLE_VALUE, Labels
from .packing import Packed
from .reach import Reach
from .views import find_elements

# In a longer pickle, looking a place up takes longer than packing did.
_LONG_PICKLE_BYTES = 1 << 20
# More views of one memory are its rows, which would take long to compare with each other.
_MAX_COMPARED_VIEWS = 32


class Twin:
    """An object that both sides have."""

    __slots__ = ("device", "get", "id", "latecomers", "memory", "names", "token")

    def __init__(self, value: object, token: int) -> None:
        self.id, self.token = id(value), token
        self.get: Callable[[], Any] = (
            weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value
        )
        self.names: set[str] = set()
        # Those of the names that first took it along when it was outdated already.
        self.latecomers: frozenset[str] = frozenset()
        self.memory = 0
        # The GPU that a tensor came from.
        self.device: str | None = None


class Twins:
    """One side's twins. Each is remembered for as long as a variable that travelled holds it."""

    def __init__(self, is_outdated: Callable[[Twin], object] = lambda _: False) -> None:
        self._is_outdated = is_outdated
        self._by_token: dict[int, Twin] = {}
        self._by_id: dict[int, Twin] = {}
        self._by_memory: dict[int, set[Twin]] = {}
        self._by_name: dict[str, list[Twin]] = {}
        self._places: dict[str, tuple[str | None, dict[int, Twin]]] = {}
        self._watchers: dict[str, weakref.ref[object]] = {}

    def find(self, token: int | None) -> Twin | None:
        twin = self._by_token.get(token or 0)
        return twin if twin and twin.get() is not None else None

    def held_by(self, name: str) -> list[Twin]:
        return self._by_name.get(name, [])

    def of(self, value: object) -> Twin | None:
        twin = self._by_id.get(id(value))
        return twin if twin and twin.get() is value else None

    def within(self, reach: Reach) -> set[Twin]:
        """Return those that a walk came upon, and those that view the same memory as any."""
        found = (self.of(reach.objects[each]) for each in self._by_id.keys() & reach.objects)
        views = (self._by_memory.get(place, ()) for place in reach.memory.values())
        beyond = (self.of(e) for parts in reach.unvisited for e in parts if id(e) in self._by_id)
        return set(filter(None, [*found, *beyond])).union(*views)

    def views_of(self, twin: Twin) -> set[Twin]:
        return self._by_memory.get(twin.memory, set())

    def aliases_of(self, twin: Twin) -> list[Twin]:
        views = self.views_of(twin)
        if not (1 < len(views) <= _MAX_COMPARED_VIEWS and (own := find_elements(twin.get()))):
            return []
        return [view for view in views if view is not twin and find_elements(view.get()) == own]

    def label(self, lent: Mapping[int, Twin]) -> Labels:
        """Begin the labels of a packed value, given what ``lend`` has returned for it."""
        is_outdated = self._is_outdated
        labels = Labels({place: twin.token for place, twin in lent.items()})
        for place, twin in lent.items():
            if is_outdated(twin):
                labels.kept.append(place)
            if aliases := self.aliases_of(twin):
                labels.aliases[place] = sorted((a.token, bool(is_outdated(a))) for a in aliases)
        return labels

    def note(self, name: str, value: object, arrived: Mapping[int, int] | None = None) -> None:
        """Note that a variable is travelling. ``arrived`` has the tokens of new objects, by id."""
        reach, twins = Reach([value]), []
        for each in reach.refreshable:
            twin = self.of(each)
            if twin is None:
                token = (arrived or {}).get(id(each)) or int.from_bytes(os.urandom(6), "big")
                twin = self._by_token[token] = self._by_id[id(each)] = Twin(each, token)
            elif arrived is not None:
                twin.latecomers = frozenset()
            elif name not in twin.names and self._is_outdated(twin):
                twin.latecomers |= {name}
            self._set_memory(twin, reach.memory.get(id(each), 0))
            twin.names.add(name)
            twins.append(twin)
        self._release(name, set(self._by_name.get(name, ())).difference(twins))
        self._by_name[name] = twins
        self._watchers.pop(name, None)
        self._places.pop(name, None)
        if twins and type(value).__weakrefoffset__:
            # Or the dictionaries inside a deleted model would keep its GPU memory.
            self._watchers[name] = weakref.ref(value, functools.partial(self._on_death, name))

    def forget(self, name: str) -> None:
        self._watchers.pop(name, None)
        self._places.pop(name, None)
        self._release(name, self._by_name.pop(name, ()))

    def let_go_of_arrays(self, code: str, names: Iterable[str]) -> None:
        """NumPy resizes no array that anything refers to, even weakly."""
        for name in names if ".resize(" in code else ():
            for twin in self.held_by(name)[:1]:
                aliases = [each for each in twin.names if self.held_by(each)[:1] == [twin]]
                for alias in aliases if is_from(twin.get(), "numpy", "ndarray") else ():
                    self.forget(alias)

    def lend(
        self, values: Mapping[str, object], packed: Packed, digest: str | None = None
    ) -> dict[int, Twin]:
        """Note that variables are leaving in a packed value, and return its twins by their places.

        With the value's ``digest``, a long one is not searched again while it stays the same.
        """
        known = [self._places.get(name, (None, {})) for name in values]
        if digest and all(each[0] == digest for each in known):
            return known[0][1]
        for name, value in values.items():
            self.note(name, value)
        twins = {twin.id: twin for name in values for twin in self._by_name[name]}
        if packed.pickle_size > _LONG_PICKLE_BYTES and twins.keys() == {id(packed.value)}:
            places = {WHOLE_VALUE: twins[id(packed.value)]}
        else:
            memo = packed.memo if twins else {}
            places = {memo[each][0]: twin for each, twin in twins.items() if each in memo}
        if digest and packed.pickle_size > _LONG_PICKLE_BYTES // 16:
            self._places.update(dict.fromkeys(values, (digest, places)))
        return places

    def _on_death(self, name: str, _: object) -> None:
        self.forget(name)

    def _release(self, name: str, twins: Iterable[Twin]) -> None:
        for twin in twins:
            twin.names.discard(name)
            if not twin.names:
                self._set_memory(twin, 0)
                for table, key in ((self._by_token, twin.token), (self._by_id, twin.id)):
                    if table.get(key) is twin:
                        del table[key]

    def _set_memory(self, twin: Twin, memory: int) -> None:
        if views := self._by_memory.get(twin.memory):
            views.discard(twin)
            if not views:
                del self._by_memory[twin.memory]
        twin.memory = memory
        if memory:
            self._by_memory.setdefault(memory, set()).add(twin)
