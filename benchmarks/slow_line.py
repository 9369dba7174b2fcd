"""The line that the network's benchmarks run on, and how round trips and rates are read off it."""

from __future__ import annotations

import contextlib
import importlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy

from benchmarks.relay import Relay, Wire

ROUND_TRIP_S = 0.1
# Round trips are counted on a longer line, where a busy processor's delays are a small part of one.
COUNTING_ROUND_TRIP_S = 1.1
LARGE_BYTES = 50_000_000

Figures = Iterator[tuple[str, float]]


def relay_to(port: int | None, stack: contextlib.ExitStack, *, is_called: bool = False) -> Relay:
    relay = Relay(port or 80, ROUND_TRIP_S, is_called_from_afar=is_called)
    return stack.enter_context(contextlib.closing(relay))


def reach_sshd(folder: Path, stack: contextlib.ExitStack) -> Relay:
    """Start a server that ``ssh box`` reaches through the relay."""
    # By name, since the type checker is not meant to follow into the tests.
    hosts = importlib.import_module("tests.providers.byo.hosts")
    sshd = stack.enter_context(contextlib.closing(hosts.Sshd(folder / "sshd")))
    relay = relay_to(sshd.port, stack)
    stack.callback(os.environ.update, PATH=os.environ["PATH"])
    os.environ["PATH"] = sshd.configure_client(folder / "ssh", port=relay.port)
    return relay


@contextlib.contextmanager
def round_trip_of(relay: Relay, seconds: float) -> Iterator[None]:
    relay.round_trip_s = seconds
    try:
        yield
    finally:
        relay.round_trip_s = ROUND_TRIP_S


def count_round_trips(relay: Relay, run: Callable[[], float]) -> float:
    def quickest(round_trip_s: float) -> float:
        times_s = []
        with round_trip_of(relay, round_trip_s):
            for _ in range(2):
                time.sleep(2 * round_trip_s)  # For the last cell's tidying to be over.
                times_s.append(run())
        return min(times_s)

    near_s = quickest(ROUND_TRIP_S)
    return (quickest(COUNTING_ROUND_TRIP_S) - near_s) / (COUNTING_ROUND_TRIP_S - ROUND_TRIP_S)


def count_kilobytes(relay: Relay, run: Callable[[], object]) -> float:
    before = relay.carried_bytes
    run()
    return (relay.carried_bytes - before) / 1e3


def wait_for_bytes(wire: Wire, size: int, is_over: Callable[[], bool]) -> float:
    goal = wire.carried_bytes + size
    while wire.carried_bytes < goal and not is_over():
        time.sleep(0.005)
    return time.monotonic()


def rates_down(relay: Relay, download: Callable[[str], object]) -> Figures:
    """``download`` is given a new name each time, for ``LARGE_BYTES`` of noise."""
    for round_trip_ms in (100, 300):
        with round_trip_of(relay, round_trip_ms / 1e3), ThreadPoolExecutor() as pool:
            work = pool.submit(download, f"bulk{round_trip_ms}")
            began_at = wait_for_bytes(relay.down, 15_000_000, work.done)
            seconds = wait_for_bytes(relay.down, 30_000_000, work.done) - began_at
            work.result()
        share = 30_000_000 / seconds / relay.down.bytes_per_s
        yield f"50 MB down at {round_trip_ms} ms, % of the line under way", 100 * share


def write_table(path: Path) -> None:
    """Write a CSV file of 20 MB."""
    rows = numpy.random.default_rng(0).integers(0, 10_000, (660_000, 3)).tolist()
    with path.open("w") as table:
        for n, (a, b, c) in enumerate(rows):
            print(f"{n},2024-03-{a % 28 + 1:02},store{b % 50},{c / 100}", file=table)


def change_a_byte(path: Path, offset: int = 0) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        other = bytes([file.read(1)[0] ^ 1])
        file.seek(offset)
        file.write(other)
