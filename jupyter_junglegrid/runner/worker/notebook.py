"""Runs a whole notebook's cells as one job, and marks in the log where each one's output starts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Optional

from .channel import Channel

Failure = Optional[tuple[BaseException, list[str]]]


def run_cells(
    cells: list[dict[str, Any]], execute: Callable[[str, int], Failure], channel: Channel
) -> Failure:
    """Return the failure that ended the notebook, if one did."""
    count = 0
    for index, cell in enumerate(cells):
        if not cell["code"].strip():
            continue
        count += 1
        channel.record("cell", index=index, execution_count=count)
        failure = execute(cell["code"], count)
        if failure is None:
            continue
        error, traceback = failure
        if not (cell["may_fail"] and isinstance(error, Exception)):
            return failure
        channel.record("error", ename=type(error).__name__, evalue=str(error), traceback=traceback)
    return None
