"""Refuses a body that is over the limit before it is held in memory."""

from __future__ import annotations

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

from tornado import httputil, web

from ..model.request import MAX_BODY_BYTES
from ..serving.bodies import StreamedBodyHandler, body_too_large, declared_size


class BoundedApplication(web.Application):
    """Applies the limit to every handler but those that take their bodies piece by piece."""

    def get_handler_delegate(
        self,
        request: httputil.HTTPServerRequest,
        target_class: type[web.RequestHandler],
        *arguments: Any,
        **options: Any,
    ) -> Any:
        # No route takes a form, and tornado would parse the JSON of `curl -d` as one.
        request.headers.pop("Content-Type", None)
        delegate = super().get_handler_delegate(request, target_class, *arguments, **options)
        is_chunked = "Transfer-Encoding" in request.headers
        if delegate.stream_request_body or not (
            is_chunked or declared_size(request) > MAX_BODY_BYTES
        ):
            return delegate
        refusal = super().get_handler_delegate(request, _TooLargeHandler)
        return _Counter(delegate, refusal) if is_chunked else refusal


class _TooLargeHandler(StreamedBodyHandler):
    def prepare(self) -> None:
        self.refuse(body_too_large())

    def post(self) -> None:
        """Do nothing more: the refusal has been sent."""

    get = head = put = patch = delete = options = post


@dataclass(eq=False, repr=False)
class _Counter(httputil.HTTPMessageDelegate):
    """Passes on a body of unknown size, and changes over to the refusal when it is too large."""

    _delegate: httputil.HTTPMessageDelegate
    _refusal: httputil.HTTPMessageDelegate
    _size: int = 0

    def headers_received(
        self, start_line: Any, headers: httputil.HTTPHeaders
    ) -> Awaitable[None] | None:
        self._head = (start_line, headers)
        return self._delegate.headers_received(start_line, headers)

    async def data_received(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_BODY_BYTES and self._delegate is not self._refusal:
            self._delegate = self._refusal
            step = self._refusal.headers_received(*self._head)
        else:
            step = self._delegate.data_received(chunk)
        if step is not None:
            await step

    def finish(self) -> None:
        self._delegate.finish()

    def on_connection_close(self) -> None:
        self._delegate.on_connection_close()
