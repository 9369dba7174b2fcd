"""Reads the paths that a table or an array keeps in a column, where no walk comes upon them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...runner.values.forms import is_from

_LIKE_A_PATH = re.compile(r"(?!\w+://).{0,500}\.[A-Za-z]\w{0,7}")
_MAX_COLUMNS = 200
_MAX_ROWS = 200_000


def paths_in_columns(parts: Iterable[object]) -> Iterator[str]:
    """Yield from each column that starts with something like a file's name."""
    for column in (column for part in parts for column in _columns_of(part, _MAX_COLUMNS)):
        if any(map(_LIKE_A_PATH.fullmatch, _texts(column[:1]))):
            yield from _texts(column[:_MAX_ROWS])


def all_in_columns(parts: Iterable[object]) -> Iterator[str]:
    """Yield all that ``paths_in_columns`` could find in any selection from them."""
    for part in parts:
        for column in _columns_of(part, None):
            yield from _texts(column)


def _columns_of(value: Any, limit: int | None) -> Sequence[Any]:
    if type(value).__module__ == "builtins":
        return ()
    if is_from(value, "numpy", "ndarray") and value.dtype.kind in "UT":
        found = list(value.T[:limit]) if value.ndim == 2 else [value.ravel()]
    elif is_from(value, "pandas", "Series"):
        found = [value.array] if value.dtype.kind == "O" else []
    elif is_from(value, "pandas", "DataFrame"):
        kinds = enumerate(value.dtypes.iloc[:limit])
        found = [value.iloc[:, number].array for number, dtype in kinds if dtype.kind == "O"]
    elif is_from(value, "datasets.table", "Table"):
        found = [column for column in value.table.columns if "string" in str(column.type)[:12]]
    else:
        found = []
    return found


def _texts(column: Any) -> list[str]:
    items = column.to_pylist() if hasattr(column, "to_pylist") else column.tolist()
    return [each for each in items if isinstance(each, str)]
