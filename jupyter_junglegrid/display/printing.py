"""Lines, tables and questions for a person, in a terminal or in a cell."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

T = TypeVar("T")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def write(stream: str, text: str) -> None:
    print(text, end="", file=sys.stderr if stream == "stderr" else sys.stdout, flush=True)


def say(*messages: str) -> None:
    for message in messages:
        write("stderr", f"junglegrid: {message}\n")


def agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, NotImplementedError):  # The second is a kernel with nobody to ask.
        print()
        return False


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%b %d %H:%M:%S")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    # Names come from users and runners, and must not steer the terminal.
    cells = [[_CONTROL_CHARACTER.sub(" ", str(cell)) for cell in row] for row in (header, *rows)]
    print(align_columns(cells))


def print_listing(
    items: Sequence[T],
    header: Sequence[str],
    row_of: Callable[[T], Sequence[object]],
    if_empty: str,
    *,
    as_json: bool,
) -> None:
    if as_json:
        print_json(items)
    elif items:
        print_table(header, list(map(row_of, items)))
    else:
        print(if_empty)


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
