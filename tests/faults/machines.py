"""A simulated machine. Its runner is the real one; only the processes that it starts are not."""

import asyncio
import itertools
import json
import os
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

from jupyter_junglegrid.runner.daemon import Runner
from jupyter_junglegrid.runner.job import Outcome
from jupyter_junglegrid.runner.left_alone import LeftAlone
from jupyter_junglegrid.runner.links.connection import Connection
from jupyter_junglegrid.runner.protocol.worker_messages import ASKS, WAITING
from jupyter_junglegrid.runner.widgets import Widgets
from tests.faults.processes import Process
from tests.faults.variables import Namespace

_STEP_S = 0.7
_ERRAND_S = 0.05
_RESTART_S = 1
_SILENCE_LIMIT_S = 60
REPORT = {
    "hostname": "simulated",
    "system": "Linux",
    "cpu_count": 1,
    "python": {"version": "3.12.0", "executable": "python3", "has_ipython": True},
    "gpus": [{"name": "AMD Instinct MI300X", "uuid": None}],
    "telemetry": {"source": None, "problem": None},
    "has_amd_gpu": True,
    "has_nvidia_gpu": False,
    "smi_tools": ["rocm-smi"],
    "rocm_version": None,
    "rocm_smi": "",
    "docker": {"version": None, "problem": None},
    "disk": {"free_bytes": 1 << 40, "total_bytes": 1 << 40},
}


def content_of(name, token):
    """Return bytes that differ for every file and every piece of it."""
    return "".join(f"{name} of {token}, part {part}\n" for part in range(25)).encode()


@dataclass
class Run:
    """What a job really did, to compare with what the orchestrator has of it."""

    job_id: str
    token: str
    printed: str = ""
    has_finished: bool = False
    # What was in its workspace when it began.
    found: frozenset = frozenset()
    waiting: list = field(default_factory=list)
    has_read_waiting: bool = False
    artifacts: dict = field(default_factory=dict)
    session: str | None = None
    # The variables that it was given from a save, those that it read, and those that it set.
    restored: list = field(default_factory=list)
    read: dict = field(default_factory=dict)
    assigned: list = field(default_factory=list)


class Machine:
    def __init__(self, world, address, boot_s):
        self._world = world
        self._home = world.folder / address
        self._home.mkdir()
        self._is_destroyed = False
        self._connection = None
        self.address = address
        self.process = self.runner = self._serving = None
        self.is_reachable = True
        world.network.later(boot_s, self._start)

    def destroy(self):
        self._is_destroyed = True
        if self.process:
            self._world.network.cut(is_silent=True, process=self.process)
            self.process.kill()

    def dial(self, caller):
        """Return the caller's end of a new link, which takes the place of any other."""
        if not (self.runner and self.is_reachable and self._world.network.is_up):
            raise ConnectionError("no answer")
        near, far = self._world.network.link(caller, self.process)
        if self._serving:
            self._serving.cancel()
        self._connection = Connection(self.runner, far, far)
        self._connection.heard_at = self.process.time()
        self._serving = self.process.create_task(self._connection.serve())
        return near

    @property
    def silent_s(self):
        return self.process.time() - self._connection.heard_at

    def _is_linked(self):
        return bool(self._serving) and not self._serving.done() and self.silent_s < _SILENCE_LIMIT_S

    def _start(self):
        def serve():
            self.runner = Runner(self._home, is_rented=False)
            self.process.create_task(LeftAlone(self.runner, self._home, self._is_linked).watch())

        if not self._is_destroyed:
            self.process = Process(self._world.clock, self._on_death)
            self.process.runs, self.process.packed = self._world.runs, self._world.packed
            self.process.call_soon(serve)

    def _on_death(self):
        for job in self.runner.jobs.values() if self.runner else ():
            os.close(job.journal._fd)
            job.journal._fd = -1
        self._world.network.cut(is_silent=False, process=self.process)
        self.process = self.runner = self._serving = None
        self._world.network.later(_RESTART_S, self._start)


async def prepare_host(launcher, job, spec, workspace, inputs):
    return SimpleNamespace(workspace=workspace)


class NoGpuClaim:
    def __init__(self, *_):
        self.gpus = []
        self.variables = {}

    def describe_sharing(self):
        return None

    def release(self):
        pass


class Worker:
    """Plays a cell whose code is a JSON plan, and is its own process."""

    _numbers = itertools.count()

    def __init__(self, host, env):
        self.id = f"{next(self._numbers):016x}"
        self.process = self
        self.exited = asyncio.get_running_loop().create_future()
        self.known_modules, self.report = {}, {}
        self.widgets = Widgets()
        self._workspace = host.workspace
        self._namespace = Namespace(host.workspace, asyncio.get_running_loop().packed)
        self._is_interrupted = False

    @property
    def has_exited(self):
        return self.exited.done()

    async def run(self, job, cell, *, is_quiet):
        self.report, self._is_interrupted = {}, False
        job.hand_to(self, is_warm=True)
        try:
            return await self._play(job, cell, SimpleNamespace(**json.loads(cell["code"])))
        finally:
            job.release_process()

    async def _play(self, job, cell, plan):
        run, exchange = Run(job.id, plan.token), self._workspace / cell["folder"]
        asyncio.get_running_loop().runs.append(run)
        job.mark_started(self.id)
        if cell["is_session"]:
            run.session = plan.session
            self.report |= self._namespace.play(run, cell, plan.uses)
            run.waiting = self._list_waiting()
            run.found = frozenset([*os.listdir(self._workspace), *run.waiting])
            for name in (job.id, f"{job.id}.pt"):
                (self._workspace / name).write_bytes(content_of(name, job.id))
            if "scratch" in plan.writes and not await self._read_waiting(run):
                return Outcome("crashed", 137)
        if plan.has_inputs:
            arrived = {entry["name"]: exchange / entry["blob"] for entry in cell["variables"]}
            assert arrived["given"].read_bytes() == content_of("given", plan.token)
            assert (self._workspace / "data").read_bytes() == content_of("data", plan.data)
            self.report["received"] = list(arrived)
        for step in range(plan.steps):
            line = f"{job.id} is at step {step}.\n"
            run.printed += line
            job.record_output("stdout", line)
            # Each file stands still for long enough to be sent in mid-job.
            if "checkpoint" in plan.writes and step % 4 == 0:
                self._write(run, "checkpoint", content_of(step, job.id))
            if "model" in plan.writes and step == plan.steps - 1:
                self._write(run, "model", content_of("model", job.id) * 20)
            if "scratch" in plan.writes and step == 0:
                self._write(run, "scratch", content_of("scratch", job.id))
            await asyncio.wait([self.exited], timeout=getattr(plan, "step_s", _STEP_S))
            if self.exited.done() or (self._is_interrupted and plan.obeys):
                return Outcome("crashed", 137)
        if run.artifacts.pop("scratch", None):
            (self._workspace / "artifacts" / "scratch").unlink()
        for name in cell["outputs"]:
            size = (exchange / name).write_bytes(content_of(name, job.id))
            self.report["values"] = [{"name": name, "file": name, "size": size}]
        run.has_finished = not job.stop_reason
        return Outcome("completed", 0)

    def _list_waiting(self):
        record = self._workspace / WAITING
        return [*json.loads(record.read_bytes())[1]] if record.exists() else []

    async def _read_waiting(self, run):
        if not run.waiting:
            return True
        (ask := self._workspace / ASKS / f"{run.job_id}.json").write_text(json.dumps(run.waiting))
        while self._list_waiting() and not (self.exited.done() or self._is_interrupted):
            assert not ask.with_suffix(".failed").exists(), "a waiting file cannot come"
            await asyncio.wait([self.exited], timeout=_STEP_S)
        ask.unlink()
        if self._list_waiting():
            return False
        for name in (name for name in run.waiting if name.startswith("job_")):
            assert (self._workspace / name).read_bytes() == content_of(name, name[:-3])
        run.has_read_waiting = True
        return True

    def _write(self, run, name, content):
        path = self._workspace / "artifacts" / name
        path.write_bytes(content)
        os.utime(path, (time.time(), time.time()))
        run.artifacts[name] = content

    def interrupt(self, started_after):
        self._is_interrupted = True

    async def run_errand(self, kind, body, listener):
        await asyncio.wait([self.exited], timeout=_ERRAND_S)
        is_save = kind == "save" and not self.has_exited
        return {"saved": self._namespace.save(json.loads(body))} if is_save else {}

    def interrupt_callback(self):
        pass

    def kill(self):
        if not self.exited.done():
            self.exited.set_result(-9)

    def kill_children(self, started_after):
        pass

    def kill_strays(self, mark, started_after):
        pass

    def detach(self):
        pass

    async def close(self):
        self.kill()
