"""Warns where both sides rely on the order of one set, since each process has its own."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping

_NUMBERING = ("list", "tuple", "enumerate", "zip", "array")


class SetOrders:
    """A vocabulary numbered on one side and decoded on the other would give the wrong words."""

    def __init__(self, namespace: Mapping[str, object], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        # The expressions that have been put in order, for the notebook and for sessions.
        self._ordered: dict[bool, set[str]] = {False: set(), True: set()}

    def __bool__(self) -> bool:
        """Whether a local cell can clash with a remote one."""
        return bool(self._ordered[True])

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        for node in (node for statement in statements for node in ast.walk(statement)):
            match node:
                case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _NUMBERING:
                    for text in map(ast.unparse, filter(self._is_set, parts)):
                        self._ordered[is_remote].add(text)
                        if text in self._ordered[not is_remote]:
                            self._tell(
                                "A set of strings has another order on each side, and both have "
                                f"put {text} in order. Use sorted({text}) in both places."
                            )

    def _is_set(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(name) if isinstance(value := self._namespace.get(name), set | frozenset):
                return len(value) > 1 and isinstance(next(iter(value)), str)
            case ast.Call(ast.Name("set" | "frozenset")) | ast.SetComp():
                return True
        return False
