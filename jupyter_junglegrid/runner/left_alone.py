"""What a rented machine does while its orchestrator is away: it puts its work in the bucket."""

from __future__ import annotations

import asyncio
import logging
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from .bucket.layout import SLOTS
from .bucket.parcel import Parcel
from .daemon import Runner
from .job import Job
from .protocol import messages

log = logging.getLogger(__name__)

_CHECK_S = 1.0
# A shorter absence is only a new link, or a restart.
_AWAY_S = 20.0
_RETRY_S = 10.0
_LEAST_PAUSE_S = 30.0
_PLANNED_S = 6 * 3600
# Uploads in mid-job leave these for the results and the saves.
_KEPT_SLOTS = SLOTS // 2


class LeftAlone:
    """Keeps the parcel up to date, and lets the machine delete itself once that is whole."""

    def __init__(self, runner: Runner, home: Path, is_linked: Callable[[], bool]) -> None:
        self._runner = runner
        self._folder = home / "saving"
        self._is_linked = is_linked
        self._parcel = Parcel(self._is_back)
        self._saves: dict[str, tuple[Job, float]] | None = None
        self._link_count = 0
        self._is_whole = False
        self._due_at = 0.0

    async def watch(self) -> None:
        await asyncio.gather(
            self._runner.self_delete.watch(
                lambda: self._is_linked() or self._is_at_work, self._holds_work
            ),
            self._keep_parcel(),
        )

    def _is_back(self) -> bool:
        """Tell whether the orchestrator is here, or has been since we last looked."""
        return self._is_linked() or self._link_count != self._runner.link_count

    @property
    def _is_at_work(self) -> bool:
        runner = self._runner
        return runner.lookout.is_busy or not all(job.ended for job in runner.jobs.values())

    def _holds_work(self, overdue_s: float) -> bool:
        """Results keep an idle machine until its lifetime ends, and a save only for a time."""
        terms = self._runner.parcel_terms
        is_saving = bool(terms and overdue_s < terms["save_timeout_s"])
        is_whole = self._is_whole and not self._is_back()
        return not is_whole and (bool(self._runner.jobs) or is_saving)

    async def _keep_parcel(self) -> None:
        await self._runner.has_parcel.wait()
        linked_at = time.monotonic()
        while terms := self._runner.parcel_terms:
            is_ending = self._runner.self_delete.left_s < terms["wind_down_s"]
            if self._is_back():
                self._link_count = self._runner.link_count
                linked_at, self._due_at = time.monotonic(), 0
                self._start_over()
                for job in self._runner.jobs.values():
                    job.parcelled = {}
            elif is_ending or time.monotonic() - linked_at > min(
                _AWAY_S, self._runner.self_delete.idle_timeout_s
            ):
                try:
                    await self._step(terms, is_ending=is_ending)
                except OSError as error:
                    log.warning("The bucket did not get this machine's work: %s", error)
                    await asyncio.sleep(_RETRY_S)
            await asyncio.sleep(_CHECK_S)

    async def _step(self, terms: messages.ParcelTerms, *, is_ending: bool) -> None:
        runner, urls = self._runner, terms["urls"]
        running = [job for job in runner.jobs.values() if not job.ended]
        for job in running if is_ending else ():
            job.stop("lifetime")
        if running or (runner.lookout.is_busy and not is_ending):
            self._start_over()
            spare_slots = self._parcel.free_slots - _KEPT_SLOTS
            if spare_slots > 0 and time.monotonic() >= self._due_at:
                left_s = min(runner.self_delete.left_s, _PLANNED_S)
                self._due_at = time.monotonic() + max(_LEAST_PAUSE_S, left_s / spare_slots)
                await self._parcel.add(urls, runner.jobs, {})
        elif not self._is_whole:
            if self._saves is None:
                await self._parcel.add(urls, runner.jobs, {})
                await self._save_all(min(terms["save_timeout_s"], runner.self_delete.left_s / 2))
            await self._parcel.add(urls, runner.jobs, self._saves or {})
            self._is_whole = self._saves is not None
            self._drop_saves()

    async def _save_all(self, limit_s: float) -> None:
        """These jobs are the parcel's alone, and no link hears of them."""
        self._drop_saves()
        self._folder.mkdir()
        saves = self._saves = {}
        deadline, work = time.monotonic() + limit_s, []
        for session in self._runner.last_sessions() if limit_s > 0 else ():
            job = Job(f"save_{uuid.uuid4().hex}", self._folder, lambda job: None)
            saves[session.folder.name] = job, time.time()
            work.append(asyncio.ensure_future(session.run(job, {"is_save": True})))
        while work and (await asyncio.wait(work, timeout=_CHECK_S))[1]:
            is_over = self._is_back() or time.monotonic() > deadline
            for job, _ in saves.values() if is_over else ():
                job.stop("timed_out")
        if self._is_back():
            self._drop_saves()

    def _start_over(self) -> None:
        self._is_whole = False
        if self._saves is not None:
            self._drop_saves()

    def _drop_saves(self) -> None:
        for job, _ in (self._saves or {}).values():
            job.journal.delete()
        self._saves = None
        shutil.rmtree(self._folder, ignore_errors=True)
