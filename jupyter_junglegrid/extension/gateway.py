"""Sends requests on to the orchestrator, starting it when it is not there."""

from __future__ import annotations

import asyncio
import functools
import os
import time
from collections.abc import AsyncIterator, Mapping

import httpx

from ..client import launcher
from ..client.transport import find_or_start
from ..errors import InvalidRequestError, UnreachableError
from ..home import Address, Home
from ..model.security.tokens import may_give_settings
from ..settings.header import (
    SETTINGS_HEADER,
    Names,
    decode_settings,
    encode_settings,
    guess_names,
    pick_settings,
)


class Gateway:
    """Adds the token, and the settings in Jupyter's own environment."""

    def __init__(self) -> None:
        self._home = Home()
        self._setting_names: dict[Address, Names] = {}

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
                if self._http.is_closed:
                    raise UnreachableError("This Jupyter server is shutting down.")
                bearer = address.token if token is None else token
                signed = {**headers, "Authorization": f"Bearer {bearer}"} if bearer else {**headers}
                own_settings = signed.pop(SETTINGS_HEADER, "{}")
                if bearer and may_give_settings(bearer):
                    names = await self._learn_names(address)
                    settings = pick_settings(os.environ, names) | decode_settings(
                        own_settings, names
                    )
                    signed[SETTINGS_HEADER] = encode_settings(settings, names)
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

    async def _learn_names(self, address: Address) -> Names:
        if address not in self._setting_names:
            headers = {"Authorization": f"Bearer {address.token}"}
            try:
                answer = await self._http.get(f"{address.url}/v1/settings/names", headers=headers)
            except httpx.TransportError as error:
                raise OSError(error) from None  # The request itself has not left.
            if not answer.is_success:
                return guess_names(os.environ)
            self._setting_names[address] = answer.json()["variables"]
        return self._setting_names[address]

    async def close(self) -> None:
        if "_http" in vars(self):
            await self._http.aclose()
