"""Kills real processes and cuts real links, at seeded moments in the life of a cell.

For many strikes: ``python -m tests.faults.strikes 200``.
"""

import argparse
import contextlib
import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import tests.conftest  # noqa: F401 - it keeps a developer's own account out of reach
from tests.harness.installation import Installation, is_running
from tests.harness.kernel import Kernel
from tests.harness.relay import Relay
from tests.harness.server import Server
from tests.waiting import wait_until

VICTIMS = ("link", "orchestrator", "orchestrator and parent", "runner", "kernel", "server")
MOMENTS = ("submitting", "admitted", "printing", "checkpointed", "ending")
_WEIGHTS = (3, 3, 2, 2, 1, 1)
_INPUT_BYTES = 1 << 20

_CELL = """\
%%junglegrid -t {target} -f input.bin -o echo
import os, pathlib, time
with open({starts!r}, "a") as starts: starts.write("x")
content = pathlib.Path("input.bin").read_bytes()
pathlib.Path("artifacts/{name}.early").write_bytes(content)
count = 0
while not os.path.exists({gate!r}):
    print(count); count += 1; time.sleep(0.002)
print("total", count)
pathlib.Path("artifacts/{name}.late").write_bytes(given)
echo = content + given"""


class Stage(contextlib.ExitStack):
    """A kernel, an orchestrator, and a borrowed machine that calls home through Jupyter."""

    def __init__(self, root):
        super().__init__()
        self.installation = self.enter_context(contextlib.closing(Installation(root)))
        self.tally = Counter()
        self._numbers = itertools.count()
        self._server = Server(self.installation)
        self.callback(lambda: self._server.kill())  # noqa: PLW0108 - whichever is the last
        self._relay = self.enter_context(contextlib.closing(Relay(self._server.port)))
        url = f"http://127.0.0.1:{self._relay.port}/junglegrid"
        self._box = self.installation.join("box", "--url", url)
        self.kernel = self.enter_context(contextlib.closing(Kernel(self.installation)))

    def run_cell(self, target, strikes):
        """Run a cell, strike each victim at its moment, and check what comes of it."""
        trial = _Trial(self, f"cell{next(self._numbers)}", target)
        for victim, moment in sorted(strikes, key=lambda strike: MOMENTS.index(strike[1])):
            trial.reach(moment)
            self._strike(victim, target)
            trial.victims.add(victim)
            self.tally[f"strikes: {victim}"] += 1
        self.tally[f"cells: {trial.check()}"] += 1

    def _strike(self, victim, target):
        installation = self.installation
        match victim:
            case "link":
                self._relay.cut()
            case "orchestrator":
                installation.kill_orchestrator()
            case "orchestrator and parent":
                installation.kill_orchestrator_and_parent()
            case "kernel":
                self.kernel.restart(now=True)
            case "server":
                self._server.kill()
                self._server = Server(installation, port=self._server.port)
            case "runner" if target == "local":
                wait_until(lambda: self._kill_runner(installation.home / "runner"))
            case "runner":
                wait_until(lambda: self._kill_runner(self._box))
                # As its owner would after a reboot.
                start = [sys.executable, self._box / "runner.pyz", "start", self._box]
                subprocess.run(start, env=installation.env, check=True, capture_output=True)

    def _kill_runner(self, home):
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            runner = psutil.Process(int((home / "pid").read_text()))
            # The id is stale until a runner that was killed has been started again.
            if runner.cwd() == str(home):
                runner.kill()
                return wait_until(lambda: not is_running(runner.pid))
        return False


class _Trial:
    def __init__(self, stage, name, target):
        self._kernel, self._installation, self._name = stage.kernel, stage.installation, name
        self._gate = self._installation.gate(f"{name}.gate")
        self._starts = self._installation.root / f"{name}.starts"
        self._content = random.Random(name).randbytes(_INPUT_BYTES)
        self._given = name.encode() * 100_000
        self._earlier = {job.id for job in self._installation.client.jobs(limit=1)}
        self.victims = set()
        (self._installation.folder / "input.bin").write_bytes(self._content)
        self._kernel.run(f"given = b'{name}' * 100_000")
        paths = {"starts": str(self._starts), "gate": str(self._gate.path)}
        self._cell = self._kernel.start(_CELL.format(target=target, name=name, **paths))

    def reach(self, moment):
        if moment == "ending":
            self.reach("printing")
            self._gate.open()
        # A kernel that was killed may not have submitted its cell.
        elif moment != "submitting" and (self._find_job() or "kernel" not in self.victims):
            job = wait_until(self._find_job)
            sign = {"printing": job.logs, "checkpointed": job.artifacts}.get(moment, lambda: True)
            wait_until(lambda: sign() or job.status == "failed")

    def check(self):
        self._gate.open()
        cell = None if "kernel" in self.victims else self._cell.finish()
        if (job := self._find_job()) is None:
            assert cell is None, cell.outputs
            return "not submitted"
        reason = job.wait(120).info["status_reason"]
        assert self._find_job().id == job.id
        assert not self._starts.exists() or self._starts.read_text() == "x", "it ran twice"
        counted, _, total = job.logs().partition("total ")
        numbers = "".join(f"{n}\n" for n in range(counted.count("\n") + 1))
        assert numbers.startswith(counted), "a line is lost or doubled"
        assert cell is None or cell.stdout.partition("Saved ")[0] == job.logs()
        if reason == "runner_stopped" and "runner" in self.victims:
            return reason
        assert job.status == "completed", job.events()
        assert int(total) == counted.count("\n")
        expected = {f"{self._name}.early": self._content, f"{self._name}.late": self._given}
        assert {a.filename: a.read_bytes() for a in job.artifacts()} == expected
        if cell:
            assert cell.reply["status"] == "ok", cell.traceback
            self._kernel.run("assert echo == open('input.bin', 'rb').read() + given")
            folder = self._installation.folder / "artifacts"
            assert {name: (folder / name).read_bytes() for name in expected} == expected
        return "completed"

    def _find_job(self):
        newest = self._installation.client.jobs(limit=2)
        new = list(itertools.takewhile(lambda job: job.id not in self._earlier, newest))
        assert len(new) < 2, "it was submitted twice"
        return new[0] if new else None


def plan_cells(strike_count, seed):
    """Yield each cell's target and its strikes."""
    chance = random.Random(seed)
    while strike_count:
        victims = chance.choices(VICTIMS, _WEIGHTS, k=min(strike_count, chance.randint(1, 3)))
        is_local = chance.random() < 0.5 and not {"link", "server"}.intersection(victims)
        yield "local" if is_local else "box", [(each, chance.choice(MOMENTS)) for each in victims]
        strike_count -= len(victims)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    began_at, root = time.monotonic(), Path(tempfile.mkdtemp(prefix="junglegrid-strikes-"))
    print(f"If a check fails, the logs are in {root}.")
    with Stage(root) as stage:
        for target, strikes in plan_cells(arguments.count, arguments.seed):
            print(f"{time.monotonic() - began_at:4.0f} s", target, *strikes, flush=True)
            stage.run_cell(target, strikes)
    shutil.rmtree(root)
    print(*(f"{count:>5} {name}" for name, count in sorted(stage.tally.items())), sep="\n")
    print(f"All held, in {time.monotonic() - began_at:.0f} s.")


if __name__ == "__main__":
    main()
