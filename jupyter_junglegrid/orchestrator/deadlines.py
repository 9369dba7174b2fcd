"""Keeps the nearest deadline of a reconciler's pass, and notices when the computer has slept."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator

from .tasks import log_fault

_JUMP_S = 30.0
_RETRY_S = 1.0
_CLOCK_CHECK_S = 2.0


class Deadlines:
    """Says when the next pass is due."""

    def __init__(self) -> None:
        self.nearest_s = math.inf
        self._faults: dict[str, str] = {}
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

    def watch_clock(self) -> None:
        """Timers stand still in a suspend, so a deadline on the wall clock has to be looked at."""
        self.due_or_schedule(_CLOCK_CHECK_S)

    def due_or_schedule(self, seconds_left: float) -> bool:
        """Tell whether the time is up. If it is not, see that a pass is made when it is."""
        if seconds_left > 0:
            self.nearest_s = min(self.nearest_s, seconds_left)
        return seconds_left <= 0

    @contextlib.contextmanager
    def containing(self, name: str) -> Iterator[None]:
        """Keep one item's fault from the rest of the pass, and try that item again soon."""
        try:
            yield
        except Exception as error:
            if self._faults.get(name) != repr(error):  # Once, and not at every try.
                self._faults[name] = repr(error)
                log_fault(name, error)
            self.due_or_schedule(_RETRY_S)
