"""Applies Jupyter's authentication, then streams a request to the orchestrator and back."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator
from typing import Any

import httpx
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import allow_unauthenticated
from jupyter_server.base.handlers import APIHandler
from tornado.iostream import StreamClosedError

from ..errors import (
    ForbiddenError,
    JungleGridError,
    NotFoundError,
    UnreachableError,
    error_from_json,
)
from ..model.request import MAX_BODY_BYTES
from ..model.security import tokens
from ..model.uploads import check_upload_size
from ..serving.addresses import BASE_URL_HEADER, SIGNED_PATH, reached_at
from ..serving.bodies import StreamedBodyHandler, body_too_large, declared_size
from ..settings import clean_value, parse_base_url
from ..settings.header import SETTINGS_HEADER
from .gateway import Gateway
from .upload import UploadPipe

_REQUEST_HEADERS = ("Accept", "Content-Type", "Idempotency-Key", "Last-Event-ID")
_ANSWER_HEADERS = (
    "Allow",
    "Cache-Control",
    "Content-Disposition",
    "Content-Length",
    "Content-Type",
    "ETag",
    "X-Accel-Buffering",
)


class GatewayHandler(StreamedBodyHandler, APIHandler):
    """Forwards any route of the orchestrator for a user who is logged in to Jupyter."""

    auth_resource = "junglegrid"

    def initialize(self, gateway: Gateway, **_: Any) -> None:
        self._gateway = gateway
        self._body = bytearray()
        self._upload: UploadPipe | None = None
        self._relaying: asyncio.Task[None] | None = None
        self._door = f"{self.base_url}junglegrid"
        self._path = self.request.path.removeprefix(self._door)
        # What the orchestrator is left to judge: a token of ours, such as a runner's or an API
        # key, or no token at all where a signature stands in. None if Jupyter decides.
        self._own_token: str | None = None
        bearer = tokens.read_bearer(self.request.headers.get("Authorization", ""))
        if SIGNED_PATH.fullmatch(self._path):
            self._own_token = ""
        elif bearer.startswith(tokens.PREFIX):
            self._own_token = bearer

    def check_xsrf_cookie(self) -> None:
        # A page on another site can neither set the Authorization header nor sign a URL.
        if self._own_token is None:
            super().check_xsrf_cookie()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self.on_finish()
        if self._relaying:
            self._relaying.cancel()

    def on_finish(self) -> None:
        if self._upload:
            self._upload.answer.cancel()

    async def prepare(self) -> None:  # type: ignore[override]
        self.lift_body_limit()
        await super().prepare()
        try:
            await self._authorize()
            if {".", ".."} & set(self._path.split("/")):
                raise NotFoundError("There is no such route. Leave '.' and '..' out of the path.")
            if self._own_token == "" and self.request.method == "PUT":
                await self._begin_upload()
            elif declared_size(self.request) > MAX_BODY_BYTES:
                raise body_too_large()
        except JungleGridError as error:
            self.refuse(error)

    async def receive(self, piece: bytes) -> None:
        if self._upload is None:
            self._body += piece
            if len(self._body) > MAX_BODY_BYTES:
                raise body_too_large()
            return
        await self._upload.write(piece)
        if self._upload.answer.done() and not self._upload.answer.cancelled():
            await _read_json(self._upload.answer.result())  # An early answer is a refusal.

    @allow_unauthenticated  # _authorize decides instead.
    async def get(self) -> None:
        if self.is_refused:
            return
        try:
            self._relaying = asyncio.create_task(self._relay())
            with contextlib.suppress(asyncio.CancelledError, StreamClosedError):
                await self._relaying
        except JungleGridError as error:
            self.set_status(error.http_status)
            await self.finish(error.to_json())

    post = put = delete = get

    async def _authorize(self) -> None:
        # A browser asks with OPTIONS before it sends any credentials, and Jupyter answers that.
        if self._own_token is not None or self.request.method == "OPTIONS":
            return
        # Submitting a job runs code, so anything but reading needs the right to execute.
        action = "read" if self.request.method == "GET" else "execute"
        user = self.current_user
        if user is None:
            raise ForbiddenError("Log in to this Jupyter server, or send its token or an API key.")
        if not await ensure_async(
            self.authorizer.is_authorized(self, user, action, self.auth_resource)
        ):
            raise ForbiddenError(f"This Jupyter server does not let you {action} jobs.")

    async def _begin_upload(self) -> None:
        # httpx reads no answer until it has sent everything, so ask first whether to send at all.
        max_bytes = (await _read_json(await self._send("GET", b"")))["max_size_bytes"]
        check_upload_size(declared_size(self.request), max_bytes)
        self._upload = UploadPipe(functools.partial(self._send, "PUT"), max_bytes)

    async def _send(self, method: str, body: bytes | AsyncIterator[bytes]) -> httpx.Response:
        request = self.request
        names = (*_REQUEST_HEADERS, "Content-Length") if self._upload else _REQUEST_HEADERS
        headers = {name: request.headers[name] for name in names if name in request.headers}
        headers[SETTINGS_HEADER] = request.headers.get(SETTINGS_HEADER, "{}")
        headers[BASE_URL_HEADER] = reached_at(request, self._door)
        # Apart from the settings too, since the orchestrator ignores those for an API key.
        # A mistake in it is reported where it is used, and must not cut runners off.
        if public_url := clean_value(os.environ.get("ORCH_BASE_URL", "")):
            with contextlib.suppress(JungleGridError):
                headers[BASE_URL_HEADER] = parse_base_url(public_url, "ORCH_BASE_URL")
        return await self._gateway.send(
            method,
            str(request.uri).removeprefix(self._door),
            headers,
            body,
            token=self._own_token,
            # Runners call without rest, and would undo `junglegrid stop`.
            may_start=not (self._own_token or "").startswith(tokens.RUNNER_PREFIX),
        )

    async def _relay(self) -> None:
        if self._upload:
            await self._upload.write(None)
            answer = await self._upload.answer
        else:
            answer = await self._send(str(self.request.method), bytes(self._body))
        async with contextlib.aclosing(answer):
            self.set_status(answer.status_code)
            for name in _ANSWER_HEADERS:
                if name in answer.headers:
                    self.set_header(name, answer.headers[name])
            stream = self.request.connection.stream  # type: ignore[union-attr]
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


async def _read_json(answer: httpx.Response) -> Any:
    """Return what an answer holds, or raise the error that it describes."""
    async with contextlib.aclosing(answer):
        try:
            await answer.aread()
            body = answer.json()
        except (httpx.TransportError, ValueError):
            raise UnreachableError("The orchestrator's answer broke off. Try again.") from None
    if not answer.is_success:
        raise error_from_json(answer.status_code, body)
    return body
