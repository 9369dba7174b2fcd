"""A session: a workspace, and a worker process that keeps its variables between cells."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

from .inputs import Inputs
from .job import Job, Outcome, SetupError
from .launching import Host, Launcher
from .worker_handle import Worker
from .workspace import Workspace


class Session:
    """Runs jobs one at a time. A job that names no session gets one that lasts just as long."""

    def __init__(
        self, workspace: Path, launcher: Launcher, inputs: Inputs, *, is_warm: bool
    ) -> None:
        self._workspace_path = workspace
        self._workspace: Workspace | None = None
        self._launcher = launcher
        self._inputs = inputs
        self._is_warm = is_warm
        self._worker: Worker | None = None
        self._turn: asyncio.Lock = asyncio.Lock()

    async def run(self, job: Job, spec: dict[str, Any]) -> None:
        async with self._turn:
            try:
                outcome = await self._execute(job, spec)
            except SetupError as error:
                outcome = Outcome("setup_failed", None, str(error))
            except (OSError, ValueError) as error:
                outcome = Outcome("start_failed", None, f"The job could not start: {error}.")
            outcome = job.judge(outcome)
            worker_died = bool(self._worker and self._worker.process.exited.done())
            if self._worker and (worker_died or not self._is_warm):
                await self._close_worker()
            if self._worker:
                self._worker.detach()
            if self._workspace:
                await self._workspace.collect_artifacts(job)
            job.end(outcome, worker_died=worker_died)

    async def close(self) -> None:
        async with self._turn:
            await self._close_worker()

    async def _close_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.close()

    async def _execute(self, job: Job, spec: dict[str, Any]) -> Outcome:
        job.raise_if_stopped()
        self._workspace = self._workspace or Workspace(self._workspace_path)
        self._workspace.prepare()
        if spec.get("inputs"):
            await self._inputs.fetch(job, spec["inputs"], self._workspace_path)
        host = await self._launcher.prepare(job, spec, self._workspace_path)
        if self._worker and self._worker.process.exited.done():
            await self._close_worker()
        job.raise_if_stopped()
        env = {**spec["env"], "JUNGLEGRID_JOB_ID": job.id}
        if spec.get("code") is None:
            return await self._run_command(job, spec, host, env)
        # A warm worker sets variables for one cell at a time, so none may be baked in.
        self._worker = self._worker or Worker(host, {} if self._is_warm else env)
        cell = {"code": spec["code"], "env": env, "cell_number": spec.get("cell_number")}
        return await self._worker.run(job, cell)

    async def _run_command(
        self, job: Job, spec: dict[str, Any], host: Host, env: dict[str, str]
    ) -> Outcome:
        argv = spec["command"]
        if script := spec.get("script"):
            (self._workspace_path / script["filename"]).write_text(script["text"], encoding="utf-8")
            argv = [host.python, f"./{script['filename']}", *argv]
        try:
            process = host.start_command(argv, env, job.record_output)
        except FileNotFoundError as error:
            message = f"There is no program {error.filename!r} on this machine. Check its name."
            return Outcome("start_failed", 127, message)
        job.hand_to(process)
        job.mark_started()
        await asyncio.wait([process.exited])
        job.release_process()
        reason, exit_code, how = process.explain_exit()
        if exit_code == 0:
            return Outcome("completed", 0)
        return Outcome(reason, exit_code, f"The command {how}.")
