"""Follows every branch of a condition of unknown value, and keeps what they agree on."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .amd_machine import HOLE

_MAX_WORDS = 256
_ABSENT = object()
# What is known of the value of each name.
Bindings = dict[str, Any]
_Changes = dict[tuple[int, str], tuple[Bindings, Any]]


class Unknown(enum.Enum):
    """The type of ``UNKNOWN``, a value that only running the program would tell."""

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


def negate(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def is_same(first: object, second: object) -> bool:
    # Containers go by identity: after `a = (a, a)` many times, comparing them would never end.
    return first is second or (not isinstance(first, tuple | dict) and first == second)


def _agreed(first: object, second: object) -> object:
    """Keep the start of a command that one branch adds options to."""
    if is_same(first, second):
        return first
    if isinstance(first, tuple) and isinstance(second, tuple):
        shared = _shared_start(first, second)
        return (*shared, UNKNOWN) if shared else UNKNOWN
    if isinstance(first, str) and isinstance(second, str):
        shared = _shared_start(first.split(" ", _MAX_WORDS), second.split(" ", _MAX_WORDS))
        return " ".join([*shared, HOLE]) if any(shared) else UNKNOWN
    return UNKNOWN


def _shared_start(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    pairs = itertools.takewhile(lambda pair: is_same(*pair), zip(first, second, strict=False))
    return [item for item, _ in pairs]


class Journal:
    """Records assignments, so that a branch costs what it changes and not a copy of every name."""

    def __init__(self) -> None:
        self._earlier: _Changes | None = None
        # How often a known value has become unknown. A loop that adds to it needs another pass.
        self.values_lost = 0

    def assign(self, names: Bindings, name: str, value: object) -> None:
        if self._earlier is not None:
            self._earlier.setdefault((id(names), name), (names, names.get(name, _ABSENT)))
        names[name] = value

    def explore(self, branches: Sequence[Callable[[], Flow]]) -> Flow:
        outcomes = [self._try(branch) for branch in branches]
        flow = min(flow for flow, _ in outcomes)
        if not any(changes for _, changes in outcomes):
            return flow
        survivors = [changes for end, changes in outcomes if end <= max(flow, Flow.BREAK)]
        changed = {key: names for changes in survivors for key, (names, _) in changes.items()}
        for key, names in changed.items():
            before = names.get(key[1], _ABSENT)
            values = [changes[key][1] if key in changes else before for changes in survivors]
            merged = functools.reduce(_agreed, [value for value in values if value is not _ABSENT])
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
