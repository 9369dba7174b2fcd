"""A job's live events, each delivered once however often the connection breaks."""

from __future__ import annotations

import contextlib
import http.client
import json
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .. import wire
from ..errors import UnreachableError
from .api import Api, new_key
from .transport import BREAKS, route

if TYPE_CHECKING:
    from ..runner.protocol.messages import Changes

# How long a watcher keeps trying to get back to a job that is under way.
_RESUME_PATIENCE_S = 300.0
# Short, because an interrupt is acted on only between waits.
_MAX_WAIT_S = 0.1


class Event(NamedTuple):
    """One server-sent event about a job. Its name tells what the data is."""

    name: str
    data: dict[str, Any]

    @property
    def job(self) -> wire.Job:
        """The data of a ``status`` or a ``terminal`` event."""
        return cast("wire.Job", self.data)

    @property
    def display(self) -> wire.Display:
        return cast("wire.Display", self.data)

    @property
    def traceback(self) -> wire.Traceback:
        return cast("wire.Traceback", self.data)

    @property
    def prompt(self) -> wire.Prompt:
        return cast("wire.Prompt", self.data)


class EventStream:
    """Watches an existing job, or submits a request and watches the job that it makes."""

    def __init__(
        self,
        api: Api,
        *,
        job_id: str | None = None,
        request: wire.Request | None = None,
        cursor: str = "0",
        follow: bool = True,
        secrets: dict[str, str] | None = None,
    ) -> None:
        self.api = api
        self.job_id = job_id
        # What a notebook's cell has changed. It is there by the time that the job's end is.
        self.changes: Changes = {}
        self.is_own = request is not None
        self._request = request
        # The same on each try, so that a lost answer cannot make two jobs.
        self._key = new_key()
        self._cursor = cursor
        self._follow = follow
        # Until the job has begun, a restart of the orchestrator loses these.
        self._secrets = secrets or (request.get("secrets") if request else None)
        self._last_notice = -1
        self._last_reading = 0.0

    def __iter__(self) -> Iterator[list[Event]]:
        """Yield the events of each read; the last is ``terminal`` if the job has ended."""
        while True:
            try:
                with self._open() as response:
                    # Only now, so that a restart which loses them also breaks this stream.
                    if self._secrets and self.job_id:
                        self.api.resend_secrets(self.job_id, self._secrets)
                    for blocks in _read_blocks(response):
                        events = [event for block in blocks if (event := self._accept(block))]
                        if events and events[-1].name == "terminal":
                            # Reading to the end frees the connection for the next cell.
                            with contextlib.suppress(*BREAKS):
                                response.read()
                            break
                        yield events
                    else:
                        if not self._follow:
                            return
                        raise ConnectionError
            except BREAKS:
                time.sleep(0.05)
            except UnreachableError as error:
                if self.job_id is None:
                    raise
                hint = f"The job may still be running: `junglegrid attach {self.job_id}`."
                raise UnreachableError(f"{error} {hint}") from None
            else:
                yield events
                return

    def _open(self) -> contextlib.AbstractContextManager[http.client.HTTPResponse]:
        headers = {"Accept": "text/event-stream"}
        if self.job_id is None:
            headers |= self._key
            return self.api.open("POST", "jobs", self._request, headers=headers, is_repeatable=True)
        patience_s = _RESUME_PATIENCE_S if self._follow else None
        path = route("jobs", self.job_id, "logs", "live")
        path += f"?cursor={self._cursor}&follow={self._follow}"
        return self.api.open("GET", path, headers=headers, patience_s=patience_s)

    def _accept(self, block: bytearray) -> Event | None:
        fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
        event = Event(fields["event"], json.loads(fields["data"]))
        self._cursor = fields.get("id", self._cursor)
        if event.name == "status":
            self.job_id = event.data["id"]
            self._secrets = None if "started_at" in event.data else self._secrets
        elif event.name == "changes":
            self.changes = cast("Changes", event.data)
            return None
        # These two kinds are sent from their start on each connection.
        elif event.name == "notice":
            if event.data["sequence"] <= self._last_notice:
                return None
            self._last_notice = event.data["sequence"]
        elif event.name == "gpus":
            if event.data["time"] <= self._last_reading:
                return None
            self._last_reading = event.data["time"]
        return event


class Reader:
    """Reads events on a thread, so that the caller can wait for them with a timeout."""

    def __init__(self, stream: EventStream, *, may_block: bool = True) -> None:
        self.stream = stream
        self.is_exhausted = False
        # Called on the thread, with the job's id known, if an answer comes after `close`.
        self.on_late_answer: Callable[[], None] = lambda: None
        self._source = iter(stream)
        self._batches: queue.Queue[list[Event] | Exception | None] | None = None
        self._is_closed = False
        # A local orchestrator that we have talked to answers at once. That first answer is all
        # of a short cell, so it is read without a thread.
        self._reads_inline = may_block and stream.api.is_warm
        if not self._reads_inline:
            self._start_thread()

    def get(self, timeout_s: float) -> list[Event]:
        if self._reads_inline:
            self._reads_inline = False
            return next(self._source, [])
        batches = self._batches or self._start_thread()
        try:
            batch = batches.get(timeout=max(0.0, min(timeout_s, _MAX_WAIT_S)))
        except queue.Empty:
            return []
        if isinstance(batch, Exception):
            raise batch
        self.is_exhausted = batch is None
        return batch or []

    def close(self) -> None:
        self._is_closed = True
        while self._batches and not self._batches.empty():
            self._batches.get_nowait()

    def _start_thread(self) -> queue.Queue[list[Event] | Exception | None]:
        def read() -> None:
            try:
                for batch in self._source:
                    if self._is_closed:
                        self.on_late_answer()
                        return
                    batches.put(batch)
                batches.put(None)
            except Exception as error:
                batches.put(error)

        # Small, so that a slow viewer leaves the backlog on disk rather than in memory.
        batches = self._batches = queue.Queue(maxsize=8)
        threading.Thread(target=read, name="junglegrid-reader", daemon=True).start()
        return batches


def _read_blocks(response: http.client.HTTPResponse) -> Iterator[list[bytearray]]:
    buffer = bytearray()
    while data := response.read1(1 << 20):
        searched = max(0, len(buffer) - 1)
        buffer += data
        if buffer.find(b"\n\n", searched) >= 0:
            *blocks, buffer = buffer.split(b"\n\n")
            yield blocks
