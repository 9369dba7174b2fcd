"""A job as server-sent events: its state, its output from a cursor, and its GPU readings."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator

import msgspec
from tornado.iostream import StreamClosedError

from ...model.job import Job
from ...model.security.keys import Scope
from ...orchestrator.logs.files import JobFiles, sound_line
from ...orchestrator.logs.pages import Cursor
from ...wire import describe
from .handler import Handler

EVENT_STREAM = "text/event-stream"
_HEARTBEAT_S = 10.0
# A job that ends this soon after it is submitted is answered in a single write.
_FIRST_WAIT_S = 0.01
_BATCH_BYTES = 256 << 10
_RECENT_READINGS = 120


class _Kind(msgspec.Struct):
    kind: str


_decode_reading = msgspec.json.Decoder(dict).decode
_decode_kind = msgspec.json.Decoder(_Kind).decode


class _Feed:
    """One client's place in everything that a job has to tell."""

    def __init__(self, job: Job, files: JobFiles, offset: int) -> None:
        self.has_more = False
        self._job = job
        self._files = files
        self._offset = offset
        recent = itertools.islice(files.readings.read_backwards(), _RECENT_READINGS)
        self._readings_offset = min((start for start, _ in recent), default=0)
        self._next_sequence = 0
        self._status: object = None
        self._job_json = b""

    def read(self) -> Iterator[bytes]:
        job = self._job
        status = (job.phase, job.status_message, job.progress, job.artifact_revision)
        if self._status != status:
            self._status = status
            self._job_json = msgspec.json.encode(describe.job(job))
            yield _event("status", self._job_json)
        for sequence in range(self._next_sequence, len(job.events)):
            if job.events[sequence].type == "notice":
                yield _event("notice", msgspec.json.encode(describe.event(job, sequence)))
        self._next_sequence = len(job.events)
        for end, line in self._files.readings.read(self._readings_offset, _BATCH_BYTES):
            self._readings_offset = end
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # It may be damaged.
                yield _event("gpus", msgspec.json.encode(_decode_reading(line)))
        records = self._files.log.read(self._offset, _BATCH_BYTES)
        for end, line in records:
            self._offset = end
            output = sound_line(line)
            yield b"id: %d\n%s" % (end, _event(_decode_kind(output).kind, output))
        self.has_more = bool(records) and self._offset < self._files.log.size
        if job.has_ended and not self.has_more:
            if job.has_changes and (changes := self._files.read_changes()):
                yield _event("changes", changes)
            yield _event("terminal", self._job_json)


class StreamingHandler(Handler):
    """Reads from the job's files at the client's pace, so a slow client holds nothing up."""

    _has_client_left = False

    def prepare(self) -> None:
        self._changed = asyncio.Event()
        super().prepare()

    def on_connection_close(self) -> None:
        self._has_client_left = True
        self._changed.set()  # The next write finds out that the client has gone.

    async def stream_job(
        self, job: Job, offset: int = 0, *, follow: bool = True, is_new: bool = False
    ) -> None:
        self.start_stream(EVENT_STREAM)
        feed = _Feed(job, self.state.jobs.files(job), offset)
        with self.state.jobs.watch(job, self._changed), contextlib.suppress(StreamClosedError):
            if is_new:
                await self._wait_for_change(_FIRST_WAIT_S)
                if self._has_client_left:
                    # It never learnt the job's id, so nobody would watch it or stop it.
                    self.state.jobs.cancel(job, "Cancelled: its client left before any answer.")
            while self.key is None or self.service.keys.is_valid(self.key.id):
                self._changed.clear()
                self.write(b"".join(feed.read()) or _event("heartbeat", b"{}"))
                if not feed.has_more and (job.has_ended or not follow):
                    return
                await self.flush()
                # Even with more to send, other requests get a turn.
                await (asyncio.sleep(0) if feed.has_more else self._wait_for_change(_HEARTBEAT_S))

    @contextlib.contextmanager
    def listening(self, listener: Callable[[object], None]) -> Iterator[None]:
        """Have the listener called with each record that is stored meanwhile."""
        self.state.on_change.append(listener)
        try:
            yield
        finally:
            self.state.on_change.remove(listener)

    async def _wait_for_change(self, at_most_s: float) -> None:
        timer = asyncio.get_running_loop().call_later(at_most_s, self._changed.set)
        await self._changed.wait()
        timer.cancel()


class LiveHandler(StreamingHandler):
    """Streams one job until it has ended."""

    scopes = {"GET": Scope.LOGS}  # noqa: RUF012

    async def get(self, reference: str) -> None:
        job = self.find_job(reference)
        log = self.state.jobs.files(job).log
        cursor = self.request.headers.get("Last-Event-ID") or self.get_query_argument("cursor", "0")
        offset = log.end if cursor == "end" else Cursor.parse(cursor, log).offset
        follow = self.read_choice("follow", "true", "false") != "false"
        await self.stream_job(job, offset, follow=follow)


def _event(name: str, data: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), data)
