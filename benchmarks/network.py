"""Counts round trips and bytes on each link, through a relay that is as slow as a home's line.

The line has a round trip of 100 ms, 20 Mbit/s up and 100 down. ``python -m benchmarks.network``
takes about four minutes for each link, and needs sshd for one of them.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import contenders
from benchmarks.cells import Notebook, junglegrid, private_folders, wait_for_runners_to_leave
from benchmarks.relay import Relay, Wire

LINKS = ("SSH", "Jupyter", "call home")
ROUND_TRIP_S = 0.1
# Round trips are counted on a longer line, where a busy processor's delays are a small part of one.
COUNTING_ROUND_TRIP_S = 0.6
LARGE_BYTES = 50_000_000
MAGIC = "%%junglegrid --target far"

Figures = Iterator[tuple[str, float]]


class Bench:
    """Two notebooks, each with a session on a machine behind the relay."""

    def __init__(self, folder: Path, relay: Relay, notebook: Notebook, other: Notebook) -> None:
        self.folder, self.relay, self.notebook, self.other = folder, relay, notebook, other

    def cell(self, code: str, options: str = "") -> float:
        return self.notebook.run(f"{MAGIC} {options}\n{code}").seconds

    def kilobytes(self, code: str, options: str = "") -> float:
        before = self.relay.carried_bytes
        self.cell(code, options)
        return (self.relay.carried_bytes - before) / 1e3

    def round_trips(self, code: str, options: str = "", prepare: str = "pass") -> float:
        def run() -> float:
            self.notebook.run(prepare)
            return self.cell(code, options)

        return count_round_trips(self.relay, run)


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


def measure_trips(bench: Bench) -> Figures:
    variable = "small = os.urandom(16)"
    artifact = "open('artifacts/a', 'wb').write(os.urandom(16));"
    yield "A bare warm cell, round trips", bench.round_trips("x = 1")
    yield "With a new small variable", bench.round_trips("len(small)", prepare=variable)
    yield "With a small result", bench.round_trips("result = os.urandom(16)", "-o result")
    yield "With a small artifact", bench.round_trips(artifact)
    edit = f"{variable}; open('edited.py', 'w').write(f'value = {{small}}')"
    code = f"import edited; result = edited.value + small; {artifact}"
    yield "An edited module and all three", bench.round_trips(code, "-o result", edit)
    (bench.folder / "many").mkdir()
    many = "for n in range(300): open(f'{}/{{n}}', 'wb').write(os.urandom(1000))"
    yield "300 small files up", bench.round_trips("pass", "-f many", many.format("many"))
    yield "300 small artifacts back", bench.round_trips(many.format("artifacts"))
    bench.cell("for name in os.listdir('artifacts'): os.remove(f'artifacts/{name}')")


def measure_bytes(bench: Bench) -> Figures:
    bench.notebook.run(f"array = numpy.random.default_rng().random({LARGE_BYTES // 8})")
    yield "A 50 MB array up, kB", bench.kilobytes("len(array)")
    bench.notebook.run("array[1234567] = 0")
    yield "The same after one element changed", bench.kilobytes("assert array[1234567] == 0")
    bench.cell("back = array + 1", "-o back")
    yield "The same, back", bench.kilobytes("back[7654] = 0", "-o back")
    yield "The same -o again, unchanged", bench.kilobytes("pass", "-o back")
    bench.notebook.run(
        "assert back[7654] == 0 and (back[7655:] == array[7655:] + 1).all()\n"
        "rows = numpy.random.default_rng(0).integers(0, 10_000, (660_000, 3)).tolist()\n"
        "with open('table.csv', 'w') as table:\n"
        "    for n, (a, b, c) in enumerate(rows):\n"
        "        print(f'{n},2024-03-{a % 28 + 1:02},store{b % 50},{c / 100}', file=table)"
    )
    yield "A 20 MB CSV", bench.kilobytes("pass", "-f table.csv")
    with (bench.folder / "table.csv").open("r+b") as table:
        table.write(b"9")
    yield "The same after one byte changed", bench.kilobytes("pass", "-f table.csv")


def wait_for_bytes(wire: Wire, size: int, is_over: Callable[[], bool]) -> float:
    goal = wire.carried_bytes + size
    while wire.carried_bytes < goal and not is_over():
        time.sleep(0.005)
    return time.monotonic()


def measure_rates(bench: Bench) -> Figures:
    for round_trip_s in (0.1, 0.3):
        name, wire = f"bulk{round_trip_s * 1e3:.0f}", bench.relay.down
        with round_trip_of(bench.relay, round_trip_s), ThreadPoolExecutor() as pool:
            work = pool.submit(bench.cell, f"{name} = os.urandom({LARGE_BYTES})", f"-o {name}")
            began_at = wait_for_bytes(wire, 15_000_000, work.done)
            seconds = wait_for_bytes(wire, 30_000_000, work.done) - began_at
            work.result()
        share = 30_000_000 / seconds / wire.bytes_per_s
        yield f"50 MB down at {round_trip_s * 1e3:.0f} ms, % of the line under way", 100 * share


def measure_neighbours(bench: Bench) -> Figures:
    bench.other.run("load = os.urandom(25_000_000)")
    loads = {
        "an upload": (bench.relay.up, f"{MAGIC}\nlen(load)"),
        "a download": (bench.relay.down, f"{MAGIC} -o got\ngot = os.urandom(80_000_000)"),
    }
    for name, (wire, cell) in loads.items():
        bare, given = [], []
        with ThreadPoolExecutor() as pool:
            work = pool.submit(bench.other.run, cell)
            wait_for_bytes(wire, 5_000_000, work.done)
            while not work.done():
                bare.append(bench.cell("print(1)"))
                bench.notebook.run("small = os.urandom(16)")
                given.append(bench.cell("len(small)"))
            work.result()
        yield f"A cell that prints, beside {name}, s", statistics.median(bare)
        yield f"A 16-byte variable beside {name}, s", statistics.median(given)


def measure_breaks(bench: Bench) -> Figures:
    before = bench.relay.carried_bytes
    bench.relay.cut()
    time.sleep(ROUND_TRIP_S)
    yield "A reconnect and a cell, s", bench.cell("x = 1")
    yield "The same, kB", (bench.relay.carried_bytes - before) / 1e3
    time.sleep(2)
    bench.relay.forget_connections()
    yield "The next cell after a silent drop, s", bench.cell("x = 1")


MEASURES = {
    "trips": measure_trips,
    "bytes": measure_bytes,
    "rates": measure_rates,
    "neighbours": measure_neighbours,
    "breaks": measure_breaks,
}


def relay_to(port: int | None, stack: contextlib.ExitStack, *, is_called: bool = False) -> Relay:
    relay = Relay(port or 80, ROUND_TRIP_S, is_called_from_afar=is_called)
    return stack.enter_context(contextlib.closing(relay))


def reach_jupyter(folder: Path, stack: contextlib.ExitStack) -> tuple[Relay, str, str]:
    url, token = stack.enter_context(contenders.jupyter_server(folder))
    relay = relay_to(urlsplit(url).port, stack)
    return relay, f"http://127.0.0.1:{relay.port}/", token


def reach(link: str, folder: Path, stack: contextlib.ExitStack) -> tuple[Relay, str]:
    """Return the relay, and the code with which a notebook adds the machine behind it."""
    if link == "call home":
        program = json.loads(junglegrid("runner", "invite", "far", "--json"))["python"]
        port = urlsplit(json.loads(junglegrid("status", "--json"))["url"]).port
        relay = relay_to(port, stack, is_called=True)
        return relay, program.replace(f":{port}", f":{relay.port}")
    if link == "Jupyter":
        relay, url, token = reach_jupyter(folder, stack)
        return relay, f"%junglegrid runner add far {url}?token={token} --python {sys.executable}"
    # By name, since the type checker is not meant to follow into the tests.
    hosts = importlib.import_module("tests.providers.byo.hosts")
    sshd = stack.enter_context(contextlib.closing(hosts.Sshd(folder / "sshd")))
    relay = relay_to(sshd.port, stack)
    stack.callback(os.environ.update, PATH=os.environ["PATH"])
    os.environ["PATH"] = sshd.configure_client(folder / "ssh", port=relay.port)
    return relay, f"%junglegrid runner add far ssh://box --python {sys.executable}"


def measure_link(link: str, measures: list[str]) -> Figures:
    with private_folders() as root, contextlib.ExitStack() as stack:
        relay, add = reach(link, root, stack)
        (folder := root / "project").mkdir()
        notebooks = [stack.enter_context(contextlib.closing(Notebook(folder, ""))) for _ in "ab"]
        for notebook in notebooks:
            notebook.run("%load_ext jupyter_junglegrid\nimport numpy, os")
        notebooks[0].run(add)
        stack.callback(wait_for_runners_to_leave)
        stack.callback(junglegrid, "runner", "remove", "far", "--force")
        for notebook in notebooks:
            notebook.run(f"{MAGIC}\nimport numpy, os")
        for name in measures:
            yield from MEASURES[name](Bench(folder, relay, *notebooks))


def measure_remote_kernel() -> Figures:
    with private_folders() as folder, contextlib.ExitStack() as stack:
        relay, url, token = reach_jupyter(folder, stack)
        way = contenders.remote_kernel(url, token)
        notebook = stack.enter_context(contextlib.closing(Notebook(folder, "")))
        notebook.run(way.start)
        stack.callback(notebook.run, way.stop)
        cell = way.cell.format(code="x = 1")
        trips = count_round_trips(relay, lambda: notebook.run(cell).seconds)
        yield "A bare warm cell, round trips", trips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = (*LINKS, "remote kernel")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="LINK")
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments = parser.parse_args()
    for name in arguments.only:
        figures = (
            measure_link(name, arguments.measure) if name in LINKS else measure_remote_kernel()
        )
        for figure, value in figures:
            print(f"{name:15}{figure:52}{value:10.2f}", flush=True)


if __name__ == "__main__":
    main()
