"""Finds, in the text of one of the project's modules, what running its functions may change."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ...runner.library_settings.assignments import path_changed_by
from ...runner.worker.local_modules import file_of

# These are made in order to be changed: generators of random numbers, and collections.
_STATEFUL = ("default_rng", "RandomState", "Random", "defaultdict", "Counter", "deque")
_NAMES_HARDWARE = re.compile("device|cuda|gpu", re.IGNORECASE)
# On a mere guess these are not sent, since they differ between computers or are secret.
_NEVER_GUESSED = re.compile("dir|path|root|file|folder|key|token|secret|passw", re.IGNORECASE)
_NAMESPACES = ("SimpleNamespace", "Namespace")
# The outermost are the user's helpers. More are a cloned library, which takes seconds to read.
_MAX_MODULES = 100
_MAX_FILLED = 500
_UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)


class _State(NamedTuple):
    """What one module's text tells. A path ends in a star where ``setattr`` is given the name."""

    paths: list[str]
    # For each global that a call has made, the name of what was called.
    makers: dict[str, str]
    # For each class, what its methods change in an instance.
    fields: dict[str, list[str]]
    # What its functions change through a local name, which may stand for any of its instances.
    guesses: list[str]
    # All the globals that its functions change, whether or not they go along.
    changed: set[str]


def list_state(files: Mapping[str, str], keywords: set[str]) -> list[str]:
    """Return ``module:path`` for the modules whose files these are, by their names.

    ``keywords`` are those that cells have used, which a function may have passed to ``setattr``.
    """
    states, packages = {}, frozenset(name.partition(".")[0] for name in files)
    for module in sorted(files, key=lambda name: (name.count("."), name))[:_MAX_MODULES]:
        with contextlib.suppress(*_UNREADABLE):
            states[module] = _state_of(files[module], os.stat(files[module]).st_mtime_ns, packages)
    fields = {cls: paths for state in states.values() for cls, paths in state.fields.items()}
    found = [(module, path) for module, state in states.items() for path in state.paths]
    found += (
        (module, f"{name}.{path}")
        for module, state in states.items()
        for name, maker in state.makers.items()
        if maker in fields or maker in _NAMESPACES
        for path in (*state.fields.get(maker, fields.get(maker, ())), *state.guesses)
    )
    starred = [(module, path[:-1]) for module, path in found if path[-1] == "*"]
    names = sorted(filter(_may_guess, keywords)) if starred else []
    found += [(module, start + name) for module, start in starred for name in names][:_MAX_FILLED]
    return [
        f"{m}:{path}" for m, path in found if not (path[-1] == "*" or _NAMES_HARDWARE.search(path))
    ]


def list_changed(module: ModuleType) -> set[str]:
    with contextlib.suppress(*_UNREADABLE):
        file = file_of(module)
        return _state_of(file, os.stat(file).st_mtime_ns, frozenset()).changed
    return set()


@functools.lru_cache(maxsize=1024)
def _state_of(file: str, _version: int, packages: frozenset[str]) -> _State:
    module = ast.parse(Path(file).read_bytes() if file.endswith(".py") else "")
    values, imports = dict(_assignments_in(module)), dict(_imports_in(module))
    owners = {*values, *(getattr(statement, "name", "") for statement in module.body)}
    owners.update(name for name, home in imports.items() if not home or home in packages)
    found = [name for name, value in values.items() if _starts_as_state(value)]
    fields = {each.name: list[str]() for each in module.body if isinstance(each, ast.ClassDef)}
    guesses, changed = set(), set()
    for cls, path in _paths_changed_in(module):
        name, dot, rest = path.partition(".")
        changed.add(name)
        if cls and name == "self":
            fields[cls] += [rest] if rest else []
        elif cls and name == "cls":
            found += [f"{cls}.{rest}"] if rest else []
        # A value that is worked out may depend on the hardware, so each side keeps its own.
        elif (dot and name in owners) or (name in values and _is_literal(values[name])):
            found.append(path)
        elif dot and name not in imports and not _NEVER_GUESSED.search(rest):
            guesses.add(rest)
    found += (n for node in ast.walk(module) if isinstance(node, ast.Global) for n in node.names)
    makers = {name: maker for name, value in values.items() if (maker := _maker_of(value))}
    return _State(list(dict.fromkeys(found)), makers, fields, sorted(guesses), changed)


def _assignments_in(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if value:
                    yield name, value
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                pairs = zip(targets, values, strict=False)
                yield from ((each.id, value) for each, value in pairs if isinstance(each, ast.Name))


def _imports_in(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield each name with its package, which is empty for a relative import."""
    for node in ast.walk(module):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            home = "" if getattr(node, "level", 0) else getattr(node, "module", alias.name)
            yield alias.asname or alias.name.partition(".")[0], home.partition(".")[0]


def _paths_changed_in(module: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield each with the name of the class whose method changes it, if it is one."""
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from (("", path) for path in _paths_in(statement))
        elif isinstance(statement, ast.ClassDef):
            for method in statement.body:
                is_at_birth = getattr(method, "name", "") in ("__init__", "__post_init__")
                later = (p for p in _paths_in(method) if not (is_at_birth and p[:5] == "self."))
                yield from ((statement.name, path) for path in later)


def _paths_in(code: ast.stmt) -> Iterator[str]:
    return filter(None, map(path_changed_by, ast.walk(code)))


def _may_guess(name: str) -> bool:
    return name.isidentifier() and not _NEVER_GUESSED.search(name)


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
