"""Another Jupyter server: finds its API, keeps one kernel of ours there, and explains refusals."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import ssl
import urllib.request
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import msgspec
from msgspec import Struct
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from ..model.access import Access, guess_base_urls
from ..settings.values import is_loopback
from .base import LinkError
from .kernel import KernelLink

T = TypeVar("T")

_TIMEOUT = httpx.Timeout(45, connect=10)
_UPGRADE_TIMEOUT_S = 30
_MAX_ANSWER_BYTES = 10 << 20
_OTHER_ROUTES = "Install jupyter_junglegrid in that Jupyter and work there, or use `runner invite`."
_ADD_AGAIN = "If it was launched anew, copy its new address and add it under the same name."
# By server and label. Trying the last kernel first spares a reconnect two round trips.
_last_kernels: dict[tuple[str, str], str] = {}


class _Kernel(Struct):
    id: str


class _Session(Struct):
    id: str
    path: str | None = None
    kernel: _Kernel | None = None


class _Language(Struct):
    language: str = ""


class _KernelSpec(Struct):
    spec: _Language


class _KernelSpecs(Struct):
    default: str | None
    kernelspecs: dict[str, _KernelSpec]


class _ConnectOnce(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow none, so that the token goes nowhere else."""
        return exc


class JupyterServer:
    """A client of one Jupyter server's REST API."""

    def __init__(self, access: Access) -> None:
        self.url = access.url
        self._access = access
        self._proxy = _find_proxy(access)
        self._tls = _make_tls(access) if access.url.startswith("https:") else None
        # A server with no token at all asks instead that a cookie and a header agree.
        xsrf = secrets.token_hex(16)
        self._headers = (
            {"Authorization": f"token {access.token}"}
            if access.token
            else {"Cookie": f"_xsrf={xsrf}", "X-XSRFToken": xsrf}
        )
        self._http = httpx.AsyncClient(
            headers=self._headers,
            proxy=self._proxy,
            verify=self._tls or False,  # Plain HTTP is spared the loading of certificates.
            timeout=_TIMEOUT,
            trust_env=False,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def locate(self) -> None:
        """Move ``url`` from a page that was pasted to the server's root."""
        refusals = []
        for guess in guess_base_urls(self.url):
            self.url = guess
            try:
                return await self.verify()
            except LinkError as error:
                if error.code.startswith("TOKEN") or error.code == "NO_ANSWER":
                    raise
                refusals.append(error)
        raise refusals[0]

    async def verify(self) -> None:
        await self._call("GET", "sessions", list[_Session])

    async def open_link(self, label: str, arguments: Sequence[str]) -> KernelLink:
        """Run Python with these arguments from the kernel of that label, started if need be."""
        link = None
        if kernel_id := _last_kernels.pop((self.url, label), None):
            with contextlib.suppress(LinkError):
                link = await self._open_link(kernel_id, arguments)
        if link is None or kernel_id is None:
            kernel_id = await self._find_or_start_kernel(label)
            link = await self._open_link(kernel_id, arguments)
        _last_kernels[self.url, label] = kernel_id
        return link

    async def _open_link(self, kernel_id: str, arguments: Sequence[str]) -> KernelLink:
        link_id = secrets.token_hex(16)
        opening = asyncio.create_task(self._open_socket(kernel_id, link_id))
        try:
            # The server waits a minute for a kernel that it is shutting down itself.
            while not (await asyncio.wait([opening], timeout=1))[0]:
                await self._require_kernel(kernel_id)
            socket = opening.result()
        finally:
            opening.cancel()
        link = KernelLink(socket, link_id, lambda: _is_kernel_gone(self._access, kernel_id))
        await link.start(self._access.python, arguments)
        return link

    async def list_kernel_ids(self) -> list[str]:
        return [kernel.id for kernel in await self._call("GET", "kernels", list[_Kernel])]

    async def stop_kernel(self, label: str) -> None:
        for session in await self._list_sessions(label):
            await self._delete(session)

    async def _open_socket(self, kernel_id: str, link_id: str) -> ClientConnection:
        path = f"api/kernels/{quote(kernel_id, safe='')}/channels?session_id={link_id}"
        try:
            return await _ConnectOnce(
                f"ws{str(httpx.URL(self.url)).removeprefix('http')}{path}",
                additional_headers=self._headers,
                proxy=self._proxy,
                ssl=self._tls,
                open_timeout=_UPGRADE_TIMEOUT_S,
                max_size=_MAX_ANSWER_BYTES,
                compression=None,
                ping_interval=None,  # The protocol above has its own.
            )
        except (WebSocketException, OSError) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else None
            # Unless the kernel or the server has just gone, it is websockets that cannot pass.
            await self._require_kernel(kernel_id)
            raise LinkError(
                f"{self.url} answers, but websockets to it are blocked "
                f"({f'HTTP status {status}' if status else str(error) or 'no answer'}).",
                f"Each proxy must pass the Upgrade header; try another network. {_OTHER_ROUTES}",
                code="WEBSOCKETS_BLOCKED",
            ) from None

    async def _require_kernel(self, kernel_id: str) -> None:
        if kernel_id not in await self.list_kernel_ids():
            raise LinkError(f"{self.url} shut our kernel down.", "Try again.")

    async def _find_or_start_kernel(self, label: str) -> str:
        # By a session's name, a kernel is found again even if the answer that gave its id was lost.
        sessions = await self._list_sessions(label)
        for extra in sessions[1:]:
            await self._delete(extra)
        session = sessions[0] if sessions else await self._start_session(label)
        if session.kernel is None:
            raise LinkError(f"{self.url} started no kernel.", "Check that a notebook runs there.")
        return session.kernel.id

    async def _start_session(self, label: str) -> _Session:
        offered = await self._call("GET", "kernelspecs", _KernelSpecs)
        names = [n for n, s in offered.kernelspecs.items() if s.spec.language.lower() == "python"]
        if not names:
            raise LinkError(
                f"{self.url} has no Python kernel.", "Install ipykernel there.", code="NO_RUNNER"
            )
        kernel = {"name": offered.default if offered.default in names else names[0]}
        body = {"path": label, "name": label, "type": "junglegrid", "kernel": kernel}
        return await self._call("POST", "sessions", _Session, body)

    async def _list_sessions(self, label: str) -> list[_Session]:
        return [s for s in await self._call("GET", "sessions", list[_Session]) if s.path == label]

    async def _delete(self, session: _Session) -> None:
        await self._call("DELETE", f"sessions/{quote(session.id, safe='')}", type(None))

    async def _call(self, method: str, route: str, shape: type[T], body: Any = None) -> T:
        content = bytearray()
        try:
            async with self._http.stream(method, f"{self.url}api/{route}", json=body) as response:
                async for piece in response.aiter_bytes():
                    content += piece
                    if len(content) > _MAX_ANSWER_BYTES:
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            raise LinkError(
                f"Cannot reach {self.url}: {str(error).rstrip('.') or 'no answer'}.",
                "If you trust it, name its certificate in SSL_CERT_FILE and add it again."
                if is_untrusted
                else f"Check that it is up and that this computer is online. {_ADD_AGAIN}",
            ) from None
        if response.is_success:
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                return msgspec.json.decode(content or b"null", type=shape)
        raise self._explain(response)

    def _explain(self, response: httpx.Response) -> LinkError:
        status, url = response.status_code, self.url
        is_page = "html" in response.headers.get("Content-Type", "")
        is_refused = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        moved_to = response.headers.get("Location", "")
        if is_refused and not self._access.token:
            fix = "`jupyter server list` there prints it; JupyterHub makes one at /hub/token."
            return LinkError(f"{url} needs a token.", fix, code="TOKEN_NEEDED")
        if is_refused and not is_page:
            return LinkError(
                f"{url} refuses the token: it is wrong or has expired.",
                "Copy the server's current address and token, and add it under the same name.",
                code="TOKEN_REFUSED",
            )
        if moved_to == str(response.url).replace("http:", "https:", 1):
            return LinkError(f"{url} is served over HTTPS.", "Write https://.", code="MOVED")
        # A hub answers for a stopped server by sending us to its own page about it.
        is_stopped = status == HTTPStatus.FAILED_DEPENDENCY or "/hub/user/" in moved_to
        if is_stopped or status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            message = f"There is no Jupyter server at {url} (HTTP status {status})."
            return LinkError(message, f"Check that it is running. {_ADD_AGAIN}", code="GONE")
        if is_refused or response.is_redirect or (response.is_success and is_page):
            return LinkError(
                f"{url} answers with a login page in place of Jupyter's API.",
                f"A gateway there admits only browsers. {_OTHER_ROUTES}",
                code="LOGIN_PAGE",
            )
        return LinkError(
            f"{url} does not answer as Jupyter does (HTTP status {status}).",
            f"Check that a notebook runs there. {_ADD_AGAIN}",
            code="BAD_ANSWER",
        )


async def _is_kernel_gone(access: Access, kernel_id: str) -> bool:
    try:
        async with contextlib.aclosing(JupyterServer(access)) as server:
            return kernel_id not in await server.list_kernel_ids()
    except LinkError as error:
        return error.code == "GONE"  # A link that is merely slow keeps its chance.


def _find_proxy(access: Access) -> str | None:
    proxies = {name.lower().removesuffix("_proxy"): v for name, v in access.environment.items()}
    url = urlsplit(access.url)
    is_bypassed = urllib.request.proxy_bypass_environment(url.netloc, proxies)  # type: ignore[attr-defined]
    if is_loopback(access.url) or is_bypassed or not (address := proxies.get(url.scheme)):
        return None
    address = address if "://" in address else f"http://{address}"
    if not address.startswith(("http://", "https://")):
        raise LinkError(f"{url.scheme}_proxy is no HTTP proxy.", "Unset it, or set no_proxy.")
    return address


def _make_tls(access: Access) -> ssl.SSLContext:
    file, folder = map(access.environment.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    if not (file or folder):
        return httpx.create_ssl_context(trust_env=False)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise LinkError(f"Cannot read SSL_CERT_FILE: {error}.", "Mend or unset it.") from None
