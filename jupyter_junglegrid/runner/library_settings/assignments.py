"""Finds, in code, the attributes of modules and of imported classes that it changes."""

from __future__ import annotations

import ast
import re
import types
from collections.abc import Container, Iterable, Iterator, Mapping

from ..values.in_place import is_refreshable

# The table has rows for these attributes, or each side needs its own.
_NOT_CARRIED = re.compile(
    r"(os:environ|sys:(path|modules|stdout|stderr)|[\w.]+:rcParams|pandas:options|logging:root"
    r"|warnings:filters|jax:config)\b"
)
_CHANGING_METHOD = re.compile(
    r"append(left)?|extend|insert|add|update|setdefault|pop(item|left)?|remove|discard|clear|sort"
)


def path_changed_by(node: ast.AST) -> str:
    """Return the dotted name whose value this step changes, as ``a.b`` for ``a.b[0] = 1``."""
    path = ""
    if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
        path = ast.unparse(node).partition("[")[0]
    elif isinstance(node, ast.keyword) and node.arg == "out":
        path = ast.unparse(node.value).partition("[")[0]
    elif isinstance(node, ast.Call):
        function, given = node.func, node.args
        if isinstance(function, ast.Attribute) and _CHANGING_METHOD.fullmatch(function.attr):
            path = ast.unparse(function.value).partition("[")[0]
        elif isinstance(function, ast.Name) and function.id == "setattr" and len(given) == 3:
            name = given[1].value if isinstance(given[1], ast.Constant) else "*"
            path = f"{ast.unparse(given[0])}.{name!s}"
    return path if path and re.fullmatch(r"\w+(\.[\w*]+)*", path) else ""


def as_attributes(dotted_names: Iterable[str], namespace: Mapping[str, object]) -> Iterator[str]:
    """Yield ``module:path`` for those that start from a module or an imported class."""
    for dotted in dotted_names:
        name, _, path = dotted.partition(".")
        owner = namespace.get(name) if path else None
        if isinstance(owner, types.ModuleType):
            if not _NOT_CARRIED.match(key := f"{owner.__name__}:{path}"):
                yield key
        # An imported class travels as its name, which leaves behind what was set on it.
        elif isinstance(owner, type) and owner.__module__ != "__main__":
            yield f"{owner.__module__}:{owner.__qualname__}.{path}"


def find_shared(
    namespace: Mapping[str, object], modules: Iterable[types.ModuleType]
) -> dict[str, list[tuple[str, str]]]:
    """For each variable that can change and is a global of these modules too, say where it is."""
    homes: dict[int, list[tuple[str, str]]] = {}
    for module in modules:
        for attribute, value in list(vars(module).items()):
            if is_refreshable(value) and not attribute.startswith("__"):
                homes.setdefault(id(value), []).append((module.__name__, attribute))
    return {
        name: homes[id(value)]
        for name, value in (list(namespace.items()) if homes else ())
        if id(value) in homes and not name.startswith("_")
    }


def in_submodule(key: str, modules: Container[str]) -> str:
    """An attribute is set as its module is imported, and a package is imported before its parts."""
    module, _, path = key.partition(":")
    first, _, rest = path.partition(".")
    is_deeper = rest and f"{module}.{first}" in modules
    return in_submodule(f"{module}.{first}:{rest}", modules) if is_deeper else key
