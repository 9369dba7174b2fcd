"""The routes about the orchestrator itself and its clients."""

from __future__ import annotations

import asyncio
import contextlib

from msgspec import Struct
from tornado.iostream import StreamClosedError

from .handler import Handler

_KEEP_ALIVE_S = 20.0


class StatusHandler(Handler):
    def get(self) -> None:
        address = self.service.address
        self.answer(
            {
                "pid": address.pid,
                "url": address.url,
                "version": address.version,
                "unfinished_jobs": len(self.state.jobs.unfinished),
                "machines": len(self.state.machines.usable),
            }
        )


class _ShutdownRequest(Struct):
    # For an upgrade: runners keep their jobs and sessions for the next orchestrator.
    hand_over: bool = False


class ShutdownHandler(Handler):
    async def post(self) -> None:
        if not self.read_body(_ShutdownRequest).hand_over:
            self.orchestrator.refuse_if_renting()
            await self.orchestrator.stop_local_runner()
        with contextlib.suppress(StreamClosedError):
            await self.answer({"stopping": True})
        self.service.stopping.set()


class ClientHandler(Handler):
    """A kernel holds this request open. The system closes it however the kernel dies."""

    def prepare(self) -> None:
        self._closed = asyncio.Event()
        super().prepare()

    def on_connection_close(self) -> None:
        self._closed.set()

    async def get(self, client_id: str) -> None:
        self.start_stream("text/event-stream")
        with self.state.sessions.hold(client_id), contextlib.suppress(StreamClosedError):
            while not self._closed.is_set():
                self.write(b"event: heartbeat\ndata: {}\n\n")
                await self.flush()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), _KEEP_ALIVE_S)

    def delete(self, client_id: str) -> None:
        self.orchestrator.dismiss_client(client_id)
        self.answer({"removed": client_id})
