"""Which side is newer. A variable and a file are the same thing to this ledger.

The notebook's copy is the newest unless an entry here says that a session's may be.
"""

from __future__ import annotations

import dataclasses

from ...runner.values.twins import Twin, Twins

# How a cell names its session: by the session's name, if it has one, and the target.
Key = tuple[str | None, str | None]


@dataclasses.dataclass(eq=False)
class Place:
    """What the notebook knows of one session."""

    session_id: str
    machine: str = ""
    worker_id: str | None = None
    is_trusted: bool = False
    # The names that have travelled to it or from it, and those of them that it assigned.
    known: set[str] = dataclasses.field(default_factory=set)
    assigned: set[str] = dataclasses.field(default_factory=set)
    # The names that local cells have mentioned since, and the known ones that those lead to.
    mentioned: set[str] = dataclasses.field(default_factory=set)
    touched: set[str] = dataclasses.field(default_factory=set)
    # The known names that local cells have put on a device since, which changes nothing here.
    moved: set[str] = dataclasses.field(default_factory=set)
    # The globals that the functions and classes in it may read.
    used_by_code: set[str] = dataclasses.field(default_factory=set)
    # The known names that the notebook has deleted, and that the session is yet to be told of.
    deleted: set[str] = dataclasses.field(default_factory=set)
    # The names that stand for something else by now, or for nothing, while it has their old values.
    superseded: set[str] = dataclasses.field(default_factory=set)
    # The names that its cells' own text could bind, and those that they could reach.
    bindable: set[str] = dataclasses.field(default_factory=set)
    reachable: set[str] = dataclasses.field(default_factory=set)


@dataclasses.dataclass(eq=False)
class Newer:
    """A variable or a file that a session has changed, or may have."""

    place: Place
    worker_id: str | None
    # Of the cell that changed it.
    tick: int
    size: int = 0
    is_deleted: bool = False
    # The name stands for another object there, so the one here is no older copy of it.
    is_replaced: bool = False
    # A small value that has come already, but is unpacked only when it is read.
    packed: bytes | None = None
    # Why it cannot come, if asking again would not help; and whether --trust was on then.
    problem: tuple[str, bool] | None = None
    # For a file, the size and the time of the notebook's own copy at the cell's end.
    own_version: tuple[int, int] | None = None


class Ledger:
    """All that may be newer in a session than here."""

    def __init__(self) -> None:
        self.variables: dict[str, Newer] = {}
        # By their absolute paths here, with forward slashes. A folder's ends with one.
        self.files: dict[str, Newer] = {}
        self.twins = Twins(self.outdated_by)
        self.places: dict[str, Place] = {}
        self.by_key: dict[Key, Place] = {}
        # The variables that have travelled with more in them than data.
        self.not_data: set[str] = set()
        # Possible paths in values from untrusted machines, and in cells. Such a machine must not
        # choose what it is sent, so one of the first kind counts only if it is of the second too.
        self.foreign_texts: set[str] = set()
        self.own_texts: set[str] = set()
        # The names from which a local cell has been found to reach nothing that is outdated.
        self.checked: set[str] = set()

    def outdated_by(self, twin: Twin) -> set[str]:
        """Name the variables whose fetching would bring an object up to date, if it is not."""
        newer = {name: self.variables[name] for name in twin.names if name in self.variables}
        behind = {name for name, each in newer.items() if not each.is_replaced}
        return set() if any(self.is_current(twin, newer[n].place) for n in behind) else behind

    def is_current(self, twin: Twin, place: Place) -> bool:
        """Tell whether a variable that is up to date with a session has brought the object."""
        holders = twin.names - self.variables.keys() - twin.latecomers - place.superseded
        return not place.known.isdisjoint(holders)

    def note_set_here(self, names: set[str], rebound: set[str], present: set[str]) -> None:
        for name in names:
            self.variables.pop(name, None)
        for name in rebound:
            self.twins.forget(name)
        self.checked -= names
        for place in self.places.values():
            held = (names & place.known) | (names & place.assigned)
            place.superseded |= held & rebound
            place.deleted = (place.deleted - names) | (held - present)
            place.assigned -= names
            place.touched |= names & place.used_by_code

    def note_replaced(self, name: str, by: Place) -> None:
        by.assigned.add(name)
        by.deleted.discard(name)
        for place in self.places.values():
            if place is by:
                place.superseded.discard(name)
            elif name in place.known or name in place.assigned:
                place.superseded.add(name)

    def note_deleted(self, name: str, by: Place) -> None:
        """The other sessions follow, but for one that has assigned its own."""
        del self.variables[name]
        self.twins.forget(name)
        for place in self.places.values():
            if place is not by and name in place.known and name not in place.assigned:
                place.deleted.add(name)
