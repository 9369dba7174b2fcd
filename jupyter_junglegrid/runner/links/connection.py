"""The runner's side of the protocol, for the life of one link."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from dataclasses import dataclass
from typing import Any

from .. import messages
from ..daemon import Runner
from ..frames import PIECE_BYTES, PROTOCOL_VERSION, WINDOW_BYTES, Decoder, ProtocolError, encode
from ..job import Job
from ..messages import RunSpec
from ..streams import STREAM_KINDS, Streams
from ..upgrade import own_build

log = logging.getLogger(__name__)


@dataclass
class _Position:
    sent: int
    acknowledged: int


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
        self._streams = Streams(self._write)
        self._visits: set[asyncio.Future[None]] = set()

    async def serve(self) -> None:
        runner, decoder = self._runner, Decoder()
        try:
            report = await asyncio.shield(runner.diagnostics)
            runner.on_growth = self._send_records
            runner.on_readings = self._send_readings
            runner.inputs.ask = self._ask_for_input
            self._send(
                "hello",
                protocol=PROTOCOL_VERSION,
                build=own_build(),
                pid=os.getpid(),
                jobs=list(runner.jobs),
                diagnostics=report,
                has_doors=True,
            )
            runner.lookout.report_to(self._send)
            while data := await self._reader.read(PIECE_BYTES):
                self.heard_at = time.monotonic()
                for frame in decoder.feed(data):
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
            self._runner.inputs.ask_again(job)

    def _on_ack(self, job: str, offset: int, **_: Any) -> None:
        if job in self._followed:
            self._followed[job].acknowledged = offset
            self._send_records(self._runner.jobs[job])

    def _on_cancel(self, job: str, force: bool, **_: Any) -> None:
        if job in self._runner.jobs:
            self._runner.jobs[job].stop("cancelled", force=force)

    def _on_read(self, job: str, number: int, offset: int, **_: Any) -> None:
        piece = b""  # The orchestrator takes a short answer as a lost file.
        with contextlib.suppress(KeyError, OSError):
            path = self._runner.jobs[job].outbox / str(number)
            with path.open("rb", buffering=0) as file:
                piece = os.pread(file.fileno(), PIECE_BYTES, offset)
        self._send("piece", piece, of=[job, number, offset])

    def _on_collected(self, job: str, numbers: list[int], **_: Any) -> None:
        if job in self._runner.jobs:
            self._runner.jobs[job].drop_collected(numbers)

    def _on_forget(self, jobs: list[str], **_: Any) -> None:
        for job in jobs:
            self._followed.pop(job, None)
            self._runner.forget(job)

    def _on_sessions(self, keep: list[str], **_: Any) -> None:
        self._runner.keep_sessions(keep)

    def _on_input(self, job: str, number: int | str, offset: int, body: bytes, **_: Any) -> None:
        self._runner.inputs.deliver(job, number, offset, body)

    def _on_upgrade(self, body: bytes, force: bool, **_: Any) -> None:
        self._runner.upgrade_when_idle(body, close_sessions=force)

    def _on_self_delete(self, terms: messages.SelfDeleteTerms, **_: Any) -> None:
        self._runner.self_delete.arm(terms)

    def _on_open(self, stream: int, door: messages.Door, **_: Any) -> None:
        from ..doors.serving import serve_door  # noqa: PLC0415 - most runners never need it

        visit = asyncio.ensure_future(serve_door(self._streams.add(stream), door, self._runner))
        self._visits.add(visit)
        visit.add_done_callback(self._visits.discard)

    def _ask_for_input(self, job: str, number: int | str, offset: int) -> None:
        if job in self._followed:
            self._send("want", job=job, number=number, offset=offset)

    def _send_records(self, job: Job) -> None:
        position = self._followed.get(job.id)
        if position is None:
            return
        while position.sent < min(job.journal.size, position.acknowledged + WINDOW_BYTES):
            piece = job.journal.read(position.sent, PIECE_BYTES)
            self._send("records", piece, job=job.id, offset=position.sent)
            position.sent += len(piece)

    def _send_readings(self, gpus: list[messages.Gpu]) -> None:
        # Readings are only of use live, so they do not pile up behind a slow link.
        if self._writer.transport.get_write_buffer_size() < WINDOW_BYTES:
            self._send("readings", gpus=gpus)

    def _send(self, kind: str, body: bytes = b"", /, **fields: Any) -> None:
        self._write(encode(kind, body, **fields))

    def _write(self, frame: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame)
