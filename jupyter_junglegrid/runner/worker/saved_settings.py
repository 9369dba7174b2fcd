"""Chooses which of a session's environment variables and modules' attributes are saved."""

from __future__ import annotations

import ast
import contextlib
import operator
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping

from ..library_settings import (
    ATTRIBUTES,
    ENVIRONMENT,
    OF_ONE_COMPUTER,
    LibrarySettings,
)
from ..library_settings.assignments import as_attributes, in_submodule, path_changed_by
from ..protocol.messages import Saved
from ..secret_names import looks_secret
from .shared_globals import HOMES

_UNREADABLE = (SyntaxError, ValueError, RecursionError)
_TIMED = re.compile(r"^([ \t]*)%time +", re.MULTILINE)
_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+= *)?(?:!(?!=)|%%?\w)(?:.*\\\n)*.*", re.MULTILINE)


def pack_settings(
    settings: LibrarySettings,
    namespace: Mapping[str, object],
    cells: Collection[str],
    given: Mapping[str, str],
    secrets: list[str],
    homes: Mapping[str, object],
) -> tuple[bytes, list[Saved]]:
    """Return them, and those that are left out. ``given`` is the environment that we set."""
    words = set(re.findall(r"\w+", "\n".join(cells)))
    # Only those that a cell names, since libraries set others as they are imported.
    variables = [n for n, value in os.environ.items() if n in words and given.get(n) != value]
    attributes = _find_attributes(cells, namespace)
    snapshot = settings.read_for_save(variables, attributes)
    left_out = dict.fromkeys(set(attributes) - snapshot[ATTRIBUTES].keys(), "It cannot be copied.")
    for values, mark in ((snapshot[ENVIRONMENT], "$"), (snapshot[ATTRIBUTES], "")):
        for name, value in list(values.items()):
            if value is None:
                continue
            module, _, path = name.rpartition(":")
            text = _read_text(module, path) if module else value
            if looks_secret(path, text) or any(secret in str(value) for secret in secrets):
                left_out[mark + name] = "It may hold a secret."
            elif OF_ONE_COMPUTER.fullmatch(name):
                left_out[mark + name] = "It describes that machine."
            else:
                continue
            del values[name]
    return settings.save({**snapshot, HOMES: dict(homes)}), [
        {"names": [name.replace(":", ".")[:200]], "size": 0, "problem": problem}
        for name, problem in sorted(left_out.items())
    ]


def _read_text(module: str, path: str) -> str:
    value = operator.attrgetter(path)(sys.modules[module]) if module in sys.modules else ""
    return value if isinstance(value, str) else ""


def _find_attributes(cells: Iterable[str], namespace: Mapping[str, object]) -> list[str]:
    changed = {path_changed_by(node) for cell in cells for node in _walk(cell)}
    return [in_submodule(key, sys.modules) for key in as_attributes(sorted(changed), namespace)]


def _walk(cell: str) -> Iterable[ast.AST]:
    """The magics of a cell are passed over, but not the Python that follows one."""
    for code in (cell, _MAGIC.sub(r"\1pass", _TIMED.sub(r"\1", cell))):
        with (
            contextlib.suppress(*_UNREADABLE),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # They were shown when it ran.
            return ast.walk(ast.parse(code))
    return ()
