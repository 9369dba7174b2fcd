"""Joins stdin and stdout to a runner's socket, which makes a link of any remote shell."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

from ..protocol.frames import ADDRESS_FILE

_WAIT_S = 30
_PIECE_BYTES = 1 << 18


def bridge(home: Path) -> None:
    runner = _connect(home)

    def pass_down() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, _PIECE_BYTES):
                runner.sendall(data)
            runner.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=pass_down, daemon=True).start()
    with contextlib.suppress(OSError), open(1, "wb", closefd=False) as up:
        while data := runner.recv(_PIECE_BYTES):
            up.write(data)
            up.flush()


def _connect(home: Path) -> socket.socket:
    deadline = time.monotonic() + _WAIT_S
    while time.monotonic() < deadline:  # The runner may have been started only just now.
        runner = socket.socket(socket.AF_UNIX)
        try:
            runner.connect((home / ADDRESS_FILE).read_text())
        except OSError:
            runner.close()
            time.sleep(0.02)
        else:
            return runner
    sys.exit(f"No runner listens in {home}.")
