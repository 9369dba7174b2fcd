"""The routes for sessions, and for the clients whose presence keeps them."""

from __future__ import annotations

import contextlib

from tornado.iostream import StreamClosedError

from ...errors import NotFoundError
from ...model.security.keys import Scope
from ...orchestrator.tasks import wait_for
from ...wire import describe
from .handler import Handler
from .live import EVENT_STREAM, StreamingHandler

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


class ClientHandler(StreamingHandler):
    """A kernel holds this request open. The system closes it however the kernel dies."""

    scopes = {"GET": Scope.SUBMIT, "DELETE": Scope.SUBMIT}  # noqa: RUF012

    async def get(self, client_id: str) -> None:
        self.start_stream(EVENT_STREAM)
        with self.state.sessions.hold(client_id), contextlib.suppress(StreamClosedError):
            while not self._has_client_left:
                self.write(b"event: heartbeat\ndata: {}\n\n")
                await self.flush()
                await wait_for(self._changed, _KEEP_ALIVE_S)

    def delete(self, client_id: str) -> None:
        self.orchestrator.dismiss_client(client_id, self.key_id)
        self.answer({"removed": client_id})
