"""A sweep in a cell: one table that is redrawn in place, and needs no kernel once it has ended."""

from __future__ import annotations

import contextlib
import operator
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.api import Api
from ..client.sweep import Sweep
from ..display.printing import say
from ..display.sweep_table import TrialFolders, render_sweep
from ..errors import JungleGridError
from .cell import make_failure
from .variables import NotebookVariables

_REFRESH_S = 0.4


class SweepTable:
    """Draws a sweep, and follows it until it ends."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._display_id = uuid4().hex
        self._shown: dict[str, str] | None = None
        self._next_draw = 0.0
        self._following = threading.Lock()

    def show(self, sweep: wire.Sweep, footnotes: list[str] | None = None) -> None:
        if sweep["status"] == "running" and time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REFRESH_S
        data, metadata = render_sweep(sweep, footnotes or [])
        if data != self._shown:
            transient, is_update = {"display_id": self._display_id}, self._shown is not None
            self._shell.display_pub.publish(data, metadata, transient=transient, update=is_update)
            self._shown = data

    def follow(self, sweep: Sweep, api: Api, artifacts: Path) -> None:
        """Keep the table up to date from a thread, now and after each retry."""
        folders = TrialFolders(api, artifacts, sweep.id)

        def keep_up() -> None:
            with self._following, contextlib.suppress(JungleGridError):
                for info in sweep.changes():
                    folders.sync(info)
                    saved = [f"Each trial's artifacts are under artifacts/{sweep.id}/."]
                    self.show(info, [*saved * bool(folders.saved_count), *map(str, folders.errors)])

        def start() -> None:
            threading.Thread(target=keep_up, name="junglegrid-sweep", daemon=True).start()

        sweep.on_retry = start
        if sweep.info["status"] == "running":
            start()


class _Binding(NamedTuple):
    sweep: Sweep
    trust: bool
    job_ids: list[str | None]
    # By name: the list that was bound, and a copy by which to tell whether it has been changed.
    lists: dict[str, tuple[list[Any], list[Any]]]


class SweepValues:
    """Binds a sweep's ``-o`` values as lists, and again after a retry from somewhere else."""

    def __init__(self, shell: InteractiveShell, variables: NotebookVariables) -> None:
        self._namespace = shell.user_ns
        self._variables = variables
        self._bindings: dict[str, _Binding] = {}

    def bind(self, sweep: Sweep, names: list[str], *, trust: bool) -> None:
        rows = sweep.results(trust=trust) if names else []
        values = {name: [row[name] for row in rows] for name in names}
        self._variables.take(values, None)
        # Only a sweep with unfinished trials is likely to be retried, and this keeps its values.
        self._bindings.pop(sweep.id, None)
        if sweep.info["status"] != "completed":
            lists = {name: (value, value[:]) for name, value in values.items()}
            self._bindings[sweep.id] = _Binding(sweep, trust, _job_ids(sweep), lists)

    def refresh(self, sweep_id: str) -> list[str]:
        """Replace the lists that are still as they were bound. Return lines that tell of it."""
        binding = self._bindings.get(sweep_id)
        if binding is None or binding.job_ids == _job_ids(binding.sweep.refresh()):
            return []
        names = [
            name
            for name, (bound, copy) in binding.lists.items()
            if self._namespace.get(name) is bound
            and len(bound) == len(copy)
            and all(map(operator.is_, bound, copy))
        ]
        self.bind(binding.sweep, names, trust=binding.trust)
        lines = [f"Updated {', '.join(names)} from {sweep_id}"] if names else []
        if others := ", ".join(name for name in binding.lists if name not in names):
            advice = f"For the new values: %junglegrid attach {sweep_id}"
            lines.append(f"junglegrid: You have changed {others}, which is left so. {advice}")
        return lines


def _job_ids(sweep: Sweep) -> list[str | None]:
    return [trial.get("job_id") for trial in sweep.info["trials"]]


def raise_if_sweep_failed(sweep: wire.Sweep) -> None:
    """Fail the cell if nothing came of the sweep. A few failed trials only get a word."""
    if sweep["status"] == "completed":
        return
    failed = next(trial for trial in sweep["trials"] if trial["status"] != "completed")
    log = f"\nIts log: %junglegrid logs {failed['job_id']}" if "job_id" in failed else ""
    message = (
        f"{sweep['status_message']}. Trial {failed['number']}: {failed['status_message']}{log}\n"
        f"To run the unfinished trials again: %junglegrid retry {sweep['id']}"
    )
    if sweep["status"] == "failed" and "completed" in sweep["counts"]:
        say(message)
        return
    name = "KeyboardInterrupt" if sweep["status"] == "cancelled" else "JobFailed"
    raise make_failure(name, message, [f"\x1b[31mjunglegrid:\x1b[0m {message}"])
