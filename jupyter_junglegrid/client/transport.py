"""HTTP to the orchestrator, which rides out its restarts.

This uses ``http.client`` rather than httpx, whose import and per-request costs would show in
``%load_ext`` and in every warm cell. It never uses a proxy, so no proxy sees the token.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from .._version import __version__
from ..home import Address, Home
from ..model.errors import JungleGridError, UnreachableError, error_from_json
from ..model.settings import SETTINGS_HEADER, encode_settings
from . import launcher

# What a request raises when the orchestrator dies or the network drops.
BREAKS = (OSError, http.client.HTTPException)
_SOCKET_TIMEOUT_S = 90.0
_REMOTE_PATIENCE_S = 3.0


class _Line(NamedTuple):
    connection: http.client.HTTPConnection
    address: Address


def route(*parts: str) -> str:
    """Join a route's parts, so that a user's text cannot change which route is called."""
    return "/".join(quote(part, safe="") for part in parts)


class Transport:
    def __init__(self, home: Home, remote: Address | None) -> None:
        self.home = home
        self.remote = remote
        self._idle: list[_Line] = []

    @property
    def is_warm(self) -> bool:
        """Whether a connection to an orchestrator on this computer is open and free."""
        return bool(self._idle) and not self.remote

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        with self.open(method, path, body, **options) as response:
            try:
                return json.loads(response.read())
            except (*BREAKS, ValueError) as error:
                raise self.unreachable(error) from None

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        patience_s: float | None = None,
        may_start: bool = True,
    ) -> Iterator[http.client.HTTPResponse]:
        """Send a request, again and again until it is answered or ``patience_s`` has passed."""
        if patience_s is None:
            patience_s = _REMOTE_PATIENCE_S if self.remote else launcher.START_TIMEOUT_S
        deadline, pause_s = time.monotonic() + patience_s, 0.02
        while True:
            was_idle = bool(self._idle)
            try:
                line = self._take_line(may_start=may_start)
                response = _send(line, method, path, body, headers or {})
                break
            except BREAKS as error:
                if was_idle:  # The other end had closed it, which says nothing of a new one.
                    continue
                if time.monotonic() >= deadline or isinstance(error, ssl.SSLCertVerificationError):
                    raise self.unreachable(error) from None
                time.sleep(pause_s := min(pause_s * 1.5, 1.0))
        try:
            if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
                raise _read_error(response)
            yield response
        finally:
            if response.isclosed() and not response.will_close:
                self._idle.append(line)
            else:
                response.close()
                line.connection.close()

    def unreachable(self, cause: Exception) -> UnreachableError:
        if self.remote:
            return UnreachableError(
                f"Cannot reach {self.remote.url}: {cause}. Check JUNGLEGRID_URL."
            )
        return UnreachableError(
            f"Cannot reach the orchestrator: {cause}. See {self.home.log_file}."
        )

    def close(self) -> None:
        while self._idle:
            self._idle.pop().connection.close()

    def _take_line(self, *, may_start: bool) -> _Line:
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        if self.remote:
            return _dial(self.remote)
        if not may_start:
            if address := launcher.running_address(self.home):
                return _dial(address)
            raise UnreachableError("No orchestrator is running.", code="NOT_RUNNING")
        return _dial(find_or_start(self.home))


def find_or_start(home: Home) -> Address:
    """Return the home's orchestrator, having an older one hand over to a new one first."""
    address = launcher.ensure_running(home)
    if not launcher.is_older(address.version, than=__version__):
        return address
    line = _dial(address)
    with contextlib.closing(line.connection):
        _send(line, "POST", "shutdown", {"hand_over": True}, {}).read()
    launcher.wait_until_stopped(home, address.pid)
    return launcher.ensure_running(home)


class _PlainConnection(http.client.HTTPConnection):
    """Sends a request's head and body in one write, so that the server wakes once."""

    _unsent = b""

    def send(self, data: Any) -> None:
        self._unsent += data

    def getresponse(self) -> http.client.HTTPResponse:
        unsent, self._unsent = self._unsent, b""
        super().send(unsent)
        return super().getresponse()


def _dial(address: Address) -> _Line:
    url = urlsplit(address.url)
    kind = http.client.HTTPSConnection if url.scheme == "https" else _PlainConnection
    return _Line(kind(url.netloc, timeout=_SOCKET_TIMEOUT_S), address)


def _send(
    line: _Line, method: str, path: str, body: object, headers: Mapping[str, str]
) -> http.client.HTTPResponse:
    if not isinstance(body, bytes):
        body = (
            b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        )
    try:
        line.connection.request(
            method,
            f"{urlsplit(line.address.url).path}/v1/{path}",
            body or None,
            {
                "Authorization": f"Bearer {line.address.token}",
                "Content-Type": "application/json",
                SETTINGS_HEADER: encode_settings(os.environ),
                **headers,
            },
        )
        response = line.connection.getresponse()
        if response.status in (502, 503, 504):
            raise ConnectionError(_read_error(response).message.rstrip("."))
    except BaseException:
        line.connection.close()
        raise
    return response


def _read_error(response: http.client.HTTPResponse) -> JungleGridError:
    try:
        body = json.loads(response.read())
    except (*BREAKS, ValueError):
        body = None
    return error_from_json(response.status, body)
