"""Finds, in the text of one of the project's modules, what running its functions may change."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...runner.library_settings.assignments import path_changed_by

# These are made in order to be changed: generators of random numbers, and collections.
_STATEFUL = ("default_rng", "RandomState", "Random", "defaultdict", "Counter", "deque")
_NAMES_HARDWARE = re.compile("device|cuda|gpu", re.IGNORECASE)
# The outermost are the user's helpers. More are a cloned library, which takes seconds to read.
_MAX_MODULES = 100


def list_state(files: Mapping[str, str]) -> Iterator[str]:
    """Yield ``module:path`` for the modules whose files these are, by their names."""
    for module in sorted(files, key=lambda name: (name.count("."), name))[:_MAX_MODULES]:
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
            paths = _state_of(files[module], os.stat(files[module]).st_mtime_ns)
            yield from (f"{module}:{path}" for path in paths)


@functools.lru_cache(maxsize=1024)
def _state_of(file: str, _version: int) -> list[str]:
    module = ast.parse(Path(file).read_bytes() if file.endswith(".py") else "")
    values = dict(_assignments_in(module))
    owners = {*values, *(getattr(statement, "name", "") for statement in module.body)}
    found = [name for name, value in values.items() if _starts_as_state(value)]
    for path in _paths_changed_in(module, values):
        name, dot, _ = path.partition(".")
        # A value that is worked out may depend on the hardware, so each side keeps its own.
        if (dot and name in owners) or (name in values and _is_literal(values[name])):
            found.append(path)
    found += (n for node in ast.walk(module) if isinstance(node, ast.Global) for n in node.names)
    return [path for path in dict.fromkeys(found) if not _NAMES_HARDWARE.search(path)]


def _assignments_in(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if value:
                    yield name, value
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = zip(targets, values, strict=False)
                yield from ((each.id, value) for each, value in pairs if isinstance(each, ast.Name))


def _paths_changed_in(module: ast.Module, values: Mapping[str, ast.expr]) -> Iterator[str]:
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _paths_in(statement)
        elif isinstance(statement, ast.ClassDef):
            instances = [n for n, value in values.items() if _maker_of(value) == statement.name]
            stands_for = {"cls": [statement.name], "self": instances}
            for method in statement.body:
                is_at_birth = getattr(method, "name", "") in ("__init__", "__post_init__")
                for name, dot, rest in (path.partition(".") for path in _paths_in(method)):
                    if not (is_at_birth and name == "self"):
                        yield from (each + dot + rest for each in stands_for.get(name, [name]))


def _paths_in(code: ast.stmt) -> Iterator[str]:
    return (path for path in map(path_changed_by, ast.walk(code)) if re.fullmatch(r"[\w.]+", path))


def _maker_of(value: ast.expr) -> str:
    match value:
        case ast.Call(ast.Name(maker) | ast.Attribute(_, maker)):
            return maker
    return ""


def _starts_as_state(value: ast.expr) -> bool:
    match value:
        case ast.List([]) | ast.Dict([]) | ast.Call(ast.Name("set" | "dict" | "list"), [], []):
            return True
    return _maker_of(value) in _STATEFUL


def _is_literal(value: ast.expr) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(value))
