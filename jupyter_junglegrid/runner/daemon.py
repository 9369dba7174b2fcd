"""The runner's state: its jobs and sessions, which outlive any link to the orchestrator."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import subprocess
import weakref
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

from . import diagnostics
from .disk import workspace_name, write_private
from .files.blobs import Blobs
from .gpus.telemetry import Telemetry
from .job import Job, Outcome
from .lookout import Lookout
from .protocol import messages
from .protocol.door_messages import Door
from .protocol.machine_report import Gpu
from .protocol.messages import RunSpec
from .self_delete import SelfDelete
from .session import Session, Shared
from .setup.launching import Launcher
from .upgrade import restart_as

# A collected job is never sent again, so these ids guard only against a late duplicate.
_REMEMBERED_JOBS = 10_000
_SAMPLE_INTERVAL_S = 1.0
_IDLE_CHECK_S = 0.5
_PARCEL_FILE = "parcel.json"


class Runner:
    """Owns the machine's jobs and sessions."""

    def __init__(self, home: Path, *, is_rented: bool) -> None:
        self.jobs: dict[str, Job] = {}
        self.on_growth: Callable[[Job], None] = lambda job: None
        self.on_readings: Callable[[list[Gpu]], None] = lambda gpus: None
        self._home = home
        self._jobs_folder = home / "jobs"
        self.workspaces = home / "workspaces"
        self.self_delete = SelfDelete(home)
        self.link_count = 0
        self.parcel_terms: messages.ParcelTerms | None = None
        self.has_parcel = asyncio.Event()
        with contextlib.suppress(OSError, ValueError):
            self.arm_parcel(json.loads((home / _PARCEL_FILE).read_bytes()))
        self._sessions: dict[str, Session] = {}
        # For each workspace, the session that last ran a cell there.
        self._last_in: dict[Path, str] = {}
        # Those of jobs that name none, until the job is forgotten.
        self._job_sessions: dict[str, Session] = {}
        self._tasks: set[asyncio.Future[None]] = set()
        self._telemetry = Telemetry()
        self._upgrade: asyncio.Future[None] | None = None
        self._sampler: asyncio.Future[None] | None = None
        self.lookout = Lookout(self._read_idle_gpus if is_rented else None)
        self._watch: asyncio.Future[None] | None = None
        self._collected_path = home / "collected"
        self._collected = self._load_collected()
        self._recover_jobs()
        self.diagnostics = asyncio.ensure_future(
            asyncio.to_thread(diagnostics.collect, home, self._telemetry, has_just_booted=is_rented)
        )
        self._shared = Shared(
            Launcher(home),
            Blobs(home),
            self.diagnostics,
            self.lookout,
            weakref.WeakValueDictionary(),
        )

    @property
    def is_empty(self) -> bool:
        return not (self.jobs or self._sessions)

    def run(self, job_id: str, spec: RunSpec) -> None:
        """Start a job, unless this id was seen before."""
        if job_id in self.jobs or job_id in self._collected:
            return
        # The journal file is the mark that the id was seen, and it exists before the job does.
        job = self._open_job(job_id)
        job.timeout_s, job.patience_s = spec.get("timeout_s"), spec.get("prompt_patience_s") or 0
        job.staged = spec.get("staged", {})
        job.numbers = itertools.count(spec.get("first_number", 0))
        self._spawn(self._session_for(job, spec).run(job, spec))
        if self._sampler is None or self._sampler.done():
            self._sampler = self._spawn(self._sample_while_busy())
        if spec.get("watches_ports") and (self._watch is None or self._watch.done()):
            self._watch = self._spawn(self.lookout.watch(lambda: not self.is_empty))

    def arm_parcel(self, terms: messages.ParcelTerms) -> None:
        self.parcel_terms = terms
        self.has_parcel.set()
        with contextlib.suppress(OSError):  # Needed only if the runner is restarted.
            write_private(self._home / _PARCEL_FILE, json.dumps(terms).encode())

    def last_sessions(self) -> list[Session]:
        """Return a session for each workspace. One that has ended still has its files."""
        return [
            self._sessions.get(self._last_in.get(folder, ""))
            or Session(folder, self._shared, is_warm=False)
            for folder in sorted(self.workspaces.glob("*/"))
        ]

    def session_behind(self, door: Door) -> Session:
        """Return the session that a door names. One that has ended still has its files."""
        found = self._sessions.get(door.get("session", "")) or self._job_sessions.get(
            door.get("job", "")
        )
        if found is None and "job" in door and door["kind"] in ("list", "file"):
            raise ValueError("That job has no workspace here. See `junglegrid jobs`.")
        folder = self._folder_of(door.get("workspace", ""))
        return found or Session(folder, self._shared, is_warm=False)

    def forget(self, job_id: str) -> None:
        """Drop an ended job that the orchestrator has stored whole."""
        job = self.jobs.get(job_id)
        if job is None or not job.ended:
            return
        del self.jobs[job_id]
        self._job_sessions.pop(job_id, None)
        self._collected[job_id] = None
        if len(self._collected) > _REMEMBERED_JOBS:
            del self._collected[next(iter(self._collected))]
        with contextlib.suppress(OSError), self._collected_path.open("a") as file:
            file.write(job_id + "\n")
        job.journal.delete()
        for folder in (job.outbox, job.scratch):
            if folder.exists():
                self._spawn(asyncio.to_thread(_remove_tree, folder))

    def keep_sessions(self, session_ids: Iterable[str]) -> None:
        """Close every other session, once its running job has ended."""
        for session_id in set(self._sessions).difference(session_ids):
            self._spawn(self._sessions.pop(session_id).close())

    def upgrade_when_idle(self, zipapp: bytes, *, close_sessions: bool) -> None:
        """Restart once every job has been collected, and no session would lose its variables."""

        async def upgrade() -> None:
            while self.jobs or (self._sessions and not close_sessions):  # noqa: ASYNC110 - rare
                await asyncio.sleep(_IDLE_CHECK_S)
            self.keep_sessions([])
            while (others := self._tasks - {asyncio.current_task()}) and not self.jobs:
                await asyncio.wait(others, timeout=_IDLE_CHECK_S)
            if self.is_empty:
                restart_as(zipapp, self._home)
            else:
                self._upgrade = self._spawn(upgrade())

        if self._upgrade:
            self._upgrade.cancel()
        self._upgrade = self._spawn(upgrade())

    async def shut_down(self) -> None:
        for job in self.jobs.values():
            job.stop("runner_stopped", force=True)
        self.keep_sessions([])
        for task in (self._sampler, self._watch, self._upgrade):
            if task:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _session_for(self, job: Job, spec: RunSpec) -> Session:
        session_id = spec.get("session")
        if session_id is None and spec.get("is_save"):
            return Session(self._folder_of(spec["workspace"]), self._shared, is_warm=False)
        if session_id is None:
            self._job_sessions[job.id] = Session(job.scratch, self._shared, is_warm=False)
            return self._job_sessions[job.id]
        if session_id not in self._sessions:
            folder = self._folder_of(spec["workspace"])
            self._sessions[session_id] = Session(folder, self._shared, is_warm=True)
        if not spec.get("fetch"):
            self._last_in[self._sessions[session_id].folder] = session_id
        return self._sessions[session_id]

    def _folder_of(self, workspace: str) -> Path:
        return self.workspaces / workspace_name(workspace)

    def _read_idle_gpus(self) -> list[Gpu]:
        is_sampled = self._sampler is not None and not self._sampler.done()
        return self._telemetry.read() if self._telemetry.source and not is_sampled else []

    def _open_job(self, job_id: str) -> Job:
        # The lambda looks on_growth up anew, since each link replaces it.
        job = Job(job_id, self._jobs_folder, lambda job: self.on_growth(job))  # noqa: PLW0108
        self.jobs[job_id] = job
        return job

    def _recover_jobs(self) -> None:
        self._jobs_folder.mkdir(exist_ok=True)
        for path in self._jobs_folder.glob("*.jsonl"):
            job = self._open_job(path.stem)
            job.ended = job.journal.repair()
            if not job.ended:
                job.end(Outcome("runner_stopped"), worker_died=True)

    def _load_collected(self) -> dict[str, None]:
        recent: list[str] = []
        with contextlib.suppress(OSError):
            recent = self._collected_path.read_text().split()[-_REMEMBERED_JOBS:]
            self._collected_path.write_text("".join(f"{job_id}\n" for job_id in recent))
        return dict.fromkeys(recent)

    async def _sample_while_busy(self) -> None:
        loop = asyncio.get_running_loop()
        # Waiting first keeps a slow SMI tool from competing with a short cell.
        await asyncio.sleep(_SAMPLE_INTERVAL_S / 2)
        while self._telemetry.source and not all(job.ended for job in self.jobs.values()):
            next_sample = loop.time() + _SAMPLE_INTERVAL_S
            gpus = await asyncio.to_thread(self._telemetry.read)
            self.on_readings(gpus)
            for job in self.jobs.values():
                job.note_readings(gpus)
            await asyncio.sleep(next_sample - loop.time())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _remove_tree(folder: Path) -> None:
    """Before Python 3.12, shutil's own recurses, and so fails on a very deep tree."""
    subprocess.run(["/bin/rm", "-rf", "--", folder], stderr=subprocess.DEVNULL, check=False)
