"""Tells a client's server that its job has ended, at least once, across restarts."""

from __future__ import annotations

import asyncio
import time
from pathlib import Path

import msgspec

from ...errors import JungleGridError
from ...model.job import Job
from ...model.security.callbacks import Callback, Delivery
from ...wire import describe
from ..state.jobs import Jobs
from ..state.private_file import PrivateFile
from ..state.store import Store
from ..tasks import Tasks

MAX_ATTEMPTS = 8
_BACKOFF = 3
_CALLS_AT_ONCE = 16


class Callbacks:
    """The callbacks that are still to be delivered."""

    def __init__(self, home: Path, store: Store, jobs: Jobs, first_retry_s: float) -> None:
        self._folder = home / "callbacks"
        self._store = store
        self._jobs = jobs
        self._first_retry_s = first_retry_s
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._tasks = Tasks()
        # Those whose jobs have not ended.
        self._waiting: dict[str, Delivery] = {}
        jobs.on_end.append(self._on_end)
        pending = store.pending_deliveries()
        # A crash can leave the file of a callback that is done, or was never recorded.
        job_ids = {delivery.job_id for delivery in pending}
        for path in self._folder.glob("*"):
            if path.stem not in job_ids:
                path.unlink()
        for delivery in pending:
            if job := jobs.get(delivery.job_id):
                self._await_end(job, delivery)

    @property
    def has_pending(self) -> bool:
        return bool(self._waiting) or self._tasks.are_running

    def register(self, job: Job, callback: Callback) -> None:
        """Have a job's end told. A repeated submit of the same job adds nothing."""
        if self._store.delivery(job.id) is None:
            self._file(job).write(msgspec.to_builtins(callback))
            delivery = Delivery(job.id)
            self._store.save_delivery(delivery)
            self._await_end(job, delivery)

    async def close(self) -> None:
        self._jobs.on_end.remove(self._on_end)
        await self._tasks.close()

    def _file(self, job: Job) -> PrivateFile:
        # Not in the store, which would keep traces of the token after it is deleted.
        return PrivateFile(self._folder / f"{job.id}.json")

    def _await_end(self, job: Job, delivery: Delivery) -> None:
        self._waiting[job.id] = delivery
        if job.has_ended:
            self._on_end(job)

    def _on_end(self, job: Job) -> None:
        if delivery := self._waiting.pop(job.id, None):
            self._tasks.spawn(self._deliver(job, delivery))

    async def _deliver(self, job: Job, delivery: Delivery) -> None:
        while delivery.is_pending:
            await asyncio.sleep(max(0, delivery.due_at - time.time()))
            async with self._turns:
                problem = await self._call(job)
            delivery.due_at = time.time() + self._first_retry_s * _BACKOFF**delivery.attempts
            delivery.attempts += 1
            delivery.is_pending = bool(problem) and delivery.attempts < MAX_ATTEMPTS
            self._store.save_delivery(delivery)
            if problem and not delivery.is_pending:
                message = f"The callback was given up after {MAX_ATTEMPTS} attempts: {problem}."
                self._jobs.notify(self._latest(job), message)
        self._file(job).delete()

    async def _call(self, job: Job) -> str | None:
        """Return what went wrong, if anything did."""
        # Imported late, since httpx would slow every start of the orchestrator.
        from .callback_sender import send  # noqa: PLC0415

        try:
            callback = msgspec.convert(self._file(job).read(), Callback)
        except (JungleGridError, msgspec.ValidationError, OSError):
            return "its address could not be read from the orchestrator's home"
        body = {
            **describe.job(self._latest(job)),
            "event": f"job.{job.status}",
            "callback_metadata": callback.callback_metadata or {},
        }
        return await send(callback, msgspec.json.encode(body))

    def _latest(self, job: Job) -> Job:
        # An ended job still changes, as when its machine's bill becomes final.
        return self._jobs.get(job.id) or job
