"""The link through a kernel of another Jupyter server. ``kernel_pump`` is its far end."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import struct
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from .base import LinkError, spawn

# Far below the 10 MiB at which a server closes the socket.
_PIECE_BYTES = 512 << 10
# A message is passed on only once it is whole, so what was sent apart is joined only up to this.
_JOINED_BYTES = 32 << 10
_GREETING_INTERVAL_S = 0.05
_FAREWELL_S = 2
# Twice the time between the far end's heartbeats.
_QUIET_S = 3


class KernelLink:
    """Carries bytes as comm messages on a kernel's WebSocket."""

    kind = "Jupyter kernel"

    def __init__(
        self, socket: ClientConnection, link_id: str, is_kernel_gone: Callable[[], Awaitable[bool]]
    ) -> None:
        self._socket = socket
        self._id = link_id
        self._unsent: deque[bytes] = deque()
        self._has_news = asyncio.Event()
        self._received_bytes = 0
        self._is_answered = self._is_closed = False
        self._complaint = ""
        self._heard_at = time.monotonic()
        self._watcher = spawn(self._watch(is_kernel_gone))

    async def start(self, python: str, arguments: Sequence[str]) -> None:
        """Have the kernel run Python with these arguments."""
        pump = Path(__file__).with_name("kernel_pump.py").read_text(encoding="utf-8")
        start = f"Pump(get_ipython().kernel, {self._id!r}).run({python!r}, {list(arguments)!r})"
        request = {
            "code": f"{pump}\n{start}",
            "silent": True,
            "store_history": False,
            "user_expressions": {},
            "allow_stdin": True,
            "stop_on_error": False,
        }
        try:
            await self._socket.send(self._encode("shell", "execute_request", request))
            await self._greet()
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectionClosed):
                raise await self.explain_end() from None
            raise
        spawn(self._keep_sending())

    async def receive(self) -> bytes:
        while not self._is_closed:
            if data := await self._take_message():
                return b"" if self._is_closed else data
        return b""

    def send(self, data: bytes) -> None:
        if not self._is_closed:
            starts = range(0, len(data), _PIECE_BYTES)
            self._unsent.extend(data[start : start + _PIECE_BYTES] for start in starts)
            self._has_news.set()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._has_news.set()
            self._watcher.cancel()
            asyncio.get_running_loop().call_later(_FAREWELL_S, self._socket.transport.abort)

    async def explain_end(self) -> LinkError:
        if last := self._complaint.strip().rpartition("\n")[2].rstrip("."):
            return LinkError(
                f"The runner could not start: {last[:300]}.",
                "It needs an IPython kernel, Python 3.9 or newer (--python) "
                "and a folder to write to (--folder).",
                code="NO_RUNNER",
            )
        return LinkError(
            "The kernel stopped, or its websocket was closed.", "Check that a notebook runs there."
        )

    async def _greet(self) -> None:
        """Repeat ourselves, since an earlier link's pump may take a greeting as its cue to end."""
        while not self._is_answered:
            await self._socket.send(self._encode_reply(greeting=True))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_GREETING_INTERVAL_S):
                    while not (self._is_answered or self._is_closed):
                        await self._take_message()
            if self._is_closed:
                raise await self.explain_end()

    async def _watch(self, is_kernel_gone: Callable[[], Awaitable[bool]]) -> None:
        """A server that culls a kernel may leave its websocket open, and say nothing."""
        while True:
            await asyncio.sleep(_QUIET_S / 3)
            if time.monotonic() - self._heard_at > _QUIET_S:
                if await is_kernel_gone():
                    self.close()
                self._heard_at = time.monotonic()

    async def _take_message(self) -> bytes:
        try:
            message, data = _decode(await self._socket.recv())
            kind, content = message["header"]["msg_type"], message["content"]
            if kind == "input_request" and content.get("link") == self._id:
                return self._accept(content, data)
            if kind == "execute_reply" and content["status"] != "ok":
                if content.get("ename") != "KeyboardInterrupt":
                    self._complaint = f"{content.get('ename')}: {content.get('evalue')}"
                self.close()
            elif kind == "status" and content["execution_state"] in ("restarting", "dead"):
                self.close()
        except (ConnectionClosed, ValueError, LookupError, TypeError, AttributeError, struct.error):
            self.close()
        return b""

    def _accept(self, content: dict[str, Any], data: bytes) -> bytes:
        self._is_answered, self._heard_at = True, time.monotonic()
        if content["offset"] != self._received_bytes or "ended" in content:
            self._complaint = str(content.get("ended", ""))
            self.close()
        self._received_bytes += len(data)
        self._has_news.set()
        return data

    async def _keep_sending(self) -> None:
        offset = 0
        try:
            while not self._is_closed:
                self._has_news.clear()
                # With nothing to say, this still carries TCP's acknowledgement. The server holds
                # its next small message back until that comes, which would otherwise take 40 ms.
                data = b""
                while self._unsent and len(data) < _JOINED_BYTES:
                    data += self._unsent.popleft()
                await self._socket.send(self._encode_reply(data, offset=offset))
                offset += len(data)
                if not self._unsent:
                    await self._has_news.wait()
            await self._socket.send(self._encode_reply(ended=""))
            await self._socket.close()
        except ConnectionClosed:
            pass  # What has arrived is still to be received.
        finally:
            self._socket.transport.abort()

    def _encode_reply(self, data: bytes = b"", **fields: object) -> str | bytes:
        return self._encode("stdin", "input_reply", {"value": "", "link": self._id, **fields}, data)

    def _encode(self, channel: str, kind: str, content: object, data: bytes = b"") -> str | bytes:
        """Use the default websocket protocol, which every server since Notebook 4 speaks."""
        header = {
            "msg_id": uuid.uuid4().hex,
            "msg_type": kind,
            "session": self._id,
            "username": "junglegrid",
            "date": datetime.now(UTC).isoformat(),
            "version": "5.3",
        }
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        text = json.dumps({"channel": channel, **message})
        return struct.pack(">3I", 2, 12, 12 + len(text)) + text.encode() + data if data else text


def _decode(message: str | bytes) -> tuple[dict[str, Any], bytes]:
    if isinstance(message, str):
        return json.loads(message), b""
    (count,) = struct.unpack_from(">I", message)
    offsets = struct.unpack_from(f">{count}I", message, 4)
    text, *buffers = (message[a:b] for a, b in itertools.pairwise([*offsets, len(message)]))
    return json.loads(text), b"".join(buffers)
