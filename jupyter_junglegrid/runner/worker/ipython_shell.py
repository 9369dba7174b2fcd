"""Runs cells in IPython, and turns what they display into journal records."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.completer import provisionalcompleter
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.tokenutil import token_at_cursor
from traitlets import Instance
from traitlets.config import Config

from ..protocol.door_messages import Completion, Question
from ..protocol.frames import Frame
from ..protocol.widget_messages import WIDGET_VIEW
from ..protocol.worker_messages import WorkerReport
from .awaiting import run_coroutine, warn_of_new_tasks
from .channel import Channel
from .progress_bars import ProgressBarFinder
from .session_packages import SessionPackages
from .system import describe_failure
from .widgets import Widgets

if TYPE_CHECKING:
    from .between_cells import BetweenCells

_INLINE = "matplotlib_inline.backend_inline"
_MAX_COMPLETIONS = 1000
_MAX_HELP_CHARS = 100_000
_ESCAPE = re.compile(r"\s*([%!?,;/]|[^#\s].*[%!?])")
_NO_WIDGETS = (
    "A widget is shown as text, since widgets work only in a session's cell that a notebook waits "
    "for. Run it there, without --fresh, -b or --grid."
)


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
        if self.shell.kernel.captures:
            self.shell.kernel.captures.clear(wait=wait)
        else:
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


class _Transformers(TransformerManager):
    def do_token_transforms(self, lines: list[str]) -> Any:
        # IPython would tokenize all of a cell, in Python, to find that it has no magic.
        has_only_own = all(
            each.__module__.startswith("IPython.") for each in self.token_transformers
        )
        is_plain = has_only_own and not any(map(_ESCAPE.match, lines))
        return lines if is_plain else super().do_token_transforms(lines)


class ZmqLikeShell(InteractiveShell):
    """An IPython shell whose displays and errors go to the runner.

    Pandas lays tables out for a notebook only if the shell's name has "zmq" in it.
    """

    # A trait, since that is how TensorBoard knows a notebook.
    kernel = Instance(Widgets)
    channel: Channel
    namespace: dict[str, Any]
    packages: SessionPackages
    failed_lines: list[str]
    current_cell = ""
    _traceback: list[str]
    _between_cells: BetweenCells | None = None
    _has_shown_text = False

    def begin_cell(self, *, shows_widgets: bool) -> None:
        self.kernel.are_shown, self._has_shown_text = shows_widgets, False
        self._between_cells, self.failed_lines = None, []

    def run_errand(self, frame: Frame) -> WorkerReport:
        from .between_cells import BetweenCells  # noqa: PLC0415 - most workers never need it

        self._between_cells = self._between_cells or BetweenCells(self)
        return self._between_cells.serve(frame)

    def complete_code(self, question: Question) -> list[Completion]:
        completer: Any = self.Completer
        completer.use_jedi = False  # It takes seconds over a framework, and the objects are here.
        with provisionalcompleter():
            found = completer.completions(question["code"], question["cursor"])
            return [
                {"start": each.start, "end": each.end, "text": each.text, "type": each.type or ""}
                for each in itertools.islice(found, _MAX_COMPLETIONS)
            ]

    def describe_code(self, question: Question) -> str:
        name = token_at_cursor(question["code"], question["cursor"])
        bundle = self.object_inspect_mime(name, question["detail_level"])
        return str(bundle["text/plain"])[:_MAX_HELP_CHARS]

    def run_callback(self, callback: Callable[[], None]) -> None:
        self._traceback = []
        self.events.trigger("pre_execute")
        try:
            callback()
        except BaseException:
            self.showtraceback()
        self.events.trigger("post_execute")
        self._print_held_traceback()

    def execute(self, code: str, cell_number: int | None) -> tuple[BaseException, list[str]] | None:
        self.current_cell, self._traceback = code, []
        # Tracebacks then say "Cell In[7]" of what the notebook shows as [7].
        self.execution_count = cell_number or self.execution_count + 1
        has_drawn = _INLINE in sys.modules
        result = self.run_cell(code, store_history=False)
        if _INLINE in sys.modules and not (has_drawn or "ioff" in code):
            # A first figure inside an rc_context, as pandas makes, would keep all others unseen.
            sys.modules["matplotlib"].interactive(True)
        self.packages.refresh()
        error = result.error_before_exec or result.error_in_exec
        if error is None:
            self._print_held_traceback()
            return None
        return error, self._traceback

    def should_run_async(self, raw_cell: str, *arguments: Any, **options: Any) -> bool:
        if ("create_task(" in raw_cell or "ensure_future(" in raw_cell) and _needs_loop(raw_cell):
            return True
        # IPython finds out by compiling the cell once more.
        may_await = "await" in raw_cell or "async" in raw_cell
        return may_await and bool(super().should_run_async(raw_cell, *arguments, **options))

    def run_in_loop(self, cell: Any) -> Any:
        result = run_coroutine(cell)
        warn_of_new_tasks(lambda text: self.channel.record("notice", level="warning", message=text))
        return result

    def record_display(self, kind: str, data: Any, metadata: Any, **fields: Any) -> None:
        if WIDGET_VIEW in data and not self.kernel.are_shown:
            data = {mime: value for mime, value in data.items() if mime != WIDGET_VIEW}
            if not self._has_shown_text:
                self.channel.record("notice", level="warning", message=_NO_WIDGETS)
            self._has_shown_text = True
        content = {"data": data, "metadata": metadata or {}}
        if self.kernel.captures:
            self.kernel.captures.show(content, fields.get("display_id"), is_update=kind == "update")
        else:
            self.channel.record(kind, **content, **fields)

    def system(self, cmd: str) -> None:
        code = self.packages.run_shell_command(self.var_expand(cmd, depth=1))
        self.user_ns["_exit_code"] = code
        if code:  # As it was typed, since what is filled in may be a secret.
            self.failed_lines.append(describe_failure(cmd, code))

    def enable_gui(self, gui: str | None = None) -> None:
        """Do nothing: there is no screen, and ``%matplotlib inline`` needs none."""

    def showtraceback(self, *args: Any, **options: Any) -> None:
        # IPython would print advice on leaving a terminal, or a cancelled task's insides.
        kind, _, frames = sys.exc_info()
        _trim_our_frames(frames)
        if kind is None or kind.__name__ not in ("SystemExit", "CancelledError", "UsageError"):
            super().showtraceback(*args, **options)

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        if self.kernel.captures:
            error = {"ename": etype.__name__, "evalue": str(evalue), "traceback": stb}
            self.kernel.captures.add({"output_type": "error", **error})
            return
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


def _trim_our_frames(frames: types.TracebackType | None) -> None:
    """End a traceback at the user's line, not in what we do for an interrupt or for input()."""
    last_foreign = None
    while frames:
        last_foreign = (
            last_foreign if frames.tb_frame.f_globals.get("__package__") == __package__ else frames
        )
        frames = frames.tb_next
    if last_foreign:
        last_foreign.tb_next = None


def _needs_loop(code: str) -> bool:
    """In a notebook a loop is always running, so a cell can start a task and await nothing."""
    starts_task = re.search(r"^(?![\s#]).*\b(create_task|ensure_future)\(", code, re.MULTILINE)
    return bool(starts_task) and not re.search(r"\brun(_until_complete|_forever)?\(", code)


def _show_page(shell: Any, page: Any, start: int = 0, **_: object) -> None:
    """A notebook passes it to its own pager, and all else shows it as a display."""
    is_bundle = isinstance(page, dict)
    data = page if is_bundle else {"text/plain": "".join(page.splitlines(True)[start:])}
    shell.display_pub.publish(data, {"is_page": True})


def make_shell(home: Path, channel: Channel) -> ZmqLikeShell:
    os.environ["MPLBACKEND"] = f"module://{_INLINE}"
    # TensorBoard's frame would otherwise take the host of Jupyter's page.
    os.environ.setdefault("TENSORBOARD_PROXY_URL", "http://127.0.0.1:%PORT%/")
    # As in a local kernel. Plotly takes us for a terminal, and would send its whole library.
    os.environ.setdefault("PLOTLY_RENDERER", "plotly_mimetype")
    sys.meta_path.insert(0, ProgressBarFinder())
    config = Config()
    config.HistoryManager.enabled = False
    # A borrowed machine's own ~/.ipython stays as it is.
    ipython_dir = home / "ipython" / "settings"
    ipython_dir.mkdir(parents=True, exist_ok=True)
    shell = ZmqLikeShell.instance(
        config=config,
        ipython_dir=str(ipython_dir),
        display_pub_class=_Publisher,
        displayhook_class=_ResultHook,
        input_transformer_manager=_Transformers(),
    )
    shell.channel, shell.kernel = channel, Widgets(channel)
    # For good, since an arriving variable may import pandas, which asks whether this is a notebook.
    shell.builtin_trap.__enter__()
    shell.namespace, shell.failed_lines = shell.user_ns, []
    shell.packages = SessionPackages(channel)
    shell.register_magic_function(lambda line: shell.packages.run_pip(line), magic_name="pip")  # noqa: PLW0108 - IPython sets attributes on it
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    warnings.filterwarnings("ignore", "To exit: use")
    shell.loop_runner = shell.run_in_loop
    shell.set_hook("show_in_pager", _show_page, 90)
    return shell
