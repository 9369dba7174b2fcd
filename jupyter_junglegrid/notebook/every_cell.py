"""Sends every cell to the machine, for ``use --all`` and the kernel "Python 3 (AMD GPU)"."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable
from typing import Any, ClassVar

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..display.printing import say
from ..display.results import summarize
from ..submit.parsing import UsageError
from .status import Status

_MAGIC = "%%junglegrid"
_LOCAL = re.compile(r"%%local\s*$")
_SAYS_WHERE = re.compile(r"\s*%%(junglegrid|local)(?!\S)")
_OUR_LINE = re.compile(r"%junglegrid(?!\S)|%(re)?load_ext\s+jupyter_junglegrid\s*$")


class EveryCell:
    """Puts the magic on cells that have none, so that they take the same way as those that do."""

    def __init__(self, shell: InteractiveShell, before_expression: Callable[[str], None]) -> None:
        self.is_on = False
        # Whether the running cell got its magic from us, and whether it is a cell on a page.
        self.is_implied = self.is_on_a_page = False
        self._shell = shell
        self._before_expression = before_expression
        self._is_hooked = False
        self._typed = ""
        shell.input_transformers_cleanup.append(self._drop_local_line)

    def turn(self, *, on: bool) -> None:
        if on and not self._is_hooked:
            if not hasattr(self._shell, "kernel"):
                raise UsageError("--all is for Jupyter's kernels. Put %%junglegrid on each cell.")
            self._hook(self._shell)
        self.is_on = on

    def is_remote(self, code: str) -> bool:
        found = _SAYS_WHERE.match(code)
        return found[1] == "junglegrid" if found else self.is_on

    def _hook(self, shell: Any) -> None:
        self._is_hooked = True
        execute, evaluate = shell.kernel.do_execute, shell.user_expressions
        remember = shell.history_manager.store_inputs

        @functools.wraps(execute)
        async def do_execute(
            code: str, silent: bool, store_history: bool = True, **rest: Any
        ) -> Any:
            # What a front end runs for its own purposes must rent nothing.
            self.is_implied = (
                self.is_on and store_history and not (silent or _SAYS_WHERE.match(code))
            )
            self.is_on_a_page, self._typed = bool(rest.get("cell_id")), code
            try:
                code = _imply_magic(code) if self.is_implied else code
                return await execute(code, silent, store_history, **rest)
            finally:
                self.is_implied = False

        def user_expressions(expressions: dict[str, str]) -> Any:
            for expression in expressions.values():
                self._before_expression(expression)
            return evaluate(expressions)

        def store_inputs(number: int, source: str, raw: str | None = None) -> None:
            remember(number, source, self._typed if self.is_implied else raw)

        shell.kernel.do_execute, shell.user_expressions = do_execute, user_expressions
        shell.history_manager.store_inputs = store_inputs

    def _drop_local_line(self, lines: list[str]) -> list[str]:
        if not (lines and _LOCAL.match(lines[0])) or self._shell.find_cell_magic("local"):
            return lines
        # Another cell magic has to be first. Otherwise a comment keeps the lines' numbers.
        return lines[1:] if "".join(lines[1:2]).startswith("%%") else ["# %%local\n", *lines[1:]]


class SilentStatus(Status):
    """Adds nothing to a cell, except its last line for the first job on a machine that bills."""

    _told: ClassVar[set[str]] = set()

    def make_room(self, was_cleared: bool) -> None:
        pass

    def tick(self) -> float:
        return math.inf

    def finish(self, job: wire.Job | None, *_: object, **__: object) -> None:
        if job and job.get("price_per_hour_usd") and job["machine"] not in self._told:
            self._told.add(job["machine"])
            say(summarize(job))


def _imply_magic(code: str) -> str:
    lines = code.splitlines(keepends=True)
    if code.lstrip().startswith("%%") or not any(map(_OUR_LINE.match, lines)):
        return code if _has_no_code(code) else f"{_MAGIC}\n{code}"
    # Our own lines stay here, in their turn among the others.
    parts = []
    for is_ours, run in itertools.groupby(lines, lambda line: bool(_OUR_LINE.match(line))):
        text = "".join(run)
        is_local = is_ours or _has_no_code(text)
        parts.append(
            text if is_local else f"get_ipython().run_cell_magic('junglegrid', '', {text!r})\n"
        )
    return "".join(parts)


def _has_no_code(code: str) -> bool:
    lines = [line.strip() for line in code.splitlines()]
    found = [line for line in lines if line and not line.startswith("#")]
    return found in ([], ["exit"], ["exit()"], ["quit"], ["quit()"])
