"""The routes that runners call. An invite or a machine's token opens these and no others."""

from __future__ import annotations

import contextlib

from tornado.ioloop import PeriodicCallback
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from ...errors import ConflictError, NotFoundError
from ...links.call_home import CallHomeLink, SocketLink
from ...model.security.tokens import new_id, read_bearer
from ...orchestrator.machines.borrowing import ANOTHER_NAME
from ...providers.zipapp import build_zipapp
from .handler import Handler

# Only the runner can open a new link, so it has to notice a dead one by itself.
_HEARTBEAT_MS = 2000


class _InvitedHandler(Handler):
    def authenticate(self, token: str) -> None:
        self.machine = self.state.machines.with_invite(token)


class ZipappHandler(_InvitedHandler):
    """Serves the runner's program to an invited machine."""

    def get(self) -> None:
        self.set_header("Content-Type", "application/zip")
        self.finish(build_zipapp())


class JoinHandler(_InvitedHandler):
    """Exchanges an invite for the machine's own token."""

    async def post(self) -> None:
        try:
            await self.orchestrator.borrowing.refuse_if_in_use(self.machine.name, ANOTHER_NAME)
        except ConflictError as error:  # Whoever holds an invite is not told of jobs and files.
            message = f"Another runner is in use as {self.machine.name}. Remove that one first."
            raise ConflictError(message, code=error.code) from None
        # Again, since the invite may have been spent meanwhile.
        self.authenticate(read_bearer(self.request.headers["Authorization"]))
        token = self.state.machines.join(self.machine)
        self.answer({"machine_id": self.machine.id, "name": self.machine.name, "token": token})


class _JoinedHandler(Handler):
    def authenticate(self, token: str) -> None:
        self.machine = self.state.machines.with_token(token)


class SocketHandler(_JoinedHandler, WebSocketHandler):
    """Carries a call-home link as a WebSocket."""

    _link: SocketLink | None = None

    def post(self) -> None:
        """Show a runner whose socket has fallen silent that we are here."""

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self._link = SocketLink(self._send, self.close)
        self._heartbeat = PeriodicCallback(lambda: self._send(b""), _HEARTBEAT_MS)
        self._heartbeat.start()
        self.orchestrator.fleet.attach(self.machine, self._link)

    async def on_message(self, message: str | bytes) -> None:
        if self._link and isinstance(message, bytes):
            await self._link.accept(message)

    def on_close(self) -> None:
        if self._link:
            self._heartbeat.stop()
            self._link.close()

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(WebSocketClosedError):
            written = self.write_message(data, binary=True)
            # A failure ends the link through on_close, and is not to be logged as well.
            written.add_done_callback(lambda _: written.cancelled() or written.exception())


class LinksHandler(_JoinedHandler):
    """Opens a call-home link that is made of requests."""

    def post(self) -> None:
        link_id, link = self.service.call_home_links[self.machine.id] = (
            new_id("link"),
            CallHomeLink(),
        )
        self.orchestrator.fleet.attach(self.machine, link)
        self.answer({"link_id": link_id})


class LinkHandler(_JoinedHandler):
    """Carries one call-home link's bytes, in both directions."""

    _polled: CallHomeLink | None = None

    async def post(self, link_id: str, action: str) -> None:
        current_id, link = self.service.call_home_links.get(self.machine.id, (None, None))
        if link is None or link_id != current_id:
            raise NotFoundError("This link has ended. Open a new one.")
        offset = self.read_number("offset", 0, 1 << 62) or 0
        self.set_header("Content-Type", "application/octet-stream")
        if action == "up":
            await link.accept_upload(offset, self.request.body)
        elif action == "down":
            self._polled = link
            self.write(await link.poll(offset))
        elif action == "close":
            link.close()
        else:
            raise NotFoundError(f"A link has no route {action!r}.")

    def on_connection_close(self) -> None:
        # The quickest sign that the runner has gone.
        if self._polled:
            self._polled.close()
