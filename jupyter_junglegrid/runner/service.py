"""The runner as a process: one per folder, reached by a Unix socket or by calling home."""

from __future__ import annotations

import asyncio
import fcntl
import json
import logging
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from pathlib import Path

from .connection import Connection
from .daemon import Runner

CALL_HOME_FILE = "call-home.json"
_ADDRESS_FILE = "socket-path"
_MAX_SOCKET_PATH = 100
# With no link and nothing to keep, a runner that does not call home exits after this long.
_IDLE_EXIT_S = 600
_STOP_WAIT_S = 10


def start(home: Path) -> str:
    """Start the folder's runner in the background unless it runs, and return its socket's path."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    address_file = home / _ADDRESS_FILE
    # Starters take turns, so whoever finds a runner alive also finds its address written.
    with (home / "start.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        lock = os.open(home / "runner.lock", os.O_RDWR | os.O_CREAT, 0o600)
        if not _try_lock(lock):
            return address_file.read_text()
        listener = _listen(home)
        address: str = listener.getsockname()
        address_file.write_text(address)
        if pid := os.fork():
            (home / "pid").write_text(str(pid))
            return address
    _detach(home)
    try:
        asyncio.run(_serve(home, listener))
    except BaseException:
        logging.getLogger(__name__).exception("The runner failed.")
    os._exit(0)


def stop(home: Path) -> None:
    """Stop the folder's runner, if it has one, and wait until it has gone."""
    try:
        lock = os.open(home / "runner.lock", os.O_RDWR)
    except FileNotFoundError:
        return
    for number in (signal.SIGTERM, signal.SIGKILL):
        # The lock, unlike a process id, cannot have passed to a stranger.
        if _try_lock(lock):
            break
        os.kill(int((home / "pid").read_text()), number)
        deadline = time.monotonic() + _STOP_WAIT_S
        while not _try_lock(lock) and time.monotonic() < deadline:
            time.sleep(0.02)
    (home / _ADDRESS_FILE).unlink(missing_ok=True)


async def _serve(home: Path, listener: socket.socket) -> None:
    await _Service(home).serve(listener)


class _Service:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._runner = Runner(home)
        self._loop = asyncio.get_running_loop()
        self._connection: asyncio.Future[None] | None = None
        self._stopping = asyncio.Event()
        self._was_removed = False

    async def serve(self, listener: socket.socket) -> None:
        self._loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        address = Path(listener.getsockname())
        server = await asyncio.start_unix_server(self._accept, sock=listener)
        calls_home = (self._home / CALL_HOME_FILE).exists()
        if calls_home:
            threading.Thread(target=self._call_home, daemon=True).start()
        while not self._stopping.is_set():
            try:
                await asyncio.wait_for(self._stopping.wait(), _IDLE_EXIT_S)
            except asyncio.TimeoutError:
                is_linked = self._connection and not self._connection.done()
                if self._runner.is_empty and not (is_linked or calls_home):
                    break
        server.close()
        await self._runner.shut_down()
        for path in (address, self._home / _ADDRESS_FILE):
            path.unlink(missing_ok=True)
        if address.parent != self._home:
            address.parent.rmdir()
        if self._was_removed:
            shutil.rmtree(self._home, ignore_errors=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A new link means that the orchestrator has given up on the last one.
        if self._connection:
            self._connection.cancel()
        self._connection = asyncio.ensure_future(Connection(self._runner, reader, writer).serve())

    def _call_home(self) -> None:
        from .call_home import call_home  # noqa: PLC0415 - other runners are smaller without it

        async def accept(link: socket.socket) -> None:
            self._accept(*await asyncio.open_unix_connection(sock=link))

        config = json.loads((self._home / CALL_HOME_FILE).read_text())
        call_home(
            config["url"],
            config["token"],
            lambda link: asyncio.run_coroutine_threadsafe(accept(link), self._loop).result(),
        )
        self._was_removed = True
        self._loop.call_soon_threadsafe(self._stopping.set)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _listen(home: Path) -> socket.socket:
    path = home / "socket"
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
        path = Path(tempfile.mkdtemp(prefix="junglegrid-", dir="/tmp")) / "socket"
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


def _detach(home: Path) -> None:
    os.setsid()
    os.chdir(home)
    # Whoever started us may ignore SIGINT, and jobs would inherit that and not be interruptible.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open(os.devnull) as nothing, (home / "runner.log").open("a") as log_file:
        os.dup2(nothing.fileno(), 0)
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
