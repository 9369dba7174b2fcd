"""The link to a runner in a pod: the stdin and stdout of a command run through the API server."""

from __future__ import annotations

import asyncio
import contextlib
import json
from typing import TYPE_CHECKING

from .base import spawn

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

# In both versions, a message's first byte names its stream.
PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _STATUS = (bytes([number]) for number in range(4))
_PIECE_BYTES = 256 << 10
_MAX_COMPLAINT_BYTES = 500


class PodExecLink:
    """Carries bytes on the WebSocket of one ``exec``."""

    kind = "pod exec"

    def __init__(self, socket: ClientWebSocketResponse[bool]) -> None:
        self._socket = socket
        self._outbound: asyncio.Queue[bytes] = asyncio.Queue()
        self._sender = asyncio.create_task(self._keep_sending())
        self._complaint = b""
        self._unread = b""
        self._is_closed = False

    @property
    def complaint(self) -> str:
        """The last that the command or the kubelet had to say, which explains an early end."""
        return self._complaint.decode(errors="replace").strip()

    async def expect(self, greeting: bytes) -> bool:
        """Take the stream's first byte, and tell whether it is this one."""
        data = await self.receive()
        self._unread = data[1:]
        return data[:1] == greeting

    async def receive(self) -> bytes:
        if self._unread:
            unread, self._unread = self._unread, b""
            return unread
        while not self._is_closed:
            data = (await self._socket.receive()).data
            if not isinstance(data, bytes):
                break
            stream, body = data[:1], data[1:]
            if stream == _STDOUT and body:
                return body
            if stream == _STDERR:
                self._complaint = (self._complaint + body)[-_MAX_COMPLAINT_BYTES:]
            elif stream == _STATUS and not self._complaint:
                with contextlib.suppress(ValueError, KeyError):
                    self._complaint = json.loads(body)["message"].encode()
        self.close()
        return b""

    def send(self, data: bytes) -> None:
        if not self._is_closed:
            for start in range(0, len(data), _PIECE_BYTES):
                self._outbound.put_nowait(_STDIN + data[start : start + _PIECE_BYTES])

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._sender.cancel()
            spawn(self._socket.close())

    async def _keep_sending(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                await self._socket.send_bytes(await self._outbound.get())
        self.close()
