"""Keeps each name that a cell imports as a line of its own, and reads such a line."""

from __future__ import annotations

import ast
from collections.abc import Iterable


def imports_in(statements: Iterable[ast.stmt]) -> dict[str, str]:
    found = {}
    for statement in statements:
        for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
            module = getattr(statement, "module", None)
            one = ast.ImportFrom(module, [alias], 0) if module else ast.Import([alias])
            found[alias.asname or alias.name.partition(".")[0]] = ast.unparse(one)
    return found


def imported_as(line: str) -> str:
    """Return the full name of what an import binds."""
    match line.split():
        case ["import", module, *alias]:
            return module if alias else module.partition(".")[0]
        case ["from", module, "import", member, *_]:
            return f"{module}.{member}"
    return ""
