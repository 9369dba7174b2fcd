"""Runs a whole notebook's cells as one job, and marks in the log where each one's output starts."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable

from ..protocol.worker_messages import CellSpec
from .channel import Channel

_Failure = tuple[BaseException, list[str]]


def run_code(
    job: CellSpec, execute: Callable[[str, int | None], _Failure | None], channel: Channel
) -> _Failure | None:
    """Run a job's one cell or its many, and return the failure that ended it, if one did."""
    if not job["cells"]:
        return execute(job["code"], job["cell_number"])
    lines, count, pid = iter(job["code"].split("\n")), 0, os.getpid()
    for index, cell in enumerate(job["cells"]):
        code = "\n".join(itertools.islice(lines, cell["lines"]))
        if not code.strip():
            continue
        count += 1
        channel.record("cell", index=index, execution_count=count)
        failure = execute(code, count)
        if os.getpid() != pid:  # The cell forked, and its child must not run the rest.
            return failure
        if failure is None:
            continue
        error, traceback = failure
        if not (cell["may_fail"] and isinstance(error, Exception)):
            return failure
        channel.record("error", ename=type(error).__name__, evalue=str(error), traceback=traceback)
    return None
