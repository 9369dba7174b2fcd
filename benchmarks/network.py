"""Counts round trips and bytes on each link, through a relay that is as slow as a home's line.

The line has a round trip of 100 ms, 20 Mbit/s up and 100 down. ``python -m benchmarks.network``
takes about three minutes for each link. It needs sshd and rsync.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import signal
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import contenders
from benchmarks.cells import Notebook, junglegrid, private_folders, wait_for_runners_to_leave
from benchmarks.relay import Relay, Wire
from benchmarks.rsync import measure_rsync
from benchmarks.slow_line import (
    LARGE_BYTES,
    ROUND_TRIP_S,
    Figures,
    change_a_byte,
    count_kilobytes,
    count_round_trips,
    rates_down,
    reach_sshd,
    relay_to,
    wait_for_bytes,
    write_table,
)

LINKS = ("SSH", "Jupyter", "call home")
MAGIC = "%%junglegrid --target far"


class Bench:
    """Two notebooks, each with a session on a machine behind the relay."""

    def __init__(self, folder: Path, relay: Relay, notebook: Notebook, other: Notebook) -> None:
        self.folder, self.relay, self.notebook, self.other = folder, relay, notebook, other

    def cell(self, code: str, options: str = "") -> float:
        return self.notebook.run(f"{MAGIC} {options}\n{code}").seconds

    def kilobytes(self, code: str, options: str = "") -> float:
        return count_kilobytes(self.relay, lambda: self.cell(code, options))

    def interrupt(self, code: str, options: str, wire: Wire) -> float:
        """Interrupt a cell once half of a large value has crossed. Return how long more did."""
        with ThreadPoolExecutor() as pool:
            work = pool.submit(self.cell, code, options)
            began_at = moved_at = wait_for_bytes(wire, LARGE_BYTES // 2, work.done)
            self.notebook.process.send_signal(signal.SIGINT)
            while time.monotonic() < moved_at + 2:
                before = wire.carried_bytes
                time.sleep(0.05)
                moved_at = time.monotonic() if wire.carried_bytes > before + 10_000 else moved_at
            if not work.exception():
                raise RuntimeError("The cell was not stopped.")
        return moved_at - began_at

    def round_trips(self, code: str, options: str = "", prepare: str = "pass") -> float:
        def run() -> float:
            self.notebook.run(prepare)
            return self.cell(code, options)

        return count_round_trips(self.relay, run)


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
    # Or the later runs would be slower for replacing files, which would count as round trips.
    clear = "for name in os.listdir('artifacts'): os.remove(f'artifacts/{name}')"
    prepare = f"{clear}\nget_ipython().run_cell_magic('junglegrid', '--target far', {clear!r})"
    yield "300 small artifacts back", bench.round_trips(many.format("artifacts"), "", prepare)
    bench.cell(clear)


def measure_bytes(bench: Bench) -> Figures:
    bench.notebook.run(f"array = numpy.random.default_rng().random({LARGE_BYTES // 8})")
    yield "A 50 MB array up, kB", bench.kilobytes("len(array)")
    bench.notebook.run("array[1234567] = 0")
    yield "The same after one element changed", bench.kilobytes("assert array[1234567] == 0")
    bench.cell("back = array + 1", "-o back")
    yield "The same, back", bench.kilobytes("back[7654] = 0", "-o back")
    yield "The same -o again, unchanged", bench.kilobytes("pass", "-o back")
    bench.notebook.run("assert back[7654] == 0 and (back[7655:] == array[7655:] + 1).all()")
    write_table(bench.folder / "table.csv")
    yield "A 20 MB CSV", bench.kilobytes("pass", "-f table.csv")
    change_a_byte(bench.folder / "table.csv")
    yield "The same after one byte changed", bench.kilobytes("pass", "-f table.csv")


def measure_rates(bench: Bench) -> Figures:
    yield from rates_down(
        bench.relay, lambda name: bench.cell(f"{name} = os.urandom({LARGE_BYTES})", f"-o {name}")
    )


def measure_interrupts(bench: Bench) -> Figures:
    code = f"half = os.urandom({LARGE_BYTES})"
    yield "An interrupted download stops, s", bench.interrupt(code, "-o half", bench.relay.down)
    yield "The rest of it, kB", bench.kilobytes("pass", "-o half")
    bench.notebook.run(code)
    bench.interrupt("len(half)", "", bench.relay.up)
    yield "The rest of an interrupted upload, kB", bench.kilobytes("len(half)")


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
    "interrupts": measure_interrupts,
    "neighbours": measure_neighbours,
    "breaks": measure_breaks,
}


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
    relay = reach_sshd(folder, stack)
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
    others = {"remote kernel": measure_remote_kernel, "rsync -z": measure_rsync}
    names = (*LINKS, *others)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="COLUMN")
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments = parser.parse_args()
    if "rsync -z" in arguments.only and not shutil.which("rsync"):
        parser.error("rsync is not installed. Install it, or leave its column out with --only.")
    table: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in arguments.only:
        figures = others[name]() if name in others else measure_link(name, arguments.measure)
        for figure, value in figures:
            table[figure][name] = f"{value:,.2f}"
            print(f"{name}: {figure}: {value:,.2f}", file=sys.stderr)
    for figure, row in {"": {name: name for name in arguments.only}, **table}.items():
        print(f"{figure:50}" + "".join(f"{row.get(name, ''):>15}" for name in arguments.only))


if __name__ == "__main__":
    main()
