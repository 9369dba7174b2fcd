"""Gives ipywidgets comms that lead to the notebook, and runs the callbacks that come back."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Callable
from typing import Any, ClassVar

from ..after_import import AfterImport
from ..protocol.widget_messages import WidgetMessage, from_comm
from .channel import Channel
from .output_widgets import Captures

# Every widget gets its comm from here. The `comm` package's own hook is ipykernel's to overwrite.
_COMM_MODULE = "ipywidgets.comm"


class _Comm:
    """As much of a comm as a widget uses."""

    # Not on the instance, where a walk from one widget would find all the others.
    widgets: ClassVar[Widgets]

    def __init__(self, data: Any, buffers: Any = (), comm_id: str = "", **_: object) -> None:
        self.comm_id = comm_id or uuid.uuid4().hex
        self.handler: Callable[[dict[str, object]], None] | None = None
        self._is_output = data["state"].get("_model_name") == "OutputModel"
        self.widgets.comms[self.comm_id] = self
        self.send(data, buffers=buffers)

    @property
    def widget(self) -> Any:
        return getattr(self.handler, "__self__", None)

    def on_msg(self, handler: Callable[[dict[str, object]], None]) -> None:
        self.handler = handler

    def send(self, data: Any, metadata: object = None, buffers: Any = None) -> None:
        message = from_comm(self.comm_id, data, buffers or ())
        if data.get("method") == "echo_update":
            message["is_echo"] = True
        if self._is_output and self.widget and "msg_id" in message.get("state", {}):
            self.widgets.captures.set(self.widget, bool(message["state"].pop("msg_id")))
        self.widgets.channel.tell_widgets(message)

    def close(self, *_: object, **__: object) -> None:
        if self.widgets.comms.pop(self.comm_id, None) and not sys.is_finalizing():
            self.widgets.channel.tell_widgets({"id": self.comm_id, "is_closed": True})


class Widgets:
    """A worker's widgets. It is the shell's ``kernel`` too, as far as libraries look for one."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.comms: dict[str, _Comm] = {}
        self.captures = Captures()
        # Whether a notebook is there to show them, for this cell or this callback.
        self.are_shown = False
        self._pid = os.getpid()
        _Comm.widgets = self
        hook = AfterImport(lambda name: setattr(sys.modules[name], "create_comm", _Comm))
        hook.modules.add(_COMM_MODULE)
        sys.meta_path.insert(0, hook)

    @property
    def is_seen(self) -> bool:
        """Whether a new widget would be seen, which none of a forked child's is."""
        return self.are_shown and os.getpid() == self._pid

    def get_parent(self) -> dict[str, object]:
        """An ``Output`` captures only if there is a request. Otherwise the text goes to the log."""
        return {"header": {"msg_id": "capturing"}} if self.is_seen else {}

    def deliver(self, message: WidgetMessage) -> None:
        comm = self.comms.get(message["id"])
        if comm and comm.handler:
            content, buffers = message.get("custom", (None, []))
            data: dict[str, object] = {"method": "custom", "content": content}
            if "state" in message:
                data = {"method": "update", "state": message["state"]}
            comm.handler({"content": {"data": data}, "buffers": buffers})
