"""Warns where both sides rely on the order of one set, since each process has its own."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Mapping

_NUMBERING = ("list", "tuple", "enumerate", "zip", "array")
_MAX_COPIED = 10_000


class SetOrders:
    """A vocabulary numbered on one side and decoded on the other would give the wrong words."""

    def __init__(self, namespace: Mapping[str, object], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        # The expressions that have been put in order, for the notebook and for sessions.
        self._ordered: dict[bool, set[str]] = {False: set(), True: set()}
        # Those that each function or class puts in order, on whichever side it is used.
        self._in_code: dict[str, set[str]] = {}
        # The sets that sessions have made, whose own order is not known here.
        self._made_remotely: set[str] = set()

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
            match statement:
                case ast.Assign([ast.Name(name)], value) if is_remote and self._is_set(value):
                    self._made_remotely.add(name)
                case ast.Assign([ast.Name(name)]):
                    self._made_remotely.discard(name)
            for text in sorted(texts & self._ordered[not is_remote]):
                self._tell(
                    f"A set can have another order on each side, and both have put {text} in "
                    f"order. Use sorted({text}) in both places."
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
            case ast.Name(name) if name in self._made_remotely:
                return True
            case ast.Name(name) if isinstance(value := self._namespace.get(name), set | frozenset):
                return len(value) > 1 and not _keeps_its_order(value)
            case ast.Call(ast.Name("set" | "frozenset")) | ast.SetComp() | ast.Set():
                return True
            case ast.BinOp(left, ast.Sub() | ast.BitAnd() | ast.BitOr() | ast.BitXor(), _):
                return self._is_set(left)
        return False


def _keeps_its_order(value: Collection[object]) -> bool:
    """Numbers hash alike everywhere, but a copy may settle their collisions in another way."""
    is_numeric = len(value) <= _MAX_COPIED and set(map(type, value)) <= {int, float, bool}
    return is_numeric and list(set(items := list(value))) == items
