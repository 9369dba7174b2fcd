"""Follows a cell's names through the user's own code, to the globals of the project's modules."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from ...runner.values.functions import CACHED_FUNCTION, look_up, scan_code
from ...runner.values.reach import is_constant
from ...runner.values.source import find_source
from .import_lines import imported_as
from .named_paths import Mentions, mentions_in_code, mentions_in_values, merge

WRAPPERS = (FunctionType, CACHED_FUNCTION, staticmethod, classmethod)
# A value that code can get at, and the attributes that it may ask of that.
_Lead = tuple[Any, frozenset[str]]


class ModuleReach:
    """One walk. It enters modules, functions and classes, but no data."""

    def __init__(
        self,
        words: Iterable[str],
        namespace: Mapping[str, object],
        imports: Mapping[str, str],
        modules: Iterable[ModuleType],
    ) -> None:
        """``words`` are from ``words_in``, and ``imports`` has the line that binds each name."""
        self.globals: dict[tuple[ModuleType, str], object] = {}
        self.functions: list[FunctionType] = []
        self.cached_functions: list[Any] = []
        self._modules = {module.__name__: module for module in modules}
        self._users = ("__main__", *self._modules)
        words = set(words)
        attributes = frozenset(word[1:] for word in words if word[0] == ".")
        starts = (self._import(imports[w]) if w in imports else namespace.get(w) for w in words)
        leads, seen = [(start, attributes) for start in starts], set()
        for value, asked in leads:
            if (id(value), asked) not in seen:
                seen.add((id(value), asked))
                leads += self._enter(value, asked)

    def list_holders(self, namespace: Mapping[str, object]) -> list[str]:
        """Name the variables that are among those globals."""
        ids = {id(value) for value in self.globals.values() if not is_constant(value)}
        return [n for n, value in list(namespace.items()) if id(value) in ids] if ids else []

    def find_mentions(self) -> Mentions:
        found = mentions_in_values(self.globals.values())
        for function in self.functions:
            merge(found, mentions_in_code(find_source(function.__code__) or ""))
        return found

    def _enter(self, value: Any, asked: frozenset[str]) -> Iterator[_Lead]:
        cls = type(value)
        if cls is CACHED_FUNCTION and self._is_users(value) and hasattr(value, "__name__"):
            self.cached_functions.append(value)
        if cls in WRAPPERS and hasattr(value, "__wrapped__"):
            yield value.__wrapped__, asked
        elif cls is FunctionType and self._is_users(value):
            self.functions.append(value)
            reads, _, imports = scan_code(value.__code__)
            named = frozenset(value.__code__.co_names)
            yield from ((value.__globals__.get(name), named) for name in reads)
            yield from ((self._modules.get(name), named) for name in imports)
            self._note_globals(self._modules.get(value.__module__), reads)
        elif cls is ModuleType and value.__name__ in self._modules:
            yield from ((vars(value).get(name), asked) for name in asked)
            self._note_globals(value, asked)
        elif issubclass(cls, type) and self._is_users(value):
            yield from ((each, frozenset()) for each in (*vars(value).values(), *value.__bases__))
        elif self._is_users(cls):
            yield cls, frozenset()

    def _note_globals(self, module: ModuleType | None, names: Iterable[str]) -> None:
        if module:
            self.globals |= {(module, n): vars(module)[n] for n in names if n in vars(module)}

    def _import(self, line: str) -> object:
        return look_up(self._modules, imported_as(line))

    def _is_users(self, code: object) -> bool:
        return getattr(code, "__module__", None) in self._users


def words_in(statements: Iterable[ast.AST], *, is_remote: bool) -> Iterator[str]:
    """Yield the names that a cell reads, and with a dot in front the attributes.

    What a local cell defines may only ever run remotely, and is followed if it does run here.
    """
    for node in (nodes := list(statements)):
        if isinstance(node, ast.Attribute):
            yield f".{node.attr}"
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        if is_remote or not isinstance(node, ast.FunctionDef | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)
