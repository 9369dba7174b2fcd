"""Hooks into IPython, so that an ordinary cell or a callback finds what remote cells have left."""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable, Container
from typing import Any

from IPython.core.error import InputRejected
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.prefilter import PrefilterChecker
from IPython.core.splitinput import LineInfo

from .catching_up import CatchUp


class FetchInterruptedError(InputRejected):
    """Stops a cell whose values were still on their way."""

    def _render_traceback_(self) -> list[str]:
        return ["KeyboardInterrupt: the cell did not run, since what it reads had not arrived."]


class NamesBeforeMagics(PrefilterChecker):
    """Keeps IPython from taking the line ``history`` for a magic, if a session has set that."""

    def __init__(self, shell: InteractiveShell, waiting: Container[str]) -> None:
        manager: Any = shell.prefilter_manager
        super().__init__(shell=shell, prefilter_manager=manager, priority=1)  # type: ignore[no-untyped-call]
        self._waiting = waiting
        self._as_python = manager.get_handler_by_name("normal")

    def check(self, line_info: LineInfo) -> object:
        return self._as_python if line_info.ifun in self._waiting and not line_info.esc else None


class LocalCells(ast.NodeTransformer):
    """IPython runs a cell even after a hook is interrupted. Only a transformer can stop it."""

    def __init__(
        self,
        shell: InteractiveShell,
        prepare: Callable[[str], CatchUp | None],
        prepare_callback: Callable[[object], None],
        review: Callable[[str], None],
    ) -> None:
        self._shell = shell
        self._prepare = prepare
        self._prepare_callback = prepare_callback
        self._review = review
        # JupyterLab runs callbacks in a thread of their own, and the ledger is for one at a time.
        self._turn = threading.Lock()
        self._is_in_cell = True
        self._was_interrupted = False
        self._catch_up: CatchUp | None = None
        self._handlers: tuple[Any, Any] | None = None
        shell.events.register("pre_execute", self._before_callback)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def visit(self, node: ast.AST) -> ast.AST:
        if self._was_interrupted:
            raise FetchInterruptedError
        return node

    def _before_callback(self) -> None:
        kernel = getattr(self._shell, "kernel", None)
        comm_id = kernel and kernel.get_parent().get("content", {}).get("comm_id")
        if kernel and (comm := kernel.comm_manager.comms.get(comm_id)):
            with self._turn:
                if not self._is_in_cell:
                    with self._shell.builtin_trap:
                        self._prepare_callback(comm._msg_callback)

    def _before_cell(self, info: ExecutionInfo) -> None:
        try:
            with self._turn:
                self._is_in_cell = True
            # As in the cell itself, or pandas would be imported as if for a terminal.
            with self._shell.builtin_trap:
                self._catch_up = self._prepare(info.raw_cell or "")
        except KeyboardInterrupt:
            self._was_interrupted = True
            self._shell.ast_transformers.append(self)
            return
        if self._catch_up and not self._catch_up.failures.keys() <= self._shell.user_ns.keys():
            self._handlers = self._shell.custom_exceptions, self._shell.CustomTB
            self._shell.set_custom_exc((NameError,), self._explain)

    def _after_cell(self, result: ExecutionResult | None) -> None:
        if self._was_interrupted:
            self._was_interrupted = False
            self._shell.ast_transformers.remove(self)
        if self._handlers:
            self._shell.custom_exceptions, self._shell.CustomTB = self._handlers
        self._catch_up = self._handlers = None
        self._is_in_cell = False
        if result and result.info:
            self._review(result.info.raw_cell or "")

    def _explain(
        self, shell: InteractiveShell, kind: Any, error: Any, frames: Any, **options: Any
    ) -> None:
        if self._catch_up and (name := error.name) in self._catch_up.failures:
            error.args = (
                f"name {name!r} is not defined here. {self._catch_up.explain_missing(name)}",
            )
            error.name = None  # Or a similar name would be suggested.
        shell.showtraceback((kind, error, frames), **options)
