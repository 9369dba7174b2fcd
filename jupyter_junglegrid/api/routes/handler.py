"""What all routes share: authentication, limits, and one shape for errors."""

from __future__ import annotations

import asyncio
import hmac
import logging
import re
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from types import TracebackType
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

import msgspec
from tornado import web

from ...errors import (
    ForbiddenError,
    InvalidRequestError,
    JungleGridError,
    NotFoundError,
    UnauthorizedError,
    UnreachableError,
)
from ...home import Address
from ...links.call_home import CallHomeLink
from ...model.documents import convert, parse_document
from ...model.job import Job
from ...model.security.caller import OWNER, Caller
from ...model.security.keys import ApiKey, Scope
from ...model.security.tokens import read_bearer
from ...model.sweep import Sweep
from ...orchestrator.jobs.callbacks import Callbacks
from ...orchestrator.jobs.uploads import Uploads
from ...orchestrator.orchestrator import Orchestrator
from ...orchestrator.state.damage import is_damage
from ...orchestrator.state.keys import Keys
from ...runner.disk import NO_ROOM
from ...serving.addresses import reached_at
from ...settings import Settings, parse_base_url
from ...settings.header import SETTINGS_HEADER, decode_settings
from .signatures import Signer

log = logging.getLogger(__name__)

MAX_IDEMPOTENCY_KEY_CHARS = 200

T = TypeVar("T")


@dataclass
class Service:
    """The long-lived objects that all requests share."""

    orchestrator: Orchestrator
    address: Address
    keys: Keys
    signer: Signer
    uploads: Uploads
    callbacks: Callbacks
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    last_active: float = field(default_factory=time.monotonic)
    # Each machine's newest call-home link, with its id.
    call_home_links: dict[str, tuple[str, CallHomeLink]] = field(default_factory=dict)
    must_restart: bool = False

    def restart(self) -> None:
        self.must_restart = True
        self.stopping.set()

    @property
    def is_idle(self) -> bool:
        return self.orchestrator.is_idle and not self.callbacks.has_pending


class Handler(web.RequestHandler):
    """Refuses all but the owner before any method runs, unless ``scopes`` admits API keys."""

    # The methods that a key may call, and the scope that each needs, if any.
    scopes: ClassVar[Mapping[str, Scope | None]] = {}
    key: ApiKey | None = None

    def initialize(self, service: Service, has_envelope: bool = False) -> None:
        self._has_envelope = has_envelope
        self.service = service
        self.orchestrator = service.orchestrator
        self.state = service.orchestrator.state

    @classmethod
    def methods(cls) -> list[str]:
        return [
            method
            for method in cls.SUPPORTED_METHODS
            if getattr(cls, method.lower()) is not getattr(web.RequestHandler, method.lower())
        ]

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")

    def compute_etag(self) -> None:
        """Skip hashing answers that are never cached."""

    def prepare(self) -> None:
        self.authenticate(read_bearer(self.request.headers.get("Authorization", "")))
        self.service.last_active = time.monotonic()
        self.orchestrator.look_at_clock()

    def authenticate(self, token: str) -> None:
        if hmac.compare_digest(token.encode(), self.service.address.token.encode()):
            return
        self.key = self.service.keys.with_token(token)
        if self.key is None:
            raise UnauthorizedError(
                "This route needs the header `Authorization: Bearer TOKEN`, with a key from "
                "`junglegrid key create` that is not revoked, or the token from "
                "orchestrator.json in JUNGLEGRID_HOME."
            )
        if not self.scopes:
            raise ForbiddenError("An API key opens only the jobs API. Use the owner's token.")
        if self.request.method not in self.scopes:
            raise web.HTTPError(HTTPStatus.METHOD_NOT_ALLOWED)
        self.require(self.scopes[self.request.method])

    def require(self, scope: Scope | None) -> None:
        if self.key and scope and not self.key.allows(scope):
            raise ForbiddenError(
                f"The key {self.key.name!r} lacks the scope {scope}. Ask for a key that has it."
            )

    @property
    def key_id(self) -> str | None:
        return self.key.id if self.key else None

    @property
    def caller(self) -> Caller:
        return self.key.caller if self.key else OWNER

    def find_job(self, reference: str) -> Job:
        return self.state.jobs.find(reference, self.key_id)

    def find_sweep(self, reference: str) -> Sweep:
        return self.orchestrator.sweeps.find(reference, self.key_id)

    def read_base_url(self) -> str:
        """Return what comes before ``/v1`` in a URL that the client is to call."""
        if public_url := self.read_settings().public_url:
            return parse_base_url(public_url, "ORCH_BASE_URL")
        return reached_at(self.request)

    def read_body(self, shape: type[T]) -> T:
        return convert(parse_document(self.request.body), shape)

    def read_settings(self) -> Settings:
        return self.orchestrator.resolver.resolve(self.read_client_variables())

    def read_client_variables(self) -> dict[str, str]:
        # Settings hold credentials and limits, which are the owner's to choose.
        header = "{}" if self.key else self.request.headers.get(SETTINGS_HEADER, "{}")
        return decode_settings(header, self.orchestrator.resolver.names)

    def read_idempotency_key(self) -> str | None:
        text = self.request.headers.get("Idempotency-Key", "")
        if len(text) > MAX_IDEMPOTENCY_KEY_CHARS:
            raise InvalidRequestError(
                f"`Idempotency-Key` is over {MAX_IDEMPOTENCY_KEY_CHARS} characters. Use a UUID."
            )
        # No header holds a newline, so no caller can spell another's.
        return f"{self.key_id}\n{text}" if text and self.key_id else text or None

    def read_page(self, default_limit: int) -> tuple[int, int | None]:
        """Return how many rows a list is asked for, and the number that they come before."""
        cursor = self.get_query_argument("cursor", "")
        if not re.fullmatch(r"[0-9]{0,18}", cursor):
            raise InvalidRequestError("`cursor` is not one of ours. Use the last `next_cursor`.")
        return self.read_number("limit", 1, 100) or default_limit, int(cursor) if cursor else None

    def read_number(self, name: str, lowest: int, highest: int) -> int | None:
        text = self.get_query_argument(name, "")
        if text and not (re.fullmatch(r"[0-9]{1,18}", text) and lowest <= int(text) <= highest):
            raise InvalidRequestError(
                f"`{name}` must be a whole number from {lowest} to {highest}."
            )
        return int(text) if text else None

    def read_choice(self, name: str, *choices: str) -> str | None:
        text = self.get_query_argument(name, "").lower()
        if text and text not in choices:
            raise InvalidRequestError(f"`{name}` must be one of: {', '.join(choices)}.")
        return text or None

    def read_flag(self, name: str) -> bool:
        return self.read_choice(name, "true", "false") == "true"

    def answer(self, body: object, status: int = 200) -> asyncio.Future[None]:
        self.set_status(status)
        self.set_header("Content-Type", "application/json")
        is_wrapped = self._has_envelope and status < HTTPStatus.BAD_REQUEST
        return self.finish(msgspec.json.encode({"ok": True, "data": body} if is_wrapped else body))

    def answer_page(
        self, name: str, rows: Sequence[tuple[int, T]], limit: int, show: Callable[[T], object]
    ) -> None:
        """Answer with numbered rows, of which one more than ``limit`` was asked of the store."""
        has_more = len(rows) > limit
        self.answer(
            {
                name: [show(row) for _, row in rows[:limit]],
                "limit": limit,
                "has_more": has_more,
                "next_cursor": str(rows[limit - 1][0]) if has_more else None,
            }
        )

    def start_stream(self, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        self.set_header("X-Accel-Buffering", "no")
        # Otherwise the kernel holds a small write back for up to 40 ms.
        self.request.connection.stream.set_nodelay(True)  # type: ignore[union-attr]

    def start_download(self, path: str, size_bytes: int) -> None:
        # Always a download: shown inline, a runner's HTML would run in Jupyter's origin.
        name = quote(path.rpartition("/")[2], errors="replace")
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{name}")
        self.set_header("Content-Length", size_bytes)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if is_damage(error):
            self.service.restart()
            message = "The store is damaged. The orchestrator restarts, to set it aside; try again."
            error = UnreachableError(message, code="DAMAGED_STORE")
        elif _is_disk_trouble(error):
            message = f"That could not be stored ({error}). Make room in JUNGLEGRID_HOME."
            error = JungleGridError(message, code="NO_SPACE")
            error.http_status = HTTPStatus.INSUFFICIENT_STORAGE
        if isinstance(error, JungleGridError):
            self.answer(error.to_json(), error.http_status)
            return
        reason = HTTPStatus(status_code).phrase
        hint = " See orchestrator.log in JUNGLEGRID_HOME." if status_code >= 500 else ""
        if status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = ", ".join(self.methods())
            self.set_header("Allow", allowed)
            hint = f" Use {allowed}." if allowed else ""
        elif isinstance(error, web.HTTPError) and status_code == HTTPStatus.BAD_REQUEST:
            hint = " Percent-encode the URL as UTF-8."
        code = reason.upper().replace(" ", "_")
        self.answer(JungleGridError(f"{reason}.{hint}", code=code).to_json(), status_code)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if _is_disk_trouble(value):
            log.warning("%s %s failed: %r", self.request.method, self.request.path, value)
        elif not isinstance(value, JungleGridError):
            super().log_exception(typ, value, tb)


class UnknownRouteHandler(Handler):
    """Answers 404 in the API's own shape."""

    scopes = dict.fromkeys(web.RequestHandler.SUPPORTED_METHODS)

    def prepare(self) -> None:
        super().prepare()
        raise NotFoundError("There is no such route. /v1/openapi.json lists those of the jobs API.")


def _is_disk_trouble(error: object) -> bool:
    # Only an error about a file names one, or has one of these numbers.
    is_of_file = isinstance(error, OSError) and (error.filename or error.errno in NO_ROOM)
    return bool(is_of_file) or isinstance(error, sqlite3.Error)
