"""The worker's line to its runner, and its handling of SIGINT."""

from __future__ import annotations

import base64
import contextlib
import datetime
import itertools
import json
import numbers
import os
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from ..protocol.door_messages import Answer
from ..protocol.frames import MAX_RECORD_BYTES, Decoder, Frame, encode, to_json
from ..protocol.widget_messages import WidgetMessage

# Leaves room for the fields that the runner and the orchestrator add to a record.
_MAX_BODY_BYTES = MAX_RECORD_BYTES - 1024


class Channel:
    """Every read answers something that we sent, so no thread has to listen."""

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._socket.set_inheritable(False)
        self._decoder = Decoder(MAX_RECORD_BYTES)
        self._unread: deque[Frame] = deque()
        self._prompt_numbers = itertools.count()
        self._pid = os.getpid()
        # The cell's own threads may display things too.
        self._lock = threading.RLock()
        # That of the frame which is being run, if any.
        self.job_kind = ""
        self._is_interruptible = False
        self._interrupt_is_due = False
        signal.signal(signal.SIGINT, self._on_interrupt)

    def next_job(self) -> Frame | None:
        """Wait for a cell or an errand, or return None when the session is over."""
        frame = self._receive("run", "widget", "question", "save")
        self.job_kind = frame.kind if frame else ""
        return frame

    def ask(self, text: str, *, is_password: bool) -> Answer | None:
        """Return None if there is no way to the user from here."""
        if os.getpid() != self._pid:
            return None
        flush_streams()
        with self._lock:
            if not self.job_kind:
                return None
            number = next(self._prompt_numbers)
            with self._deferring_interrupts():
                frame = encode("prompt", number=number, prompt=text, is_password=is_password)
                self._socket.sendall(frame)
            while answer := self._receive("answer"):
                if answer.fields["number"] == number:
                    return cast("Answer", answer.fields)
        return None

    def tell_widgets(self, message: WidgetMessage) -> None:
        """This needs no job, since the runner keeps widgets for as long as we live."""
        if (body := _to_body(message)) and os.getpid() == self._pid:
            with self._deferring_interrupts(), self._lock, contextlib.suppress(OSError):
                self._socket.sendall(encode("widget", body))

    def finish_job(self, **outcome: Any) -> None:
        with self._lock:
            self.job_kind = ""
            self._socket.sendall(encode("finished", **outcome))

    def record(self, kind: str, /, **fields: Any) -> None:
        """Add to the job's journal, after all that was printed so far and before all to come."""
        if not (body := _to_body(fields)):
            return
        # A forked child shares our socket, and its frames would mix with ours.
        if os.getpid() == self._pid:
            flush_streams()
            with self._deferring_interrupts(), self._lock:
                if self.job_kind:
                    self._socket.sendall(encode("record", body, record=kind))
                    self._receive("recorded")
                    return
        if kind == "display":
            print(fields["data"].get("text/plain", ""))

    @contextlib.contextmanager
    def running_cell(self) -> Iterator[None]:
        """Let SIGINT raise KeyboardInterrupt, which it must not do between cells."""
        self._interrupt_is_due = False
        try:
            self._is_interruptible = True
            with self._deferring_interrupts(), self._lock:
                self._socket.sendall(encode("started"))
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

    def _receive(self, *kinds: str) -> Frame | None:
        """Skip other kinds, such as the answer to a prompt that an interrupt has ended."""
        with contextlib.suppress(OSError):
            while True:
                while self._unread:
                    if (frame := self._unread.popleft()).kind in kinds:
                        return frame
                self._socket.recv(1, socket.MSG_PEEK)  # An interrupt here loses nothing.
                with self._deferring_interrupts():
                    if not (data := self._socket.recv(1 << 18)):
                        break
                    self._unread += self._decoder.feed(data)
        return None


def flush_streams() -> None:
    """Flush streams that the user's code has put in place of our unbuffered ones."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _to_body(fields: Mapping[str, object]) -> bytes | None:
    text = json.dumps(fields, default=_to_plain, skipkeys=True)
    # JSON has no NaN, and charts' data is full of it.
    body = to_json(json.loads(text, parse_constant=lambda _: None))
    if len(body) <= _MAX_BODY_BYTES:
        return body
    message = (
        f"An output of {len(body) >> 20} MiB is over the limit of {MAX_RECORD_BYTES >> 20} "
        "MiB and is not shown. Save it under artifacts/ instead.\n"
    )
    sys.stderr.write(message)
    return None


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
