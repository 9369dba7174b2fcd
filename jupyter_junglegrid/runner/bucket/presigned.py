"""Reads and writes a bucket's objects by presigned URLs, which are all that a machine is given."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import IO

_TIMEOUT_S = 60
_PIECE_BYTES = 1 << 20


def put(url: str, size: int, pieces: Iterable[bytes]) -> None:
    headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
    with _open("PUT", url, headers, pieces):
        pass


def get(url: str) -> Iterator[bytes]:
    with _open("GET", url, {}, None) as answer:
        while piece := answer.read(_PIECE_BYTES):
            yield piece


@contextlib.contextmanager
def _open(
    method: str, url: str, headers: dict[str, str], body: Iterable[bytes] | None
) -> Iterator[IO[bytes]]:
    """Every failure is an OSError, whose message leaves out the URL and so its signature."""
    import http.client  # noqa: PLC0415 - most runners never need these
    import urllib.request  # noqa: PLC0415

    if not url.startswith(("https://", "http://")):
        raise OSError("that is not a bucket's address")
    request = urllib.request.Request(url, body, headers, method=method)  # noqa: S310
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as answer:  # noqa: S310
            yield answer
    except http.client.HTTPException as error:
        raise OSError(f"the answer could not be read ({type(error).__name__})") from None
