"""How a widget's messages travel between a worker and a kernel: as JSON, with buffers in place.

Each is an object with the model's ``id``, and its changed ``state``, a ``custom`` message or
``is_closed``.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any, TypedDict

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_BYTES = "junglegrid/bytes"


class WidgetMessage(TypedDict, total=False):
    """News of one model, in either direction."""

    id: str
    state: dict[str, object]
    # The content, and its buffers.
    custom: tuple[object, list[object]]
    is_closed: bool
    # Whether a worker only repeats the state that the browser gave it.
    is_echo: bool


def from_comm(model_id: str, data: dict[str, Any], buffers: Sequence[Any]) -> WidgetMessage:
    """Read a message of the widget protocol, which carries a state's buffers apart from it."""
    spelled: list[object] = [{_BYTES: base64.b64encode(each).decode()} for each in buffers]
    if data.get("method") == "custom":
        return {"id": model_id, "custom": (data.get("content"), spelled)}
    state = data.get("state", {})
    for (*parents, last), buffer in zip(data.get("buffer_paths", ()), spelled):
        holder = state
        for key in parents:
            holder = holder[key]
        holder[last] = buffer
    return {"id": model_id, "state": state}


def read_message(body: bytes) -> WidgetMessage:
    """Return the message with its buffers as memory views."""

    def restore(found: dict[str, Any]) -> object:
        return memoryview(base64.b64decode(found[_BYTES])) if _BYTES in found else found

    message: WidgetMessage = json.loads(body, object_hook=restore)
    return message
