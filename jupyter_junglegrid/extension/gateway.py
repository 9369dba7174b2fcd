"""Sends requests on to the orchestrator, starting it when it is not there."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Mapping

import httpx

from ..client import launcher
from ..client.transport import find_or_start
from ..home import Address, Home
from ..model.errors import InvalidRequestError, UnreachableError


class Gateway:
    def __init__(self) -> None:
        self._home = Home()

    @functools.cached_property
    def _http(self) -> httpx.AsyncClient:
        # No proxy may see the token, and each live stream holds a connection of its own.
        limits = httpx.Limits(max_connections=None)
        return httpx.AsyncClient(trust_env=False, timeout=90, limits=limits)

    async def locate(self, *, may_start: bool) -> Address:
        if remote := launcher.remote_address():
            return remote
        if may_start:
            return await asyncio.to_thread(find_or_start, self._home)
        if address := launcher.running_address(self._home):
            return address
        raise UnreachableError("No orchestrator is running.")

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterator[bytes],
        *,
        token: str | None,
        may_start: bool,
    ) -> httpx.Response:
        """Return the answer, unread. A ``token`` of None means the owner's, and "" none at all."""
        deadline = time.monotonic() + launcher.START_TIMEOUT_S
        while True:
            try:
                address = await self.locate(may_start=may_start)
                bearer = address.token if token is None else token
                signed = {**headers, "Authorization": f"Bearer {bearer}"} if bearer else headers
                encoded = httpx.Headers(signed, encoding="latin-1")
                request = self._http.build_request(
                    method, address.url + path, headers=encoded, content=body
                )
                return await self._http.send(request, stream=True)
            except httpx.InvalidURL as error:
                raise InvalidRequestError(f"Percent-encode the request's URL: {error}") from None
            except (httpx.TransportError, OSError) as error:
                # Only a request that never left is safe to send again.
                was_not_sent = isinstance(error, httpx.ConnectError | OSError)
                if not was_not_sent or time.monotonic() > deadline:
                    raise UnreachableError(f"The orchestrator did not answer: {error}.") from None
                await asyncio.sleep(0.05)

    async def close(self) -> None:
        if "_http" in vars(self):
            await self._http.aclose()
