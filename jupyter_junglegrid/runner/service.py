"""The runner as a process: one per folder, reached by a Unix socket or by calling home."""

from __future__ import annotations

import asyncio
import contextlib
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

from .daemon import Runner
from .left_alone import LeftAlone
from .links.connection import Connection
from .links.visit import MARK_FILE
from .protocol.frames import ADDRESS_FILE, CALL_HOME_FILE

_MAX_SOCKET_PATH = 100
# With no link and nothing to keep, a runner that does not call home exits after this long.
_IDLE_EXIT_S = 600
# On a borrowed machine, variables that nobody comes back for give up the GPU after this long.
_ABANDONED_EXIT_S = 12 * 3600
_LOOK_INTERVAL_S = 1
_STOP_WAIT_S = 10
# The orchestrator pings more often than this, so a quieter link has died without a word.
_SILENCE_LIMIT_S = 60


def start(home: Path) -> str:
    """Start the folder's runner in the background unless it runs, and return its socket's path."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    address_file = home / ADDRESS_FILE
    # Starters take turns, so whoever finds a runner alive also finds its address written.
    with (home / "start.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        lock = os.open(home / "runner.lock", os.O_RDWR | os.O_CREAT, 0o600)
        if not _try_lock(lock):
            return address_file.read_text()
        listener = _listen(home)
        if pid := os.fork():
            (home / "pid").write_text(str(pid))
            return address_file.read_text()
    _detach(home)
    try:
        asyncio.run(_serve(home, listener, lock))
    except BaseException:
        logging.getLogger(__name__).exception("The runner failed.")
    os._exit(0)


def serve(home: Path) -> None:
    """Run in the foreground, as a rented machine's service, for as long as the machine exists."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    logging.getLogger(__name__).info("The runner is starting.")
    asyncio.run(_serve(home, _listen(home), None))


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
    (home / ADDRESS_FILE).unlink(missing_ok=True)


async def _serve(home: Path, listener: socket.socket, lock: int | None) -> None:
    await _Service(home, lock).serve(listener)


class _Service:
    def __init__(self, home: Path, lock: int | None) -> None:
        """A rented machine's runner has no ``lock``, since systemd keeps it the only one."""
        self._home = home
        self._lock = lock
        self._is_rented = lock is None
        self._runner = Runner(home, is_rented=self._is_rented)
        self._loop = asyncio.get_running_loop()
        self._connection: Connection | None = None
        self._serving: asyncio.Future[None] | None = None
        self._stopping = asyncio.Event()
        self._was_removed = False

    async def serve(self, listener: socket.socket) -> None:
        self._loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        address = Path(listener.getsockname())
        server = await asyncio.start_unix_server(self._accept, sock=listener)
        calls_home = (self._home / CALL_HOME_FILE).exists()
        if calls_home:
            threading.Thread(target=self._call_home, daemon=True).start()
        left_alone = LeftAlone(self._runner, self._home, lambda: self._is_linked)
        guard = asyncio.ensure_future(left_alone.watch())
        await self._wait_until_unwanted(stays=calls_home or self._is_rented)
        guard.cancel()
        server.close()
        await self._runner.shut_down()
        if not self._is_wiped:  # Or else the folder may be another runner's by now.
            for path in (address, self._home / ADDRESS_FILE):
                path.unlink(missing_ok=True)
        if address.parent != self._home:
            shutil.rmtree(address.parent, ignore_errors=True)
        if self._was_removed:
            shutil.rmtree(self._home, ignore_errors=True)

    async def _wait_until_unwanted(self, *, stays: bool) -> None:
        is_visitor, needed_at = (self._home / MARK_FILE).exists(), time.monotonic()
        while not self._stopping.is_set():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _LOOK_INTERVAL_S)
            if self._is_wiped:
                # At once, so that the orchestrator finds the cause and not a stopped job.
                if self._serving:
                    self._serving.cancel()
                return
            if stays or self._is_linked or not all(j.ended for j in self._runner.jobs.values()):
                needed_at = time.monotonic()
            idle_s = time.monotonic() - needed_at
            if (self._runner.is_empty and idle_s > _IDLE_EXIT_S) or (
                is_visitor and idle_s > _ABANDONED_EXIT_S
            ):
                return

    @property
    def _is_wiped(self) -> bool:
        """Whether our folder was deleted, after which nothing could find us to stop us."""
        return self._lock is not None and os.fstat(self._lock).st_nlink == 0

    @property
    def _is_linked(self) -> bool:
        if not (self._connection and self._serving) or self._serving.done():
            return False
        return time.monotonic() - self._connection.heard_at < _SILENCE_LIMIT_S

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A new link means that the orchestrator has given up on the last one.
        if self._serving:
            self._serving.cancel()
        self._connection = Connection(self._runner, reader, writer)
        self._serving = asyncio.ensure_future(self._connection.serve())

    def _call_home(self) -> None:
        from .links.call_home import call_home, register  # noqa: PLC0415 - other runners are smaller without it

        async def accept(link: socket.socket) -> None:
            self._accept(*await asyncio.open_unix_connection(sock=link))

        path = self._home / CALL_HOME_FILE
        config = json.loads(path.read_text())
        if "token" not in config:
            config["token"] = register(config["url"], config.pop("invite"))
            path.write_text(json.dumps(config))
        call_home(
            config["url"],
            config["token"],
            lambda link: asyncio.run_coroutine_threadsafe(accept(link), self._loop).result(),
        )
        # A rented machine's runner stays, in case it has to delete the machine itself.
        if not self._is_rented:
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
    (home / ADDRESS_FILE).write_text(str(path))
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
