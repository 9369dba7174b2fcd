"""Keeps the nearest deadline of a reconciler's pass, and notices when the computer has slept."""

from __future__ import annotations

import math
import time

_JUMP_S = 30.0


class Deadlines:
    def __init__(self) -> None:
        self.nearest_s = math.inf
        # Starting counts as waking: a machine has had no chance to reach us before either.
        self._woke_at = time.monotonic()
        self._clock_offset = time.time() - time.monotonic()

    @property
    def awake_s(self) -> float:
        return time.monotonic() - self._woke_at

    def begin_pass(self) -> bool:
        """Return whether the wall clock has jumped; the monotonic one stands still in a suspend."""
        self.nearest_s = math.inf
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        has_jumped = abs(self._clock_offset - before) > _JUMP_S
        if has_jumped:
            self._woke_at = time.monotonic()
        return has_jumped

    def is_due(self, seconds_left: float) -> bool:
        if seconds_left > 0:
            self.nearest_s = min(self.nearest_s, seconds_left)
        return seconds_left <= 0
