"""A session: a workspace, and a worker process that keeps its variables between cells."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import traceback
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from .disk import NO_ROOM
from .files.blobs import Blobs
from .files.inputs import fetch_uploads
from .files.named_artifacts import NamedArtifactFiles
from .files.restoring import find_new_folders, restore_files
from .files.saving import Saving
from .files.synced_files import SyncedFiles
from .files.variables import Exchange, LostVariablesError
from .files.waiting import WaitingFiles
from .files.workspace import Workspace
from .files.written_files import WrittenFiles
from .gpus.idleness import IdleGpus
from .gpus.locks import GpuClaim
from .job import Job, Outcome, SetupError
from .lookout import MARK_VARIABLE, Lookout
from .masking import MIN_SECRET_CHARS, Masker
from .processes import Process
from .prompts import Prompt
from .protocol import messages
from .protocol.door_messages import Answer
from .protocol.machine_report import Diagnostics
from .protocol.messages import RunSpec
from .protocol.worker_messages import CellSpec, WorkerReport
from .setup.hosts import Host, Visit
from .setup.launching import Launcher
from .worker_handle import Listener, Worker

# No program that a cell starts is listening sooner than this.
_SERVER_START_S = 0.1

T = TypeVar("T")


class Shared(NamedTuple):
    """What a runner's sessions have in common."""

    launcher: Launcher
    blobs: Blobs
    diagnostics: asyncio.Future[Diagnostics]
    lookout: Lookout
    waiting: MutableMapping[Path, WaitingFiles]


class Session:
    """Runs jobs one at a time. A job that names no session gets one that lasts just as long."""

    def __init__(self, workspace: Path, shared: Shared, *, is_warm: bool) -> None:
        self.folder = workspace
        self._workspace: Workspace | None = None
        self._shared = shared
        self._files = SyncedFiles(workspace, shared.blobs)
        self._named_artifacts = NamedArtifactFiles(workspace, shared.blobs)
        self._written: WrittenFiles | None = None
        self._report: WorkerReport = {}
        self._is_warm = is_warm
        self.worker: Worker | None = None
        self._gpus: GpuClaim | None = None
        self._sharing: str | None = None
        # Those of earlier cells too, since variables may still hold them.
        self._secrets: set[str] = set()
        self._masker: Masker | None = None
        self._turn: asyncio.Lock = asyncio.Lock()
        # What a shell goes by: the last job's host and plain variables, and a running command.
        self._host: Host | None = None
        self._env: dict[str, str] = {}
        self._command: Process | None = None

    async def run(self, job: Job, spec: RunSpec) -> None:
        """Whatever goes wrong, the job gets its end, or the orchestrator would wait for ever."""
        try:
            await self._run(job, spec)
        except Exception as error:
            traceback.print_exc()
            if not job.ended:
                job.stop("runner_fault", force=True)
                job.release_process()
                message = f"The runner failed at this job: {error!r:.300}. See its runner.log."
                job.end(Outcome("runner_fault", None, message))

    async def _run(self, job: Job, spec: RunSpec) -> None:
        if self.is_busy and (worker := self.worker):
            job.record("progress", message="Waiting for a widget's callback to end.")
            job.stopped.add_done_callback(lambda _: worker.interrupt_callback())
        async with self._turn, contextlib.AsyncExitStack() as cleanup:
            typed = self.worker.widgets.passwords() if self.worker else set()
            self._keep_secret(
                job, [*(spec.get("secrets") or {}).values(), *filter(_can_mask, typed)]
            )
            try:
                outcome = await self._execute(job, spec, cleanup)
            except SetupError as error:
                outcome = Outcome(error.reason, None, str(error))
            except (OSError, ValueError) as error:
                outcome = _explain_false_start(error)
            outcome = job.judge(outcome)
            worker_died = self._has_dead_worker
            if worker_died or not self._is_warm:
                await self._close_worker()
            if self.worker:
                self.worker.detach()
            await cleanup.aclose()
            if spec.get("kept_bytes") and job.run_s and job.stop_reason != "runner_stopped":
                await Saving(job, self.folder, self._files, None).offer(spec)
            may_listen = self._report.get("has_opened_files") or job.run_s > _SERVER_START_S
            names = await self._record_changes(job, spec)
            if may_listen and self._is_warm and spec.get("watches_ports"):
                await self._shared.lookout.look()  # So that this cell is the one to offer the link.
            job.end(outcome, worker_died=worker_died, **names)

    @functools.cached_property
    def waiting(self) -> WaitingFiles:
        return self._shared.waiting.setdefault(
            self.folder, WaitingFiles(self.folder, self._shared.blobs)
        )

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    @property
    def _has_dead_worker(self) -> bool:
        return self.worker is not None and self.worker.process.has_exited

    async def between_cells(
        self, kind: str, body: bytes, listener: Listener | None = None
    ) -> WorkerReport:
        async with self._turn:
            if self.worker is None or self._has_dead_worker:
                return {}
            return await self.worker.run_errand(kind, body, listener)

    def answer(self, job: Job, prompt: Prompt, answer: Answer) -> None:
        if prompt.is_password and _can_mask(text := answer.get("text", "")):
            self._keep_secret(job, [text])
            answer = {"text": text, "is_secret": True}
        prompt.close(answer)

    def mask(self, value: T) -> T:
        return cast("T", self._masker.mask(value)) if self._masker else value

    def _keep_secret(self, job: Job, secrets: list[str]) -> None:
        self._secrets.update(secrets)
        job.flush_output()
        job.masker = self._masker = Masker(self._secrets) if self._secrets else None

    def describe_visit(self, argv: list[str], *, has_tty: bool) -> Visit:
        """Return how to run a program beside the session's own, as a shell does."""
        if self._host is None:
            return argv, dict(os.environ)
        process = self._command or (self.worker.process if self.worker else None)
        return self._host.describe_visit(argv, self._env, process, has_tty)

    async def close(self) -> None:
        if self.worker:
            self.worker.interrupt_callback()
        async with self._turn:
            await self._close_worker()

    async def _close_worker(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            await worker.close()
        if self._gpus:
            self._gpus.release()
        self._gpus = self._sharing = None

    async def _execute(
        self,
        job: Job,
        spec: RunSpec,
        cleanup: contextlib.AsyncExitStack,
    ) -> Outcome:
        job.raise_if_stopped()
        if spec.get("is_save"):
            return await self._save(job, spec)
        if restore := spec.get("restore"):
            await self._restore_files(job, restore)
        if self.waiting.files and spec.get("has_no_save"):
            message = f"The saved {self.waiting.describe()} was discarded before it had come here."
            job.record("notice", level="warning", message=message)
            self.waiting.settle(self.waiting.files)
        self._workspace = self._workspace or Workspace(self.folder, self._files, self.waiting)
        self._workspace.prepare()
        if named := spec.get("named_artifacts"):
            for file in await self._named_artifacts.bring(job, named, self.waiting.files):
                self._workspace.note_given(file)
            self.waiting.settle()
        await cleanup.enter_async_context(self._workspace.sending_artifacts(job, spec))
        exchange = Exchange(job, spec, self.folder)
        cleanup.callback(exchange.tidy)
        if fetch := spec.get("fetch"):
            return await self._fetch(job, spec, fetch, exchange)
        inputs = asyncio.ensure_future(self._bring_inputs(job, spec, self._workspace, exchange))
        try:
            host = await self._shared.launcher.prepare(job, spec, self.folder, inputs)
        finally:
            await inputs
        if self._has_dead_worker:
            await self._close_worker()
        gpus = await self._claim_gpus(job, spec)
        job.idle_gpus = IdleGpus(spec.get("idle_gpu_s"), self._gpus.gpus if self._gpus else [])
        lasting = {**gpus, MARK_VARIABLE: spec.get("session") or job.id}
        self._host, self._env = host, {**spec["env"], **lasting}
        env = {**spec["env"], **(spec.get("secrets") or {}), **lasting, "JUNGLEGRID_JOB_ID": job.id}
        if spec.get("code") is None:
            job.raise_if_stopped()
            return await self._run_command(job, spec, host, env)
        # A warm worker sets the other variables for one cell at a time.
        start = functools.partial(Worker, host, lasting if self._is_warm else env)
        return await self._run_cell(job, spec, exchange, env, start)

    async def _bring_inputs(
        self, job: Job, spec: RunSpec, workspace: Workspace, exchange: Exchange
    ) -> None:
        """This goes on while the machine pulls an image and installs a framework."""
        if spec.get("inputs"):
            await fetch_uploads(job, spec["inputs"], self.folder)
        if spec.get("files"):
            await self._files.sync(job, spec, self.waiting.files)
        if self.waiting.files:
            await self._bring_needed(job, spec)
        await workspace.note_start()
        if (auto := spec.get("auto")) is not None:
            self._files.delete(auto.get("deleted_here", []))
            self._files.make_folders(auto.get("folders", []))
            if self._is_warm:
                self._written = self._written or WrittenFiles(self.folder)
                await self._written.begin(self._files)
        # What a live worker is due is known only at the last moment, since it may yet die.
        if self.worker is None and spec.get("code") is not None:
            await exchange.lay_out(self._shared.blobs, None, spec.get("auto"))

    async def _bring_needed(self, job: Job, spec: RunSpec) -> None:
        """Nothing watches a command, or compiled code that is handed a path in the cell's text."""
        waiting, text = self.waiting, f"{spec.get('code')} {spec.get('setup')}"
        waiting.settle((spec.get("auto") or {}).get("deleted_here", ()))
        named = [path for path in waiting.files if spec.get("code") is None or path in text]
        await waiting.bring(job, named, self._note_arrival)
        if waiting.files and (self.worker is None or self._has_dead_worker):
            message = f"These saved files come when code needs them: {waiting.describe()}."
            job.record("notice", level="warning", message=message)

    def _note_arrival(self, file: messages.Saved) -> None:
        if self._workspace:
            self._workspace.note_restored(file)
        if self._written:
            self._written.note_restored(file["path"])

    async def _save(self, job: Job, spec: RunSpec) -> Outcome:
        worker = None if self._has_dead_worker else self.worker
        job.mark_started(worker.id if worker else None)
        if worker:
            job.stopped.add_done_callback(lambda _: worker.interrupt_callback())
        self.waiting.settle()
        saving = Saving(job, self.folder, self._files, worker, self._secrets)
        await saving.offer(spec, self.waiting.files.values())
        return Outcome("completed", 0)

    async def _restore_files(self, job: Job, restore: messages.Restore) -> None:
        if restore["withheld"]:
            message = "The files that a borrowed machine saved could run code here, so they are "
            job.record("notice", level="warning", message=f"{message}restored only with --trust.")
        if restore["files"] or restore["withheld"]:
            self._workspace = None  # A new one takes the restored artifacts for sent.
            # A process that is running already may have children, which nothing watches.
            may_wait = bool(restore.get("may_wait")) and self.worker is None
            folders = await asyncio.to_thread(find_new_folders, restore["files"], self.folder)
            due, blobs = self.waiting.hold_back(restore, may_wait=may_wait), self._shared.blobs
            restored = await restore_files(job, restore["source"], due, self.folder, blobs)
            self._files.note_restored(restored)
            self.waiting.settle()
            for folder, modified in folders.items():
                with contextlib.suppress(OSError):
                    os.utime(folder, (modified, modified))

    async def _fetch(
        self, job: Job, spec: RunSpec, fetch: messages.Fetch, exchange: Exchange
    ) -> Outcome:
        """Files go as artifacts do, so only variables need the worker."""
        worker = self.worker
        self.waiting.settle()
        if not spec.get("outputs"):
            await self.waiting.serve_shell(job, self._note_arrival)
            job.mark_started()
            return Outcome("completed", 0)
        if worker is None or worker.id != fetch["worker"] or self._has_dead_worker:
            raise LostVariablesError("The session's process has ended.")
        return await self._run_cell(job, spec, exchange, {}, lambda: worker)

    async def _run_cell(
        self,
        job: Job,
        spec: RunSpec,
        exchange: Exchange,
        env: dict[str, str],
        start_worker: Callable[[], Worker],
    ) -> Outcome:
        worker_id, auto = self.worker.id if self.worker else None, spec.get("auto")
        if auto and worker_id and auto.get("settings_known_to") == worker_id:
            auto = {**auto, "settings": None}
        variables = await exchange.lay_out(self._shared.blobs, worker_id, auto)
        job.raise_if_stopped()
        worker = self.worker = self.worker or start_worker()
        modules = self._files.modules
        is_fetch = bool(spec.get("fetch"))
        cell: CellSpec = {
            "assigns": spec.get("assigns") or [],
            "outputs": spec.get("outputs") or [],
            "output_mates": spec.get("output_mates") or [],
            "import_paths": spec.get("import_paths") or [],
            "code": spec["code"] or "",
            "cells": spec.get("cells"),
            "cell_number": spec.get("cell_number"),
            "env": env,
            "folder": exchange.relative_folder,
            "variables": variables,
            "saved": exchange.saved,
            "saved_settings": exchange.saved_settings,
            "has_waiting_files": bool(self.waiting.files),
            "modules": None if modules == worker.known_modules else modules,
            "auto": auto,
            "fetch": spec.get("fetch"),
            "is_session": self._is_warm,
            "secrets": [*self._secrets],
            "accepts_input": bool(job.patience_s),
            "shows_widgets": bool(spec.get("shows_widgets")),
        }
        worker.known_modules = worker.known_modules if is_fetch else modules
        running = worker.run(job, cell, is_quiet=is_fetch)
        if cell["has_waiting_files"]:
            running = self.waiting.serve_during(running, job, self._note_arrival)
        outcome = await running
        self._report = worker.report
        await exchange.collect(worker.report.get("values", []))
        return outcome

    async def _record_changes(self, job: Job, spec: RunSpec) -> dict[str, list[str]]:
        """Return the names that the job's end lists."""
        report, self._report = self._report, {}
        names = {"received": report.get("received", []), "assigned": report.get("assigned", [])}
        if restored := report.get("restored"):
            names["restored"] = restored
        if failed := report.get("failed_lines"):
            names["failed_lines"] = self.mask(failed)
        if spec.get("auto") is None or spec.get("fetch"):
            return names
        changes = report.get("changes", {})
        if self._written:
            changes |= await self._written.collect()
        if changes:  # They go in one frame with the job's end, which follows at once.
            job.journal.append("changes", announce=False, changes=changes)
        values = changes.get("values", {})
        return {**names, "returned": [name for name in values if "packed" in values[name]]}

    async def _claim_gpus(self, job: Job, spec: RunSpec) -> dict[str, str]:
        """Return the variables that keep the job to its GPUs."""
        uuids = [gpu["uuid"] for gpu in (await self._shared.diagnostics)["gpus"]]
        if not uuids:
            return {}
        if self._gpus is None:
            given = spec.get("gpu_variables")
            inherited = os.environ if given is None else given
            environment = {**inherited, **spec["env"]}
            self._gpus = GpuClaim(uuids, spec.get("gpus"), spec.get("gpu_count"), environment)
        elif spec.get("insists_on_gpus") and not set(self._gpus.gpus) <= set(spec["gpus"]):
            raise SetupError(
                "This session has a GPU that is not of the kind asked for, and keeps to that. "
                "Use another --session, or `junglegrid reset` first."
            )
        if (sharing := self._gpus.describe_sharing()) and sharing != self._sharing:
            job.record("notice", level="warning", message=sharing)
        self._sharing = sharing
        return self._gpus.variables

    async def _run_command(
        self, job: Job, spec: RunSpec, host: Host, env: dict[str, str]
    ) -> Outcome:
        argv = spec["command"]
        if script := spec.get("script"):
            (self.folder / script["filename"]).write_text(script["text"], encoding="utf-8")
            argv = [host.python, "-X", "faulthandler", f"./{script['filename']}", *argv]
            if paths := spec.get("import_paths"):
                env = {"PYTHONPATH": ":".join(paths), **env}
        try:
            process = host.start_command(argv, env, job.record_output)
        except FileNotFoundError as error:
            message = f"There is no program {error.filename!r} on this machine. Check its name."
            return Outcome("start_failed", 127, message)
        job.hand_to(process)
        job.mark_started()
        self._command = process
        await asyncio.wait([process.exited])
        self._command = None
        job.release_process()
        reason, exit_code, how = process.explain_exit()
        if exit_code == 0:
            return Outcome("completed", 0)
        return Outcome(reason, exit_code, f"The command {how}.")


def _can_mask(text: str) -> bool:
    return len(text.strip()) >= MIN_SECRET_CHARS


def _explain_false_start(error: OSError | ValueError) -> Outcome:
    if getattr(error, "errno", None) in NO_ROOM:
        message = "The machine has no room for the job's files and variables. Free some disk space."
        return Outcome("disk_full", None, message)
    return Outcome("start_failed", None, f"The job could not start: {error}.")
