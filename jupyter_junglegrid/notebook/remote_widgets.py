"""Shows a session's widgets in this notebook, through stand-ins that ipywidgets takes for its own.

That is what lets them survive a reload of the page. Nothing that passes here is stored.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import queue
import re
import threading
import time
from collections.abc import Callable
from typing import Any, cast

import ipywidgets
import msgspec
from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.doors import Doors, Line
from ..display.printing import say, write
from ..errors import JungleGridError
from ..runner.protocol.frames import MAX_RECORD_BYTES, Frame, to_json
from ..runner.protocol.messages import Changes
from ..runner.protocol.widget_messages import WidgetMessage, from_comm, read_message
from .pages import lead_frames_home

_REFERENCE = re.compile(r"IPY_MODEL_([\w-]+)")
_OWN_MODULES = (
    None,
    "@jupyter-widgets/base",
    "@jupyter-widgets/controls",
    "@jupyter-widgets/output",
)
_CONNECT_WAIT_S = 20.0
_LONGEST_PAUSE_S = 5.0
_UNTRUSTED = (
    "This widget brings its own JavaScript, which a borrowed machine may run in your browser only "
    "with --trust."
)
_GONE = "This widget's session has ended. Run the cell that made it again."
_CUT = "The link to this widget's machine is cut, so this may not have arrived. Try again."


class _StandIn(ipywidgets.Widget):  # type: ignore[misc]
    """Holds a remote model's state as it came, and passes on what the browser says."""

    def __init__(self, model_id: str, state: dict[str, Any], owner: RemoteWidgets) -> None:
        self._remote_state, self._owner = state, owner
        # The page asks for these as attributes, when it is reloaded.
        names = ("_model_name", "_model_module", "_model_module_version")
        super().__init__(model_id=model_id)
        self.keys: list[str] = []  # No trait of ours is the browser's business.
        for name in names:
            self.set_trait(name, str(state.get(name)))

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        state = self._remote_state
        return dict(state) if key is None else {name: state[name] for name in key}

    def take(self, state: dict[str, Any]) -> None:
        held = self._remote_state
        changed = [name for name, value in state.items() if name not in held or held[name] != value]
        held.update(state)
        self.send_state(changed)

    def _handle_msg(self, msg: dict[str, Any]) -> None:
        data, buffers = msg["content"]["data"], msg["buffers"]
        if data["method"] == "request_state":
            self.send_state()
            return
        body = to_json(from_comm(self.model_id, copy.deepcopy(data), buffers))
        if data["method"] == "update":
            self._remote_state.update(read_message(body)["state"])
            self._send({**data, "method": "echo_update"}, buffers)
        self._owner.call_back(body)


class RemoteWidgets:
    """The widgets of one worker, kept current by a thread for as long as the worker lives."""

    def __init__(
        self, shell: InteractiveShell, doors: Doors, on_changes: Callable[[Changes], None]
    ) -> None:
        self.is_trusted = False
        self._shell = shell
        self._doors = doors
        self._on_changes = on_changes
        self._models: dict[str, _StandIn] = {}
        # Those that are not shown: not yet, or not without trust. A closed one has None.
        self._unopened: dict[str, dict[str, Any] | None] = {}
        self._version = 0
        self._line: Line | None = None
        self._problem = ""
        self._is_connected = threading.Event()
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[Frame | None]] = {}
        self._lock = threading.RLock()
        threading.Thread(
            target=self._stay_connected, name="junglegrid-widgets", daemon=True
        ).start()

    def open(self, model_id: str) -> bool:
        """Have a model in the browser before its view is. Return False if it has been closed."""
        if model_id not in self._models and model_id not in self._unopened:
            self.catch_up()
        with self._lock:
            self._open_with_parts(model_id, set())
            if self._unopened.get(model_id):
                raise JungleGridError(_UNTRUSTED)
            return model_id in self._models

    def catch_up(self) -> None:
        self._request("sync")

    def call_back(self, message: bytes) -> None:
        """Wait for the callbacks, so that the browser sends no more than the session can take."""
        try:
            if len(message) > MAX_RECORD_BYTES - 1024:
                raise JungleGridError("A widget can send up to 24 MiB. Send the file with --file.")
            self._request("widget", message)
        except JungleGridError as error:
            say(error.message)

    def _request(self, kind: str, body: bytes = b"") -> None:
        self._is_connected.wait(_CONNECT_WAIT_S)
        answers = self._waiting[number := next(self._numbers)] = queue.SimpleQueue()
        try:
            if (line := self._line) is None:
                raise JungleGridError(self._problem or _CUT)
            line.send(kind, body, number=number)
            try:
                self._show_until_done(answers)
            except KeyboardInterrupt:
                line.send("interrupt")
                self._show_until_done(answers)
        finally:
            del self._waiting[number]

    def _show_until_done(self, answers: queue.SimpleQueue[Frame | None]) -> None:
        while (frame := answers.get()) and frame.kind == "output":
            kind, record = frame.fields["record"], json.loads(frame.body)
            if kind in ("stdout", "stderr"):
                write(kind, record["text"])
            elif kind == "display":
                self._shell.display_pub.publish(record["data"], record["metadata"])
        if frame is None:
            raise JungleGridError(self._problem or _CUT)

    def _stay_connected(self) -> None:
        pause_s = 0.05
        while self._problem != _GONE:
            try:
                line = self._doors.connect(
                    "workspace/widgets", may_start=False, version=self._version
                )
                with contextlib.closing(line):
                    self._line, self._problem, pause_s = line, "", 0.05
                    self._is_connected.set()
                    self._follow(line)
            except JungleGridError as error:
                self._problem = _GONE if error.code in ("GONE", "NOT_FOUND") else ""
            except Exception:  # A machine may send anything.
                self._problem = _GONE
            self._line = None
            (self._is_connected.set if self._problem else self._is_connected.clear)()
            for answers in list(self._waiting.values()):
                answers.put(None)
            time.sleep(pause_s := min(2 * pause_s, _LONGEST_PAUSE_S))

    def _follow(self, line: Line) -> None:
        batch: list[WidgetMessage] = []
        for frame in line:
            if frame.kind == "widget":
                batch.append(read_message(frame.body))
            elif frame.kind == "upto":
                with self._lock:
                    self._apply(batch)
                batch, self._version = [], int(frame.fields["version"])
            elif frame.kind == "changes":
                self._on_changes(msgspec.convert(frame.fields["changes"], Changes))
            elif frame.kind == "gone":
                self._problem = _GONE
            else:
                number = frame.fields.get("number", min(self._waiting, default=-1))
                if answers := self._waiting.get(number):
                    answers.put(frame)

    def _apply(self, batch: list[WidgetMessage]) -> None:
        for message in batch:
            if (model_id := message["id"]) not in self._models and "custom" not in message:
                state = (self._unopened.get(model_id) or {}) | message.get("state", {})
                self._unopened[model_id] = None if message.get("is_closed") else state
        for message in batch:
            model = self._models.get(message["id"])
            if model is None and "state" in message:
                self._open_with_parts(message["id"], set())
            elif model and "state" in message and self._is_allowed(message["state"]):
                self._prepare(message["state"], set())
                model.take(message["state"])
            elif model and "custom" in message:
                model.send(*message["custom"])
        for message in batch:
            if message.get("is_closed") and message["id"] in self._models:
                self._unopened[message["id"]] = None
                self._models.pop(message["id"]).close()

    def _open_with_parts(self, model_id: str, opening: set[str]) -> bool:
        """The browser needs a model before any other that refers to it."""
        state = self._unopened.get(model_id)
        if state is None or model_id in opening:
            return True
        is_free = model_id not in self._shell.kernel.comm_manager.comms  # type: ignore[attr-defined]
        if not (is_free and self._is_allowed(state) and self._prepare(state, opening | {model_id})):
            return False
        self._models[model_id] = _StandIn(model_id, state, self)
        del self._unopened[model_id]
        return True

    def _prepare(self, state: dict[str, Any], opening: set[str]) -> bool:
        for output in state["outputs"] if isinstance(state.get("outputs"), list) else ():
            if isinstance(output, dict) and "data" in output:
                lead_frames_home(cast("wire.Display", output), self._doors)
        text = json.dumps(state, default=lambda _: None).replace('"model_id": "', "IPY_MODEL_")
        return all([self._open_with_parts(part, opening) for part in _REFERENCE.findall(text)])  # noqa: C419

    def _is_allowed(self, state: dict[str, Any]) -> bool:
        modules = (state.get("_model_module"), state.get("_view_module"))
        return self.is_trusted or all(module in _OWN_MODULES for module in modules)
