"""The orchestrator's side of the protocol, for the life of one link.

Nothing that we send is numbered or retried. Each new link starts from the runner's list of jobs
and what the store says, and the runner takes a repeated frame as it took the first.
"""

from __future__ import annotations

import asyncio
import itertools
import logging
import sqlite3
import time
from collections.abc import Callable
from typing import cast

import msgspec

from ...errors import ConflictError
from ...links.base import Link
from ...links.call_home import MAX_BODY_BYTES, CallHomeLink
from ...model.diagnostics import LinkReport, Readings
from ...model.job import Job, Outcome
from ...model.lifecycles import MachineState, MachineStep, Phase
from ...model.machine import Machine
from ...providers.zipapp import build_zipapp
from ...runner.protocol import frames, messages
from ...runner.protocol.commands import Command, encode_command
from ...runner.protocol.door_messages import Door
from ...runner.protocol.frames import Frame, ProtocolError
from ...runner.protocol.line import LEAST_WINDOW_BYTES, Line
from ...runner.protocol.pieces import Answer
from ...runner.protocol.streams import MAX_STREAMS, STREAM_KINDS, Stream, Streams
from ...runner.upgrade import build_of
from ...text.plain_text import printable
from ..state.job_secrets import explain_lost_secrets
from ..state.state import State
from ..tasks import persist
from .adoption import adopt_jobs
from .artifacts import ROOM_CHECK_S, Collector
from .cargo import Cargo
from .incoming import Hello, Listening, Missing, Piece, Records, SmallFile, StreamFrame, Want
from .journal_reader import JournalReader
from .leaving import leave_results
from .specs import describe_job
from .tidying import Tidier
from .transfers import Transfers
from .watchdog import SILENCE_LIMIT_S, Watchdog

log = logging.getLogger(__name__)

_MAX_PROMPT_BYTES = 64 << 10
_DAMAGED_INPUT = (
    "The stored copy of one of the job's files or variables was damaged, and is deleted. "
    "Run its cell or command again, which stores it anew."
)


class Connection:
    """A fault while a frame is taken in drops the link, and the next resumes from the store."""

    def __init__(self, machine: Machine, link: Link, state: State, cargo: Cargo) -> None:
        self.link = link
        self.cargo = cargo
        self._line = Line(link.send)
        self._machine = machine
        self._state = state
        self._hello: Hello | None = None
        self._hello_time = 0.0
        self._is_ready = False
        self._is_closed = False
        self._watchdog = Watchdog(self._ping, self._drop_silent_link)
        self._readers: dict[str, JournalReader] = {}
        self._stops_sent: dict[str, str] = {}
        self._deadlines_sent: tuple[float, float] | None = None
        self._parcel_sent: messages.ParcelTerms | None = None
        self._is_here = state.providers.facts(machine.provider).is_this_computer
        self._tidier = Tidier(
            state.jobs,
            lambda ids: self._send({"kind": "forget", "jobs": ids}),
            is_here=self._is_here,
        )
        self._room_checks: dict[str, asyncio.TimerHandle] = {}
        self._sessions_sent: set[str] | None = None
        self._collectors: dict[str, asyncio.Task[None]] = {}
        self._transfers: dict[str, Transfers] = {}
        self._streams = Streams(self._line)
        self._stream_numbers = itertools.count()

    async def serve(self) -> None:
        pinger = asyncio.create_task(self._watchdog.keep_pinging())
        try:
            while True:
                async with asyncio.timeout(SILENCE_LIMIT_S):
                    data = await self.link.receive()
                if not data or self._is_closed:
                    break
                self._watchdog.stop_waiting()
                for frame in self._line.feed(data):
                    self._on_frame(frame)
        except (TimeoutError, ProtocolError, msgspec.ValidationError, sqlite3.Error) as error:
            log.warning("Dropping the link to %s: %r", self._machine.name, error)
        finally:
            pinger.cancel()
            self.close()

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._watchdog.stop_waiting()
        self._streams.cut()
        self.link.close()
        for collector in self._collectors.values():
            collector.cancel()
        for check in self._room_checks.values():
            check.cancel()
        self._tidier.close()
        if self._machine.state is MachineState.READY and self._is_ready:
            self._state.machines.advance(self._machine, MachineStep.UNLINK)

    @property
    def is_outdated(self) -> bool:
        """Whether the runner may misread a new job. Those that it has can be read and cancelled."""
        return self._hello is not None and self._hello.protocol < frames.PROTOCOL_VERSION

    def open_stream(self, door: Door) -> Stream:
        if not (self._hello and self._hello.has_doors):
            raise ConflictError(
                f"The runner on {self._machine.name} is an older version, which cannot do this. "
                "It is upgraded once its jobs have ended and its sessions have been reset."
            )
        if len(self._streams.open) >= MAX_STREAMS:
            raise ConflictError(
                f"{self._machine.name} has the limit of {MAX_STREAMS} connections. Close some."
            )
        stream = self._streams.add(next(self._stream_numbers))
        self._send({"kind": "open", "stream": stream.number, "door": door})
        return stream

    def sync_job(self, job: Job) -> None:
        """Tell the runner whatever it does not know yet about a job that was dispatched to it."""
        if job.id not in self._readers and not self._follow(job):
            return
        stop = "kill" if job.has_ended else job.stop
        if stop and self._stops_sent.get(job.id) != stop:
            self._stops_sent[job.id] = stop
            self._send(
                {"kind": "cancel", "job": job.id, "force": stop == "kill", "is_disowned": False}
            )
            self._transfers[job.id].stop_sending()
            self._readers[job.id].heard_at = time.monotonic()

    def silence_of(self, job: Job) -> float:
        """Return for how long the runner has owed us news of a job."""
        reader = self._readers.get(job.id)
        return time.monotonic() - reader.heard_at if reader else 0

    def sync_sessions(self, session_ids: set[str]) -> None:
        if self._sessions_sent is None or self._sessions_sent - session_ids:
            self._send({"kind": "sessions", "keep": list(session_ids)})
        self._sessions_sent = session_ids

    def sync_self_delete(
        self, access: dict[str, str], ends_at: float, kept_until: float, idle_timeout_s: float
    ) -> None:
        if self._deadlines_sent != (ends_at, kept_until):
            self._deadlines_sent = (ends_at, kept_until)
            now = time.time()
            terms = cast("messages.SelfDeleteTerms", access) | {
                "ends_in_s": ends_at - now,
                "kept_for_s": kept_until - now,
                "idle_timeout_s": idle_timeout_s,
            }
            self._send({"kind": "self_delete", "terms": terms})

    def sync_parcel(self, terms: messages.ParcelTerms) -> None:
        if self._parcel_sent != terms:
            self._parcel_sent = terms
            self._send({"kind": "parcel", "parcel": terms})

    def has_taken_in(self, job: Job, journal_bytes: int) -> bool:
        """Tell whether that much of a job's journal is stored, with the results that it names."""
        is_at_work = job.id in self._collectors or job.id in self._room_checks
        reader = self._readers.get(job.id)
        return reader is not None and reader.offset >= journal_bytes and not is_at_work

    def _follow(self, job: Job) -> bool:
        is_on_runner = self._hello is not None and job.id in self._hello.jobs
        if job.phase is Phase.STOPPING and not (is_on_runner or job.journal_offset):
            self._state.jobs.end(job, Outcome(job.stop_reason, job.stop_message))
            return False
        is_in_doubt = is_on_runner and job.id in self._state.jobs.in_doubt
        reader = JournalReader(job, self._state, is_in_doubt=is_in_doubt)
        is_new = not (is_on_runner or reader.offset)
        if is_new and self._state.secrets.are_lost(job):
            self._state.jobs.end(job, Outcome("secrets_lost", explain_lost_secrets(job)))
            return False
        if is_new and not self._state.blobs.are_sound(job, self._state.jobs.request_of(job)):
            self._state.jobs.end(job, Outcome("start_failed", _DAMAGED_INPUT))
            return False
        # Described first, so that a fault there leaves the job to be sent at the next try.
        try:
            spec = describe_job(job, self._machine, self._state) if is_new else None
        except ConflictError as error:
            self._state.jobs.end(job, Outcome("start_failed", error.message))
            return False
        self._readers[job.id] = reader
        self._transfers[job.id] = Transfers(reader, self._line)
        if spec:
            self._send({"kind": "run", "job": job.id, "spec": spec})
            self._state.jobs.files(job).prepare()
            if self._line.is_paced:
                self._transfers[job.id].send_unasked(self.cargo.pack(job, spec))
                if len(msgspec.json.encode(spec)) < _MAX_PROMPT_BYTES:
                    self._watchdog.await_answer()
            if not self._is_here:
                self._tidier.start_soon()
        elif not reader.is_complete:
            self._send({"kind": "follow", "job": job.id, "offset": reader.offset})
        self._collect(job)
        return not job.journal_is_complete

    def _on_frame(self, frame: Frame) -> None:
        match frame.kind:
            case "hello" if self._hello is None:
                self._hello, self._hello_time = (
                    msgspec.convert(frame.fields, Hello),
                    time.monotonic(),
                )
                if self._hello.protocol > frames.PROTOCOL_VERSION:
                    raise ProtocolError("the runner is newer than this orchestrator")
                self._send({"kind": "ping"})
                if self._hello.can_pace and not self._is_here:
                    self._pace()
            case "pong" if self._hello and not self._is_ready:
                self._become_ready(self._hello)
            case "records":
                self._on_records(msgspec.convert(frame.fields, Records), frame.body)
            case "missing":
                missing = msgspec.convert(frame.fields, Missing)
                message = f"The job was lost on {self._machine.name}: {missing.cause[:200]}."
                self.give_up(missing.job, Outcome("lost", f"{message} Run it again."))
            case "piece" | "file" | "want":
                self._on_transfer(frame)
            case "readings":
                self._on_readings(msgspec.convert(frame.fields.get("gpus"), Readings))
            case "listening":
                ports = msgspec.convert(frame.fields, Listening).ports
                self._state.machines.note_listening(self._machine, ports)
            case "busy":
                self._state.machines.note_use(self._machine)
            case kind if kind in STREAM_KINDS:
                head = msgspec.convert(frame.fields, StreamFrame)
                self._streams.take(
                    kind, frame.body, head.stream, head.size, printable(head.problem)
                )

    def _pace(self) -> None:
        # Calling home moves a request at a time, which looks like a queue however little is sent.
        is_polled = isinstance(self.link, CallHomeLink)
        least_bytes = 2 * MAX_BODY_BYTES if is_polled else LEAST_WINDOW_BYTES
        self._line.pace(least_bytes)
        self._send({"kind": "pace", "least_window_bytes": least_bytes})

    def _become_ready(self, hello: Hello) -> None:
        if not self._machine.is_usable:
            raise ProtocolError("the machine has been released")
        if self._machine.id in self._state.machines.unheard:
            adopt_jobs(hello.jobs, self._machine, self._state.store, self._state.jobs)
            self._state.machines.unheard.discard(self._machine.id)
        self._is_ready = True
        round_trip_ms = round((time.monotonic() - self._hello_time) * 1000, 1)
        link = LinkReport(self.link.kind, round_trip_ms)
        self._state.machines.note_link(self._machine, hello.diagnostics, link)
        if hello.build not in (None, build_of(build_zipapp())):
            self._send({"kind": "upgrade", "force": self.is_outdated}, build_zipapp())
        # The reconciler syncs unfinished jobs. These are the ones that ended here without it.
        for job_id in hello.jobs:
            job = self._state.jobs.get(job_id)
            if job is None or job.machine_id != self._machine.id:
                self._disown(job_id)
            elif job.has_ended:
                self.sync_job(job)

    def _on_records(self, header: Records, data: bytes) -> None:
        # Only a job that was dispatched to this machine has a reader.
        reader = self._readers.get(header.job)
        if reader and not reader.is_complete:
            self._note_delivery()
            self._take_in(reader, lambda: reader.feed(header.offset, data))

    def _take_in(self, reader: JournalReader, store: Callable[[], None]) -> None:
        """What cannot be stored is not acknowledged, so the rest waits on the machine."""
        job, jobs = reader.job, self._state.jobs
        try:
            store()
        except ProtocolError as error:
            self.give_up(job.id, Outcome("lost", f"The runner misbehaved: {error}."))
        except (OSError, sqlite3.Error) as error:
            self._room_checks[job.id] = asyncio.get_running_loop().call_later(
                ROOM_CHECK_S, self._store_again, reader
            )
            self._note_no_room(reader, error)
        else:
            if job.id in self._room_checks:
                return
            if reader.is_level:
                jobs.in_doubt.discard(job.id)
            self._collect(job)
            if reader.offset - reader.acknowledged >= frames.PIECE_BYTES:
                reader.acknowledged = reader.offset
                self._send({"kind": "ack", "job": job.id, "offset": reader.offset})

    def _store_again(self, reader: JournalReader) -> None:
        def store() -> None:
            reader.store_backlog()
            self._state.jobs.note_room(reader.job)

        del self._room_checks[reader.job.id]
        if reader.job.id in self._readers:
            self._take_in(reader, store)

    def _note_no_room(self, reader: JournalReader, error: Exception) -> None:
        # The wait is our fault, so it counts against neither the job nor its machine.
        reader.heard_at = time.monotonic()
        if not self._is_here:
            self._note_delivery()
        self._state.jobs.note_no_room(reader.job, error)

    def _note_delivery(self) -> None:
        self._state.machines.delivered_at[self._machine.id] = time.monotonic()

    def _on_transfer(self, frame: Frame) -> None:
        if frame.kind == "want":
            want = msgspec.convert(frame.fields, Want)
            if want.job in self._transfers:
                self._transfers[want.job].answer(want)
        elif frame.kind == "file":
            file = msgspec.convert(frame.fields, SmallFile)
            if file.job in self._transfers:
                self._transfers[file.job].keep(file.number, frame.body)
        else:
            piece = msgspec.convert(frame.fields, Piece)
            job_id, number, offset = piece.of
            transfers, answer = self._transfers.get(job_id), Answer(frame.body, piece.same_as)
            if transfers and transfers.inbox.deliver(number, offset, answer):
                self._note_delivery()

    def _on_readings(self, gpus: Readings) -> None:
        line = msgspec.json.encode({"time": round(time.time(), 3), "gpus": gpus})
        for reader in self._readers.values():
            if reader.job.phase in (Phase.RUNNING, Phase.STOPPING):
                try:
                    self._state.jobs.files(reader.job).readings.append([line])
                except OSError as error:
                    log.warning("A GPU reading was not stored: %s", error)
                self._state.jobs.announce(reader.job)

    def _collect(self, job: Job) -> None:
        """Fetch what the job has announced, and forget it once it is whole."""

        def confirm(numbers: list[int]) -> None:
            self._send({"kind": "collected", "job": job.id, "numbers": numbers})

        async def collect() -> None:
            state = self._state
            runner = state.home / "runner" if self._is_here else None
            collector = Collector(job, state.store, state.jobs, inbox, self.cargo, confirm, runner)
            await collector.keep_up(reader, lambda error: self._note_no_room(reader, error))
            del self._collectors[job.id]
            if reader.is_complete:
                self._forget(job.id)

        reader, inbox = self._readers[job.id], self._transfers[job.id].inbox
        if (job.is_given_up and leave_results(job, self._state)) or job.id in self._collectors:
            return
        if reader.has_news or (reader.is_complete and not job.has_ended):
            self._collectors[job.id] = asyncio.create_task(persist(job.id, collect))
        elif reader.is_complete:
            self._forget(job.id)

    def _forget(self, job_id: str) -> None:
        if collector := self._collectors.pop(job_id, None):
            collector.cancel()
        if transfers := self._transfers.pop(job_id, None):
            transfers.stop_sending()
        self._stops_sent.pop(job_id, None)
        reader = self._readers.pop(job_id, None)
        if reader is None or reader.is_level:  # Or the next link may yet bring what it lacks.
            self._state.jobs.in_doubt.discard(job_id)
        self._tidier.add(job_id, reader.job if reader else None)

    def give_up(self, job_id: str, outcome: Outcome) -> None:
        if reader := self._readers.get(job_id):
            self._state.jobs.end(reader.job, outcome)
            self._disown(job_id)

    def _disown(self, job_id: str) -> None:
        self._send({"kind": "cancel", "job": job_id, "force": True, "is_disowned": True})
        self._forget(job_id)

    def _ping(self) -> None:
        if self._is_ready:
            self._send({"kind": "ping"})

    def _drop_silent_link(self) -> None:
        log.warning("Dropping the link to %s, which does not answer.", self._machine.name)
        self.close()

    def _send(self, command: Command, body: bytes = b"") -> None:
        self._line.send(encode_command(command, body))
