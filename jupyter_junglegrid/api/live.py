"""A job as server-sent events: its state, its output from a cursor, and its GPU readings."""

from __future__ import annotations

import asyncio
import contextlib
import itertools

import msgspec
from tornado.iostream import StreamClosedError

from ..model.job import Job
from ..orchestrator.files import RecordFile
from ..orchestrator.log_pages import Cursor
from .handler import Handler

EVENT_STREAM = "text/event-stream"
_HEARTBEAT_S = 10.0
_BATCH_BYTES = 256 << 10
_RECENT_READINGS = 120


class _Kind(msgspec.Struct):
    kind: str


_decode_kind = msgspec.json.Decoder(_Kind).decode


class StreamingHandler(Handler):
    """Reads from the job's files at the client's pace, so a slow client holds nothing up."""

    _changed: asyncio.Event | None = None

    def on_connection_close(self) -> None:
        # The next write finds out that the client has gone.
        if self._changed:
            self._changed.set()

    async def stream_job(self, job: Job, offset: int = 0, *, follow: bool = True) -> None:
        self.start_stream(EVENT_STREAM)
        changed = self._changed = asyncio.Event()
        files = self.state.jobs.files(job)
        readings_offset = _start_of_recent(files.readings)
        events_sent, status_sent = 0, None
        with self.state.jobs.watch(job, changed), contextlib.suppress(StreamClosedError):
            while True:
                changed.clear()
                events = []
                if status_sent != (status_sent := (job.phase, job.status_message)):
                    events.append(_event("status", _encode(job.to_json())))
                for sequence in range(events_sent, events_sent := len(job.events)):
                    if job.events[sequence].type == "notice":
                        events.append(_event("notice", _encode(job.event_to_json(sequence))))
                for end, line in files.readings.read(readings_offset, _BATCH_BYTES):
                    events.append(_event("gpus", line))
                    readings_offset = end
                for end, line in (records := files.log.read(offset, _BATCH_BYTES)):
                    events.append(b"id: %d\n%s" % (end, _event(_decode_kind(line).kind, line)))
                    offset = end
                has_more = bool(records) and offset < files.log.size
                if not has_more and (job.has_ended or not follow):
                    events += [_event("terminal", _encode(job.to_json()))] if job.has_ended else []
                    await self.finish(b"".join(events))
                    return
                self.write(b"".join(events) or _event("heartbeat", b"{}"))
                await self.flush()
                if has_more:
                    await asyncio.sleep(0)  # A long log must not keep other requests waiting.
                    continue
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_S):
                        await changed.wait()


class LiveHandler(StreamingHandler):
    async def get(self, reference: str) -> None:
        job = self.state.jobs.find(reference)
        log = self.state.jobs.files(job).log
        cursor = self.request.headers.get("Last-Event-ID") or self.get_query_argument("cursor", "0")
        offset = log.end if cursor == "end" else Cursor.parse(cursor, log).offset
        follow = self.read_choice("follow", "true", "false") != "false"
        await self.stream_job(job, offset, follow=follow)


_encode = msgspec.json.encode


def _event(name: str, data: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), data)


def _start_of_recent(readings: RecordFile) -> int:
    recent = itertools.islice(readings.read_backwards(), _RECENT_READINGS)
    return min((start for start, _ in recent), default=0)
