"""Makes one attempt at a callback."""

from __future__ import annotations

import asyncio
import functools
import ssl
from ipaddress import ip_address

import httpx

from ..._version import __version__
from ...model.security.callbacks import Callback, address_problem
from .. import outbound

_TIMEOUT_S = 20.0


async def send(callback: Callback, body: bytes) -> str | None:
    """Return what went wrong, if anything did. It never holds the URL's path or the token."""
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            return await _send(httpx.URL(callback.callback_url), callback.callback_auth_token, body)
    except TimeoutError:
        return f"there was no answer in {_TIMEOUT_S:g} s"
    except (httpx.TransportError, httpx.InvalidURL, OSError, ValueError) as error:
        return f"it could not be sent ({str(error)[:200] or type(error).__name__})"


async def _send(url: httpx.URL, token: str | None, body: bytes) -> str | None:
    host = url.raw_host.decode()
    addresses = await outbound.resolve(host)
    for address in addresses:
        if problem := address_problem(ip_address(address), url.scheme):
            return f"{host} is at {address}, and a callback {problem}"
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"jupyter_junglegrid/{__version__}",
    }
    if token:
        headers["Authorization"] = f"Bearer {token}"
    request = httpx.Request("POST", url, headers=headers, content=body)
    async with _open_transport() as transport:
        answer = await outbound.send_pinned(transport, request, addresses)
        await answer.aclose()
    return None if answer.is_success else f"the answer was HTTP {answer.status_code}"


def _open_transport() -> httpx.AsyncBaseTransport:
    return httpx.AsyncHTTPTransport(verify=_tls_context())


@functools.cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
