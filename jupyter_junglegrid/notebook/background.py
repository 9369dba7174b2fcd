"""Keeps a job's cell alive while the kernel does other things.

All goes through the one display, since a thread's ordinary output would land in whichever cell
runs at the time.
"""

from __future__ import annotations

import contextlib
import threading

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.artifact_sync import ArtifactSync
from ..client.events import Event, EventStream, Reader
from ..client.watching import watch
from ..display.results import describe_saved
from ..errors import JungleGridError
from .status import Status


class BackgroundViewer:
    """Shows a ``-b`` job in its widget, from a thread of its own."""

    def __init__(self, shell: InteractiveShell, stream: EventStream, sync: ArtifactSync) -> None:
        self._stream = stream
        self._sync = sync
        self._status = Status(shell, stream.api)
        self._warnings: list[str] = []

    def start(self, job: wire.Job) -> None:
        self._status.note_job(job)
        self._status.go_to_background()
        threading.Thread(target=self._watch, name="junglegrid-background", daemon=True).start()

    def show(self, event: Event) -> None:
        self._status.note(event)
        self._status.digest.add(*event)
        if event.name == "notice" and event.data["level"] != "info":
            self._warnings.append(f"junglegrid: {event.data['message']}")

    def tick(self) -> float:
        return self._status.tick()

    def _watch(self) -> None:
        job, lines = None, []
        with contextlib.suppress(JungleGridError):  # The last line then says how to attach.
            job = watch(Reader(self._stream), self, self._sync).info
            saved, errors = self._sync.sync(job)
            lines = [*describe_saved(saved, self._sync.folder), *map(str, errors)]
        self._status.finish(job, [*self._warnings, *lines])
