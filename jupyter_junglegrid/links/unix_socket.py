"""The link to a runner on this computer."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

_READ_BYTES = 1 << 20


@dataclass(eq=False, repr=False)
class UnixSocketLink:
    """Carries bytes on the runner's own socket."""

    kind = "local socket"

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    @classmethod
    async def open(cls, path: str) -> UnixSocketLink:
        return cls(*await asyncio.open_unix_connection(path, limit=_READ_BYTES))

    async def receive(self) -> bytes:
        try:
            return await self._reader.read(_READ_BYTES)
        except OSError:
            return b""

    def send(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    def close(self) -> None:
        self._writer.transport.abort()
