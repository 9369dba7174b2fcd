"""What all routes share: authentication, limits, and one shape for errors."""

from __future__ import annotations

import asyncio
import hmac
import re
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from types import TracebackType
from typing import Any, TypeVar

import msgspec
from tornado import web

from ..home import Address
from ..links.call_home import CallHomeLink
from ..model.errors import (
    InvalidRequestError,
    JungleGridError,
    NotFoundError,
    TooLargeError,
    UnauthorizedError,
)
from ..model.request import MAX_BODY_BYTES, decode_body
from ..model.settings import SETTINGS_HEADER, Settings, decode_settings
from ..model.tokens import read_bearer
from ..orchestrator.orchestrator import Orchestrator

T = TypeVar("T")


@dataclass
class Service:
    orchestrator: Orchestrator
    address: Address
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    last_active: float = field(default_factory=time.monotonic)
    # Each machine's newest call-home link, with its id.
    call_home_links: dict[str, tuple[str, CallHomeLink]] = field(default_factory=dict)


class Handler(web.RequestHandler):
    """Refuses all but the owner, before any method runs, unless ``authenticate`` is replaced."""

    def initialize(self, service: Service) -> None:
        self.service = service
        self.orchestrator = service.orchestrator
        self.state = service.orchestrator.state

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")

    def compute_etag(self) -> None:
        """Skip hashing answers that are never cached."""

    def prepare(self) -> None:
        self.authenticate(read_bearer(self.request.headers.get("Authorization", "")))
        self.service.last_active = time.monotonic()
        if len(self.request.body) > MAX_BODY_BYTES:
            raise TooLargeError(f"The request is over the limit of {MAX_BODY_BYTES >> 20} MiB.")

    def authenticate(self, token: str) -> None:
        if not hmac.compare_digest(token.encode(), self.service.address.token.encode()):
            raise UnauthorizedError(
                "This route needs the header `Authorization: Bearer TOKEN`, with the token "
                "from orchestrator.json in JUNGLEGRID_HOME."
            )

    def read_body(self, shape: type[T]) -> T:
        return decode_body(self.request.body, shape)

    def read_settings(self) -> Settings:
        own = decode_settings(self.request.headers.get(SETTINGS_HEADER, "{}"))
        return self.orchestrator.preferences.resolve(own)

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

    def answer(self, body: object, status: int = 200) -> asyncio.Future[None]:
        self.set_status(status)
        self.set_header("Content-Type", "application/json")
        return self.finish(msgspec.json.encode(body))

    def start_stream(self, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        self.set_header("X-Accel-Buffering", "no")
        # Otherwise the kernel holds a small write back for up to 40 ms.
        self.request.connection.stream.set_nodelay(True)  # type: ignore[union-attr]

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, JungleGridError):
            self.answer(error.to_json(), error.http_status)
            return
        reason = HTTPStatus(status_code).phrase
        hint = " See orchestrator.log in JUNGLEGRID_HOME." if status_code >= 500 else ""
        code = reason.upper().replace(" ", "_")
        self.answer(JungleGridError(f"{reason}.{hint}", code=code).to_json(), status_code)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if not isinstance(value, JungleGridError):
            super().log_exception(typ, value, tb)


class UnknownRouteHandler(Handler):
    def prepare(self) -> None:
        super().prepare()
        raise NotFoundError("There is no such route. They all start with /v1/.")
