"""Times cells as a front end sees them: ours on each link, beside four other ways to run one.

Run ``python -m benchmarks.cells`` with the ``benchmark`` extra installed. All contenders are up at
once and take turns, so that a noisy moment falls on each of them alike.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from jupyter_client.manager import KernelManager

from benchmarks import contenders
from benchmarks.contenders import Contender
from jupyter_junglegrid import Client
from jupyter_junglegrid.home import Home

FLOOD_LINES = 200_000
FLOOD = f"for i in range({FLOOD_LINES}):\n    print(f'step {{i:06d}} loss 0.123456')"
STAMPS = "import time\nfor i in range(10):\n    print(f'@{time.time()}@'); time.sleep(0.313)"
ARRAY_MB = 256
OURS = ("local", "call home", "Jupyter", "SSH")
NAMES = ("plain kernel", "%%px", "remote kernel", "dask", *OURS)

Samples = defaultdict[tuple[str, str], list[float]]


@dataclass
class Received:
    seconds: float = 0
    size_bytes: int = 0
    print_delays_s: dict[str, float] = field(default_factory=dict)


class Notebook:
    def __init__(self, folder: Path, magic: str) -> None:
        self._magic = magic
        self._manager = KernelManager()
        quiet = subprocess.DEVNULL
        self._manager.start_kernel(cwd=str(folder), stdout=quiet, stderr=quiet)
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(60)
        self.process = psutil.Process(getattr(self._manager.provisioner, "pid", None))

    def run(self, code: str, *, with_magic: bool = True) -> Received:
        session, socket = self._client.session, self._client.iopub_channel.socket
        received, start = Received(), time.perf_counter()
        request = self._client.execute(self._magic * with_magic + code, store_history=False)
        while True:
            if not socket.poll(120_000):
                raise TimeoutError(code)
            parts = socket.recv_multipart()
            arrival = time.time()
            received.size_bytes += sum(map(len, parts))
            message = session.deserialize(session.feed_identities(parts)[1])
            # %%px shows a stream as one display that it keeps rewriting.
            text = message["content"].get("text") or str(message["content"].get("data", ""))
            for stamp in re.findall(r"@([0-9.]+)@", text[:2000]):
                received.print_delays_s.setdefault(stamp, arrival - float(stamp))
            is_idle = message["content"].get("execution_state") == "idle"
            if is_idle and message["parent_header"].get("msg_id") == request:
                break
        received.seconds = time.perf_counter() - start
        # A slow start leaves answers to the questions about its being ready.
        replies = iter(functools.partial(self._client.get_shell_msg, timeout=30), None)
        reply = next(r["content"] for r in replies if r["parent_header"]["msg_id"] == request)
        if reply["status"] != "ok":
            raise RuntimeError(f"{code!r} failed: {reply.get('evalue')}")
        return received

    def close(self) -> None:
        self._client.stop_channels()
        self._manager.shutdown_kernel()


def junglegrid(*words: str) -> str:
    argv = [sys.executable, "-m", "jupyter_junglegrid", *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def private_folders() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        for variable in (
            "IPYTHONDIR",
            "JUPYTER_RUNTIME_DIR",
            "JUNGLEGRID_HOME",
            "JUNGLEGRID_GPU_LOCKS",
            "JUNGLEGRID_RUNNER_HOME",
        ):
            os.environ[variable] = f"{name}/{variable.lower()}"
        try:
            yield Path(name)
        finally:
            junglegrid("stop")


@contextlib.contextmanager
def peak_growth_mb(groups: dict[str, list[psutil.Process]]) -> Iterator[dict[str, float]]:
    """Yield a table that ends up holding how far each group's memory rose, sampled at 10 ms."""

    def read() -> dict[str, int]:
        return {name: sum(p.memory_info().rss for p in group) for name, group in groups.items()}

    before, growth, is_done = read(), dict.fromkeys(groups, 0.0), threading.Event()

    def sample() -> None:
        has_ended = False
        while not has_ended:
            has_ended = is_done.wait(0.01)
            growth.update({n: max(growth[n], (now - before[n]) / 1e6) for n, now in read().items()})

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield growth
    finally:
        is_done.set()
        sampler.join()


def orchestrator() -> psutil.Process:
    return psutil.Process(json.loads(junglegrid("status", "--json"))["pid"])


def local_runner() -> psutil.Process:
    return psutil.Process(int((Home().path / "runner" / "pid").read_text()))


def start_contenders(
    names: list[str], folder: Path, stack: contextlib.ExitStack, samples: Samples
) -> dict[str, tuple[Contender, Notebook]]:
    ways = {"plain kernel": contenders.PLAIN, "%%px": contenders.PX, "dask": contenders.DASK}
    ways["local"] = contenders.ours("local")
    if {"remote kernel", "Jupyter"} & set(names):
        url, token = stack.enter_context(contenders.jupyter_server(folder))
        ways["remote kernel"] = contenders.remote_kernel(url, token)
        ways["Jupyter"] = contenders.added("jupyter", f"{url}?token={token}")
    if "SSH" in names:
        ways["SSH"] = contenders.added("ssh", stack.enter_context(contenders.sshd(folder)))
    stack.callback(wait_for_runners_to_leave)
    started = {}
    for name in sorted(names, key=lambda name: name != "local"):
        if name == "call home":
            invite = json.loads(junglegrid("runner", "invite", "joined", "--json"))
            ways[name] = contenders.ours("joined", invite["python"])
        notebook = stack.enter_context(contextlib.closing(Notebook(folder, "")))
        start_s = notebook.run(ways[name].start).seconds
        stack.callback(notebook.run, ways[name].stop)
        first_s = notebook.run(ways[name].cell.format(code="x = 1")).seconds
        if name == "local":
            samples["%load_ext, ms", name].append(start_s * 1e3)
            samples["first cell, s", name].append(first_s)
        started[name] = (ways[name], notebook)
    return started


def measure_output(name: str, way: Contender, notebook: Notebook, samples: Samples) -> None:
    delays_s = notebook.run(way.cell.format(code=STAMPS)).print_delays_s.values()
    samples["print to arrival, ms", name] += [delay * 1e3 for delay in delays_s]
    flood = notebook.run(way.cell.format(code=FLOOD))
    samples["200,000 lines, s", name].append(flood.seconds)
    samples["200,000 lines, MB to the front end", name].append(flood.size_bytes / 1e6)
    if name in OURS:
        logged = Client().job("last").logs().count(" loss ")
        samples["200,000 lines, lost from the log", name].append(FLOOD_LINES - logged)


def prime_memory() -> None:
    """A virtual machine may lend free memory to its host, and then fills it ten times slower."""
    subprocess.run([sys.executable, "-c", f"b'x' * {6 * ARRAY_MB * 1_000_000}"], check=True)


def measure_array(
    name: str, way: Contender, notebook: Notebook, samples: Samples, *, is_primed: bool = False
) -> None:
    notebook.run(way.cell.format(code="import numpy"))
    # New numbers each time, or we would find that the machine has them already.
    notebook.run(f"import numpy; array = numpy.random.default_rng().random({ARRAY_MB * 125_000})")
    groups = {"notebook": [notebook.process]}
    if name == "local":
        runner = local_runner()
        groups |= {"orchestrator": [orchestrator()], "machine": [runner, *runner.children()]}
    for direction, code in (("there", way.push), ("back", way.pull)):
        if is_primed:
            prime_memory()
        with peak_growth_mb(groups) as growth:
            seconds = notebook.run(code).seconds
        samples[f"array {direction}{', primed' * is_primed}, MB/s", name].append(ARRAY_MB / seconds)
        for side, size_mb in growth.items() if name == "local" else ():
            samples[f"array {direction}, MB more: {side}", name].append(size_mb)
    notebook.run("assert numpy.array_equal(array, back); array = back = None")
    notebook.run(way.forget)


def measure_round(arguments: argparse.Namespace, samples: Samples) -> None:
    with private_folders() as folder, contextlib.ExitStack() as stack:
        started = start_contenders(arguments.only, folder, stack, samples)
        for block in range(-1, arguments.trips // 20):  # The first block only warms up.
            for name, (way, notebook) in started.items():
                cell = way.cell.format(code="x = 1")
                times_ms = [notebook.run(cell).seconds * 1e3 for _ in range(20)]
                samples["trivial cell, ms", name] += times_ms if block >= 0 else []
        arrays = (measure_array, functools.partial(measure_array, is_primed=True))
        for measure in () if arguments.quick else (measure_output, *arrays, *arrays):
            for name, (way, notebook) in started.items():
                measure(name, way, notebook, samples)


def wait_for_runners_to_leave() -> None:
    runner_home, deadline = Path(os.environ["JUNGLEGRID_RUNNER_HOME"]), time.monotonic() + 30
    while any(runner_home.glob("*/pid")) and time.monotonic() < deadline:
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each with fresh processes")
    parser.add_argument("--trips", type=int, default=200, help="trivial cells in a round")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.add_argument("--quick", action="store_true", help="time only the trivial cell")
    arguments = parser.parse_args()
    samples: Samples = defaultdict(list)
    for _ in range(arguments.rounds):
        measure_round(arguments, samples)
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    print(f"{'figure':36}{'contender':14}{'median':>9}{'p95':>9}{'max':>9}{'n':>6}")
    for (figure, name), values in sorted(samples.items()):
        p95 = sorted(values)[round(0.95 * (len(values) - 1))]
        median = statistics.median(values)
        print(f"{figure:36}{name:14}{median:9.2f}{p95:9.2f}{max(values):9.2f}{len(values):6}")


if __name__ == "__main__":
    main()
