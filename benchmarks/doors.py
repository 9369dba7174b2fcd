"""Times what is live: a keystroke, a slider, a forwarded port, and the start of the AMD GPU kernel.

The machine is the tests' own, a Jupyter server on loopback in a network namespace, which needs
root. Run ``python -m benchmarks.doors`` after ``scripts/test --all`` has installed what it needs.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import socket
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.slow_line import relay_to
from jupyter_junglegrid.client.doors import Doors

TRIPS = 60
STARTS = 7
PORT_S = 4
SESSION = """
import ipywidgets, socketserver, threading
class Flood(socketserver.BaseRequestHandler):
    def handle(self):
        try:
            while True:
                self.request.sendall(bytes(1 << 20))
        except OSError:
            pass
server = socketserver.ThreadingTCPServer(("127.0.0.1", 8400), Flood)
threading.Thread(target=server.serve_forever, daemon=True).start()
ipywidgets.IntSlider(max=10_000, description="timed")
"""


def median_ms(act: Callable[[int], object], count: int = TRIPS) -> float:
    seconds = []
    for number in range(count):
        start = time.perf_counter()
        act(number)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def read_port(port: int, goes_on: Callable[[], bool]) -> int:
    with socket.create_connection(("127.0.0.1", port)) as line:
        total, buffer = 0, bytearray(1 << 20)
        while goes_on():
            total += line.recv_into(buffer)
    return total


@contextlib.contextmanager
def beside_a_download(port: int) -> Iterator[None]:
    is_over = threading.Event()
    reader = threading.Thread(target=read_port, args=(port, lambda: not is_over.is_set()))
    reader.start()
    yield
    is_over.set()
    reader.join()


def measure_session(installation: Any, kernel: Any) -> dict[str, float]:
    kernel.run("import ipywidgets\nipywidgets.IntSlider(max=10_000, description='here')")
    kernel.run(f"%%junglegrid -t far{SESSION}")
    doors = Doors(installation.client.api, {"target": "far"})
    port, (here, there) = doors.forward("0:8400")["local_port"], ("here", "timed")
    request = json.dumps({"command": ["cat"], "terminal": [80, 24]})
    with contextlib.closing(doors.connect("workspace/shell", shell=request)) as line:
        echoes = iter(line)

        def press(_: int) -> None:
            line.send("input", b"x")
            next(echoes)

        def move(name: str) -> Callable[[int], object]:
            slider = kernel.model(description=name)
            return lambda value: kernel.move(slider, value=value + 1)

        figures = {
            "A keystroke's echo, ms": median_ms(press),
            "A slider's move, ms": median_ms(move(there)),
            "A local slider's move, ms": median_ms(move(here)),
        }
        with beside_a_download(port):
            figures["A keystroke beside a download, ms"] = median_ms(press)
            figures["A slider beside a download, ms"] = median_ms(move(there))
    end = time.perf_counter() + PORT_S
    size = read_port(port, lambda: time.perf_counter() < end)
    return figures | {"A forwarded port, MB/s": size / PORT_S / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", action="store_true", help="behind benchmarks.network's relay")
    is_slow = parser.parse_args().slow
    # By name, since the type checker is not meant to follow into the tests.
    far, kernels, installations = (
        importlib.import_module(f"tests.harness.{name}")
        for name in ("far_machine", "kernel", "installation")
    )
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        installation = stack.enter_context(contextlib.closing(installations.Installation(root)))
        starts: dict[str, list[float]] = {"python3": [], "junglegrid": []}
        for name in [*starts] * (1 if is_slow else STARTS):
            start = time.perf_counter()
            with contextlib.closing(kernels.Kernel(installation, plain_in=root, name=name)):
                starts[name].append(time.perf_counter() - start)

        def through(port: int) -> int:
            return relay_to(port, stack).port if is_slow else port

        stack.enter_context(far.far_machine(installation, through=through))
        kernel = stack.enter_context(contextlib.closing(kernels.Kernel(installation)))
        figures = measure_session(installation, kernel)
    figures |= {
        f"The kernel {name} is ready, s": statistics.median(s) for name, s in starts.items()
    }
    for figure, value in figures.items():
        print(f"{figure:40}{value:9.2f}")


if __name__ == "__main__":
    main()
