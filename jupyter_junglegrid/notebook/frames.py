"""Redraws a cell's output in place, for a job that calls ``clear_output`` in a loop.

Clearing the cell would take the widget along, and a button that is rebuilt at every frame cannot
be clicked. So a frame's outputs fill displays that stay, until the last becomes ordinary output.
"""

from __future__ import annotations

from uuid import uuid4

from IPython.core.interactiveshell import InteractiveShell

from .. import wire

# All of a frame is sent again whenever it grows, so a larger one is shown the ordinary way.
_MAX_OUTPUTS = 20
_MAX_CHARS = 8000

Bundle = tuple["wire.MimeBundle", "wire.MimeBundle"]
_BLANK: Bundle = ({"text/plain": ""}, {})


def as_bundle(kind: str, text: str, display: wire.Display | None) -> Bundle | None:
    """Return a display that looks like an output, unless it has to be the real thing."""
    if display is None:
        return {"text/plain": text, f"application/vnd.jupyter.{kind}": text}, {}
    is_plain = kind == "display" and not display.get("display_id")
    return (display["data"], display["metadata"]) if is_plain else None


class Frames:
    """The displays that hold one cell's current frame."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._shown: dict[str, Bundle] = {}

    @staticmethod
    def fits(bundles: list[Bundle | None], chars: int) -> bool:
        return all(bundles) and len(bundles) <= _MAX_OUTPUTS and chars <= _MAX_CHARS

    def show(self, bundles: list[Bundle]) -> None:
        ids = [*self._shown, *(uuid4().hex for _ in bundles[len(self._shown) :])]
        for number, display_id in enumerate(ids):
            bundle = bundles[number] if number < len(bundles) else _BLANK
            if bundle != self._shown.get(display_id):
                transient, is_update = {"display_id": display_id}, display_id in self._shown
                self._shell.display_pub.publish(*bundle, transient=transient, update=is_update)
                self._shown[display_id] = bundle
