"""Spaces a line's parts evenly, a little slower than it carries them, so that no queue forms."""

from __future__ import annotations

import math
from typing import NamedTuple

# A part takes the line for this long. Smaller ones cost more in processor time than they save.
_PART_S = 0.004
_MIN_PART_BYTES = 4 << 10
_MAX_PART_BYTES = 128 << 10
# A key's way through both ends' processes takes about this long, if they have nothing else to do.
_WAY_S = 0.01
# Timers are late by about this much, which the next part may make up for.
_SLACK_S = 0.001
# A wait of this much more than a part takes, for this long, is a queue, and not jitter.
_RISE_S = 0.001
_LASTING_S = 0.04
# Jitter above this raises that limit steeply, since slowing down would help nobody.
_STEADY_S = 0.0003
_SHARE = 0.75
# Each round trip with no queue adds this much more to the rate than the last did.
_GAIN_STEP = 0.005
_MAX_GAIN = 0.25


class Flight(NamedTuple):
    """A part that is on its way."""

    number: int
    size: int
    sent_at: float
    # With all that was sent before it: since the link began, and of what was not yet confirmed.
    total_bytes: int
    flying_bytes: int


class Spacing:
    """The rate creeps up until the delay rises, and then drops below what the line carries."""

    def __init__(self, line_bytes_per_s: float, *, is_guess: bool) -> None:
        self.bytes_per_s = _SHARE * line_bytes_per_s
        self.next_at = -math.inf
        self._gain = _MAX_GAIN if is_guess else 0.0
        self._risen_s = self._last_queued_s = self._jitter_s = 0.0
        self._slowed_at, self._least_trip_s = -math.inf, math.inf
        self._is_making_way = False

    @property
    def part_bytes(self) -> int:
        return int(min(max(self.bytes_per_s * _PART_S, _MIN_PART_BYTES), _MAX_PART_BYTES))

    @property
    def room_bytes(self) -> float:
        """What the line holds with no queue, less the part that is about to leave."""
        return self.bytes_per_s * (self._least_trip_s - _PART_S)

    def make_way(self, now: float) -> None:
        """Leave a gap if parts are flowing. One part goes between two gaps, so none starves."""
        if not self._is_making_way and self.next_at > now - _WAY_S:
            self.next_at, self._is_making_way = max(self.next_at, now + _WAY_S), True

    def launch(self, size: int, now: float) -> None:
        self.next_at = max(self.next_at, now - _SLACK_S) + size / self.bytes_per_s
        self._is_making_way = False

    def land(self, flight: Flight, trip_s: float, queued_s: float) -> None:
        self._least_trip_s = min(self._least_trip_s, trip_s)
        # A queue changes little from one part to the next, and jitter a lot.
        self._jitter_s += (abs(queued_s - self._last_queued_s) - self._jitter_s) / 32
        self._last_queued_s = queued_s
        if flight.sent_at < self._slowed_at:
            return
        part_s, seen_bytes_per_s = flight.size / self.bytes_per_s, flight.flying_bytes / trip_s
        has_risen = queued_s > part_s + _RISE_S + self._jitter_s**2 / _STEADY_S
        self._risen_s = self._risen_s + part_s if has_risen else 0
        if self._risen_s > _LASTING_S:
            self.bytes_per_s = _SHARE * min(self.bytes_per_s, 1.25 * seen_bytes_per_s)
            self._gain, self._risen_s, self._slowed_at = 0, 0, flight.sent_at + trip_s
        # A rate that is not being used has not been put to the test.
        elif not has_risen and self.bytes_per_s * self._least_trip_s < 1.5 * flight.flying_bytes:
            trips = min(part_s / trip_s, 1)
            self._gain = min(self._gain + _GAIN_STEP * trips, _MAX_GAIN)
            self.bytes_per_s *= 1 + self._gain * trips
