"""A terminal, or one command, in a session's workspace and environment.

Its stream carries frames: ``input``, ``eof`` and ``resize`` in; ``stdout``, ``stderr`` and
``exit`` out.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import signal
import struct
import termios
from asyncio.subprocess import PIPE, Process
from typing import Any

from ..protocol.door_messages import Door
from ..protocol.frames import encode
from ..protocol.streams import Stream
from ..session import Session

_SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"]
# The first terminal that a session's leader opens becomes its own, which makes Ctrl-C work.
_TAKE_TERMINAL = ["/bin/sh", "-c", 'exec 0<>"$0" 1>&0 2>&0; exec "$@"']
# A child left in the background keeps the terminal open, so its end is a pause this long.
_QUIET_S = 0.2


async def run_shell(stream: Stream, door: Door, session: Session) -> None:
    size = door.get("terminal")
    if session.waiting.files:
        await _wait_for_saved_files(stream, session, "\r\n" if size else "\n")
    argv, env = session.describe_visit(door["command"] or _SHELL, has_tty=bool(size))
    session.folder.mkdir(parents=True, exist_ok=True)
    loop = asyncio.get_running_loop()
    with contextlib.ExitStack() as cleanup:
        master = None
        if size:
            master, slave = os.openpty()
            for fd in (master, slave):
                cleanup.callback(os.close, fd)
            _resize(master, size)
            argv, env = (
                [*_TAKE_TERMINAL, os.ttyname(slave), *argv],
                {**env, "TERM": "xterm-256color"},
            )
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=session.folder,
            env=env,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        cleanup.callback(_hang_up, process)
        assert process.stdin and process.stdout and process.stderr  # noqa: S101, PT018 - for mypy
        keys, outputs = process.stdin, {"stdout": process.stdout, "stderr": process.stderr}
        if master is not None:
            screen = asyncio.StreamReader()
            protocol = asyncio.StreamReaderProtocol(screen)
            reading, _ = await loop.connect_read_pipe(lambda: protocol, _copy_of(master, "rb"))
            cleanup.callback(reading.close)
            writing, flow = await loop.connect_write_pipe(
                lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), _copy_of(master, "wb")
            )
            cleanup.callback(writing.close)
            keys, outputs = asyncio.StreamWriter(writing, flow, None, loop), {"stdout": screen}
        exited = asyncio.ensure_future(process.wait())
        shown = asyncio.gather(*(_show(stream, *output, exited) for output in outputs.items()))
        typing = asyncio.ensure_future(_take_input(stream, keys, master))
        for task in (exited, shown, typing):
            cleanup.callback(task.cancel)
        ended = asyncio.gather(shown, exited, return_exceptions=True)
        either: list[asyncio.Future[Any]] = [ended, stream.closed]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if (code := process.returncode) is not None:
            await stream.write(encode("exit", code=code if code >= 0 else 128 - code))


async def _wait_for_saved_files(stream: Stream, session: Session, newline: str) -> None:
    waiting = session.waiting
    await stream.write(encode("stderr", f"Restoring {waiting.describe()}.{newline}".encode()))
    await waiting.wait_as_shell(lambda: session.is_busy and not stream.closed.done())
    if waiting.files:
        message = f"This shell does not see the saved {waiting.describe()}. A `!` line brings it."
        await stream.write(encode("stderr", f"{message}{newline}".encode()))


async def _show(
    stream: Stream, name: str, output: asyncio.StreamReader, exited: asyncio.Future[int]
) -> None:
    with contextlib.suppress(OSError):
        while True:
            has_exited = exited.done()
            try:
                data = await asyncio.wait_for(output.read(1 << 16), _QUIET_S)
            except asyncio.TimeoutError:
                if has_exited:
                    return
                continue
            if not data:
                return
            await stream.write(encode(name, data))


async def _take_input(stream: Stream, keys: asyncio.StreamWriter, master: int | None) -> None:
    with contextlib.suppress(OSError):
        async for frame in stream.read_frames():
            if frame.kind == "input":
                if master is not None:
                    stream.note_person()
                keys.write(frame.body)
                await keys.drain()
            elif frame.kind == "eof":
                keys.close()
            elif frame.kind == "resize" and master is not None:
                _resize(master, frame.fields["terminal"])


def _copy_of(fd: int, mode: str) -> object:
    return os.fdopen(os.dup(fd), mode, buffering=0)


def _resize(master: int, size: list[int]) -> None:
    columns, rows = size
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def _hang_up(process: Process) -> None:
    """As when an SSH connection ends: what was started with nohup goes on."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGHUP)
