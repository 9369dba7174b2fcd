"""What every link provides."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

# The loop holds tasks weakly, and some of a link's outlive the link.
_tasks: set[asyncio.Task[object]] = set()


def spawn(work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    return task


class LinkError(ConnectionError):
    """A link could not be opened. The message gives the cause, and ``fix`` the next step."""

    def __init__(self, message: str, fix: str, *, code: str = "NO_ANSWER") -> None:
        super().__init__(message)
        self.fix = fix
        self.code = code


class Link(Protocol):
    """An ordered byte stream in both directions.

    A link never repairs itself: once a byte may have been lost, it ends. The protocol above
    resumes on the next link from what each side has stored.
    """

    kind: str

    async def receive(self) -> bytes:
        """Return the next bytes, cut anywhere, or ``b""`` once the link has ended."""

    def send(self, data: bytes) -> None:
        """Queue bytes without waiting. On an ended link, do nothing."""

    def close(self) -> None:
        """End the link, waking ``receive``. Safe to repeat."""


class CommandLink(Link, Protocol):
    """A link whose far end is the stdin and stdout of a command on another machine."""

    async def explain_end(self) -> LinkError:
        """Say why the link ended, once it has."""
