"""The orchestrator's end of the call-home link, which is a WebSocket or HTTP requests."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from ..errors import NotFoundError

# Below the 30 s at which many proxies cut an idle request.
LONG_POLL_S = 20.0
MAX_BODY_BYTES = 512 << 10
_MAX_UNREAD_BYTES = 4 << 20


class _CalledLink:
    """Holds what a runner has sent, until it is received."""

    kind = "call home"

    def __init__(self) -> None:
        self._inbound = bytearray()
        self._is_closed = False
        self._changed = asyncio.Event()

    async def receive(self) -> bytes:
        while not (self._inbound or self._is_closed):
            await self._changed.wait()
        data = bytes(self._inbound)
        self._inbound.clear()
        self._announce()
        return data

    def close(self) -> None:
        self._is_closed = True
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()


class SocketLink(_CalledLink):
    """Turns a WebSocket's messages into a stream of bytes each way."""

    def __init__(self, write: Callable[[bytes], None], hang_up: Callable[[], None]) -> None:
        super().__init__()
        self._write, self._hang_up = write, hang_up

    def send(self, data: bytes) -> None:
        if not self._is_closed:
            self._write(data)

    def close(self) -> None:
        if not self._is_closed:
            super().close()
            self._hang_up()

    async def accept(self, data: bytes) -> None:
        while not self._is_closed and len(self._inbound) > _MAX_UNREAD_BYTES:
            await self._changed.wait()
        if not self._is_closed:
            self._inbound += data
            self._announce()


class CallHomeLink(_CalledLink):
    """Turns a runner's uploads and polls into a stream of bytes each way."""

    def __init__(self) -> None:
        super().__init__()
        self._received_bytes = 0
        self._outbound = bytearray()
        self._outbound_offset = 0

    def send(self, data: bytes) -> None:
        if not self._is_closed:
            self._outbound += data
            self._announce()

    async def accept_upload(self, offset: int, data: bytes) -> None:
        """Take bytes that start at ``offset`` in the runner's stream, skipping any seen before."""
        # One that has overtaken another waits for it.
        while not self._is_closed and (
            offset > self._received_bytes or len(self._inbound) > _MAX_UNREAD_BYTES
        ):
            await self._changed.wait()
        self._require(is_in_step=True)
        fresh = data[self._received_bytes - offset :]
        self._inbound += fresh
        self._received_bytes += len(fresh)
        self._announce()

    async def poll(self, offset: int) -> bytes:
        """Return our stream from ``offset``, which also confirms that all before it arrived."""
        self._require(0 <= offset - self._outbound_offset <= len(self._outbound))
        del self._outbound[: offset - self._outbound_offset]
        self._outbound_offset = offset
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LONG_POLL_S):
                while not (self._outbound or self._is_closed):
                    await self._changed.wait()
        self._require(offset == self._outbound_offset)
        return bytes(self._outbound[:MAX_BODY_BYTES])

    def _require(self, is_in_step: bool) -> None:
        if self._is_closed or not is_in_step:
            self.close()
            raise NotFoundError("This link has ended. Open a new one.")
