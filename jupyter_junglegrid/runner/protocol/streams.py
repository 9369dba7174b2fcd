"""Live streams, many to a link: a port's connections, a shell, a session's widgets.

Nothing here is stored or replayed, so a stream ends with its link. Each has a window of its own,
so one whose reader is slow holds up no other. Both ends of a link use this module.
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator, Callable

from .frames import MAX_RECORD_BYTES, Decoder, Frame, ProtocolError, encode
from .line import Line

MAX_STREAMS = 256
STREAM_KINDS = ("data", "credit", "eof", "close")
_WINDOW_BYTES = 1 << 20
# Small steps keep the sender to an even pace. After a burst, a keystroke would have to queue.
_CREDIT_STEP_BYTES = 32 << 10
_PIECE_BYTES = 128 << 10


class StreamError(ConnectionError):
    """A stream ended too soon, or was refused. The message gives the cause."""


class Stream:
    """Ordered bytes in both directions."""

    def __init__(self, number: int, streams: Streams) -> None:
        self.number = number
        self._streams = streams
        self._unread = bytearray()
        self._uncredited = 0
        self._credit = _WINDOW_BYTES
        self._is_at_eof = False
        self._problem = ""
        self._changed: asyncio.Event = asyncio.Event()
        self._writing: asyncio.Lock = asyncio.Lock()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def read(self) -> bytes:
        """Return the next bytes, or ``b""`` once the other end has sent its last."""
        while not (self._unread or self._is_at_eof or self.closed.done()):
            await self._changed.wait()
        if not self._unread and self._problem:
            raise StreamError(self._problem)
        data = bytes(self._unread)
        self._unread.clear()
        self._uncredited += len(data)
        if self._uncredited >= _CREDIT_STEP_BYTES:
            self._send("credit", size=self._uncredited)
            self._uncredited = 0
        return data

    async def write(self, data: bytes) -> None:
        async with self._writing:
            sent = 0
            while sent < len(data):
                while not (self._credit or self.closed.done()):
                    await self._changed.wait()
                if self.closed.done():
                    raise StreamError(self._problem or "The other end has left.")
                piece = data[sent : sent + min(self._credit, _PIECE_BYTES)]
                self._credit -= len(piece)
                sent += len(piece)
                self._send("data", piece)

    async def read_frames(self) -> AsyncIterator[Frame]:
        decoder = Decoder(MAX_RECORD_BYTES)
        while data := await self.read():
            for frame in decoder.feed(data):
                yield frame

    def note_person(self) -> None:
        """Somebody has just typed or clicked, and more is likely to follow."""
        self._streams.line.note_person()

    def write_eof(self) -> None:
        self._send("eof")

    def close(self, problem: str = "") -> None:
        """End the stream. The other end can still read what was written."""
        self._send("close", problem=problem)
        self.take("close", b"", problem=problem)

    def take(self, kind: str, body: bytes, *, size: int = 0, problem: str = "") -> None:
        if kind == "data":
            self._unread += body
            if len(self._unread) + self._uncredited > _WINDOW_BYTES:
                raise ProtocolError("a stream went past its window")
        elif kind == "credit":
            self._credit = min(self._credit + size, _WINDOW_BYTES)
        elif kind == "eof":
            self._is_at_eof = True
        elif not self.closed.done():
            self._problem = problem
            self.closed.set_result(None)
            del self._streams.open[self.number]
        self._changed.set()
        self._changed.clear()

    def _send(self, kind: str, body: bytes = b"", **fields: object) -> None:
        if not self.closed.done():
            # Credit is for the other direction, so it does not wait behind our own bytes.
            lane = None if kind == "credit" else f"stream {self.number}"
            self._streams.line.send(encode(kind, body, stream=self.number, **fields), lane)


class Streams:
    """The open streams of one link."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.open: dict[int, Stream] = {}

    def add(self, number: int) -> Stream:
        self.open[number] = Stream(number, self)
        return self.open[number]

    def take(self, kind: str, body: bytes, stream: int, size: int = 0, problem: str = "") -> None:
        # A frame can cross our own `close` on the way.
        if stream in self.open:
            self.open[stream].take(kind, body, size=size, problem=problem)

    def cut(self) -> None:
        for stream in list(self.open.values()):
            stream.take("close", b"", problem="The link to the machine was cut. Try again.")


async def join(
    stream: Stream,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    on_read: Callable[[bytes], bytes] = lambda data: data,
    on_written: Callable[[], None] = lambda: None,
) -> None:
    """Carry a TCP connection over a stream until both directions have ended."""

    async def send() -> None:
        try:
            while data := await reader.read(_PIECE_BYTES):
                await stream.write(on_read(data))
            stream.write_eof()
        except OSError as error:  # What has come from the other end is still delivered.
            stream.close(str(error))

    sender = asyncio.ensure_future(send())
    try:
        while data := await stream.read():
            writer.write(data)
            on_written()
            await writer.drain()
        writer.write_eof()
        await asyncio.wait([sender, stream.closed], return_when=asyncio.FIRST_COMPLETED)
    except OSError as error:
        stream.close(str(error))
        # A reset, since an orderly end would pass half a reply off as a whole one.
        with contextlib.suppress(OSError):
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    finally:
        sender.cancel()
        stream.close()
        writer.close()
