"""Asks an image's registry for its labels and variables. No layer is ever downloaded.

Whoever submits a job chooses the registry, and the registry chooses where its redirects and token
requests go. So every address is checked after it is resolved, and that very address is dialled.
"""

from __future__ import annotations

import asyncio
import hashlib
import ipaddress
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar
from urllib.request import parse_http_list, parse_keqv_list

import msgspec
from msgspec import Meta, Struct

from ...model.security.callbacks import is_off_limits
from ...screening.image_reference import DOCKER_HUB, ImageReference, parse_image
from .. import outbound
from ..tasks import Tasks

if TYPE_CHECKING:
    import httpx

MAX_DOCUMENT_BYTES = 1 << 20
MAX_CACHED_IMAGES = 64
MAX_REDIRECTS = 5
FACTS_LIFETIME_S = 600
PROBLEM_LIFETIME_S = 60
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json"
)

T = TypeVar("T")
Resolver = Callable[[str], Awaitable[list[str]]]


@dataclass(frozen=True)
class ImageFacts:
    """What a registry said of an image, or why it said nothing."""

    labels: Mapping[str, str] = field(default_factory=dict)
    # Each as NAME=value.
    env: tuple[str, ...] = ()
    # Why there are none, as a clause.
    problem: str | None = None


class _Platform(Struct):
    os: str = ""
    architecture: str = ""


class _Descriptor(Struct):
    digest: Annotated[str, Meta(pattern=r"^sha(256|512):[0-9a-f]+\Z")]
    platform: _Platform | None = None


class _Manifest(Struct):
    """An image's manifest, or an index of several."""

    config: _Descriptor | None = None
    manifests: list[_Descriptor] | None = None


class _Settings(Struct, rename="pascal"):
    labels: dict[str, str] | None = None
    env: list[str] | None = None


class _Config(Struct):
    config: _Settings | None = None


class _Grant(Struct):
    token: str = ""
    access_token: str = ""


class _Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class _Cached(NamedTuple):
    started_at: float
    lookup: asyncio.Task[ImageFacts]


class _RegistryError(Exception):
    pass


def is_forbidden_address(address: str) -> bool:
    """Tell whether an IP address is one that no registry has, and that may give out secrets."""
    return is_off_limits(ipaddress.ip_address(address))


class ImageInspector:
    """Looks images up, and remembers the answers for a while."""

    def __init__(
        self,
        *,
        timeout_s: float = 3,
        transport: httpx.AsyncBaseTransport | None = None,
        resolve: Resolver = outbound.resolve,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._timeout_s = timeout_s
        self._transport = transport
        self._resolve = resolve
        self._clock = clock
        self._cache: dict[ImageReference, _Cached] = {}
        self._lookups = Tasks()

    async def inspect(self, image: str) -> ImageFacts:
        """Return what the registry says of the image. Any failure is a `problem`."""
        if not (reference := parse_image(image)):
            return ImageFacts(problem="its name is not of the form [registry/]repository[:tag]")
        cached = self._cache.pop(reference, None)
        if not cached or self._is_stale(cached):
            cached = _Cached(self._clock(), self._lookups.spawn(self._look_up(reference)))
        self._cache[reference] = cached
        if len(self._cache) > MAX_CACHED_IMAGES:
            del self._cache[next(iter(self._cache))]
        # Other callers may share the look-up, so one who gives up must not cancel it.
        await asyncio.wait([cached.lookup])
        if cached.lookup.cancelled():
            return ImageFacts(problem="the orchestrator is stopping")
        return cached.lookup.result()

    async def close(self) -> None:
        self._cache.clear()
        await self._lookups.close()
        if self._transport:
            await self._transport.aclose()

    def _is_stale(self, cached: _Cached) -> bool:
        if not cached.lookup.done():
            return False
        has_failed = cached.lookup.cancelled() or cached.lookup.result().problem
        lifetime_s = PROBLEM_LIFETIME_S if has_failed else FACTS_LIFETIME_S
        return self._clock() - cached.started_at >= lifetime_s

    async def _look_up(self, image: ImageReference) -> ImageFacts:
        import httpx  # noqa: PLC0415 - slow to import, and most jobs name no image

        try:
            # Connections are pooled by address, and one verified for a name must not serve another.
            limits = httpx.Limits(max_keepalive_connections=0)
            self._transport = self._transport or httpx.AsyncHTTPTransport(limits=limits)
            async with asyncio.timeout(self._timeout_s):
                return await _Lookup(image, self._transport, self._resolve).run()
        except TimeoutError:
            problem = f"did not answer within {self._timeout_s:g} s"
        except _RegistryError as error:
            problem = str(error)
        except (httpx.HTTPError, OSError) as error:
            problem = f"could not be reached ({str(error)[:200] or type(error).__name__})"
        except (httpx.InvalidURL, msgspec.DecodeError, ValueError, OverflowError, RecursionError):
            problem = "gave an answer that is not a registry's"
        return ImageFacts(problem=f"{image.registry} {problem}")


class _Lookup:
    """One conversation with a registry."""

    def __init__(
        self, image: ImageReference, transport: httpx.AsyncBaseTransport, resolve: Resolver
    ) -> None:
        import httpx  # noqa: PLC0415

        host = "registry-1.docker.io" if image.registry == DOCKER_HUB else image.registry
        self._image = image
        self._transport = transport
        self._resolve = resolve
        self._base = httpx.URL(f"https://{host}/v2/{image.repository}/")
        self._is_local = _is_loopback(self._base.host)
        self._token = ""

    async def run(self) -> ImageFacts:
        manifest = await self._first_manifest()
        if manifest.manifests is not None:
            wanted = _Platform("linux", "amd64")
            entry = next((entry for entry in manifest.manifests if entry.platform == wanted), None)
            if not entry:
                raise _RegistryError("has no linux/amd64 build of the image")
            manifest = await self._document("manifests", entry.digest, _Manifest)
        if not manifest.config:
            raise _RegistryError("has a manifest for the image that names no config")
        config = await self._document("blobs", manifest.config.digest, _Config)
        settings = config.config or _Settings()
        return ImageFacts(settings.labels or {}, tuple(settings.env or ()))

    async def _first_manifest(self) -> _Manifest:
        import httpx  # noqa: PLC0415

        name = self._image.digest or self._image.tag
        try:
            return await self._document("manifests", name, _Manifest)
        except httpx.ConnectError:
            if not self._is_local:
                raise
        # As Docker does, for a registry on this computer alone.
        self._base = self._base.copy_with(scheme="http")
        return await self._document("manifests", name, _Manifest)

    async def _document(self, kind: str, name: str, shape: type[T]) -> T:
        url = self._base.join(f"{kind}/{name}")
        answer = await self._get(url)
        if answer.status == 401 and not self._token:
            self._token = await self._anonymous_token(answer.headers.get("www-authenticate", ""))
            answer = await self._get(url) if self._token else answer
        if answer.status in (401, 403):
            raise _RegistryError("wants a login for the image, which is private or does not exist")
        if answer.status == 404:
            raise _RegistryError("has no such image")
        if answer.status != 200:
            raise _RegistryError(f"answered with HTTP status {answer.status}")
        algorithm, _, digest = name.partition(":")
        if digest and hashlib.new(algorithm, answer.body).hexdigest() != digest:
            raise _RegistryError("sent a document that does not match its digest")
        return msgspec.json.decode(answer.body, type=shape)

    async def _anonymous_token(self, challenge: str) -> str:
        scheme, _, rest = challenge.partition(" ")
        fields = [item for item in parse_http_list(rest) if re.match(r"\w+=.", item)]
        offer = parse_keqv_list(fields)
        if scheme.lower() != "bearer" or "realm" not in offer:
            return ""
        query = {"service": offer["service"]} if "service" in offer else {}
        query["scope"] = f"repository:{self._image.repository}:pull"
        answer = await self._get(self._base.join(offer["realm"]).copy_merge_params(query))
        grant = msgspec.json.decode(answer.body, type=_Grant) if answer.status == 200 else _Grant()
        return grant.token or grant.access_token

    async def _get(self, url: httpx.URL) -> _Answer:
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._get_once(url)
            if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
                return answer
            url = url.join(answer.headers["location"])
        raise _RegistryError(f"redirected more than {MAX_REDIRECTS} times")

    async def _get_once(self, url: httpx.URL) -> _Answer:
        import httpx  # noqa: PLC0415

        headers = {"Accept": _MANIFEST_TYPES + ", application/json"}
        if self._token and (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc):
            headers["Authorization"] = f"Bearer {self._token}"
        request, addresses = httpx.Request("GET", url, headers=headers), await self._addresses(url)
        return await _read(await outbound.send_pinned(self._transport, request, addresses))

    async def _addresses(self, url: httpx.URL) -> list[str]:
        addresses = await self._resolve(url.host)
        if not addresses or any(map(is_forbidden_address, addresses)):
            raise _RegistryError("leads to a link-local or metadata address, which is never asked")
        if not self._is_local and any(map(_is_loopback, addresses)):
            raise _RegistryError("leads to this computer; name a local registry as localhost")
        if url.scheme != "https" and not (
            url.scheme == "http" and all(map(_is_loopback, addresses))
        ):
            raise _RegistryError("leads to an address that is not HTTPS")
        return addresses


async def _read(response: httpx.Response) -> _Answer:
    body = bytearray()
    # Compression was not asked for, and undoing it could exceed the limit in one step.
    response.headers.pop("content-encoding", None)
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_DOCUMENT_BYTES:
                raise _RegistryError(f"sent more than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    finally:
        await response.aclose()
    return _Answer(response.status_code, response.headers, bytes(body))


def _parse_address(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    ip = ipaddress.ip_address(address)
    return (ip.ipv4_mapped or ip) if isinstance(ip, ipaddress.IPv6Address) else ip


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or _parse_address(host).is_loopback
    except ValueError:
        return False
