"""Looks after the variables that share objects with one whose name a cell is about to take away.

A session frees an object with its last name for it, as in ``train(model); del model``. The
notebook may still hold that object in another variable, its heir, which would then stay untrained.
Likewise, an heir that is yet to come from a session would undo what was done to the object here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ...display.printing import say
from ...runner.values.reach import Reach, is_constant
from ...text.units import format_bytes
from ..names import Names
from ..variables import NotebookVariables
from .catching_up import CatchUp
from .newer import Ledger

# No cell may ever read an heir, so more than this is not moved for its sake.
_MAX_MOVED_BYTES = 64 << 20
# A smaller value surely comes back with its cell's end, also if it has lost its name.
_SMALL_BYTES = 128 << 10
# Every variable is searched, so each only so far.
_SEARCHED_OBJECTS = 5000


class Heirs:
    """Moves what an heir needs before the name goes, or else says afterwards what it has missed."""

    def __init__(
        self,
        namespace: dict[str, Any],
        variables: NotebookVariables,
        ledger: Ledger,
        bound_later: set[str],
    ) -> None:
        """``bound_later`` has the globals that any cell's functions bind."""
        self._namespace = namespace
        self._variables = variables
        self._ledger = ledger
        self._bound_later = bound_later
        # For each name that a cell may take away, the heirs that would miss the session's changes.
        self._at_risk: dict[str, set[str]] = {}

    def update(self, names: Names, catch_up: Callable[[], CatchUp], *, is_remote: bool) -> None:
        """Before any cell, pass on what earlier cells did to the values that it may drop."""
        ledger, dropped = self._ledger, set(names.binds)
        if not ledger.variables.keys().isdisjoint(self._bound_later):
            dropped |= self._follow(names).writes
        for name in dropped & self._at_risk.keys():
            del self._at_risk[name]
        for name in sorted(dropped & ledger.variables.keys()):
            self._bring_for_heirs(name, dropped, names, catch_up)
        for name in sorted(dropped - ledger.variables.keys()):
            if not (is_remote and name in names.reads):  # Or it is sent, with what was done here.
                self._bring_heirs(name, names, catch_up)

    def choose_sent(self, names: Names, reads: Collection[str]) -> list[str]:
        """Name the heirs that go along with a remote cell that may change a value and drop it."""
        held = self._namespace.keys() & {*names.binds, *self._bound_later}
        if not (reads and any(not is_constant(self._namespace[name]) for name in held)):
            return []
        sent, called = [], self._follow(names)
        used = set(names.loads).intersection(names.reads).union(called.reads)
        for name in sorted(held & used & {*names.binds, *called.writes}):
            reach = Reach([self._namespace[name]])
            if reach.size > _SMALL_BYTES or not reach.is_whole:
                # A view would only arrive as a copy.
                heirs = self._find(reach, {name, *reads, *names.certain}, with_views=False)
                sent += [heir for heir, size in heirs.items() if size <= _MAX_MOVED_BYTES]
                self._at_risk.setdefault(name, set()).update(heirs.keys() - sent)
        return sent

    def note_dropped(self, names: Iterable[str]) -> None:
        for name in sorted(self._at_risk.keys() & names):
            if heirs := sorted(self._at_risk.pop(name) & self._namespace.keys()):
                say(
                    f"{', '.join(heirs)} shares objects with the old {name}, and may miss changes "
                    "that were made through that name. Only up to "
                    f"{format_bytes(_MAX_MOVED_BYTES)} is moved for that unasked. To keep such "
                    f"changes, mention {heirs[0]} in the cell that makes them."
                )

    def warn_of_taken_out(self, name: str, size: int, parts: list[object]) -> None:
        """A session keeps no part that a large value has lost, so that its memory can be freed."""
        # Fitting an estimator replaces its parts, and changes none.
        if size + Reach(parts).size <= _SMALL_BYTES or hasattr(type(self._namespace[name]), "fit"):
            return
        for heir in sorted(self.find_holders(set(map(id, parts))))[:1]:
            say(
                f"{heir} has objects that a remote cell took out of {name}. If that cell changed "
                f"them too, {heir} misses the change; to keep it, mention {heir} there."
            )

    def _bring_for_heirs(
        self, name: str, dropped: set[str], names: Names, catch_up: Callable[[], CatchUp]
    ) -> None:
        """Fetch a value that is newer in a session, if only it would bring its heirs up to date."""
        ledger = self._ledger
        behind = {twin: ledger.outdated_by(twin) for twin in ledger.twins.held_by(name)}
        parts = [twin.get() for twin, by in behind.items() if by and by <= dropped]
        if heirs := parts and self._find(Reach(parts), {name, *names.certain}, with_views=True):
            if ledger.variables[name].size <= _MAX_MOVED_BYTES:
                catch_up().bring_variables([name])
            if name in ledger.variables:
                self._at_risk[name] = set(heirs)

    def _bring_heirs(self, name: str, names: Names, catch_up: Callable[[], CatchUp]) -> None:
        """Fetch those that are newer in a session. Later, they would undo what was done here."""
        newer = self._ledger.variables
        sharers = set().union(*(twin.names for twin in self._ledger.twins.held_by(name)))
        heirs = {heir: newer[heir] for heir in sharers & newer.keys() if heir not in names.certain}
        if not (heirs and (name in names.loads or self._variables.may_have_changed(name))):
            return
        if sum(each.size for each in heirs.values()) <= _MAX_MOVED_BYTES:
            catch_up().bring_variables(heirs)
        came = heirs.keys() - newer.keys()
        self._variables.take({n: self._namespace[n] for n in came & self._namespace.keys()}, None)
        for heir in came:
            heirs[heir].place.touched.add(heir)
        self._at_risk[name] = heirs.keys() - came

    def _follow(self, names: Names) -> Reach:
        """Find the globals that a cell's functions read and bind."""
        reach = Reach(map(self._namespace.get, names.reads), self._namespace, _SEARCHED_OBJECTS)
        reach.writes.update(names.bound_later)
        return reach

    def find_holders(
        self, ids: set[int], memory: Collection[int] = (), *, with_views: bool = False
    ) -> Iterator[str]:
        """Name each variable that holds one of the objects, or an alias of one of the memories."""
        for name in self._variables.users_names() if ids else ():
            value, newer = self._namespace[name], self._ledger.variables.get(name)
            if is_constant(value) or (newer and newer.is_replaced):
                continue
            reach = Reach([value], limit=_SEARCHED_OBJECTS)
            places = set(reach.memory.values()) if with_views else reach.aliased_memory
            if not (ids.isdisjoint(map(id, reach.carried)) and places.isdisjoint(memory)):
                yield name

    def _find(self, parts: Reach, ignored: Collection[str], *, with_views: bool) -> dict[str, int]:
        """Return the heirs of some parts, with their sizes."""
        ids, memory = set(map(id, parts.refreshable)), set(parts.memory.values()) - {0}
        holders = self.find_holders(ids, memory, with_views=with_views)
        return {n: Reach([self._namespace[n]]).size for n in holders if n not in ignored}
