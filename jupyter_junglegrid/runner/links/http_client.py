"""HTTP(S) to the orchestrator: one kept-alive connection, through a proxy where one is set."""

from __future__ import annotations

import base64
import http.client
import json
import socket
import urllib.request
from urllib.parse import SplitResult, unquote, urlsplit

# Above the orchestrator's long poll, which is below the 30 s at which many proxies give up.
_TIMEOUT_S = 40


class RefusedError(Exception):
    """The request arrived somewhere and was turned down."""

    def __init__(self, status: int, body: bytes) -> None:
        try:
            error = json.loads(body)["error"]
            self.code, message = str(error["code"]), str(error["message"])
        except (ValueError, KeyError, TypeError):
            self.code, message = "", f"HTTP status {status}"
        super().__init__(message)


class OrchestratorClient:
    """Posts to the orchestrator with a machine's token."""

    def __init__(self, url: str, token: str, timeout_s: float = _TIMEOUT_S) -> None:
        self._url = urlsplit(url)
        self._prefix = self._url.path
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/octet-stream",
            "User-Agent": "junglegrid-runner",
        }
        proxy = _find_proxy(self._url)
        is_secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
        if proxy is None:
            self._connection = connect(self._url.netloc, timeout=timeout_s)
            return
        self._connection = connect(proxy.hostname or "", proxy.port or 80, timeout=timeout_s)
        if is_secure:
            self._connection.set_tunnel(self._url.netloc, headers=_proxy_headers(proxy))
        else:
            self._prefix = url
            self._headers.update(_proxy_headers(proxy))

    def post(self, route: str, body: bytes = b"") -> bytes:
        """Send a request that is safe to repeat, and return the answer's body."""
        was_open = self._connection.sock is not None
        try:
            self._connection.request("POST", f"{self._prefix}/v1/{route}", body, self._headers)
            response = self._connection.getresponse()
            answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            if was_open:  # The other end may just have dropped an idle connection.
                return self.post(route, body)
            raise ConnectionError(f"cannot reach {self._url.geturl()}: {error}") from error
        if response.status != http.HTTPStatus.OK:
            raise RefusedError(response.status, answer)
        return answer

    def close(self) -> None:
        self._connection.close()


def open_socket(address: str, timeout_s: float) -> socket.socket | None:
    """Return a connection that is yet to start TLS, or None where a proxy takes only requests."""
    url = urlsplit(address)
    proxy, is_secure = _find_proxy(url), url.scheme == "https"
    host, port = url.hostname or "", url.port or (443 if is_secure else 80)
    if proxy is None:
        connection = http.client.HTTPConnection(host, port, timeout_s)
    elif is_secure:
        connection = http.client.HTTPConnection(proxy.hostname or "", proxy.port or 80, timeout_s)
        connection.set_tunnel(host, port, _proxy_headers(proxy))
    else:
        return None
    try:
        connection.connect()
    except (OSError, http.client.HTTPException) as error:
        connection.close()
        raise ConnectionError(f"cannot reach {address}: {error}") from error
    return connection.sock


def _find_proxy(url: SplitResult) -> SplitResult | None:
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme)
    if not address or urllib.request.proxy_bypass(url.netloc):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    credentials = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}
