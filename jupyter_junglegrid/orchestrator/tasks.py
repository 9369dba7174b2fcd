"""Runs the orchestrator's background work, so that no fault in it goes unseen or ends it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_PAUSE_S = 0.5
_LAST_PAUSE_S = 30.0


def log_fault(name: str, error: Exception) -> None:
    """A disk's trouble gets one line, and a fault of our own gets its traceback."""
    is_disk = isinstance(error, sqlite3.Error | OSError)
    log.error("%s is held up: %r", name, error, exc_info=None if is_disk else error)


async def wait_for(event: asyncio.Event, at_most_s: float | None) -> None:
    """Return once the event is set or the time is up, whichever comes first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(at_most_s):
            await event.wait()


async def persist(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Do the work until it returns, starting it afresh after each fault."""
    pause_s = _FIRST_PAUSE_S
    while True:
        try:
            return await work()
        except Exception as error:
            log_fault(name, error)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LAST_PAUSE_S)


class Tasks:
    """Holds tasks until they end, and cancels the rest when the orchestrator closes."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run it once."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._note_end)
        return task

    def supervise(self, name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Run it until it returns."""
        return self.spawn(persist(name, work))

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            log_fault(getattr(task.get_coro(), "__qualname__", "A task"), error)
