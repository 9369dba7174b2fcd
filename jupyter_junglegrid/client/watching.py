"""Shows a job to a person until it ends, and turns their interrupts into cancels."""

from __future__ import annotations

import contextlib
import threading
from typing import Protocol

from ..errors import JungleGridError
from .artifact_sync import ArtifactSync
from .events import Event, EventStream, Reader
from .interrupts import counting_interrupts
from .job import Job


class Viewer(Protocol):
    """Whatever shows a job: a terminal or a cell."""

    def show(self, event: Event) -> None:
        """Take the next event."""

    def tick(self) -> float:
        """Do what is due, and return the seconds until more is."""


def watch(reader: Reader, viewer: Viewer, sync: ArtifactSync | None = None) -> Job:
    """Return the ended job. One interrupt cancels it, two kill it, and three stop the waiting."""
    stream, cancels_sent = reader.stream, 0

    with contextlib.closing(reader), counting_interrupts() as interrupts:
        try:
            while True:
                if stream.job_id and cancels_sent < interrupts():
                    cancels_sent = interrupts()
                    _cancel_soon(stream, force=cancels_sent > 1)
                for event in reader.get(viewer.tick()):
                    if event.name == "terminal":
                        return Job(stream.api, event.job)
                    if sync and event.name == "status":
                        sync.note(event.job)
                    viewer.show(event)
        except KeyboardInterrupt:
            give_up(reader)
            raise


def give_up(reader: Reader) -> None:
    """Nobody watches from here on, so the job must not go on either."""
    reader.on_late_answer = lambda: _cancel(reader.stream, force=True)
    if reader.stream.job_id:
        _cancel_soon(reader.stream, force=True)


def _cancel_soon(stream: EventStream, *, force: bool) -> None:
    threading.Thread(target=_cancel, args=(stream, force), daemon=True).start()


def _cancel(stream: EventStream, force: bool) -> None:
    # If the orchestrator is out of reach, the reader is about to say so.
    with contextlib.suppress(JungleGridError):
        stream.api.cancel_job(str(stream.job_id), force=force)
