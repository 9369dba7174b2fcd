"""Two ends of a line, on a clock and a wire that the test drives."""

import heapq
import itertools
import math
import random
import statistics
import zlib
from types import SimpleNamespace

import pytest

from jupyter_junglegrid.runner.protocol import line
from jupyter_junglegrid.runner.protocol.frames import PIECE_BYTES, ProtocolError, encode

NOISE = random.Random(0).randbytes(PIECE_BYTES)
TEXT = b"".join(b"%d,store%d,12.5\n" % (n, n % 50) for n in range(20_000))[:PIECE_BYTES]


class Wire:
    """Joins two ends, named 0 and 1, whose clocks differ."""

    def __init__(self, monkeypatch, round_trip_s=0.1, bytes_per_s=(2.5e6, 12.5e6)):
        self.now, self.round_trip_s, self.bytes_per_s = 0.0, round_trip_s, list(bytes_per_s)
        self._acting, self._idle_at, self._flying, self._order = 0, [0, 0], [], itertools.count()
        self.carried_bytes, self.arrived = [0, 0], ([], [])
        clock = SimpleNamespace(monotonic=lambda: self.now + 5000 * self._acting)
        monkeypatch.setattr(line, "time", clock)
        loop = SimpleNamespace(call_later=self._call_later)
        monkeypatch.setattr(line, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
        self.jitter_s, self._arrives_at = lambda: 0, [0, 0]
        self.ends = [line.Line(lambda data, end=end: self._carry(end, data)) for end in (0, 1)]
        for end in self.ends:
            end.pace()

    def send(self, end, kind, body=b"", lane=None, times=1, **fields):
        self._acting, frame = end, encode(kind, body, **fields)
        for _ in range(times):
            self.ends[end].send(frame, lane)

    def run(self, seconds):
        """Return the share of each direction that was in use."""
        until, before = self.now + seconds, list(self.carried_bytes)
        while self._flying and self._flying[0][0] <= until:
            self.now, _, self._acting, data = heapq.heappop(self._flying)
            if callable(data):
                data()
                continue
            self.carried_bytes[1 - self._acting] += len(data)
            frames = self.ends[self._acting].feed(data)
            self.arrived[self._acting].extend(frame for frame in frames if frame.kind != "load")
        self.now = until
        return [(self.carried_bytes[e] - before[e]) / seconds / self.bytes_per_s[e] for e in (0, 1)]

    def has_brought(self, kind, end):
        return any(frame.kind == kind for frame in self.arrived[end])

    def note_person(self, end):
        self._acting = end
        self.ends[end].note_person()

    def type(self, seconds):
        """Return how long each key waited, beyond the round trip, for its echo from end 1."""
        waits, until, chance = [], self.now + seconds, random.Random(2)
        while self.now < until:
            sent_at = self.now
            for end in (0, 1):
                self.note_person(end)
                self.send(end, "key", b"k", "shell")
                while not self.has_brought("key", 1 - end):
                    self.run(0.0005)
                self.arrived[1 - end].clear()
            waits.append(self.now - sent_at - self.round_trip_s)
            self.run(chance.uniform(0.05, 0.3))
        return waits

    def share_while_typing(self, end, seconds):
        before, began_at = self.carried_bytes[end], self.now
        self.type(seconds)
        return (self.carried_bytes[end] - before) / (self.now - began_at) / self.bytes_per_s[end]

    def _call_later(self, seconds, action, *arguments):
        due_at = math.ceil((self.now + seconds) * 1000 + 1e-3) / 1000  # As late as a real timer.
        event = (due_at, next(self._order), self._acting, lambda: action(*arguments))
        heapq.heappush(self._flying, event)

    def _carry(self, end, data):
        self._idle_at[end] = max(self._idle_at[end], self.now) + len(data) / self.bytes_per_s[end]
        arrival = self._idle_at[end] + self.round_trip_s / 2 + self.jitter_s()
        arrival = self._arrives_at[end] = max(arrival, self._arrives_at[end])
        heapq.heappush(self._flying, (arrival, next(self._order), 1 - end, data))


@pytest.mark.parametrize("round_trip_s", [0.02, 0.1, 0.3])
@pytest.mark.parametrize("end", [0, 1])
def test_bulk_fills_the_line(monkeypatch, round_trip_s, end):
    wire = Wire(monkeypatch, round_trip_s)
    wire.send(end, "load", NOISE, "job", times=250)
    wire.run(3)
    assert wire.run(2)[end] > 0.95


@pytest.mark.parametrize("round_trip_s", [0.02, 0.1, 0.3])
def test_small_frames_pass_bulk_that_goes_both_ways(monkeypatch, round_trip_s):
    wire = Wire(monkeypatch, round_trip_s)
    wire.send(0, "load", NOISE, "up", times=70)
    wire.send(1, "load", NOISE, "down", times=350)
    assert min(wire.run(5)) > 0.1  # They hold each other's confirmations up, but neither starves.
    for end in (0, 1):
        wire.send(end, "cancel")
        wire.send(end, "key", b"k", "shell")
        wire.send(end, "variable", NOISE[:20_000], "another job")
    wire.run(round_trip_s / 2 + 0.3)
    assert all(wire.has_brought(k, end) for k in ("cancel", "key", "variable") for end in (0, 1))


def test_the_window_follows_a_line_that_slows_down_and_a_route_that_lengthens(monkeypatch):
    wire = Wire(monkeypatch, bytes_per_s=(2.5e6, 2.5e6))
    wire.send(0, "load", NOISE, "up", times=200)
    wire.run(2)
    wire.bytes_per_s[0] = 0.5e6
    wire.run(4)
    wire.send(0, "cancel")
    wire.run(0.3)
    assert wire.has_brought("cancel", 1)
    wire.round_trip_s = 0.6
    wire.run(30)
    assert wire.run(5)[0] > 0.9


@pytest.mark.parametrize(("round_trip_s", "end"), [(0.02, 0), (0.1, 0), (0.1, 1), (0.3, 0)])
@pytest.mark.parametrize("is_first", [True, False], ids=["bulk first", "keys first"])
def test_keys_meet_no_queue_and_bulk_keeps_most_of_the_line(
    monkeypatch, round_trip_s, end, is_first
):
    wire = Wire(monkeypatch, round_trip_s)
    wire.type(0 if is_first else 1)
    wire.send(end, "load", NOISE, "job", times=1000)
    wire.run(3 if is_first else 0.01)
    wire.type(15 * round_trip_s)
    waits = wire.type(4)
    assert statistics.median(waits) < 0.005 and max(waits) < 0.015 + round_trip_s / 10
    assert wire.share_while_typing(end, 3) > 0.75


def test_bulk_has_the_whole_line_again_a_minute_after_the_last_key(monkeypatch):
    wire = Wire(monkeypatch, bytes_per_s=(0.5e6, 12.5e6))
    wire.send(0, "load", NOISE, "job", times=200)
    wire.type(1)
    assert wire.run(58)[0] < 0.97
    wire.run(4)
    assert wire.run(5)[0] > 0.99


def test_spacing_follows_a_line_that_slows_down_and_a_route_that_lengthens(monkeypatch):
    wire = Wire(monkeypatch, bytes_per_s=(2.5e6, 2.5e6))
    wire.send(0, "load", NOISE, "job", times=200)
    wire.type(3)
    wire.bytes_per_s[0] = 1e6
    wire.type(4)
    assert statistics.median(wire.type(4)) < 0.005
    wire.round_trip_s = 0.13
    wire.type(4)
    assert wire.share_while_typing(0, 4) > 0.15  # It looks like a queue, until it is measured anew.
    wire.type(20)
    assert wire.share_while_typing(0, 4) > 0.7


@pytest.mark.parametrize("jitter_s", [0.005, 0.02])
def test_jitter_is_not_taken_for_a_queue(monkeypatch, jitter_s):
    wire, chance = Wire(monkeypatch), random.Random(3)
    wire.jitter_s = lambda: chance.uniform(0, jitter_s)
    wire.send(0, "load", NOISE, "job", times=300)
    wire.run(3)
    wire.type(4)
    assert wire.share_while_typing(0, 4) > 0.7


def test_a_key_gets_a_gap_and_keys_without_end_do_not_stop_bulk(monkeypatch):
    wire = Wire(monkeypatch, 0.001, (100e6, 100e6))
    wire.send(0, "load", NOISE, "job", times=400)
    wire.run(0.2)
    wire.type(0.1)
    wire.note_person(0)
    wire.run(0.003)
    assert wire.run(0.004)[0] == 0
    before = wire.carried_bytes[0]
    for _ in range(100):
        wire.note_person(0)
        wire.run(0.002)
    assert wire.carried_bytes[0] - before > 1e6


def test_each_lane_arrives_whole_and_in_order(monkeypatch):
    wire, chance, sent = Wire(monkeypatch), random.Random(1), {lane: [] for lane in "abc"}
    for _ in range(300):
        lane, size = chance.choice("abc"), chance.choice([0, 10, 9000, 70_000, PIECE_BYTES])
        sent[lane].append(chance.choice([NOISE, TEXT])[:size])
        wire.send(0, lane, sent[lane][-1], lane)
        wire.run(chance.choice([0.001, 0.05]))
    wire.run(60)
    assert {lane: [f.body for f in wire.arrived[1] if f.kind == lane] for lane in sent} == sent


def test_a_dropped_lane_ends_with_a_whole_frame_and_can_be_used_again(monkeypatch):
    wire = Wire(monkeypatch)
    wire.send(0, "bulk", NOISE, "job", times=100)
    wire.run(0.33)
    wire.ends[0].drop("job")
    wire.send(0, "last", lane="job")
    wire.run(60)
    *bulk, last = wire.arrived[1]
    assert (last.kind, {frame.body for frame in bulk}) == ("last", {NOISE}) and len(bulk) < 8


@pytest.mark.parametrize(
    ("body", "round_trip_s", "least", "most"),
    [(TEXT, 0.1, 0, 0.35), (NOISE, 0.1, 1, 1.01), (TEXT, 0.0001, 1, 1.01)],
    ids=["text", "noise", "text on a fast line"],
)
def test_only_what_pays_is_compressed(monkeypatch, body, round_trip_s, least, most):
    wire = Wire(monkeypatch, round_trip_s, [250_000 / round_trip_s] * 2)
    wire.send(0, "bulk", body, "up", times=16)
    wire.run(60)
    assert [frame.body for frame in wire.arrived[1]] == [body] * 16
    assert least <= wire.carried_bytes[0] / (16 * len(body)) <= most


@pytest.mark.parametrize(
    "data",
    [
        encode("part", lane="a", number=1),
        encode("part", lane=[], number=0),
        encode("part", b"not zlib", lane="a", number=0, is_packed=True),
        encode("part", zlib.compress(bytes(1 << 20)), lane="a", number=0, is_packed=True),
        encode("part", encode("large", bytes(1 << 20))[:99], lane="a", number=0),
        b"".join(encode("part", b"J", lane=str(n), number=n) for n in range(2000)),
        encode("got", number=0, at="noon"),
    ],
    ids=["gap", "lane", "garbled", "expands", "large", "many lanes", "time"],
)
def test_parts_that_make_no_sense_or_would_fill_memory_are_refused(data):
    end = line.Line(lambda _: None)
    end.pace()
    with pytest.raises(ProtocolError):
        list(end.feed(data))
