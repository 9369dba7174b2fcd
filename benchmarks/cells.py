"""Times cells as a front end sees them: ours, beside a plain kernel and ipyparallel's %%px.

Run ``python benchmarks/cells.py`` with the ``benchmark`` extra installed. All contenders are up
at once and take turns, so that a noisy moment falls on each of them alike.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.manager import KernelManager

from jupyter_junglegrid import Client

FLOOD_LINES = 200_000
FLOOD = f"for i in range({FLOOD_LINES}):\n    print(f'step {{i:06d}} loss 0.123456')"
STAMPS = "import time\nfor i in range(10):\n    print(f'@{time.time()}@'); time.sleep(0.313)"
START_PX = """\
import ipyparallel
cluster = ipyparallel.Cluster(n=1, controller_ip="127.0.0.1", controller_location="127.0.0.1")
engines = cluster.start_and_connect_sync(activate=True)"""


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
        reply = self._client.get_shell_msg(timeout=30)["content"]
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
            "JUNGLEGRID_RUNNER_HOME",
        ):
            os.environ[variable] = f"{name}/{variable.lower()}"
        try:
            yield Path(name)
        finally:
            junglegrid("stop")


def measure_round(trips: int, samples: defaultdict[tuple[str, str], list[float]]) -> None:
    magics = {
        "plain kernel": "",
        "%%px": "%%px\n",
        "local": "%%junglegrid\n",
        "call home": "%%junglegrid --target joined\n",
    }
    with private_folders() as folder, contextlib.ExitStack() as stack:
        notebooks = {
            name: stack.enter_context(contextlib.closing(Notebook(folder, magic)))
            for name, magic in magics.items()
        }
        load = "%load_ext jupyter_junglegrid"
        loading = notebooks["local"].run(load, with_magic=False)
        samples["%load_ext, ms", "local"].append(loading.seconds * 1e3)
        samples["first cell, s", "local"].append(notebooks["local"].run("x = 1").seconds)
        notebooks["call home"].run(load, with_magic=False)
        invite = json.loads(junglegrid("runner", "invite", "joined", "--json"))
        notebooks["call home"].run(invite["python"], with_magic=False)
        stack.callback(remove_runner, Path(os.environ["JUNGLEGRID_RUNNER_HOME"]))
        notebooks["%%px"].run(START_PX, with_magic=False)
        stack.callback(notebooks["%%px"].run, "cluster.stop_cluster_sync()", with_magic=False)

        for block in range(-1, trips // 20):  # The first block only warms up.
            for name, notebook in notebooks.items():
                times_ms = [notebook.run("x = 1").seconds * 1e3 for _ in range(20)]
                samples["trivial cell, ms", name] += times_ms if block >= 0 else []
        for name, notebook in notebooks.items():
            delays_s = notebook.run(STAMPS).print_delays_s.values()
            samples["print to arrival, ms", name] += [delay * 1e3 for delay in delays_s]
            flood = notebook.run(FLOOD)
            samples["200,000 lines, s", name].append(flood.seconds)
            samples["200,000 lines, MB to the front end", name].append(flood.size_bytes / 1e6)
            if "junglegrid" in magics[name]:
                logged = Client().job("last").logs().count(" loss ")
                samples["200,000 lines, lost from the log", name].append(FLOOD_LINES - logged)


def remove_runner(runner_home: Path) -> None:
    junglegrid("runner", "remove", "joined", "--force")
    deadline = time.monotonic() + 30
    while any(runner_home.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each with fresh processes")
    parser.add_argument("--trips", type=int, default=200, help="trivial cells in a round")
    arguments = parser.parse_args()
    samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(arguments.rounds):
        measure_round(arguments.trips, samples)
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    print(f"{'figure':36}{'contender':14}{'median':>9}{'p95':>9}{'max':>9}{'n':>6}")
    for (figure, name), values in sorted(samples.items()):
        p95 = sorted(values)[round(0.95 * (len(values) - 1))]
        median = statistics.median(values)
        print(f"{figure:36}{name:14}{median:9.2f}{p95:9.2f}{max(values):9.2f}{len(values):6}")


if __name__ == "__main__":
    main()
