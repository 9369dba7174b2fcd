"""The routes for sessions, and for the clients whose presence keeps them."""

from __future__ import annotations

import asyncio
import contextlib

from tornado.iostream import StreamClosedError

from ...errors import NotFoundError
from ...model.security.keys import Scope
from ...wire import describe
from .handler import Handler

_KEEP_ALIVE_S = 20.0


class SessionsHandler(Handler):
    """Lists the open sessions."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    def get(self) -> None:
        sessions = [s for s in self.state.sessions.open if self.key_id in (None, s.key_id)]
        if target := self.get_query_argument("target", ""):
            names = {machine.name for machine in self.orchestrator.router.machines_of(target)}
            sessions = [session for session in sessions if session.machine_name in names]
        self.answer({"sessions": [describe.session(session) for session in sessions]})


class SessionHandler(Handler):
    """Closes a session, which drops its variables."""

    scopes = {"DELETE": Scope.WRITE}  # noqa: RUF012

    def delete(self, session_id: str) -> None:
        session = self.state.sessions.get(session_id)
        if session is None or self.key_id not in (None, session.key_id):
            raise NotFoundError(f"There is no session {session_id!r}.")
        self.orchestrator.reset_session(session_id)
        self.answer({"removed": session_id})


class ClientHandler(Handler):
    """A kernel holds this request open. The system closes it however the kernel dies."""

    scopes = {"GET": Scope.SUBMIT, "DELETE": Scope.SUBMIT}  # noqa: RUF012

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
        self.orchestrator.dismiss_client(client_id, self.key_id)
        self.answer({"removed": client_id})
