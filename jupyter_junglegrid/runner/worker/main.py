"""The worker's loop: take a cell, run it, say how it went."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import io
import json
import os
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from ..protocol import messages
from ..protocol.frames import Frame
from ..protocol.worker_messages import CellSpec, Ending, Value, WorkerReport
from .channel import Channel, flush_streams
from .local_modules import LocalModules
from .notebook import run_code
from .private_ipython import supply_ipython
from .prompting import Prompting
from .repairs import Repairs
from .session_packages import SessionPackages
from .system import count_open_files, environment
from .variables import VariableError, Variables, is_users

if TYPE_CHECKING:
    from .changes import Changes
    from .file_watch import FileWatch
    from .lasting_threads import LastingThreads
    from .notebook_side import NotebookSide
    from .saved_variables import SavedVariables

_MAX_MESSAGE_CHARS = 2000
# A cell that brings any of these may change settings before its own code runs.
_RUN_BEFORE_CODE = ("variables", "modules", "import_paths", "saved", "saved_settings", "fetch")
_COMPLETED: Ending = {"reason": "completed", "exit_code": 0, "message": ""}


Failure = tuple[BaseException, list[str]]


class Shell(Protocol):
    """Whatever runs a cell's code: IPython, or the plain stand-in for it."""

    packages: SessionPackages
    # Each `!` line of this job that failed, which does not fail the job.
    failed_lines: list[str]

    @property
    def namespace(self) -> dict[str, Any]:
        """The globals of the user's code."""

    def begin_cell(self, *, shows_widgets: bool) -> None:
        """Take what holds for the next job."""

    def run_errand(self, frame: Frame) -> WorkerReport:
        """Run a widget's callbacks, or answer a question."""

    def execute(self, code: str, cell_number: int | None) -> Failure | None:
        """Run a cell; if it fails, return the exception and the lines of its traceback."""


class _StrayArtifacts:
    """Notices an ``artifacts/`` that is not the workspace's, as after ``%cd``."""

    def __init__(self) -> None:
        self._real = Path("artifacts").absolute()
        self._known = {os.getcwd()}

    def warn_if_any(self, channel: Channel) -> None:
        with contextlib.suppress(OSError):
            if (folder := os.getcwd()) not in self._known and os.listdir("artifacts"):
                self._known.add(folder)
                message = f"Files in {folder}/artifacts do not come back. Write to {self._real}."
                channel.record("notice", level="warning", message=message)


def serve(home: Path, control: str) -> None:
    """``control`` is an inherited descriptor, or in a container the socket to fetch ours from."""
    channel = Channel(int(control) if control.isdigit() else _fetch_descriptors(control))
    sys.argv[:] = [""]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    faulthandler.enable()
    stray_artifacts = _StrayArtifacts()
    # The first job comes first, because making the shell may have something to tell it.
    frame = channel.next_job()
    shell = _make_shell(home, channel)
    # After our own imports, which a file in the workspace must not replace.
    sys.path.insert(0, "")
    worker = _Worker(shell, channel)
    while frame:
        is_cell = frame.kind == "run"
        report = worker.run(cast("CellSpec", frame.fields)) if is_cell else worker.run_errand(frame)
        stray_artifacts.warn_if_any(channel)
        channel.finish_job(**report)
        frame = channel.next_job()


class _Worker:
    def __init__(self, shell: Shell, channel: Channel) -> None:
        self._shell = shell
        self._channel = channel
        self._pid = os.getpid()
        self._workspace = Path.cwd()
        self._modules = LocalModules(self._workspace)
        self._repairs = Repairs(self._workspace, self._warn)
        self._own_names = set(shell.namespace)
        self._side: NotebookSide | None = None
        self._file_watch: FileWatch | None = None
        # Set once the running cell has all that it was sent.
        self._changes: Changes | None = None
        self._prompting = Prompting(channel)
        self._last_env: dict[str, str] = {}
        self._open_files = count_open_files()
        # The names that are still as the notebook sent them, and those that this cell restored.
        self._unchanged: set[str] = set()
        self._restored: list[str] = []
        # By these, a save tells which settings are the cells' own.
        self._cells: set[str] = set()
        self._first_env = dict(os.environ)

    def run_errand(self, frame: Frame) -> WorkerReport:
        self._prompting.begin_cell(is_allowed=False, secrets=[])
        if self._side:
            self._side.left = None
        report: WorkerReport = {}
        running = self._channel.running_cell()
        with contextlib.suppress(KeyboardInterrupt), running, environment(self._last_env):
            report = self._save(frame) if frame.kind == "save" else self._shell.run_errand(frame)
        self._unchanged -= report.get("changes", {}).get("values", {}).keys()
        self._exit_if_forked()
        flush_streams()
        return {**report, "outcome": _COMPLETED}

    def run(self, cell: CellSpec) -> WorkerReport:
        if cell["has_waiting_files"] or self._file_watch:
            self._watch_files(has_waiting=cell["has_waiting_files"])
        side = self._side_for(cell)
        if self._side and (side is None or any(map(cell.get, _RUN_BEFORE_CODE))):
            self._side.left = None
        folder = self._workspace / cell["folder"]
        variables = Variables(self._shell.namespace, folder, self._warn, side)
        values: list[Value] = []
        self._repairs.make(folder)  # A thread, a callback or a shell may have been at work.
        self._restored = []
        try:
            with self._channel.running_cell():
                self._restore_settings(cell)  # First, since the notebook's may be newer.
                if side and cell["auto"] is not None:
                    side.begin_cell(cell["auto"], cell["secrets"], folder)
                failure = None if cell["fetch"] else self._execute(cell, variables, side)
                if failure is None or _exit_code(failure[0]) == 0:
                    failure = None
                    values = variables.send_back(
                        cell["outputs"], cell["output_mates"], cell["fetch"]
                    )
        except KeyboardInterrupt as error:
            failure = error, ["KeyboardInterrupt"]
        self._exit_if_forked()
        flush_streams()
        outcome = _report_failure(self._channel, *failure) if failure else _COMPLETED
        replaced = variables.replaced() | (self._changes.rebound() if self._changes else set())
        # A cell that failed may not have got as far as its code says.
        assigned = variables.assigned(replaced, [] if failure else cell["assigns"])
        sent = [value["name"] for value in values if "file" in value]
        changes = self._collect_changes(cell, assigned, replaced, sent)
        if side:
            self._unchanged.update(variables.received)
            self._unchanged -= changes.get("values", {}).keys()
        else:  # Nothing has watched what the cell did.
            self._unchanged.clear()
        open_before, self._open_files = self._open_files, count_open_files()
        return {
            "outcome": outcome,
            "restored": self._restored,
            "failed_lines": [] if cell["fetch"] else self._shell.failed_lines[:100],
            "values": values,
            "received": variables.received,
            "assigned": assigned,
            "changes": changes,
            "has_opened_files": self._open_files > open_before,
        }

    def _watch_files(self, *, has_waiting: bool) -> None:
        from .file_watch import FileWatch  # noqa: PLC0415 - most workers never need it

        self._file_watch = self._file_watch or FileWatch(self._workspace, self._channel)
        self._file_watch.begin_cell(has_waiting=has_waiting)

    @functools.cached_property
    def _threads(self) -> LastingThreads:
        from .lasting_threads import LastingThreads  # noqa: PLC0415 - most cells leave none

        return LastingThreads(self._shell.namespace)

    def _side_for(self, cell: CellSpec) -> NotebookSide | None:
        return None if cell["auto"] is None else self._make_side()

    @functools.cached_property
    def _saved_variables(self) -> SavedVariables:
        from .saved_variables import SavedVariables  # noqa: PLC0415 - most workers never need it

        return SavedVariables(self._make_side(), self._workspace)

    def _save(self, frame: Frame) -> WorkerReport:
        from .saved_settings import pack_settings  # noqa: PLC0415
        from .shared_globals import find_homes  # noqa: PLC0415

        order, saved = json.loads(frame.body), self._saved_variables
        if order["names"] and order["names"] != [messages.SETTINGS]:
            return {"saved": [saved.write(order["names"], order["file"])]}
        given, namespace = {**self._first_env, **self._last_env}, self._shell.namespace
        homes = {**saved.unrestored_homes, **find_homes(namespace, self._workspace)}
        content, left_out = pack_settings(
            self._make_side().settings, namespace, self._cells, given, order["secrets"], homes
        )
        size = len(content)
        if order["names"]:
            entry = saved.write_pieces(order["names"], order["file"], size, [content])
            return {"saved": [{**entry, "needs": [*homes]}]}
        names = [*filter(is_users, namespace.copy().keys() - self._own_names)]
        groups = saved.measure(sorted(names), self._unchanged, order["secrets"])
        return {"saved": [*groups, {"names": [messages.SETTINGS], "size": size}, *left_out]}

    def _restore_settings(self, cell: CellSpec) -> None:
        if entry := cell["saved_settings"]:
            folder = self._workspace / cell["folder"]
            self._saved_variables.restore_settings(entry, folder, self._warn)

    def _restore(self, cell: CellSpec) -> None:
        if cell["saved"]:
            folder = self._workspace / cell["folder"]
            self._restored += self._saved_variables.restore(cell["saved"], folder, self._warn)

    def _make_side(self) -> NotebookSide:
        from .notebook_side import NotebookSide  # noqa: PLC0415 - only a notebook's cells need it

        self._side = self._side or NotebookSide(self._shell.namespace, self._workspace)
        return self._side

    def _execute(
        self, cell: CellSpec, variables: Variables, side: NotebookSide | None
    ) -> Failure | None:
        self._last_env = cell["env"]
        self._cells.add(cell["code"])
        self._prompting.begin_cell(is_allowed=cell["accepts_input"], secrets=cell["secrets"])
        self._shell.begin_cell(shows_widgets=cell["shows_widgets"])
        with environment(cell["env"]):
            self._shell.packages.refresh()  # The variables may need what has just been installed.
            if failure := self._prepare(cell, variables, side):
                return failure
            watching: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
            if side and (auto := cell["auto"]) is not None:
                from .changes import Changes  # noqa: PLC0415

                everything = (
                    filter(is_users, side.namespace.keys() - self._own_names)
                    if auto.get("reads_all")
                    else ()
                )
                reads = [*auto.get("reads", ()), *everything] if cell["is_session"] else []
                self._changes = Changes(side, reads, cell["assigns"], cell["code"])
                cell["code"] = side.relocate(cell["code"])
                side.warn_of_missing(auto.get("outside", []), self._warn)
                side.note_settings()
                watching = side.missed_files.watching()
            with watching:
                failure = run_code(cell, self._shell.execute, self._channel)
            self._exit_if_forked()
            self._repairs.make(self._workspace / cell["folder"])
            return failure

    def _prepare(
        self, cell: CellSpec, variables: Variables, side: NotebookSide | None
    ) -> Failure | None:
        def tell(message: str) -> None:
            self._channel.record("notice", level="info", message=message)

        try:
            kept = cell["auto"].get("set_attributes", []) if cell["auto"] else []
            with (
                side.settings.repeating() if side and cell["modules"] else contextlib.nullcontext()
            ):
                self._modules.refresh(cell["modules"], cell["import_paths"], kept, tell)
            with contextlib.ExitStack() as stack:
                if side and (cell["variables"] or cell["saved"]):
                    stack.enter_context(side.settings.importing_for_values())
                self._restore(cell)
                variables.receive(cell["variables"])
        except VariableError as error:
            return error, [f"\x1b[31mjunglegrid:\x1b[0m {error}"]
        except Exception as error:  # An edited module failed.
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_name != "<module>":
                frames = frames.tb_next
            lines = traceback.format_exception(type(error), error, frames)
            return error, "".join(lines).splitlines()
        return None

    def _collect_changes(
        self, cell: CellSpec, assigned: list[str], replaced: set[str], sent: list[str]
    ) -> messages.Changes:
        watch, self._changes = self._changes, None
        if not (watch and self._side and cell["auto"] is not None):
            return {}
        changes: messages.Changes = {}
        if cell["is_session"]:
            if self._prompting.was_answered:
                watch.send_nothing_along()
            nameless = watch.collect_nameless()
            changes = watch.collect(assigned, replaced, sent)
            if nameless:
                changes["nameless"] = nameless
            if overridden := watch.list_overridden(cell["auto"].get("checks", {}), changes):
                changes["overridden"] = overridden
            if threading.active_count() > 1 and not cell["auto"].get("is_every_cell"):
                self._threads.warn_of_new(self._warn)
        if settings := self._side.changed_settings(is_session=cell["is_session"], warn=self._warn):
            changes["settings"] = settings
        if sought := self._side.missed_files.collect():
            changes["sought"] = sought
        return changes

    def _exit_if_forked(self) -> None:
        if os.getpid() != self._pid:  # The cell forked, and this is the child.
            os._exit(0)

    def _warn(self, message: str) -> None:
        self._channel.record("notice", level="warning", message=message)


def _fetch_descriptors(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as door:
        door.connect(path)
        control, *outputs = socket.recv_fds(door, 1, 3)[1]
    for number, output in enumerate(outputs, start=1):
        os.dup2(output, number)
        os.close(output)
    os.set_blocking(control, True)
    return control


def _make_shell(home: Path, channel: Channel) -> Shell:
    try:
        supply_ipython(home, lambda text: channel.record("notice", level="info", message=text))
        from .ipython_shell import make_shell  # noqa: PLC0415

        return make_shell(home, channel)
    except Exception as error:  # A broken IPython fails in any way it likes.
        from .plain_shell import PlainShell  # noqa: PLC0415

        message = f"IPython is not available ({error}), so only plain Python and ! lines work."
        channel.record("notice", level="warning", message=message)
        return PlainShell(channel)


def _exit_code(error: BaseException) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, (int, type(None))):
        return (error.code or 0) % 256 or int(bool(error.code))
    return 1


def _report_failure(channel: Channel, error: BaseException, lines: list[str]) -> Ending:
    name = type(error).__name__
    try:
        value = str(error)[:_MAX_MESSAGE_CHARS]
    except Exception:
        value = traceback.format_exception_only(type(error), error)[-1].strip()
    message = f"{name}: {value}" if value else name
    channel.record("error", ename=name, evalue=value, traceback=lines or [message])
    return {"reason": "exception", "exit_code": _exit_code(error), "message": message}
