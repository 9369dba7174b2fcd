"""Chooses which of a session's environment variables and modules' attributes are saved."""

from __future__ import annotations

import operator
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping

from ..library_settings import (
    ATTRIBUTES,
    ENVIRONMENT,
    IN_THE_TABLE,
    OF_ONE_COMPUTER,
    LibrarySettings,
)
from ..protocol.messages import Saved
from ..secret_names import looks_secret

_ASSIGNED = re.compile(r"(?:^|;)[ \t]*(\w+)\.([\w.]+) *[-+*/]?=(?!=)", re.MULTILINE)


def pack_settings(
    settings: LibrarySettings,
    namespace: Mapping[str, object],
    cells: Iterable[str],
    given: Mapping[str, str],
    secrets: list[str],
) -> tuple[bytes, list[Saved]]:
    """Return them, and those that are left out. ``given`` is the environment that we set."""
    code = "\n".join(cells)
    words = set(re.findall(r"\w+", code))
    # Only those that a cell names, since libraries set others as they are imported.
    variables = [n for n, value in os.environ.items() if n in words and given.get(n) != value]
    attributes = [*_find_attributes(code, namespace)]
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
    return settings.save(snapshot), [
        {"names": [name.replace(":", ".")[:200]], "size": 0, "problem": problem}
        for name, problem in sorted(left_out.items())
    ]


def _read_text(module: str, path: str) -> str:
    value = operator.attrgetter(path)(sys.modules[module]) if module in sys.modules else ""
    return value if isinstance(value, str) else ""


def _find_attributes(code: str, namespace: Mapping[str, object]) -> Iterator[str]:
    for name, path in dict.fromkeys(_ASSIGNED.findall(code)):
        module = namespace.get(name)
        if isinstance(module, types.ModuleType) and not IN_THE_TABLE.match(path):
            yield f"{module.__name__}:{path}"
