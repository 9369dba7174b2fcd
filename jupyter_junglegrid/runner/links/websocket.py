"""Calling home over one WebSocket, which is quicker than requests wherever proxies let it pass."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
import socket
import ssl
import struct
from collections.abc import Callable
from urllib.parse import urlsplit

from .http_client import OrchestratorClient, RefusedError, open_socket

_ROUTE = "runner/socket"
_HANDSHAKE_S = 10
_MESSAGE_BYTES = 256 << 10
# The orchestrator sends something every two seconds.
_QUIET_S = 4
_SILENCE_LIMIT_S = 40
_BINARY, _CLOSE, _PING, _PONG = 0x2, 0x8, 0x9, 0xA
_LAST_FRAGMENT = _MASKED = 0x80
# A length of one of these says that the real one follows.
_LONG_LENGTHS = {126: struct.Struct(">H"), 127: struct.Struct(">Q")}


def carry_link(url: str, token: str, hand_over: Callable[[socket.socket], None]) -> bool:
    """Carry one link until it ends, and tell whether it ever worked. Raise if nothing answers."""
    if (connection := open_socket(url, _HANDSHAKE_S)) is None:
        return False
    with connection:
        return asyncio.run(_Socket(url, token).carry(connection, hand_over))


class _Socket:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url, token
        self._has_worked = False
        self._quiet_s = 0

    async def carry(
        self, connection: socket.socket, hand_over: Callable[[socket.socket], None]
    ) -> bool:
        with contextlib.ExitStack() as stack:
            try:
                await asyncio.wait_for(self._shake_hands(connection, stack), _HANDSHAKE_S)
            except (OSError, EOFError, asyncio.TimeoutError, asyncio.LimitOverrunError):
                return False
            ours, theirs = socket.socketpair()
            hand_over(theirs)
            from_runner, to_runner = await asyncio.open_unix_connection(sock=ours)
            stack.callback(to_runner.transport.abort)
            work = (self._bring_down(to_runner), self._send_up(from_runner), self._watch())
            tasks = [asyncio.ensure_future(each) for each in work]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return self._has_worked

    async def _shake_hands(self, connection: socket.socket, stack: contextlib.ExitStack) -> None:
        url = urlsplit(self._url)
        tls = ssl.create_default_context() if url.scheme == "https" else None
        self._reader, self._writer = await asyncio.open_connection(
            sock=connection, ssl=tls, server_hostname=url.hostname if tls else None
        )
        stack.callback(self._writer.transport.abort)
        lines = (
            f"GET {url.path}/v1/{_ROUTE} HTTP/1.1",
            f"Host: {url.netloc}",
            f"Authorization: Bearer {self._token}",
            "User-Agent: junglegrid-runner",
            "Connection: Upgrade",
            "Upgrade: websocket",
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}",
            "Sec-WebSocket-Version: 13",
        )
        self._writer.write("\r\n".join((*lines, "", "")).encode())
        if not (await self._reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101"):
            raise ConnectionRefusedError

    async def _bring_down(self, runner: asyncio.StreamWriter) -> None:
        while True:
            first, size = await self._reader.readexactly(2)
            kind, self._quiet_s = first & 0xF, 0
            if length := _LONG_LENGTHS.get(size):
                (size,) = length.unpack(await self._reader.readexactly(length.size))
            if kind == _CLOSE:
                return
            if kind > _CLOSE:
                body = await self._reader.readexactly(size)
                self._writer.write(_encode(_PONG, body) if kind == _PING else b"")
                continue
            # As it comes, so that a long message on a slow line is not taken for silence.
            while size and (data := await self._reader.read(min(size, _MESSAGE_BYTES))):
                runner.write(data)
                size, self._quiet_s, self._has_worked = size - len(data), 0, True

    async def _send_up(self, runner: asyncio.StreamReader) -> None:
        while data := await runner.read(_MESSAGE_BYTES):
            self._writer.write(_encode(_BINARY, data))
            await self._writer.drain()
        self._writer.write(_encode(_CLOSE, b""))
        await asyncio.sleep(_QUIET_S)  # The answer to that ends the link sooner.

    async def _watch(self) -> None:
        """End a quiet link once a new connection shows that the orchestrator is not just busy."""
        while self._quiet_s < _SILENCE_LIMIT_S:
            self._quiet_s += 1
            is_lost = self._quiet_s > _QUIET_S and await asyncio.to_thread(self._is_home_there)
            await asyncio.sleep(1)
            if is_lost and self._quiet_s:
                return

    def _is_home_there(self) -> bool:
        with contextlib.closing(OrchestratorClient(self._url, self._token, _QUIET_S)) as home:
            try:
                home.post(_ROUTE)
            except RefusedError:
                pass
            except OSError:
                return False
        return True


def _encode(kind: int, body: bytes) -> bytes:
    size, mask = len(body), os.urandom(4)
    code = size if size < min(_LONG_LENGTHS) else 126 if size < 1 << 16 else 127
    length = _LONG_LENGTHS[code].pack(size) if code in _LONG_LENGTHS else b""
    # As one large number, which is the standard library's quickest way.
    key = int.from_bytes((mask * (size // 4 + 1))[:size], "little")
    masked = (int.from_bytes(body, "little") ^ key).to_bytes(size, "little")
    return b"".join((bytes((_LAST_FRAGMENT | kind, _MASKED | code)), length, mask, masked))
