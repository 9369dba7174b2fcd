"""Times each step from ordering a Droplet to a job's first output.

The Droplet is the tests' rig, so run ``python -m benchmarks.droplet`` as root, after
``scripts/test --all`` has prepared that. Each job is sent a file of 25 MB, at 20 Mbit/s.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

FILE_BYTES = 25_000_000
_FIRST_LOGIN = "journalctl --output=short-unix --grep='Accepted publickey' --quiet | head -n 1"
# By how the job's event begins.
_STEPS = {
    "Starting on": "The runner has the job",
    "Synced": "The file is there",
    "Pulled": "Docker is installed and the image pulled",
    "Ready: PyTorch": "The framework is installed",
}


def of_tests(name: str) -> Any:
    """By name, since the type checker is not meant to follow into the tests."""
    return importlib.import_module(f"tests.{name}")


def run_in_a_container(renter: Any, stack: contextlib.ExitStack) -> None:
    renter.host.docker = "installable"
    options = ("-t", "digitalocean", "-f", "data", "--image", renter.host.pullable_image)
    process = renter.spawn_cli("run", *options, "--", "sh", "-c", "echo first; sleep 600")
    stack.callback(process.kill)
    if process.stdout.readline() != "first\n":
        raise RuntimeError(process.stderr.read())


def run_a_cell(renter: Any, stack: contextlib.ExitStack) -> None:
    kernel = stack.enter_context(contextlib.closing(of_tests("harness.kernel").Kernel(renter)))
    cell = kernel.start("%%junglegrid -t digitalocean -f data\nimport torch\nprint('first')")
    cell.until(lambda cell: cell.stdout)


JOBS = {"A command in a container": run_in_a_container, "A cell that imports torch": run_a_cell}


def build_index(folder: Path) -> None:
    """IPython is the real one, and PyTorch the tests' tiny stand-in."""
    options = ["--quiet", "--python-version=3.11", "--only-binary=:all:", f"--dest={folder}"]
    download = [sys.executable, "-m", "pip", "download", *options, "ipython", "typing-extensions"]
    subprocess.run(download, check=True)
    for wheel in list(folder.glob("*.whl")):
        project = folder / "simple" / wheel.name.partition("-")[0].lower().replace("_", "-")
        project.mkdir(parents=True)
        wheel.rename(project / wheel.name)
    of_tests("stand_ins.package_index").add_torch(folder / "rocm7.2", "2.9+rocm7.2", hip="7.2")


def measure(
    folder: Path, index_port: int, run: Callable[[Any, contextlib.ExitStack], None]
) -> dict[str, float]:
    """Return the seconds from the order to each step."""
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(of_tests("rigs.droplet").DropletHost(uplink_megabits=20))
        cloud = stack.enter_context(of_tests("stand_ins.digitalocean").DigitalOcean(host=host))
        renter = of_tests("harness.renter").Renter(folder, cloud)
        stack.callback(renter.close)
        renter.host, url = host, f"http://127.0.0.1:{index_port}"
        host.expose(index_port)
        renter.store_settings(
            JUNGLEGRID_PIP_INDEX_URL=f"{url}/simple", JUNGLEGRID_TORCH_INDEX_URL=url + "/rocm{rocm}"
        )
        (renter.folder / "data").write_bytes(os.urandom(FILE_BYTES))
        run(renter, stack)
        moments = {"The first output": time.time()}
        login = renter.wait_for_droplet().machine.run(_FIRST_LOGIN).stdout
        moments["The first SSH login"] = float(login.split()[0])
        events = renter.client.job("last").events()
    times = [datetime.fromisoformat(event["created_at"]).timestamp() for event in events]
    for event, moment in zip(events, times, strict=True):
        moments |= {_STEPS[s]: moment for s in _STEPS if event["message"].startswith(s)}
    return {step: moment - times[0] for step, moment in moments.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build_index(root / "index")
        port = stack.enter_context(of_tests("stand_ins.package_index").serve_folder(root / "index"))
        for title, run in JOBS.items():
            samples = defaultdict(list)
            for number in range(rounds):
                for step, seconds in measure(root / f"{run.__name__}{number}", port, run).items():
                    samples[step].append(seconds)
            print(f"{title}, median seconds from the order:")
            for seconds, step in sorted((statistics.median(s), n) for n, s in samples.items()):
                print(f"  {step:45}{seconds:7.1f}", flush=True)


if __name__ == "__main__":
    main()
