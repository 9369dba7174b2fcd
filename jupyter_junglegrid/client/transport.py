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
from ..errors import JungleGridError, UnreachableError, error_from_json
from ..home import Address, Home
from ..model.security.tokens import may_give_settings
from ..settings.header import SETTINGS_HEADER, Names, encode_settings, guess_names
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
    return "/".join(quote(part, safe="", errors="replace") for part in parts)


class Transport:
    """Sends requests, and sends again only those that do no harm when they arrive twice."""

    def __init__(self, home: Home, remote: Address | None) -> None:
        self.home = home
        self.remote = remote
        self._idle: list[_Line] = []
        self._setting_names: dict[Address, Names | None] = {}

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
        is_repeatable: bool = False,
        patience_s: float | None = None,
        may_start: bool = True,
    ) -> Iterator[http.client.HTTPResponse]:
        """Try until there is an answer or ``patience_s`` has passed. A GET is always repeatable."""
        if patience_s is None:
            patience_s = _REMOTE_PATIENCE_S if self.remote else launcher.START_TIMEOUT_S
        deadline, pause_s = time.monotonic() + patience_s, 0.02
        is_repeatable = is_repeatable or method == "GET"
        while True:
            # An idle connection may be closed, which would look like a lost answer.
            was_idle, has_left = is_repeatable and bool(self._idle), False
            try:
                line = self._take_line(may_start=may_start, may_be_idle=is_repeatable)
                settings = self._encode_settings(line)
                if line.connection.sock is None:
                    line.connection.connect()
                has_left = True
                response = _send(line, method, path, body, {**settings, **(headers or {})})
                break
            except BREAKS as error:
                if has_left and not is_repeatable:
                    raise UnreachableError(
                        f"No answer came ({error}), so this may or may not have been done. "
                        "Check before you repeat it."
                    ) from None
                if was_idle:
                    continue
                if time.monotonic() >= deadline or isinstance(error, ssl.SSLCertVerificationError):
                    raise self.unreachable(error) from None
                time.sleep(pause_s := min(pause_s * 1.5, 1.0))
        try:
            if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
                raise _read_error(response)
            yield response
        finally:
            if (
                response.isclosed()
                and not response.will_close
                and (is_repeatable or not self._idle)
            ):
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

    def find_address(self, *, may_start: bool) -> Address:
        if self.remote or may_start:
            return self.remote or find_or_start(self.home)
        if address := launcher.running_address(self.home):
            return address
        raise UnreachableError("No orchestrator is running.", code="NOT_RUNNING")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().connection.close()

    def _encode_settings(self, line: _Line) -> dict[str, str]:
        if not may_give_settings(line.address.token):
            return {}
        if line.address not in self._setting_names:
            response = _send(line, "GET", "settings/names", None, {})
            content, names = response.read(), None
            with contextlib.suppress(ValueError, KeyError, TypeError):
                names = json.loads(content)["variables"]
            if names is None and response.status != http.HTTPStatus.NOT_FOUND:
                return {}  # The request itself will be refused, and say why.
            self._setting_names[line.address] = names
        names = self._setting_names[line.address] or guess_names(os.environ)
        return {SETTINGS_HEADER: encode_settings(os.environ, names)}

    def _take_line(self, *, may_start: bool, may_be_idle: bool) -> _Line:
        with contextlib.suppress(IndexError):
            if may_be_idle:
                return self._idle.pop()
        return _dial(self.find_address(may_start=may_start))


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
