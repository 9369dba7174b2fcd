"""What a worker does with no job: it runs widgets' callbacks, and answers Tab and Shift+Tab."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from ..protocol import messages
from ..protocol.door_messages import Question
from ..protocol.frames import Frame
from ..protocol.widget_messages import read_message
from ..protocol.worker_messages import WorkerReport
from ..values.reach import Reach, is_constant
from .changes import refer_to
from .variables import is_users


class BetweenCells:
    """Lasts until the next cell, which may change what a callback can reach."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._reached: dict[str, tuple[list[str], set[str]]] = {}

    def serve(self, frame: Frame) -> WorkerReport:
        if frame.kind == "widget":
            return {"changes": self._call_back(frame.body)}
        question: Question = json.loads(frame.body)
        with contextlib.suppress(Exception):  # The user's objects fail in any way they like.
            if question["kind"] == "complete":
                return {"reply": {"completions": self._shell.complete_code(question), "help": ""}}
            return {"reply": {"completions": [], "help": self._shell.describe_code(question)}}
        return {}

    def _call_back(self, body: bytes) -> messages.Changes:
        """Name the variables that may have changed, so that the notebook reads no stale copy."""
        shell, message = self._shell, read_message(body)
        before = {name: id(value) for name, value in shell.namespace.copy().items()}
        reached, written = self._reach_of(message["id"])
        tests = {name: refer_to(shell.namespace.get(name)) for name in written}
        shell.kernel.are_shown = True
        shell.run_callback(lambda: shell.kernel.deliver(message))
        now = shell.namespace.copy()
        rebound = {name for name, value in now.items() if before.get(name) != id(value)}
        rebound.update(name for name in tests.keys() & now.keys() if not tests[name](now[name]))
        if not all(is_constant(now[name]) for name in rebound):
            self._reached.clear()  # The next callback may change one of those in place.
        values: dict[str, messages.Change] = {name: {} for name in reached if name in now}
        values |= {name: {"is_replaced": True} for name in rebound}
        values |= {name: {"is_deleted": True} for name in before.keys() - now.keys()}
        values = {name: change for name, change in values.items() if is_users(name)}
        return {"values": values} if values else {}

    def _reach_of(self, model: str) -> tuple[list[str], set[str]]:
        """Name what a widget's callbacks can change in place, and what they can bind."""
        if model not in self._reached:
            comm = self._shell.kernel.comms.get(model)
            reach = Reach([comm.widget if comm else None], self._shell.namespace)
            self._reached[model] = reach.list_changeable(), reach.writes
        return self._reached[model]
