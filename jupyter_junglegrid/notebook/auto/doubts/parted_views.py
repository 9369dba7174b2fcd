"""Warns where it matters that two arrays share memory on one side, and not on the other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from ....runner.protocol import messages
from ....runner.values.views import is_table
from ...names import Names

# How a cell's text shows that it writes into an array, besides assigning to an item.
_WRITE = r"\b{0}\s*([-+*/%&|^@]|//|\*\*)=|\b{0}\.(\w+_|sort|fill|put)\(|(out=|shuffle\(){0}\b"
# Assigning a whole column replaces it, and writes into nothing.
_TABLE_WRITE = r"\b{0}(\.i?(loc|at)\[.*\]|\[[^'\"]*\d\])\s*[-+*/]?=(?!=)|\b{0}\..*inplace=True"
_ASKS_ABOUT_SHARING = re.compile(r"share_memory|shares_memory|data_ptr")


class PartedViews:
    """The pairs of variables that a journey parts, since a large view or a table is copied."""

    def __init__(self, namespace: Mapping[str, object], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        # For each pair, whether it is a session that has them apart, and not the notebook.
        self._pairs: dict[tuple[str, str], bool] = {}
        self._written: set[tuple[str, bool]] = set()

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def note(self, view: str, others: Iterable[str], *, are_apart_there: bool) -> None:
        self._pairs.update({(view, other): are_apart_there for other in others})

    def note_changes(self, changes: Mapping[str, messages.Change]) -> None:
        """Take in the views that a session's cell has made, or has replaced."""
        self.forget({name for name in changes if changes[name].get("is_replaced")})
        for name, change in changes.items():
            if name.isidentifier():
                others = filter(str.isidentifier, change.get("views", ()))
                self.note(name, others, are_apart_there=False)

    def forget(self, names: set[str]) -> None:
        """These names stand for other objects now."""
        self._pairs = {pair: side for pair, side in self._pairs.items() if names.isdisjoint(pair)}
        self._written = {each for each in self._written if each[0] not in names}

    def check(self, code: str, names: Names, *, is_remote: bool) -> None:
        asks = _ASKS_ABOUT_SHARING.search(code)
        for pair, side in self._pairs.items():
            # A table that has come back has new memory, so then neither side shares it.
            has_table = is_table(self._namespace.get(pair[0]))
            if side != is_remote and not (has_table and (pair[0], side) in self._written):
                continue
            for name in set(pair).intersection(names.reads):
                if self._writes_to(name, code, names):
                    self._written.add((name, side))
            if any(
                name in names.reads and ((other, side) in self._written or asks)
                for name, other in (pair, pair[::-1])
            ):
                where = "in the notebook" if side else "on the machine"
                what = "a frame or a series" if has_table else "a view of over 1 MiB of data"
                self._tell(
                    f"{' and '.join(pair)} share memory {where}, but {what} travels as a copy, so "
                    "a change to one does not show in the other in this cell. Make "
                    f"{pair[0]} on the side that changes it."
                )

    def _writes_to(self, name: str, code: str, names: Names) -> bool:
        if is_table(self._namespace.get(name)):
            return bool(re.search(_TABLE_WRITE.format(re.escape(name)), code))
        return name in names.alters or bool(re.search(_WRITE.format(re.escape(name)), code))
