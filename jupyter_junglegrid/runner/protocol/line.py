"""Shares a link fairly, and keeps so little waiting in it that a small frame is never far behind.

Bulk frames wait here, in lanes that take turns, and leave in parts as the other end confirms
earlier ones. Frames keep their order only within a lane. Both ends of a link use this module.
"""

from __future__ import annotations

import asyncio
import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from .frames import Decoder, Frame, ProtocolError, encode
from .spacing import Flight, Spacing

LEAST_WINDOW_BYTES = 64 << 10
_FIRST_WINDOW_BYTES = 256 << 10
_MAX_WINDOW_BYTES = 16 << 20
_MIN_PART_BYTES = 16 << 10
_MAX_PART_BYTES = 256 << 10
# What small frames may add to the window, so that a keystroke or a print waits for no turn.
_UNPACED_BYTES = 16 << 10
# How long a part is meant to wait in the line's own queues, which keeps the line full.
_QUEUE_S = 0.075
# Routes change and clocks drift, so an empty line is measured anew. It is emptied this often.
_REMEASURE_S = 30.0
# Parts are spaced for this long after a key or a click. That leaves some of the line unused.
_ATTENDED_S = 60.0
# On a line whose delay is never steady, a transfer still keeps about this share.
_LEAST_SHARE = 1 / 4
_MAX_LANES = 1024
_MAX_LANE_FRAME_BYTES = 320 << 10
# On a line that is nearer or faster than this, compressing takes longer than it saves.
_NEAR_S = 0.005
_FAST_BYTES_PER_S = 25e6
_SLOW_BYTES_PER_S = 4e6
_SAMPLE_BYTES = 2 << 10
_WORTHWHILE_RATIO = 0.85

T = TypeVar("T")


class Window:
    """How many bytes may be on their way: what the line holds, and a short queue.

    The queue shows as a delay above the least that was seen. That is timed one way, on two clocks
    whose difference cancels out, so that traffic in the other direction does not count.
    """

    def __init__(self, least_bytes: int) -> None:
        self.size: float = max(least_bytes, _FIRST_WINDOW_BYTES)
        self._least_bytes = least_bytes
        self._flights: deque[Flight] = deque()
        self._sent_bytes = self._confirmed_bytes = 0
        self._least_delay_s = self._least_trip_s = math.inf
        self._measured_at, self._is_measure_due = -math.inf, True
        self.spacing: Spacing | None = None
        self._attended_until = -math.inf

    @property
    def bytes_per_s(self) -> float:
        trip_s = self._least_trip_s if self._least_trip_s < math.inf else _QUEUE_S
        return self.size / (trip_s + _QUEUE_S)

    @property
    def part_bytes(self) -> int:
        if self.spacing:
            return self.spacing.part_bytes
        return int(min(max(self.size / 8, _MIN_PART_BYTES), _MAX_PART_BYTES))

    @property
    def has_room(self) -> bool:
        if not self._flights:
            return True
        is_measured = time.monotonic() - self._measured_at < _REMEASURE_S
        size = min(self.size, self.spacing.room_bytes) if self.spacing else self.size
        return is_measured and self._sent_bytes - self._confirmed_bytes < size

    @property
    def compression_level(self) -> int:
        bytes_per_s = self.bytes_per_s
        if not _NEAR_S < self._least_trip_s < math.inf or bytes_per_s > _FAST_BYTES_PER_S:
            return 0
        return 6 if bytes_per_s < _SLOW_BYTES_PER_S else 1

    def note_person(self) -> None:
        now = time.monotonic()
        self._attended_until = now + _ATTENDED_S
        self.spacing = self.spacing or Spacing(self.bytes_per_s, is_guess=not self._flights)
        self.spacing.make_way(now)

    def count(self, size: int) -> None:
        self._sent_bytes += size

    def launch(self, number: int, size: int) -> None:
        self.count(size)
        now = time.monotonic()
        if now > self._attended_until:
            self.spacing = None
        elif self.spacing:
            self.spacing.launch(size, now)
        if not self._flights:
            self._measured_at, self._is_measure_due = now, True
        flying_bytes = self._sent_bytes - self._confirmed_bytes
        self._flights.append(Flight(number, size, now, self._sent_bytes, flying_bytes))

    def land(self, number: int, arrived_at: float) -> None:
        if not self._flights or self._flights[0].number != number:
            return
        flight = self._flights.popleft()
        landed_bytes = flight.total_bytes - self._confirmed_bytes
        self._confirmed_bytes = flight.total_bytes
        trip_s, delay_s = max(time.monotonic() - flight.sent_at, 1e-6), arrived_at - flight.sent_at
        if self._is_measure_due:
            self._least_trip_s, self._least_delay_s, self._is_measure_due = trip_s, delay_s, False
        self._least_trip_s = min(self._least_trip_s, trip_s)
        self._least_delay_s = min(self._least_delay_s, delay_s)
        queued_s = min(delay_s - self._least_delay_s, trip_s)
        # A confirmation waits in the other direction's queue. Allowing for more than a short one
        # would have each end's window swell the other's.
        due_s = min(trip_s - queued_s, self._least_trip_s + _QUEUE_S) + _QUEUE_S
        # What would have been confirmed in that time, at the rate that this part saw.
        fitting = flight.flying_bytes * due_s / trip_s
        if trip_s > due_s:  # By half at most in a round trip, since it may be a hiccup.
            self.size = max(min(self.size, fitting), self.size - landed_bytes / 2)
        elif trip_s > self._least_trip_s + _QUEUE_S / 3:
            self.size = max(self.size, fitting)
        else:
            self.size = max(self.size, fitting, 2 * flight.flying_bytes)
        self.size = min(max(self.size, self._least_bytes), _MAX_WINDOW_BYTES)
        if spacing := self.spacing:
            spacing.land(flight, trip_s, queued_s)
            spacing.bytes_per_s = max(spacing.bytes_per_s, _LEAST_SHARE * self.bytes_per_s)


class Line:
    """One end of a link, in frames. Until it is paced, every frame leaves at once and whole."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._window: Window | None = None
        # In the order of their turns.
        self._lanes: dict[str, deque[memoryview]] = {}
        self._unpaced_bytes = 0
        self._parts_sent = self._parts_taken = 0
        self._decoder = Decoder()
        self._unfinished: dict[str, Decoder] = {}
        self._is_resting = False

    @property
    def is_paced(self) -> bool:
        return self._window is not None

    def pace(self, least_window_bytes: int = LEAST_WINDOW_BYTES) -> None:
        """Begin to send parts, once the other end is known to take them."""
        self._window = self._window or Window(least_window_bytes)

    def note_person(self) -> None:
        """Somebody has typed or clicked, so for a while even a short queue is too long."""
        if self._window:
            self._window.note_person()

    def send(self, frame: bytes, lane: str | None = None) -> None:
        """Send a frame after the others of its lane. One that has no lane goes ahead of all."""
        if self._window is None:
            self._write(frame)
        elif lane and (lane in self._lanes or self._unpaced_bytes + len(frame) > _UNPACED_BYTES):
            self._lanes.setdefault(lane, deque()).append(memoryview(frame))
            self._send_parts(self._window)
        else:
            self._unpaced_bytes += len(frame)
            self._window.count(len(frame))
            self._write(frame)

    def drop(self, lane: str) -> None:
        """Give up a lane's frames, but for the first, which may be partly sent."""
        if lane in self._lanes:
            self._lanes[lane] = deque([self._lanes[lane][0]])

    def feed(self, data: bytes) -> Iterator[Frame]:
        """Yield the frames that these bytes from the link complete."""
        arrived_at = round(time.monotonic(), 4)
        for frame in self._decoder.feed(data):
            if frame.kind == "part":
                yield from self._take_part(frame, arrived_at)
            elif frame.kind != "got":
                yield frame
            elif self._window:
                self._window.land(_field(frame, "number", int), _field(frame, "at", float))
                self._send_parts(self._window)

    def _send_parts(self, window: Window) -> None:
        while self._lanes and window.has_room and not self._is_resting:
            if window.spacing and (wait_s := window.spacing.next_at - time.monotonic()) > 0:
                self._is_resting = True
                asyncio.get_running_loop().call_later(wait_s, self._resume, window)
                return
            lane = next(iter(self._lanes))
            frames = self._lanes.pop(lane)
            body = _cut(frames, window.part_bytes)
            if frames:
                self._lanes[lane] = frames
            packed = _compress(body, window.compression_level)
            number, self._parts_sent = self._parts_sent, self._parts_sent + 1
            part = encode("part", packed or body, lane=lane, number=number, is_packed=bool(packed))
            self._unpaced_bytes = 0
            window.launch(number, len(part))
            self._write(part)

    def _resume(self, window: Window) -> None:
        self._is_resting = False
        self._send_parts(window)

    def _take_part(self, part: Frame, arrived_at: float) -> list[Frame]:
        lane, number = _field(part, "lane", str), _field(part, "number", int)
        if number < self._parts_taken:
            return []
        if number > self._parts_taken or len(self._unfinished) > _MAX_LANES or len(lane) > 200:
            raise ProtocolError("a part is out of place")
        self._parts_taken += 1
        self.send(encode("got", number=number, at=arrived_at))
        decoder = self._unfinished.pop(lane, None) or Decoder(_MAX_LANE_FRAME_BYTES)
        frames = decoder.feed(_expand(part.body) if part.fields.get("is_packed") else part.body)
        if decoder.is_in_mid_frame:
            self._unfinished[lane] = decoder
        return frames


def _cut(frames: deque[memoryview], size: int) -> bytes:
    taken = []
    while frames and size:
        frame = frames.popleft()
        if len(frame) > size:
            frames.appendleft(frame[size:])
        taken.append(frame[:size])
        size -= len(taken[-1])
    return b"".join(taken)


def _compress(body: bytes, level: int) -> bytes | None:
    """A sample decides, so that random data costs next to nothing."""
    sample = body[len(body) // 2 : len(body) // 2 + _SAMPLE_BYTES]
    if not level or len(zlib.compress(sample, 1)) > len(sample) * _WORTHWHILE_RATIO:
        return None
    return zlib.compress(body, level)


def _expand(packed: bytes) -> bytes:
    expander = zlib.decompressobj()
    try:
        body = expander.decompress(packed, _MAX_PART_BYTES + 1)
    except zlib.error as error:
        raise ProtocolError("a part cannot be expanded") from error
    if not expander.eof:
        raise ProtocolError("a part is cut short, or expands past its limit")
    return body


def _field(frame: Frame, name: str, kind: type[T]) -> T:
    if not isinstance(value := frame.fields.get(name), kind):
        raise ProtocolError(f"a {frame.kind} frame has no {name}")
    return value
