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
        # Those that each function or class puts in order, on whichever side it is used.
        self._in_code: dict[str, set[str]] = {}

    def __bool__(self) -> bool:
        """Whether a local cell can clash with a remote one."""
        return bool(self._ordered[True])

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        for statement in statements:
            texts = {text for node in ast.walk(statement) for text in self._ordered_by(node)}
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                self._in_code[statement.name] = texts
                continue
            self._ordered[is_remote] |= texts
            for text in sorted(texts & self._ordered[not is_remote]):
                self._tell(
                    "A set of strings has another order on each side, and both have "
                    f"put {text} in order. Use sorted({text}) in both places."
                )

    def _ordered_by(self, node: ast.AST) -> Iterable[str]:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _NUMBERING:
                return map(ast.unparse, filter(self._is_set, parts))
            case ast.Assign(_, ast.ListComp(_, [ast.comprehension(_, source), *_])):
                return map(ast.unparse, filter(self._is_set, [source]))
            case ast.Call(ast.Name(name)):
                return self._in_code.get(name, ())
        return ()

    def _is_set(self, node: ast.expr) -> bool:
        match node:
            case ast.Name(name) if isinstance(value := self._namespace.get(name), set | frozenset):
                return len(value) > 1 and isinstance(next(iter(value)), str)
            case ast.Call(ast.Name("set" | "frozenset")) | ast.SetComp():
                return True
        return False
