"""A session: a workspace, and a worker process that keeps its variables between cells."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import secrets
import socket
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .frames import MAX_RECORD_BYTES, Decoder, Frame, ProtocolError, encode
from .job import Job, Outcome
from .processes import Process
from .workspace import Workspace

_ZIPAPP = Path(__file__).parent.parent
_EXIT_GRACE_S = 2.0
_MAX_STRAY_CHARS = 1 << 20


def job_environment(python: str, extra: Mapping[str, str]) -> dict[str, str]:
    """Return the runner's environment, with the job's Python first on the path."""
    folders = [os.path.dirname(python), os.environ.get("PATH", os.defpath), "/opt/rocm/bin"]
    path = os.pathsep.join(filter(None, folders))
    # Unbuffered, a print is out of the process before a crash or a long C call can hold it up.
    return {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **extra}


class Worker:
    """The runner's end of one worker process."""

    def __init__(self, python: str, cwd: Path, home: Path, env: Mapping[str, str]) -> None:
        self.id = secrets.token_hex(8)
        self._loop = asyncio.get_running_loop()
        self._decoder = Decoder(MAX_RECORD_BYTES)
        self._job: Job | None = None
        self._is_warm = False
        self._finished: asyncio.Future[Outcome] | None = None
        # What threads and children print between cells opens the next cell's output.
        self._stray_output: deque[tuple[str, str]] = deque()
        self._stray_chars = 0
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self.process = Process(
                [python, str(_ZIPAPP), "worker", str(home), str(theirs.fileno())],
                cwd=cwd,
                env=job_environment(python, env),
                on_output=self._on_output,
                pass_fds=[theirs.fileno()],
            )
        self._loop.add_reader(self._socket, self._on_readable)
        self.process.exited.add_done_callback(self._on_exit)

    async def run(self, job: Job, spec: dict[str, Any]) -> Outcome:
        self._finished = self._loop.create_future()
        self._job = job
        job.hand_to(self.process, is_warm=self._is_warm)
        while self._stray_output:
            job.record_output(*self._stray_output.popleft())
        self._stray_chars = 0
        with contextlib.suppress(OSError):  # Its exit tells the job why.
            await self._loop.sock_sendall(self._socket, encode("run", **spec))
        try:
            return await self._finished
        finally:
            job.release_process()

    async def close(self) -> None:
        """Let the worker exit as Python does, flushing its files, then make sure that it has."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await asyncio.wait([self.process.exited], timeout=_EXIT_GRACE_S)
        self.process.kill()
        await asyncio.wait([self.process.exited])
        self._socket.close()

    def detach(self) -> None:
        self._job = None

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
        if self._job is None:
            return
        if frame.kind == "started":
            self._is_warm = True
            self._job.mark_started(self.id)
        elif frame.kind == "record":
            # The worker waits for our answer, so all that is in the pipes came before this.
            self.process.drain()
            self._job.record(frame.fields["record"], **json.loads(frame.body))
            self._socket.send(encode("recorded"))
        elif frame.kind == "finished":
            self.process.drain()
            self._finish(Outcome(**frame.fields))

    def _on_output(self, stream: str, text: str) -> None:
        if self._job:
            self._job.record_output(stream, text)
            return
        self._stray_output.append((stream, text))
        self._stray_chars += len(text)
        while self._stray_chars > _MAX_STRAY_CHARS:
            self._stray_chars -= len(self._stray_output.popleft()[1])

    def _on_exit(self, _: object) -> None:
        self._loop.remove_reader(self._socket)
        reason, exit_code, how = self.process.explain_exit()
        reason = "crashed" if reason == "exit_code" else reason
        self._finish(Outcome(reason, exit_code, f"The cell's process {how}."))

    def _finish(self, outcome: Outcome) -> None:
        if self._finished and not self._finished.done():
            self._finished.set_result(outcome)


class Session:
    """Runs jobs one at a time. A job that names no session gets one that lasts just as long."""

    def __init__(self, workspace: Path, home: Path, *, is_warm: bool) -> None:
        self._workspace_path = workspace
        self._workspace: Workspace | None = None
        self._home = home
        self._is_warm = is_warm
        self._worker: Worker | None = None
        self._turn: asyncio.Lock = asyncio.Lock()

    async def run(self, job: Job, spec: dict[str, Any]) -> None:
        async with self._turn:
            try:
                outcome = job.judge(await self._execute(job, spec))
            except (OSError, ValueError) as error:
                outcome = Outcome("start_failed", None, f"The job could not start: {error}.")
            worker_died = bool(self._worker and self._worker.process.exited.done())
            if self._worker and not self._is_warm:
                await self._worker.close()
            if self._worker:
                self._worker.detach()
            if self._workspace:
                await self._workspace.collect_artifacts(job)
            job.end(outcome, worker_died=worker_died)

    async def close(self) -> None:
        async with self._turn:
            if self._worker:
                await self._worker.close()

    async def _execute(self, job: Job, spec: dict[str, Any]) -> Outcome:
        if job.stop_reason:
            return Outcome(job.stop_reason)
        self._workspace = self._workspace or Workspace(self._workspace_path)
        self._workspace.prepare()
        python = spec.get("python") or sys.executable
        env = {**spec["env"], "JUNGLEGRID_JOB_ID": job.id}
        if spec.get("code") is None:
            return await self._run_command(job, spec, python, env)
        if self._worker and self._worker.process.exited.done():
            dead, self._worker = self._worker, None
            await dead.close()
        if self._worker is None:
            # A warm worker sets variables for one cell at a time, so none may be baked in.
            baked = {} if self._is_warm else env
            self._worker = Worker(python, self._workspace_path, self._home, baked)
        cell = {"code": spec["code"], "env": env, "cell_number": spec.get("cell_number")}
        return await self._worker.run(job, cell)

    async def _run_command(
        self, job: Job, spec: dict[str, Any], python: str, env: dict[str, str]
    ) -> Outcome:
        argv = spec["command"]
        if script := spec.get("script"):
            path = self._workspace_path / script["filename"]
            path.write_text(script["text"], encoding="utf-8")
            argv = [python, str(path), *argv]
        try:
            process = Process(
                argv,
                cwd=self._workspace_path,
                env=job_environment(python, env),
                on_output=job.record_output,
            )
        except FileNotFoundError:
            message = f"There is no program {argv[0]!r} on this machine. Check its name."
            return Outcome("start_failed", 127, message)
        job.hand_to(process)
        job.mark_started()
        await asyncio.wait([process.exited])
        job.release_process()
        reason, exit_code, how = process.explain_exit()
        if exit_code == 0:
            return Outcome("completed", 0)
        return Outcome(reason, exit_code, f"The command {how}.")
