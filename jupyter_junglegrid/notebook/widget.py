"""The live view of a job. Each trait holds whole state, so the next update repairs a lost one."""

from __future__ import annotations

import re
import sys
from pathlib import Path

import anywidget
from traitlets import Dict, Float, List, Unicode, default

from .. import wire
from ..display.cell_status import describe_running

_STATIC = Path(__file__).parent / "static"


def _read_script() -> str:
    """Return the script with the views in place of their import, as anywidget loads one file."""
    script, views = ((_STATIC / name).read_text("utf-8") for name in ("widget.js", "views.js"))
    return views + re.sub(r'import \{[^}]*\} from "./views.js";', "", script)


class JobWidget(anywidget.AnyWidget):
    """A job's state, readings and Cancel button."""

    _esm = _read_script()
    _css = (_STATIC / "widget.css").read_text(encoding="utf-8")

    job = Dict().tag(sync=True)
    # The kernel's clock when `job` was sent; the browser's may differ.
    sent_at = Float().tag(sync=True)
    platform_log: List[dict[str, str]] = List().tag(sync=True)
    diagnostics = Dict().tag(sync=True)
    readings: List[wire.Reading] = List().tag(sync=True)
    tail = Unicode().tag(sync=True)
    # A background job's latest, as a data URL.
    figure = Unicode().tag(sync=True)
    # Lets Cancel interrupt the kernel where the server cannot reach the job.
    kernel_id = Unicode().tag(sync=True)

    @default("kernel_id")
    def _find_kernel_id(self) -> str:
        match = re.search(r"kernel-([\w-]+)\.json", " ".join(sys.orig_argv))
        return match[1] if match else ""

    def bundle(self) -> dict[str, object]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        text = (
            describe_running(self.job["id"]) if "id" in self.job else "Starting a junglegrid job."
        )
        return {"application/vnd.jupyter.widget-view+json": view, "text/plain": text}

    def close(self) -> None:
        layout = self.layout
        super().close()
        layout.close()
