"""The worker's line to its runner, and its handling of SIGINT."""

from __future__ import annotations

import base64
import contextlib
import datetime
import json
import numbers
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from ..frames import MAX_RECORD_BYTES, Decoder, Frame, encode, to_json

# Leaves room for the fields that the runner and the orchestrator add to a record.
_MAX_BODY_BYTES = MAX_RECORD_BYTES - 1024


class Channel:
    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._socket.set_inheritable(False)
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._jobs: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._receipts: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_open = True
        self._is_interruptible = False
        self._interrupt_is_due = False
        signal.signal(signal.SIGINT, self._on_interrupt)
        threading.Thread(target=self._listen, name="junglegrid-channel", daemon=True).start()

    def jobs(self) -> Iterator[dict[str, Any]]:
        while (frame := self._jobs.get()) is not None:
            yield frame.fields

    def send(self, kind: str, body: bytes = b"", /, **fields: Any) -> None:
        with self._lock:
            self._socket.sendall(encode(kind, body, **fields))

    def record(self, kind: str, /, **fields: Any) -> None:
        """Add to the job's journal, after all that was printed so far and before all to come."""
        body = _to_strict_json(fields)
        if len(body) > _MAX_BODY_BYTES:
            print(
                f"An output of {len(body) >> 20} MiB is over the limit of {MAX_RECORD_BYTES >> 20} "
                "MiB and is not shown. Save it under artifacts/ instead.",
                file=sys.stderr,
            )
        elif os.getpid() != self._pid or not self._is_open:
            # A forked child shares our socket, and its frames would mix with ours.
            print(fields.get("data", {}).get("text/plain", ""))
        else:
            flush_streams()
            with self._deferring_interrupts(), self._lock:
                self.send("record", body, record=kind)
                self._receipts.get()

    @contextlib.contextmanager
    def running_cell(self) -> Iterator[None]:
        """Let SIGINT raise KeyboardInterrupt, which it must not do between cells."""
        self._interrupt_is_due = False
        try:
            self._is_interruptible = True
            with self._deferring_interrupts():
                self.send("started")
            yield
        finally:
            self._is_interruptible = False
            if signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_DFL):
                signal.signal(signal.SIGINT, self._on_interrupt)

    @contextlib.contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """Keep an interrupt from cutting a frame in two."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        was_interruptible, self._is_interruptible = self._is_interruptible, False
        try:
            yield
        finally:
            self._is_interruptible = was_interruptible
        if was_interruptible and self._interrupt_is_due:
            self._interrupt_is_due = False
            raise KeyboardInterrupt

    def _on_interrupt(self, *_: object) -> None:
        if self._is_interruptible or os.getpid() != self._pid:
            raise KeyboardInterrupt
        self._interrupt_is_due = True

    def _listen(self) -> None:
        # The signal must wake the main thread, whatever that is blocked in.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        decoder = Decoder()
        with contextlib.suppress(OSError):
            while data := self._socket.recv(1 << 16):
                for frame in decoder.feed(data):
                    if frame.kind == "run":
                        self._jobs.put(frame)
                    else:
                        self._receipts.put(None)
        self._is_open = False
        self._receipts.put(None)
        self._jobs.put(None)


def flush_streams() -> None:
    """Flush streams that the user's code has put in place of our unbuffered ones."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _to_strict_json(fields: dict[str, Any]) -> bytes:
    text = json.dumps(fields, default=_to_plain, skipkeys=True)
    # JSON has no NaN, and charts' data is full of it.
    return to_json(json.loads(text, parse_constant=lambda _: None))


def _to_plain(value: object) -> object:
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return list(value) if isinstance(value, Iterable) else repr(value)
