"""The status at the top of a cell, in forms that need no kernel and so survive saving."""

from __future__ import annotations

import base64
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import wire
from ..text.plain_text import output_as_text
from ..text.stream_text import Tail
from ..text.units import format_count
from .results import summarize

MARKS = {"completed": ("✓", "success"), "cancelled": ("■", "warn"), "failed": ("✗", "error")}
# Of a background job, this much stays in its cell.
_LAST_LINES = 30
_LAST_FIGURES = 6
_MAX_FIGURE_CHARS = 4 << 20
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


def label(subject_id: str, **facts: object) -> wire.MimeBundle:
    """Return the metadata by which the panel finds a status again, after a reload or a restart."""
    return {"junglegrid": {"id": subject_id, **facts}}


def describe_running(job_id: str) -> str:
    """Return what stands for a live status in a notebook that is saved in mid-job."""
    return f"Running as a junglegrid job. To see it again: %junglegrid attach {job_id}"


def mark_of(job: wire.Job) -> tuple[str, str]:
    """A failed ``!`` line does not fail its cell, but it earns no green tick."""
    is_marred = job["status"] == "completed" and "failed_lines" in job
    return ("!", "warn") if is_marred else MARKS[job["status"]]


def render_line(
    text: str, mark: str, color: str, notes: Sequence[str] = (), log: str = ""
) -> dict[str, str]:
    style = "font:12px var(--jp-ui-font-family,sans-serif);color:var(--jp-ui-font-color2,#666)"
    below = "".join(f"<div>{html.escape(note)}</div>" for note in notes)
    below += f'<pre style="margin:6px 0 0">{html.escape(log)}</pre>' if log else ""
    return {
        "text/plain": "\n".join(filter(None, [f"{mark} {text}", *notes, log])),
        "text/html": (
            f'<div class="junglegrid-summary tex2jax_ignore mathjax_ignore" style="{style}">'
            f'<span style="color:var(--jp-{color}-color1)">{mark}</span> {html.escape(text)}'
            f"{below}</div>"
        ),
    }


class Digest:
    """The last lines and figures of a job. A background job's cell has room for no more."""

    def __init__(self) -> None:
        self._tail = Tail(4000)
        self._figures: dict[str, str] = {}
        self._omitted_figures = self._count = 0
        self._clear_is_waiting = False

    @property
    def live_tail(self) -> str:
        return self._tail.last_lines(12, 2000)

    @property
    def live_figure(self) -> str:
        """The latest, as a data URL."""
        return next(reversed(self._figures.values()), "")

    def add(self, kind: str, record: Mapping[str, Any]) -> None:
        output = output_as_text(kind, record)
        figure = _read_figure(record["data"]) if kind in ("display", "update", "result") else None
        if kind == "clear":
            self._clear_is_waiting = True
        elif figure:
            self._add_figure(figure, record.get("display_id"))
        elif output:
            self._tail.add("stdout", output[1][-4000:])

    def render_end(self, job: wire.Job, notes: Sequence[str], more: str = "") -> dict[str, str]:
        if job["status"] == "failed" and job["status_reason"] != "exception":
            notes = [*notes, f"junglegrid: {job['status_message']}"]
        if self._omitted_figures:
            omitted = format_count(self._omitted_figures, "earlier figure")
            notes = [*notes, f"To see {omitted} too: %junglegrid attach {job['id']}"]
        log = self._tail.last_lines(_LAST_LINES, 4000)
        data = render_line(summarize(job) + more, *mark_of(job), notes, log)
        for url in self._figures.values():
            data["text/html"] += f'<img alt="A figure" src="{url}">'
        return data

    def _add_figure(self, figure: str, display_id: str | None) -> None:
        if self._clear_is_waiting:  # A loop redraws its plot, and the last is the one that counts.
            self._figures, self._omitted_figures, self._clear_is_waiting = {}, 0, False
        self._count += 1
        self._figures[display_id or f"\n{self._count}"] = figure
        if len(self._figures) > _LAST_FIGURES:
            del self._figures[next(iter(self._figures))]
            self._omitted_figures += 1


def _read_figure(data: Mapping[str, object]) -> str | None:
    for kind in ("image/png", "image/jpeg", "image/gif", "image/svg+xml"):
        text = data.get(kind)
        if isinstance(text, str) and len(text) <= _MAX_FIGURE_CHARS:
            if kind == "image/svg+xml":
                text = base64.b64encode(text.encode(errors="replace")).decode()
            if _BASE64.fullmatch(text):  # It comes from the machine, and goes into a page.
                return f"data:{kind};base64,{''.join(text.split())}"
    return None
