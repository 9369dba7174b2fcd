"""Runs cells where IPython cannot be had: Python, top-level ``await``, ``!`` and ``%pip``."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import os
import re
import sys
import traceback
import types

from ..protocol.frames import Frame
from ..protocol.worker_messages import WorkerReport
from .awaiting import run_coroutine
from .channel import Channel
from .session_packages import SessionPackages
from .system import describe_failure

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class PlainShell:
    """A shell that needs only the standard library."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._count = 0
        # A hosted Jupyter hands down its inline backend, which needs IPython.
        os.environ["MPLBACKEND"] = "agg"
        # Pickle finds the user's classes through __main__.
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        self.namespace = vars(module)
        self.packages = SessionPackages(channel)
        self.failed_lines: list[str] = []
        self.namespace["__builtins__"] = vars(builtins)  # Or it would count as a cell's variable.
        self.namespace["__system__"] = self._run_shell_command
        self.namespace["__pip__"] = self.packages.run_pip

    def begin_cell(self, *, shows_widgets: bool) -> None:
        self.failed_lines = []

    def _run_shell_command(self, command: str) -> int:
        if code := self.packages.run_shell_command(command):
            self.failed_lines.append(describe_failure(command, code))
        return code

    def run_errand(self, frame: Frame) -> WorkerReport:
        return {}

    def execute(self, code: str, cell_number: int | None) -> tuple[BaseException, list[str]] | None:
        self._count += 1
        filename = f"<cell {self._count}>"
        linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
        try:
            self._run(_parse(code, filename), filename, show_result=not code.rstrip().endswith(";"))
        except BaseException as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != filename:
                frames = frames.tb_next
            return error, "".join(
                traceback.format_exception(type(error), error, frames)
            ).splitlines()
        finally:
            self.packages.refresh()
        return None

    def _run(self, cell: ast.Module, filename: str, *, show_result: bool) -> None:
        last = cell.body[-1] if cell.body else None
        if not isinstance(last, ast.Expr):
            self._evaluate(compile(cell, filename, "exec", _FLAGS, dont_inherit=True))
            return
        cell.body.pop()
        self._evaluate(compile(cell, filename, "exec", _FLAGS, dont_inherit=True))
        expression = ast.Expression(last.value)
        value = self._evaluate(compile(expression, filename, "eval", _FLAGS, dont_inherit=True))
        if value is not None and show_result:
            self._channel.record("result", data={"text/plain": repr(value)}, metadata={})

    def _evaluate(self, code: types.CodeType) -> object:
        value = eval(code, self.namespace)  # noqa: S307 - running the cell is the job
        return run_coroutine(value) if code.co_flags & inspect.CO_COROUTINE else value


def _parse(code: str, filename: str) -> ast.Module:
    """Rewrite a ``!`` line only where Python rejects it, so that text in strings is left alone."""
    lines = code.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), filename)
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            if pip := re.match(r"(\s*)%pip\b(.*)", lines[index]):
                lines[index] = f"{pip[1]}__pip__({pip[2]!r})"
                continue
            if re.match(r"\s*%", lines[index]):
                error.msg = "magics need IPython, which this machine lacks"
            if not (escape := re.match(r"(\s*)!(.*)", lines[index])):
                raise
            lines[index] = f"{escape[1]}_exit_code = __system__({escape[2]!r})"
