"""Applies Jupyter's authentication, then streams a request to the orchestrator and back."""

from __future__ import annotations

import asyncio
import contextlib
import os
from typing import Any

import httpx
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import allow_unauthenticated
from jupyter_server.base.handlers import APIHandler
from tornado.iostream import StreamClosedError

from ..model import tokens
from ..model.errors import ForbiddenError, JungleGridError
from ..model.settings import SETTINGS_HEADER, decode_settings, encode_settings, pick_settings
from .gateway import Gateway

_REQUEST_HEADERS = ("Accept", "Content-Type", "Idempotency-Key", "Last-Event-ID")
_ANSWER_HEADERS = ("Content-Type", "Content-Disposition", "Cache-Control", "X-Accel-Buffering")


class GatewayHandler(APIHandler):
    auth_resource = "junglegrid"

    def initialize(self, gateway: Gateway, **_: Any) -> None:
        self._gateway = gateway
        self._relaying: asyncio.Task[None] | None = None
        bearer = tokens.read_bearer(self.request.headers.get("Authorization", ""))
        # A token of ours, such as a runner's, is for the orchestrator to judge.
        self._own_token = bearer if bearer.startswith(tokens.PREFIX) else None

    def check_xsrf_cookie(self) -> None:
        # A page on another site cannot set the Authorization header.
        if not self._own_token:
            super().check_xsrf_cookie()

    def on_connection_close(self) -> None:
        if self._relaying:
            self._relaying.cancel()

    @allow_unauthenticated  # _authorize decides instead.
    async def get(self) -> None:
        try:
            await self._authorize()
            self._relaying = asyncio.create_task(self._relay())
            with contextlib.suppress(asyncio.CancelledError, StreamClosedError):
                await self._relaying
        except JungleGridError as error:
            self.set_status(error.http_status)
            await self.finish(error.to_json())

    post = delete = get

    async def _authorize(self) -> None:
        if self._own_token:
            return
        # Submitting a job runs code, so anything but reading needs the right to execute.
        action = "read" if self.request.method == "GET" else "execute"
        user = self.current_user
        if user is None:
            raise ForbiddenError("Log in to this Jupyter server, or send its token.")
        if not await ensure_async(
            self.authorizer.is_authorized(self, user, action, self.auth_resource)
        ):
            raise ForbiddenError(f"This Jupyter server does not let you {action} jobs.")

    async def _relay(self) -> None:
        request = self.request
        headers = {
            name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers
        }
        own_settings = decode_settings(request.headers.get(SETTINGS_HEADER, "{}"))
        headers[SETTINGS_HEADER] = encode_settings(pick_settings(os.environ) | own_settings)
        if self._own_token:
            headers["Authorization"] = f"Bearer {self._own_token}"
        answer = await self._gateway.send(
            str(request.method),
            str(request.uri).removeprefix(f"{self.base_url}junglegrid"),
            headers,
            request.body,
            # Runners call without rest, and would undo `junglegrid stop`.
            may_start=not (self._own_token or "").startswith(tokens.RUNNER_PREFIX),
        )
        async with contextlib.aclosing(answer):
            self.set_status(answer.status_code)
            for name in (*_ANSWER_HEADERS, "Content-Length"):
                if name in answer.headers:
                    self.set_header(name, answer.headers[name])
            stream = request.connection.stream  # type: ignore[union-attr]
            stream.set_nodelay(True)
            try:
                async for piece in answer.aiter_raw():
                    self.write(piece)
                    await self.flush()
            except httpx.TransportError:
                # Ending the answer politely would pass a cut-off one for whole.
                stream.close()
                return
        await self.finish(set_content_type=answer.headers.get("Content-Type", "application/json"))
