"""The runner's side of the protocol, for the life of one link."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import time
from dataclasses import dataclass, field
from typing import Any

from ..daemon import Runner
from ..job import Job
from ..protocol import messages
from ..protocol.door_messages import Door
from ..protocol.frames import PIECE_BYTES, PROTOCOL_VERSION, WINDOW_BYTES, ProtocolError, encode
from ..protocol.line import Line
from ..protocol.machine_report import Gpu
from ..protocol.messages import RunSpec
from ..protocol.pieces import Allowance, Answer, Number, answer_from
from ..protocol.streams import STREAM_KINDS, Streams
from ..upgrade import own_build

log = logging.getLogger(__name__)


@dataclass
class _Position:
    sent: int
    acknowledged: int
    allowance: Allowance = field(default_factory=Allowance)


class Connection:
    """Answers the orchestrator's frames, every one of which is safe to repeat."""

    def __init__(
        self, runner: Runner, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._runner = runner
        self._reader = reader
        self._writer = writer
        self.heard_at = time.monotonic()
        self._followed: dict[str, _Position] = {}
        self._line = Line(self._write)
        self._streams = Streams(self._line)
        self._visits: set[asyncio.Future[None]] = set()

    async def serve(self) -> None:
        runner = self._runner
        runner.link_count += 1
        try:
            report = await asyncio.shield(runner.diagnostics)
            runner.on_growth = self._send_records
            runner.on_readings = self._send_readings
            self._send(
                "hello",
                protocol=PROTOCOL_VERSION,
                build=own_build(),
                pid=os.getpid(),
                jobs=list(runner.jobs),
                diagnostics=report,
                has_doors=True,
                can_pace=True,
            )
            runner.lookout.report_to(self._send)
            while data := await self._reader.read(PIECE_BYTES):
                self.heard_at = time.monotonic()
                for frame in self._line.feed(data):
                    if frame.kind in STREAM_KINDS:
                        self._streams.take(frame.kind, frame.body, **frame.fields)
                    # A newer orchestrator may know kinds that we do not.
                    elif handler := getattr(self, f"_on_{frame.kind}", None):
                        handler(body=frame.body, **frame.fields)
        except (OSError, ProtocolError) as error:
            log.info("The link broke: %s", error)
        finally:
            self._streams.cut()
            self._writer.close()

    def _on_ping(self, **_: Any) -> None:
        self._send("pong")

    def _on_pace(self, least_window_bytes: int, **_: Any) -> None:
        self._line.pace(least_window_bytes)

    def _on_run(self, job: str, spec: RunSpec, **_: Any) -> None:
        try:
            self._runner.run(job, spec)
        except OSError as error:
            self._send("missing", job=job, cause=f"it could not be journalled ({error.strerror})")
        else:
            self._on_follow(job, 0)

    def _on_follow(self, job: str, offset: int, **_: Any) -> None:
        if job not in self._runner.jobs:
            self._send("missing", job=job, cause="the runner no longer has it")
        elif job not in self._followed:
            self._followed[job] = _Position(offset, offset)
            self._send_records(self._runner.jobs[job])
            ask = functools.partial(self._ask_for_input, job)
            self._runner.jobs[job].inbox.attach(ask, is_paced=self._line.is_paced)

    def _on_ack(self, job: str, offset: int, **_: Any) -> None:
        if job in self._followed:
            self._followed[job].acknowledged = offset
            self._send_records(self._runner.jobs[job])

    def _on_cancel(self, job: str, force: bool, is_disowned: bool = False, **_: Any) -> None:
        if is_disowned:
            self._line.drop(f"results of {job}")
        if job in self._runner.jobs:
            self._runner.jobs[job].stop("cancelled", force=force)

    def _on_read(
        self, job: str, number: int, offset: int, unless: str | None = None, **_: Any
    ) -> None:
        answer = Answer(b"")
        if job in self._runner.jobs:
            answer = answer_from(self._runner.jobs[job].outbox / str(number), offset, unless)
        frame = encode("piece", answer.body, of=[job, number, offset], same_as=answer.same_as)
        self._line.send(frame, f"results of {job}")

    def _on_collected(self, job: str, numbers: list[int], **_: Any) -> None:
        if job in self._runner.jobs:
            self._runner.jobs[job].drop_collected(numbers)

    def _on_forget(self, jobs: list[str], **_: Any) -> None:
        for job in jobs:
            self._followed.pop(job, None)
            self._line.drop(f"results of {job}")
            self._runner.forget(job)

    def _on_sessions(self, keep: list[str], **_: Any) -> None:
        self._runner.keep_sessions(keep)

    def _on_input(
        self,
        job: str,
        number: Number,
        offset: int,
        body: bytes,
        same_as: str | None = None,
        **_: Any,
    ) -> None:
        if job in self._runner.jobs:
            self._runner.jobs[job].inbox.deliver(number, offset, Answer(body, same_as))

    def _on_file(self, job: str, number: Number, body: bytes, **_: Any) -> None:
        if job in self._runner.jobs:
            self._runner.jobs[job].inbox.keep(number, body)

    def _on_upgrade(self, body: bytes, force: bool, **_: Any) -> None:
        self._runner.upgrade_when_idle(body, close_sessions=force)

    def _on_self_delete(self, terms: messages.SelfDeleteTerms, **_: Any) -> None:
        self._runner.self_delete.arm(terms)

    def _on_parcel(self, parcel: messages.ParcelTerms, **_: Any) -> None:
        self._runner.arm_parcel(parcel)

    def _on_open(self, stream: int, door: Door, **_: Any) -> None:
        from ..doors.serving import serve_door  # noqa: PLC0415 - most runners never need it

        visit = asyncio.ensure_future(serve_door(self._streams.add(stream), door, self._runner))
        self._visits.add(visit)
        visit.add_done_callback(self._visits.discard)

    def _ask_for_input(self, job: str, number: Number, offset: int, unless: str | None) -> None:
        self._send("want", job=job, number=number, offset=offset, unless=unless)

    def _send_records(self, job: Job) -> None:
        position = self._followed.get(job.id)
        if position is None:
            return
        # Ahead of their records, in the same lane, so that they are never asked for.
        for number in job.new_results if self._line.is_paced else ():
            if content := position.allowance.read(job.outbox / str(number)):
                self._line.send(encode("file", content, job=job.id, number=number), job.id)
        job.new_results.clear()
        while position.sent < min(job.journal.size, position.acknowledged + WINDOW_BYTES):
            piece = job.journal.read(position.sent, PIECE_BYTES)
            self._line.send(encode("records", piece, job=job.id, offset=position.sent), job.id)
            position.sent += len(piece)

    def _send_readings(self, gpus: list[Gpu]) -> None:
        # Readings are only of use live, so they do not pile up behind a slow link.
        if self._writer.transport.get_write_buffer_size() < WINDOW_BYTES:
            self._send("readings", gpus=gpus)

    def _send(self, kind: str, body: bytes = b"", /, **fields: Any) -> None:
        self._line.send(encode(kind, body, **fields))

    def _write(self, frame: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame)
