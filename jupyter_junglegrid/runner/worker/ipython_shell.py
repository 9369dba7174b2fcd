"""Runs cells in IPython, and turns what they display into journal records."""

from __future__ import annotations

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import types
from pathlib import Path
from typing import Any

from IPython.core import page
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from .awaiting import run_coroutine
from .channel import Channel
from .system import run_shell_command

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class _Publisher(DisplayPublisher):
    shell: Any

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        self.shell.record_display(
            "update" if options.get("update") else "display",
            data,
            metadata,
            display_id=(options.get("transient") or {}).get("display_id"),
        )

    def clear_output(self, wait: bool = False) -> None:
        self.shell.channel.record("clear", wait=bool(wait))


class _ResultHook(DisplayHook):
    shell: Any

    def quiet(self) -> bool:
        # IPython looks for the semicolon in its history, which we do not keep.
        with contextlib.suppress(Exception):
            return bool(self.semicolon_at_end_of_expression(self.shell.current_cell))
        return False

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.record_display("result", format_dict, md_dict)

    def _do_nothing(self, *_: Any) -> None:
        """Stand in for the steps that print a prompt or keep the result in the history."""

    write_output_prompt = log_output = finish_displayhook = _do_nothing


class WorkerShell(InteractiveShell):
    channel: Channel
    current_cell = ""
    _traceback: list[str]

    def execute(self, code: str, cell_number: int | None) -> tuple[BaseException, list[str]] | None:
        self.current_cell, self._traceback = code, []
        # Tracebacks then say "Cell In[7]" of what the notebook shows as [7].
        self.execution_count = cell_number or self.execution_count + 1
        result = self.run_cell(code, store_history=False)
        error = result.error_before_exec or result.error_in_exec
        if error is None:
            self._print_held_traceback()
            return None
        return error, self._traceback

    def record_display(self, kind: str, data: Any, metadata: Any, **fields: Any) -> None:
        # A widget's model lives in this process, where no browser can reach it.
        data = {mime: value for mime, value in data.items() if mime != _WIDGET_VIEW}
        self.channel.record(kind, data=data, metadata=metadata or {}, **fields)

    def system(self, cmd: str) -> None:
        self.user_ns["_exit_code"] = run_shell_command(self.var_expand(cmd, depth=1))

    def enable_gui(self, gui: str | None = None) -> None:
        """Do nothing: there is no screen, and ``%matplotlib inline`` needs none."""

    def ask_exit(self) -> None:
        raise SystemExit

    def showtraceback(self, *args: Any, **options: Any) -> None:
        # IPython would print advice on leaving a terminal, or a cancelled task's insides.
        kind = sys.exc_info()[0]
        if kind is None or kind.__name__ not in ("SystemExit", "CancelledError", "UsageError"):
            super().showtraceback(*args, **options)

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        # Only the cell's end tells whether this is what failed it, or was shown in passing.
        self._print_held_traceback()
        self._traceback = stb

    def _print_held_traceback(self) -> None:
        if self._traceback:
            print("\n".join(self._traceback), file=sys.stderr)
        self._traceback = []

    def _tee(self, *_: Any, **__: Any) -> Any:
        # IPython 9 keeps a copy of everything printed, for as long as the session lives.
        return contextlib.nullcontext()

    def init_virtualenv(self) -> None:
        """Keep to the Python that we were started with, whatever VIRTUAL_ENV says."""


class _TextProgressBars(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves ``tqdm.notebook`` with text bars, since a widget's would never move."""

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        is_ours = fullname == "tqdm.notebook"
        return importlib.util.spec_from_loader(fullname, self) if is_ours else None

    def exec_module(self, module: types.ModuleType) -> None:
        text = importlib.import_module("tqdm.std")
        vars(module).update(
            tqdm=text.tqdm, tqdm_notebook=text.tqdm, trange=text.trange, tnrange=text.trange
        )


def make_shell(home: Path, channel: Channel) -> WorkerShell:
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    sys.meta_path.insert(0, _TextProgressBars())
    config = Config()
    config.HistoryManager.enabled = False
    # A borrowed machine's own ~/.ipython stays as it is.
    ipython_dir = home / "ipython" / "settings"
    ipython_dir.mkdir(parents=True, exist_ok=True)
    shell = WorkerShell.instance(
        config=config,
        ipython_dir=str(ipython_dir),
        display_pub_class=_Publisher,
        displayhook_class=_ResultHook,
    )
    shell.channel = channel
    shell.loop_runner = run_coroutine
    shell.set_hook("show_in_pager", page.as_hook(page.display_page), 90)
    return shell
