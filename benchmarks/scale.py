"""Measures the orchestrator at rest and under load: many jobs, many runners, a huge log.

Run ``python -m benchmarks.scale``; name parts to run only those.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from msgspec import structs

from benchmarks.cells import (
    Notebook,
    junglegrid,
    local_runner,
    orchestrator,
    peak_growth_mb,
    private_folders,
)
from jupyter_junglegrid import Client
from jupyter_junglegrid.home import Home
from jupyter_junglegrid.model.security.tokens import new_id
from jupyter_junglegrid.orchestrator.state.store import Store

RUNNERS = 16
JOBS = 1000
IDLE_S = 30
FILES = 10_000


def median_ms(action: Callable[[], object], count: int = 50) -> float:
    def timed() -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1e3

    return statistics.median(timed() for _ in range(count))


@contextlib.contextmanager
def reporting_growth(what: str, **processes: psutil.Process) -> Iterator[None]:
    start = time.perf_counter()
    with peak_growth_mb({name: [process] for name, process in processes.items()}) as growth:
        yield
    sizes = ", ".join(f"{name} +{size_mb:.0f} MB" for name, size_mb in growth.items())
    print(f"{what}: {time.perf_counter() - start:.1f} s; {sizes}")


def join(name: str) -> psutil.Process:
    invite = json.loads(junglegrid("runner", "invite", name, "--json"))
    subprocess.run([sys.executable, "-c", invite["python"]], check=True, capture_output=True)
    folder = Path(os.environ["JUNGLEGRID_RUNNER_HOME"], invite["id"])
    return psutil.Process(int((folder / "pid").read_text()))


@contextlib.contextmanager
def joined(count: int) -> Iterator[list[psutil.Process]]:
    runners = [join(f"runner-{number}") for number in range(count)]
    try:
        yield runners
    finally:
        for number in range(count):
            junglegrid("runner", "remove", f"runner-{number}", "--force")
        psutil.wait_procs(runners, timeout=30)


def idle(folder: Path) -> None:
    Client().submit("x = 1", session="warm").wait()
    processes = {"orchestrator": orchestrator(), "runner": local_runner()}
    time.sleep(2)
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    time.sleep(IDLE_S)
    for name, process in processes.items():
        share = (sum(process.cpu_times()[:2]) - before[name]) / IDLE_S
        print(f"Idle {name}: {share:.2%} of a core, {process.memory_info().rss / 1e6:.0f} MB")


def profile(folder: Path) -> None:
    with contextlib.closing(Notebook(folder, "%%junglegrid\n")) as notebook:
        notebook.run("%load_ext jupyter_junglegrid", with_magic=False)
        notebook.run("x = 1")
        runner = local_runner()
        worker = max(runner.children(), key=lambda child: child.memory_info().rss)
        processes = {"kernel": notebook.process, "orchestrator": orchestrator()}
        processes |= {"runner": runner, "worker": worker}
        for name, with_magic in (("A plain cell", False), ("A warm cell", True)):
            before = {part: sum(process.cpu_times()[:2]) for part, process in processes.items()}
            seconds = sum(notebook.run("x = 1", with_magic=with_magic).seconds for _ in range(JOBS))
            shares = ", ".join(
                f"{part} {(sum(process.cpu_times()[:2]) - before[part]) / JOBS * 1e3:.1f}"
                for part, process in processes.items()
            )
            print(f"{name}: {seconds / JOBS * 1e3:.1f} ms; of processor time, {shares}")


def throughput(folder: Path) -> None:
    client = Client()
    with joined(RUNNERS):
        start = time.perf_counter()
        jobs = [
            client.submit(command=["echo", str(number)], target=f"runner-{number % RUNNERS}")
            for number in range(JOBS)
        ]
        while client.transport.request("GET", "status")["unfinished_jobs"]:
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        results = Counter((job.status, job.logs() == f"{n}\n") for n, job in enumerate(jobs))
    right = results["completed", True]
    print(f"{JOBS} jobs on {RUNNERS} runners: {JOBS / seconds:.0f} a second; {right} right")


def history(folder: Path) -> None:
    client = Client()
    first, stored = client.submit(command=["echo", "hello"]).wait(), 1
    for count in (10_000, 100_000):
        junglegrid("stop")
        with contextlib.closing(Store(Home().path / "store.sqlite")) as store, store.transaction():
            (job,), request = store.jobs_with_prefix(first.id, 1), store.request(first.id)
            for _ in range(count - stored):
                store.add_job(structs.replace(job, id=new_id("job")), request, None)
        stored, get = count, client.transport.request
        listing = median_ms(lambda: get("GET", "jobs?limit=20"))  # noqa: B023 - used at once
        failed = median_ms(lambda: get("GET", "jobs?status=failed"))  # noqa: B023
        opening = median_ms(lambda: client.job(first.id))
        print(f"{count:,} jobs: list {listing:.1f} ms, by status {failed:.1f}, open {opening:.1f}")


def log(folder: Path) -> None:
    client = Client()
    client.submit(command=["true"]).wait()
    flood = "yes 'step 000000 loss 0.123456 and some more words' | head -c 1000000000"
    with reporting_growth("A 1 GB log", orchestrator=orchestrator(), runner=local_runner()):
        job = client.submit(command=flood).wait()
    path, get = f"jobs/{job.id}/logs", client.transport.request
    with (Home().path / "jobs" / job.id / "log.jsonl").open("rb") as file:
        file.seek(500_000_000)
        middle = file.tell() + len(file.readline())
    tail = median_ms(lambda: get("GET", f"{path}?tail=1000"))
    page = median_ms(lambda: get("GET", f"{path}?limit=1000&cursor={middle}"))
    print(f"Its last 1,000 lines: {tail:.1f} ms; 1,000 from its middle: {page:.1f} ms")


def artifact(folder: Path) -> None:
    client = Client()
    with joined(1) as (far,):
        client.submit(command=["true"], target="runner-0").wait()
        watched = {"orchestrator": orchestrator(), "runner": far, "client": psutil.Process()}
        with reporting_growth("A 2 GB artifact, by call home", **watched):
            write = "head -c 2000000000 /dev/zero > artifacts/big"
            (big,) = client.submit(command=write, target="runner-0").wait().artifacts()
            big.download(folder / "artifacts")


def files(folder: Path) -> None:
    for number in range(FILES):
        path = folder / "data" / str(number % 100) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))
    time.sleep(2)  # A file that is this fresh is hashed again each time.
    with contextlib.closing(Notebook(folder, "%%junglegrid")) as notebook:
        notebook.run("%load_ext jupyter_junglegrid", with_magic=False)
        first_s = notebook.run(" --file data\nx = 1").seconds
        extra = median_ms(lambda: notebook.run(" --file data\nx = 1"), 15)
        extra -= median_ms(lambda: notebook.run("\nx = 1"))
    print(f"{FILES:,} files: {first_s:.1f} s at first; unchanged, they add {extra:.0f} ms")


def main() -> None:
    every = (idle, profile, throughput, history, log, artifact, files)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().parts or parts:
        with private_folders() as folder:
            parts[name](folder)


if __name__ == "__main__":
    main()
