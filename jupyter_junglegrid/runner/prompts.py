"""A job's question to its user. The question is journalled, and the answer never is."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from .protocol.door_messages import Answer

MAX_WAIT_S = 1800


class Prompt:
    """Waits for an answer for as long as a kernel keeps saying that it is asking its user."""

    def __init__(
        self,
        patience_s: float,
        reply: Callable[[Answer], None],
        number: int,
        prompt: str,
        is_password: bool,
    ) -> None:
        self.number, self.text, self.is_password = number, prompt, is_password
        self.is_open = True
        self._patience_s = patience_s
        self._reply = reply
        self._loop = asyncio.get_running_loop()
        refusal: Answer = {"refusal": f"No answer came within {MAX_WAIT_S // 60} minutes."}
        self._limit = self._loop.call_later(MAX_WAIT_S, self.close, refusal)
        self._absence = self._expect_kernel()

    def note_presence(self) -> None:
        self._absence.cancel()
        self._absence = self._expect_kernel()

    def close(self, answer: Answer | None) -> None:
        """With None, the worker waits no longer."""
        self._limit.cancel()
        self._absence.cancel()
        was_open, self.is_open = self.is_open, False
        if was_open and answer is not None:
            self._reply(answer)

    def _expect_kernel(self) -> asyncio.TimerHandle:
        refusal: Answer = {"refusal": "The cell asked for input, and its notebook was not there."}
        return self._loop.call_later(self._patience_s, self.close, refusal)
