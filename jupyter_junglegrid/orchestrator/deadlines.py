"""Keeps the nearest deadline of a reconciler's pass, and notices when the computer has slept."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Iterator

from .tasks import log_fault

_JUMP_S = 30.0
# A jump ahead is taken for sleep, unless it is longer than this and the system denies it.
_LONGEST_SLEEP_S = 30 * 86_400
_RETRY_S = 1.0
_CLOCK_CHECK_S = 2.0


class Deadlines:
    """Says when the next pass is due."""

    def __init__(self) -> None:
        self.nearest_s = math.inf
        # By how much the wall clock was set before this pass. That is no time that has passed.
        self.clock_change_s = 0.0
        self._uptime_offset = time.time() - _read_uptime()
        self.has_faults = False
        self._faults: dict[str, str] = {}
        # Starting counts as waking: a machine has had no chance to reach us before either.
        self._woke_at = time.monotonic()
        self._clock_offset = time.time() - time.monotonic()

    @property
    def awake_s(self) -> float:
        return time.monotonic() - self._woke_at

    @property
    def has_clock_jumped(self) -> bool:
        return abs(time.time() - time.monotonic() - self._clock_offset) > _JUMP_S

    def begin_pass(self) -> bool:
        """Return whether the wall clock has jumped; the monotonic one stands still in a suspend."""
        self.nearest_s, self.has_faults = math.inf, False
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        earlier, self._uptime_offset = self._uptime_offset, time.time() - _read_uptime()
        jump_s = self._clock_offset - before
        is_set = jump_s < -_JUMP_S or self._uptime_offset - earlier > _LONGEST_SLEEP_S
        self.clock_change_s = jump_s if is_set else 0
        has_jumped = abs(jump_s) > _JUMP_S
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
            self.has_faults = True
            if self._faults.get(name) != repr(error):  # Once, and not at every try.
                self._faults[name] = repr(error)
                log_fault(name, error)
            self.due_or_schedule(_RETRY_S)


def _read_uptime() -> float:
    """Read a clock that nobody sets, and that goes on while the computer sleeps."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
