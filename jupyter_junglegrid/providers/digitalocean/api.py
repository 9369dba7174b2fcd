"""DigitalOcean's HTTP API: paging, rate limits, retries, and errors in words that help."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...errors import ProviderError
from ..base import NotYetError
from . import scopes

if TYPE_CHECKING:
    import httpx

_TRIES = 4
_LONGEST_PAUSE_S = 3.0
# No new try begins after this long, or an API that hangs would outlast our own clients' patience.
_SHORT_SPELL_S = 15.0
_MAX_PAGES = 200
# Polling stops this far from the hourly limit, so that deleting always has room.
_RESERVED_REQUESTS = 100
CONFIGURE_HINT = "Run `junglegrid configure digitalocean`"

# A JSON object of the API, as its specification describes it.
Resource = dict[str, Any]


class ApiError(ProviderError):
    """A clear refusal: the request had no effect."""

    def __init__(self, status: int, text: str, needed_scopes: Sequence[str] = ()) -> None:
        self.status, self.text = status, text
        named = re.findall(r"permission ([a-z_]+:[a-z_]+)", text)
        suspects = (named or needed_scopes) if status == 403 else ()
        self.missing_scope = suspects[0] if len(suspects) == 1 else None
        if self.missing_scope:
            self.fix = f"Make a token that also has the scope {self.missing_scope}."
        elif suspects:
            self.fix = f"Make a token that has all of these scopes: {', '.join(suspects)}."
        elif status == 401:
            self.fix = f"The token is wrong, expired or for another host. {CONFIGURE_HINT}."
        elif status < 400:
            self.fix = "Set DIGITALOCEAN_API_URL to the API's present address."
        else:
            self.fix = ""
        super().__init__(f"DigitalOcean answered {status}: {text.rstrip('.')}. {self.fix}".strip())


class RateLimitedError(NotYetError):
    """Like a refusal, this had no effect; unlike one, it passes."""


class Api:
    """A client for one token at one address."""

    def __init__(self, url: str, token: str) -> None:
        import httpx  # noqa: PLC0415 - an orchestrator that rents nothing starts sooner without it

        self._http = httpx.AsyncClient(
            base_url=f"{url}/v2/",
            headers={"Authorization": f"Bearer {token}", "User-Agent": "jupyter_junglegrid"},
            timeout=httpx.Timeout(30, connect=10),
            # A followed redirect turns a DELETE into a GET, and plain HTTP is for loopback only.
            follow_redirects=False,
            trust_env=url.startswith("https:"),
        )
        self._transport_errors = (httpx.HTTPError, httpx.InvalidURL)
        self._blocked_until = 0.0
        self._scarce_until = 0.0

    @property
    def has_requests_to_spare(self) -> bool:
        return time.time() > self._scarce_until

    async def call(self, method: str, path: str, body: object = None, **query: Any) -> Resource:
        """Make a request that is safe to repeat, riding out a short spell of trouble."""
        deadline = time.monotonic() + _SHORT_SPELL_S
        for attempt in range(_TRIES - 1):
            try:
                return await self.call_once(method, path, body, **query)
            except NotYetError as error:
                if error.retry_after_s > _LONGEST_PAUSE_S or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(max(error.retry_after_s, 0.1 * 3**attempt))
        return await self.call_once(method, path, body, **query)

    async def call_once(
        self, method: str, path: str, body: object = None, **query: Any
    ) -> Resource:
        """Make one request. After any NotYetError but RateLimitedError, its effect is unknown."""
        if (wait_s := self._blocked_until - time.time()) > 0:
            raise RateLimitedError("DigitalOcean's rate limit is reached", wait_s)
        try:
            response = await self._http.request(method, path, json=body, params=query)
        except self._transport_errors as error:
            cause = str(error) or type(error).__name__
            raise NotYetError(f"DigitalOcean cannot be reached ({cause})") from None
        self._note_limits(response)
        status, answer = response.status_code, _read_answer(response)
        if status == 429:
            raise RateLimitedError(
                "DigitalOcean's rate limit is reached", self._blocked_until - time.time()
            )
        text = str(answer.get("message", "")) if answer else response.reason_phrase
        # A 4xx without the API's own body comes from something in between, and proves nothing.
        if status >= 500 or status == 408 or (answer is None and not 300 <= status < 400):
            raise NotYetError(f"DigitalOcean answered {status} ({text[:200].rstrip('.')})")
        if status >= 300:
            raise ApiError(status, text[:500], scopes.needed_by(method, path, body))
        return answer or {}

    async def find(self, path: str) -> Resource | None:
        return await self.call_if_there("GET", path)

    async def call_if_there(self, method: str, path: str) -> Resource | None:
        """Return None if there is nothing at the path."""
        try:
            return await self.call(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def delete_all(self, paths: Sequence[str]) -> bool:
        """Ask for each deletion, and tell whether all of them are gone yet."""
        for path in paths:
            await self.call_if_there("DELETE", path)
        return not any([await self.find(path) for path in paths])

    async def list_all(self, path: str, key: str, **query: Any) -> list[Resource]:
        found: list[Resource] = []
        for page in range(1, _MAX_PAGES):
            # By number rather than by the link, so that the token goes to no other host.
            answer = await self.call("GET", path, per_page=200, page=page, **query)
            found += answer.get(key) or []
            if not ((answer.get("links") or {}).get("pages") or {}).get("next"):
                break
        return found

    async def close(self) -> None:
        await self._http.aclose()

    def _note_limits(self, response: httpx.Response) -> None:
        def number(header: str) -> float | None:
            text = response.headers.get(header, "")
            return float(text) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text) else None

        now, remaining = time.time(), number("ratelimit-remaining")
        # The hourly limit is rolling, so some requests come back within a minute.
        reset_at = min(number("ratelimit-reset") or now, now + 60)
        self._scarce_until = (
            reset_at if remaining is not None and remaining < _RESERVED_REQUESTS else 0
        )
        if response.status_code == 429:
            retry_after_s = number("retry-after")
            if retry_after_s is not None:
                self._blocked_until = now + min(retry_after_s, 60)
            else:
                self._blocked_until = reset_at if remaining == 0 else now


def _read_answer(response: httpx.Response) -> Resource | None:
    if response.status_code == 204:
        return {}
    if response.is_success and response.url.path.endswith("/kubeconfig"):  # The one answer in YAML.
        return {"text": response.text} if "clusters" in response.text else None
    try:
        answer = response.json()
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None
