"""The runner's end of a worker, the process that keeps a session's variables."""

from __future__ import annotations

import asyncio
import contextlib
import json
import secrets
import socket
from collections import deque
from collections.abc import Mapping
from typing import Any, Protocol, cast

from .job import Job, Outcome
from .procfs import boot_clock
from .prompts import Prompt
from .protocol.door_messages import Answer
from .protocol.frames import MAX_RECORD_BYTES, Decoder, Frame, ProtocolError, encode
from .protocol.worker_messages import CellSpec, WorkerReport
from .setup.hosts import Host
from .widgets import Widgets

_EXIT_GRACE_S = 2.0
_MAX_STRAY_CHARS = 1 << 20


class Listener(Protocol):
    """Whoever hears what a worker shows: a job, or a kernel that waits for a callback."""

    def record(self, kind: str, /, **fields: Any) -> None: ...

    def record_output(self, stream: str, text: str) -> None: ...


class Worker:
    """Sends cells to one worker, and records what it answers."""

    def __init__(self, host: Host, env: Mapping[str, str]) -> None:
        self.id = secrets.token_hex(8)
        self._loop = asyncio.get_running_loop()
        self._decoder = Decoder(MAX_RECORD_BYTES)
        self._job: Job | None = None
        self._listener: Listener | None = None
        self._is_warm = self._is_on_errand = False
        self.widgets = Widgets()
        self._started_at = 0.0
        self._answering: asyncio.Future[None] | None = None
        # What the last cell received, assigned and sends back.
        self.report: WorkerReport = {}
        self.known_modules: dict[str, str] = {}
        self._finished: asyncio.Future[Outcome] | None = None
        # What threads and children print between cells opens the next cell's output.
        self._stray_output: deque[tuple[str, str]] = deque()
        self._stray_chars = 0
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self.process = host.start_worker(theirs, env, self._on_output)
        self._loop.add_reader(self._socket, self._on_readable)
        self.process.exited.add_done_callback(self._on_exit)

    async def run(self, job: Job, spec: CellSpec, *, is_quiet: bool = False) -> Outcome:
        """Nobody reads a quiet job's output, so what is printed is kept for the next."""
        self._job, self._listener = job, None if is_quiet else job
        job.hand_to(self.process, is_warm=self._is_warm)
        while self._stray_output and not is_quiet:
            job.record_output(*self._stray_output.popleft())
            self._stray_chars = 0
        try:
            return await self._start(encode("run", **spec))
        finally:
            job.release_process()

    async def run_errand(self, kind: str, body: bytes, listener: Listener | None) -> WorkerReport:
        """Have it run a widget's callbacks or answer a question, while it has no job."""
        self._listener, self._is_on_errand = listener, True
        try:
            await self._start(encode(kind, body))
        finally:
            self._listener, self._is_on_errand = None, False
        return self.report

    def interrupt_callback(self) -> None:
        if self._is_on_errand:
            self.process.interrupt(self._started_at)

    def keep_for_next_cell(self, stream: str, text: str) -> None:
        self._stray_output.append((stream, text))
        self._stray_chars += len(text)
        while self._stray_chars > _MAX_STRAY_CHARS:
            self._stray_chars -= len(self._stray_output.popleft()[1])

    async def _start(self, frame: bytes) -> Outcome:
        self._finished, self.report = self._loop.create_future(), {}
        self._started_at = boot_clock()
        await self._send(frame)
        return await self._finished

    async def _send(self, frame: bytes) -> None:
        with contextlib.suppress(OSError):  # Its exit tells the job why.
            await self._loop.sock_sendall(self._socket, frame)

    async def close(self) -> None:
        """Let the worker exit as Python does, flushing its files, then make sure that it has."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await asyncio.wait([self.process.exited], timeout=_EXIT_GRACE_S)
        self.process.kill()
        await asyncio.wait([self.process.exited])
        self._socket.close()

    def detach(self) -> None:
        self._job = self._listener = None

    def _on_readable(self) -> None:
        try:
            data = self._socket.recv(1 << 18)
            for frame in self._decoder.feed(data):
                self._on_frame(frame)
        except BlockingIOError:
            return
        except (ProtocolError, OSError):
            self.process.kill()
            data = b""
        if not data:
            self._loop.remove_reader(self._socket)

    def _on_frame(self, frame: Frame) -> None:
        job = self._job
        if frame.kind == "widget":
            self.widgets.take(json.loads(frame.body), len(frame.body))
            return
        # The worker waits for our answer, so all that is in the pipes came before this.
        if frame.kind != "started":
            self.process.drain()
        if frame.kind == "started" and job:
            self._is_warm = True
            job.mark_started(self.id)
        elif frame.kind == "record":
            if job and frame.fields["record"] == "error":
                job.flush_output()
            if listener := job or self._listener:
                listener.record(frame.fields["record"], **json.loads(frame.body))
            self._socket.send(encode("recorded"))
        elif frame.kind == "prompt" and job:
            number = frame.fields["number"]
            job.ask(
                Prompt(job.patience_s, lambda answer: self._answer(number, answer), **frame.fields)
            )
        elif frame.kind == "finished":
            self.report = cast("WorkerReport", frame.fields)
            self._finish(Outcome(**frame.fields["outcome"]))

    def _answer(self, number: int, answer: Answer) -> None:
        self._answering = asyncio.ensure_future(
            self._send(encode("answer", number=number, **answer))
        )

    def _on_output(self, stream: str, text: str) -> None:
        (self._listener.record_output if self._listener else self.keep_for_next_cell)(stream, text)

    def _on_exit(self, _: object) -> None:
        self._loop.remove_reader(self._socket)
        reason, exit_code, how = self.process.explain_exit()
        reason = "crashed" if reason == "exit_code" else reason
        self._finish(Outcome(reason, exit_code, f"The cell's process {how}."))

    def _finish(self, outcome: Outcome) -> None:
        if self._finished and not self._finished.done():
            self._finished.set_result(outcome)
