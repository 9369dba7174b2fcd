"""One context's way to its API server. The only module that needs the ``kubernetes`` extra.

Objects stay plain JSON: the library's models would cost more to build than we read of them.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from ...links.pod_exec import PROTOCOLS, PodExecLink
from ..base import NotYetError
from .errors import RENEW, ApiError, explain_refusal
from .kubeconfig import Entry, KubeconfigError, Place, read_kubeconfig, version_of

T = TypeVar("T")

_ANSWER_S = 20
_LOGIN_S = 60
_WATCH_S = 60
_MAX_CALLS_AT_ONCE = 16
_NAME = "ours"


@dataclass(eq=False, repr=False)
class Api:
    """Calls, watches and ``exec`` with one context's credentials."""

    place: Place
    _scratch: Path

    def __post_init__(self) -> None:
        self._login: tuple[Entry, Entry, tuple[int, ...]] | None = None
        self._is_refused = False
        self._turn = asyncio.Lock()
        self._calls = asyncio.Semaphore(_MAX_CALLS_AT_ONCE)
        self._headers: dict[str, str] = {}
        self._options: dict[str, Any] = {}
        # By their certificates. An old one stays open for the links that it carries.
        self._sessions: dict[tuple[object, ...], aiohttp.ClientSession] = {}
        self._session: aiohttp.ClientSession

    async def call(self, method: str, path: str, body: object = None, **query: str) -> Entry:
        async def attempt() -> Entry:
            async with asyncio.timeout(_ANSWER_S):
                async with await self._request(method, path, body, query) as answer:
                    return dict(json.loads(await answer.read()))

        async with self._calls:
            return await self._logged_in(attempt)

    async def find(self, path: str) -> Entry | None:
        return await self.call_if_there("GET", path)

    async def call_if_there(self, method: str, path: str, **query: str) -> Entry | None:
        """Return None if there is nothing at the path."""
        try:
            return await self.call(method, path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def watch(self, path: str, **query: str) -> AsyncIterator[Entry]:
        """Yield changes for about a minute."""
        query |= {"watch": "true", "timeoutSeconds": str(_WATCH_S)}
        with self._translating():
            async with await self._logged_in(lambda: self._request("GET", path, None, query)) as r:
                async for line in r.content:
                    yield json.loads(line)

    async def execute(self, pod: str, container: str, command: list[str]) -> PodExecLink:
        path = f"/api/v1/namespaces/{self.place.namespace}/pods/{pod}/exec"
        query = [("container", container), *(("command", word) for word in command)]
        query += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]

        async def attempt() -> PodExecLink:
            try:
                async with asyncio.timeout(_ANSWER_S):
                    socket = await self._session.ws_connect(
                        self.place.server + path,
                        params=query,
                        protocols=PROTOCOLS,
                        headers=self._headers,
                        **self._options,
                    )
            except aiohttp.WSServerHandshakeError as error:
                raise self._refusal(error.status, f"no command may be run in {pod}") from None
            return PodExecLink(socket)

        return await self._logged_in(attempt)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _request(
        self, method: str, path: str, body: object, query: dict[str, str]
    ) -> aiohttp.ClientResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        answer = await self._session.request(
            method,
            self.place.server + path,
            params=query,
            data=None if body is None else json.dumps(body, default=str),
            allow_redirects=False,
            # A watch that says nothing for longer has been cut without a word.
            timeout=aiohttp.ClientTimeout(connect=_ANSWER_S, sock_read=_WATCH_S + _ANSWER_S),
            headers={**self._headers, "Content-Type": kind},
            **self._options,
        )
        if answer.status < 300:
            return answer
        async with answer:
            words = (await answer.read()).decode(errors="replace")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            words = str(json.loads(words)["message"])
        raise self._refusal(answer.status, words.strip()[:600])

    def _refusal(self, status: int, words: str) -> Exception:
        if status == 429 or status >= 500:
            return NotYetError(f"Kubernetes answered {status}: {words}", retry_after_s=1)
        return explain_refusal(self.place, status, words)

    async def _logged_in(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make the attempt; if the credentials are refused, again with fresh ones."""
        with self._translating():
            await self._log_in()
            try:
                return await attempt()
            except ApiError as error:
                if error.status != 401:
                    raise
            self._is_refused = True
            await self._log_in()
            return await attempt()

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        server = self.place.server
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            cause = f"{server} is not to be trusted: {error.certificate_error}"
            raise NotYetError(f"{cause}. Get the kubeconfig again") from None
        except NotYetError:
            raise
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "no answer"
            raise NotYetError(f"Cannot reach {server}: {cause}") from None
        except (ValueError, TypeError):
            raise NotYetError(f"{server} does not answer as Kubernetes does") from None

    async def _log_in(self) -> None:
        async with self._turn:
            cluster, user = self._read_entries()
            login = (cluster, user, version_of(user.get("tokenFile", "")))
            if login == self._login and not self._is_refused:
                return
            try:
                async with asyncio.timeout(_LOGIN_S):
                    self._adopt(await self._load(cluster, user))
            except Exception as error:  # A credential plug-in can fail in any way.
                cause = getattr(error, "reason", None) if isinstance(error, ssl.SSLError) else error
                message = f"Cannot log in to {self.place.context}: {str(cause) or 'no answer'}"
                raise ApiError(401, message[:600], RENEW) from None
            self._login, self._is_refused = login, False

    def _read_entries(self) -> tuple[Entry, Entry]:
        place = self.place
        try:
            cluster, user = read_kubeconfig(place.files).entries_of(place.context)
            if cluster["server"].rstrip("/") != place.server:
                raise KubeconfigError(
                    f"The context {place.context!r} no longer leads to {place.server}.",
                    "Put its kubeconfig back.",
                )
        except KubeconfigError:
            if self._login is None:
                raise
            return self._login[:2]  # Our pods are still where they were.
        return cluster, user

    async def _load(self, cluster: Entry, user: Entry) -> Configuration:
        if token := user.get("auth-provider", {}).get("config", {}).get("id-token"):
            user = {"token": token}  # Spending its refresh token would lock kubectl out.
        config = {
            "current-context": _NAME,
            "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME}}],
            "clusters": [{"name": _NAME, "cluster": cluster}],
            "users": [{"name": _NAME, "user": user}],
        }
        configuration = Configuration()
        loader = KubeConfigLoader(config, temp_file_path=str(self._scratch))
        await loader.load_and_set(configuration)
        return configuration

    def _adopt(self, configuration: Configuration) -> None:
        # Like kubectl, accept the certificates of older clusters, and as many links as pods.
        configuration.disable_strict_ssl_verification = True
        configuration.connection_pool_maxsize = 0
        files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
        key = (*files, *(version_of(path or "") for path in files), configuration.verify_ssl)
        if key not in self._sessions:
            self._sessions[key] = RESTClientObject(configuration).pool_manager
        self._session = self._sessions[key]
        token = configuration.api_key.get("BearerToken", "").strip()
        self._headers = {"User-Agent": "junglegrid"} | ({"Authorization": token} if token else {})
        self._options = {
            "proxy": configuration.proxy,
            "server_hostname": configuration.tls_server_name,
        }
