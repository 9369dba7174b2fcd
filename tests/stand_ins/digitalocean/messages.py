"""Requests, replies and the real API's refusals."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlencode

DEFAULT_PAGE_SIZE = 20
ERROR_IDS = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    422: "unprocessable_entity",
    429: "too_many_requests",
}
USUAL_MESSAGES = {
    401: "Unable to authenticate you",
    404: "The resource you were accessing could not be found.",
    429: "API rate limit exceeded.",
}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    token: str | None = field(repr=False)
    body: object
    origin: str = field(repr=False)
    headers: dict = field(repr=False)
    content: bytes = field(repr=False)


@dataclass
class Reply:
    status: int
    content: bytes = b""
    headers: dict = field(default_factory=dict)


class ApiError(Exception):
    def __init__(self, status, message=None):
        super().__init__(status, message)
        self.reply = error_reply(status, message)


def json_reply(document, status=200):
    headers = {"content-type": "application/json; charset=utf-8"}
    return Reply(status, json.dumps(document).encode(), headers)


def no_content():
    return Reply(204, headers={"content-type": "application/json; charset=utf-8"})


def error_reply(status, message=None):
    message = message or USUAL_MESSAGES.get(status, "Unexpected server-side error")
    return json_reply({"id": ERROR_IDS.get(status, "server_error"), "message": message}, status)


def page_reply(request, key, items, max_page_size):
    size = min(int(request.query.get("per_page", DEFAULT_PAGE_SIZE)), max_page_size)
    page, last = int(request.query.get("page", 1)), -(-len(items) // size)
    numbers = {"first": 1, "prev": page - 1} if page > 1 else {}
    numbers |= {"next": page + 1, "last": last} if page < last else {}
    pages = {
        name: f"{request.origin}{request.path}?{urlencode(request.query | {'page': number})}"
        for name, number in numbers.items()
    }
    return json_reply(
        {
            key: items[(page - 1) * size : page * size],
            "links": {"pages": pages} if pages else {},
            "meta": {"total": len(items)},
        }
    )


def found(thing):
    if thing is None:
        raise ApiError(404)
    return thing


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
