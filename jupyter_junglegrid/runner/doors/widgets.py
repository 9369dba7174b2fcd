"""Joins a kernel to a worker's widgets.

In come ``widget`` and ``sync`` frames, each with a number that ``done`` answers once all that it
led to has been sent. Out go ``widget`` frames, which ``upto`` makes a batch of, and a callback's
``output`` and ``changes``. ``interrupt`` stops a callback, and ``gone`` says that the worker has.
"""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from ..protocol.door_messages import Door
from ..protocol.frames import encode, to_json
from ..protocol.streams import Stream
from ..session import Session
from ..worker_handle import Worker

# Changes gather for this long, unless the kernel is waiting for them.
_GATHER_S = 0.02
_MAX_UNSENT_BYTES = 64 << 20


class _Viewer:
    """One kernel. While a callback runs it takes the place of a job, to hear what that prints."""

    def __init__(self, stream: Stream, session: Session, worker: Worker, version: int) -> None:
        self._stream = stream
        self._session = session
        self._worker = worker
        self._version = version
        self._unsent = bytearray()
        self._is_due: asyncio.Event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._callbacks: set[asyncio.Future[None]] = set()

    def note_change(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(
            _GATHER_S, self._is_due.set
        )

    async def send(self) -> None:
        widgets = self._worker.widgets
        while True:
            self._is_due.clear()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            news = list(widgets.since(self._version, self._session.mask))
            self._version, rest, self._unsent = widgets.version, self._unsent, bytearray()
            frames = [encode("widget", to_json(message)) for message in news]
            await self._stream.write(
                b"".join([*frames, encode("upto", version=self._version), rest])
            )
            await self._is_due.wait()

    async def listen(self) -> None:
        async for frame in self._stream.read_frames():
            if frame.kind == "widget":
                self._stream.note_person()
                self._callbacks.add(task := asyncio.ensure_future(self._call_back(frame)))
                task.add_done_callback(self._callbacks.discard)
            elif frame.kind == "sync":
                self._finish(frame.fields["number"])
            elif frame.kind == "interrupt":
                self._worker.interrupt_callback()

    def record(self, kind: str, /, **fields: Any) -> None:
        if self._stream.closed.done():
            if "text" in fields:
                self._worker.keep_for_next_cell(kind, fields["text"])
        elif len(self._unsent) < _MAX_UNSENT_BYTES:
            self._unsent += encode("output", to_json(self._session.mask(fields)), record=kind)
            self.note_change()

    def record_output(self, stream: str, text: str) -> None:
        self.record(stream, text=text)

    async def _call_back(self, frame: Any) -> None:
        # Or the kernel would be held up for as long as a job in the background runs.
        is_late = self._session.is_busy
        if is_late:
            self._finish(frame.fields["number"])
        report = await self._session.between_cells("widget", frame.body, None if is_late else self)
        if report.get("changes"):
            self._unsent += encode("changes", changes=report["changes"])
        self._finish(frame.fields["number"])

    def _finish(self, number: int) -> None:
        self._unsent += encode("done", number=number)
        self._is_due.set()


async def share_widgets(stream: Stream, door: Door, session: Session) -> None:
    worker = session.worker
    if worker and worker.id == door["worker"]:
        viewer = _Viewer(stream, session, worker, door["version"])
        tasks = [asyncio.ensure_future(work) for work in (viewer.send(), viewer.listen())]
        worker.widgets.on_change.add(viewer.note_change)
        ends: list[asyncio.Future[Any]] = [*tasks, worker.process.exited]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            worker.widgets.on_change.discard(viewer.note_change)
            for task in tasks:
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError, OSError):
                    await task
        if not worker.process.exited.done():
            return
    await stream.write(encode("gone"))
