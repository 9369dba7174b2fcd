"""Lets a runner delete its copies of jobs, once ours would survive a loss of power."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable

from ...model.job import Job
from ..state.jobs import Jobs

_FORGET_DELAY_S = 1.0


class Tidier:
    """Works later and in batches, to keep the disks' work out of a warm cell's way."""

    def __init__(self, jobs: Jobs, forget: Callable[[list[str]], None], *, is_here: bool) -> None:
        self._jobs = jobs
        self._forget = forget
        self._is_here = is_here
        self._due: dict[str, Job | None] = {}
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def add(self, job_id: str, job: Job | None) -> None:
        self._due[job_id] = job
        self.start_soon()

    def start_soon(self) -> None:
        if self._task is None and not self._is_closed:
            self._task = asyncio.create_task(self._tidy())

    def close(self) -> None:
        self._is_closed = True
        if self._task:
            self._task.cancel()

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_FORGET_DELAY_S)
            jobs = dict(self._due)
            try:
                if not self._is_here:
                    await self._jobs.sync_to_disk(*filter(None, jobs.values()))
            except (OSError, sqlite3.Error):
                continue  # The runner keeps its copies until ours are safe.
            if jobs:
                self._forget(list(jobs))
            self._due = {id_: job for id_, job in self._due.items() if id_ not in jobs}
            if not self._due:
                self._task = None
                return
