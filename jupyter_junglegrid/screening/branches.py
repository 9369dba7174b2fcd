"""Follows every branch of a condition of unknown value, and keeps what they agree on."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

_ABSENT = object()
_Changes = dict[tuple[int, str], tuple[dict[str, Any], Any]]


class Unknown(enum.Enum):
    UNKNOWN = enum.auto()


UNKNOWN = Unknown.UNKNOWN


class Flow(enum.IntEnum):
    """How a block ends. Where branches differ, the lowest is assumed."""

    NEXT = enum.auto()
    CONTINUE = enum.auto()
    BREAK = enum.auto()
    RETURN = enum.auto()
    EXIT = enum.auto()
    FAIL = enum.auto()


def is_same(first: object, second: object) -> bool:
    # Containers go by identity: after `a = (a, a)` many times, comparing them would never end.
    return first is second or (not isinstance(first, tuple | dict) and first == second)


class Journal:
    """Records assignments, so that a branch costs what it changes and not a copy of every name."""

    def __init__(self) -> None:
        self._earlier: _Changes | None = None
        # How often a known value has become unknown. A loop that adds to it needs another pass.
        self.values_lost = 0

    def assign(self, names: dict[str, Any], name: str, value: object) -> None:
        if self._earlier is not None:
            self._earlier.setdefault((id(names), name), (names, names.get(name, _ABSENT)))
        names[name] = value

    def explore(self, branches: Sequence[Callable[[], Flow]]) -> Flow:
        outcomes = [self._try(branch) for branch in branches]
        flow = min(flow for flow, _ in outcomes)
        survivors = [changes for end, changes in outcomes if end <= max(flow, Flow.BREAK)]
        changed = {key: names for changes in survivors for key, (names, _) in changes.items()}
        for key, names in changed.items():
            before = names.get(key[1], _ABSENT)
            values = [changes[key][1] if key in changes else before for changes in survivors]
            first, *others = (value for value in values if value is not _ABSENT)
            merged = first if all(is_same(other, first) for other in others) else UNKNOWN
            self.values_lost += merged is UNKNOWN and before not in (UNKNOWN, _ABSENT)
            self.assign(names, key[1], merged)
        return flow

    def repeat(self, body: Callable[[], Flow]) -> None:
        """Follow a loop that runs an unknown number of times."""
        lost = self.values_lost
        self.explore([body, lambda: Flow.NEXT])
        if self.values_lost != lost:
            self.explore([body, lambda: Flow.NEXT])

    def _try(self, branch: Callable[[], Flow]) -> tuple[Flow, _Changes]:
        earlier: _Changes = {}
        outer, self._earlier = self._earlier, earlier
        try:
            flow = branch()
            return flow, {key: (names, names[key[1]]) for key, (names, _) in earlier.items()}
        finally:
            self._earlier = outer
            for (_, name), (names, value) in earlier.items():
                if value is _ABSENT:
                    del names[name]
                else:
                    names[name] = value
