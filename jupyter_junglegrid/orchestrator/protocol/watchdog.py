"""Notices a link that has died without a word."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

SILENCE_LIMIT_S = 60.0
_PING_INTERVAL_S = 15.0
# A new job is answered at once, so a far shorter silence after one means that the link is dead.
_ANSWER_LIMIT_S = 6


class Watchdog:
    """Pings an idle link, and gives up on one that owes an answer."""

    def __init__(self, ping: Callable[[], None], on_death: Callable[[], None]) -> None:
        self._ping = ping
        self._on_death = on_death
        self._check: asyncio.TimerHandle | None = None

    async def keep_pinging(self) -> None:
        while True:
            await asyncio.sleep(_PING_INTERVAL_S)
            self._ping()

    def await_answer(self) -> None:
        if self._check is None:
            self._wait(0)

    def stop_waiting(self) -> None:
        if self._check:
            self._check.cancel()
            self._check = None

    def _wait(self, waited_s: int) -> None:
        """A second at a time, so that a stall of our own is not taken for the link's."""
        if waited_s >= _ANSWER_LIMIT_S:
            self._on_death()
            return
        if waited_s == 1:
            self._ping()
        self._check = asyncio.get_running_loop().call_later(1, self._wait, waited_s + 1)
