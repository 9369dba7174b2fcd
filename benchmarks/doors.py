"""Times what is live: a keystroke, a slider, a forwarded port, and the start of the AMD GPU kernel.

The machine is the tests' own, a Jupyter server on loopback in a network namespace, which needs
root. Run ``python -m benchmarks.doors`` after ``scripts/test --all`` has installed what it needs.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import itertools
import json
import random
import socket
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.slow_line import relay_to
from jupyter_junglegrid.client.doors import Doors

TRIPS = 25
UNDER_WAY_BYTES = 10_000_000
PARTS = ("nothing", "port", "artifact", "upload", "starts")
STARTS = 7
ALONE_S = 2
SESSION = """
import ipywidgets, os, socketserver, threading
noise = os.urandom(1 << 20)
class Flood(socketserver.BaseRequestHandler):
    def handle(self):
        try:
            while True:
                self.request.sendall(noise)
        except OSError:
            pass
server = socketserver.ThreadingTCPServer(("127.0.0.1", 8400), Flood)
threading.Thread(target=server.serve_forever, daemon=True).start()
ipywidgets.IntSlider(max=10_000, description="timed")
"""
WRITE_NOISE = """
import os
with open({path!r}, "wb") as file:
    file.writelines([os.urandom(1_000_000)] * {megabytes})
"""


# How many bytes of a transfer have arrived.
Progress = Callable[[], int]


def time_ms(act: Callable[[], object]) -> float:
    start = time.perf_counter()
    act()
    return (time.perf_counter() - start) * 1e3


def rate_during(progress: Progress, work: Callable[[], object]) -> float:
    """In MB/s."""
    before = progress()
    milliseconds = time_ms(work)
    return (progress() - before) / milliseconds / 1e3


def bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            total += path.stat().st_size
    return total


class Transfers:
    """Starts each kind of bulk transfer. The installation's end stops it."""

    def __init__(self, installation: Any, far_home: Path, *, is_slow: bool) -> None:
        self._installation, self._far_home = installation, far_home
        self.doors = Doors(installation.client.api, {"target": "far"})
        self._megabytes = (500, 100) if is_slow else (2000, 2000)

    @contextlib.contextmanager
    def port(self) -> Iterator[Progress]:
        port = self.doors.forward("0:8400")["local_port"]
        sizes, is_over = [0], threading.Event()

        def read() -> None:
            with socket.create_connection(("127.0.0.1", port)) as line:
                buffer = bytearray(1 << 20)
                while not is_over.is_set():
                    sizes[0] += line.recv_into(buffer)

        with ThreadPoolExecutor() as pool:
            reading = pool.submit(read)
            try:
                yield lambda: sizes[0]
            finally:
                is_over.set()
                reading.result()

    def artifact(self) -> contextlib.AbstractContextManager[Progress]:
        code = WRITE_NOISE.format(path="artifacts/bulk", megabytes=self._megabytes[0])
        job = self._installation.client.submit(code, target="far")
        return self._arriving_in(self._installation.home / "jobs" / job.id / "artifacts")

    def upload(self) -> contextlib.AbstractContextManager[Progress]:
        with contextlib.chdir(self._installation.folder), contextlib.redirect_stderr(io.StringIO()):
            exec(WRITE_NOISE.format(path="bulk", megabytes=self._megabytes[1]), {})  # noqa: S102
            self._installation.client.submit("pass", target="far", files="bulk")
        return self._arriving_in(self._far_home)

    @contextlib.contextmanager
    def _arriving_in(self, folder: Path) -> Iterator[Progress]:
        before = bytes_in(folder)

        def progress() -> int:
            return bytes_in(folder) - before

        yield progress
        if not rate_during(progress, lambda: time.sleep(0.5)):
            raise RuntimeError("The transfer ended before the timing did.")


def time_acts(acts: dict[str, Callable[[], object]], progress: Progress | None) -> None:
    chance = random.Random(0)  # noqa: S311 - only pauses

    def time_paused() -> None:
        # The pauses vary, or the acts could fall into step with a transfer's bursts.
        for kind, act in [*acts.items()] * TRIPS:
            time.sleep(chance.uniform(0.1, 0.3))
            times[kind].append(time_ms(act))

    def time_unpaused() -> None:
        times.update({kind: [time_ms(act) for _ in range(TRIPS)] for kind, act in acts.items()})

    if progress:
        while progress() < UNDER_WAY_BYTES:
            time.sleep(0.1)
        show("The transfer alone, MB/s", rate_during(progress, lambda: time.sleep(ALONE_S)))
    for kind, act in acts.items():
        show(f"The first {kind}, ms", time_ms(act))
    for pace, work in {"after a pause": time_paused, "back to back": time_unpaused}.items():
        times: defaultdict[str, list[float]] = defaultdict(list)
        rate = rate_during(progress or int, work)
        for kind, samples in times.items():
            ninth = statistics.quantiles(samples, n=10)[-1]
            show(f"A {kind} {pace}, ms (median, 90 %)", statistics.median(samples), ninth)
        if progress:
            show("The transfer meanwhile, MB/s", rate)


def show(figure: str, *values: float) -> None:
    print(f"  {figure:50}" + "".join(f"{value:9.2f}" for value in values), flush=True)


def harness(name: str) -> Any:
    # By name, since the type checker is not meant to follow into the tests.
    return importlib.import_module(f"tests.harness.{name}")


@contextlib.contextmanager
def new_installation() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as root:
        installation = harness("installation").Installation(Path(root))
        with contextlib.closing(installation):
            yield installation


def measure_beside(transfer: str, *, is_slow: bool) -> None:
    """Each has a new link, so that the transfer is at its full rate until the first key."""
    with new_installation() as installation, contextlib.ExitStack() as stack:

        def through(port: int) -> int:
            return relay_to(port, stack).port if is_slow else port

        def mover(name: str) -> Callable[[], object]:
            slider, values = kernel.model(description=name), itertools.count(1)
            return lambda: kernel.move(slider, value=next(values))

        def press() -> None:
            line.send("input", b"x")
            next(echoes)

        far = harness("far_machine").far_machine(installation, through=through)
        transfers = Transfers(installation, stack.enter_context(far), is_slow=is_slow)
        kernel = stack.enter_context(contextlib.closing(harness("kernel").Kernel(installation)))
        kernel.run("import ipywidgets\nipywidgets.IntSlider(max=10_000, description='here')")
        kernel.run(f"%%junglegrid -t far{SESSION}")
        request = json.dumps({"command": ["cat"], "terminal": [80, 24]})
        line = transfers.doors.connect("workspace/shell", shell=request)
        echoes = iter(stack.enter_context(contextlib.closing(line)))
        acts = {"keystroke": press, "slider's move": mover("timed")}
        if transfer == "nothing":
            time_acts(acts | {"local slider's move": mover("here")}, None)
        else:
            with getattr(transfers, transfer)() as progress:
                time_acts(acts, progress)


def measure_starts() -> None:
    starts: defaultdict[str, list[float]] = defaultdict(list)
    with new_installation() as installation:
        for name in ("python3", "junglegrid") * STARTS:
            start = time.perf_counter()
            kernel = harness("kernel").Kernel(installation, plain_in=installation.root, name=name)
            starts[name].append(time.perf_counter() - start)
            kernel.close()
    for name, seconds in starts.items():
        show(f"The kernel {name} is ready, s", statistics.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", action="store_true", help="behind benchmarks.network's relay")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for part in options.only:
        if part == "starts":
            print("Starts")
            measure_starts()
        else:
            print(f"Beside: {part}")
            measure_beside(part, is_slow=options.slow)


if __name__ == "__main__":
    main()
