"""Deletes old jobs and records, and the spooled files and values that nothing needs any more."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import sqlite3
import time
from dataclasses import dataclass

from ..state.state import State

log = logging.getLogger(__name__)

# Not at once, since an orchestrator is started by a cell that is waiting for it.
_FIRST_LOOK_S = 30
_BATCH = 100
_BLOBS_AT_ONCE = 2000
# For this long a sweep's trials can be retried, and a dead kernel's session is remembered.
_RETRY_S = 7 * 86_400
_LONG_GAP_S = 30 * 86_400
_DOUBT_S = 7 * 86_400


@dataclass
class Retention:
    """Prunes the home at intervals."""

    _state: State
    _kept_s: float
    _interval_s: float

    async def keep_pruning(self) -> None:
        await asyncio.sleep(min(_FIRST_LOOK_S, self._interval_s))
        while True:
            try:
                now = self._find_trusted_time()
                await self._prune_jobs(now - self._kept_s)
                self._state.store.delete_spare_records(now - self._kept_s)
                self._state.sessions.prune(now - _RETRY_S)
                await self._prune_blobs()
                await self._prune_saves(time.time() - now)
            except (OSError, sqlite3.Error) as error:
                log.warning("Old jobs and files were not deleted: %s", error)
            await asyncio.sleep(self._interval_s)

    def _find_trusted_time(self) -> float:
        """After a long gap, which may be a wrong clock, time stands still for a week of use."""
        now = time.time()
        used_at = self._state.store.last_submitted_before(now - _DOUBT_S)
        return used_at if used_at and now - used_at > _LONG_GAP_S else now

    async def _prune_jobs(self, cutoff: float) -> None:
        state, after = self._state, 0
        while batch := state.store.oldest_jobs(_BATCH, after):
            for _, job in batch:
                if cutoff < job.created_at < time.time():
                    return
                if job.has_ended and job.updated_at < cutoff:
                    # Its files go first, since nothing would lead to them afterwards.
                    await asyncio.to_thread(state.jobs.files(job).delete)
                    state.store.delete_job(job)
            after = batch[-1][0]
            await asyncio.sleep(0)

    async def _prune_blobs(self) -> None:
        blobs = self._state.blobs
        spare = await asyncio.to_thread(blobs.find_spare, self._needed_blobs())
        for start in range(0, len(spare), _BLOBS_AT_ONCE):
            # Asked again, and with no await before the deleting: a new job may need an old blob.
            needed = self._needed_blobs()
            with contextlib.suppress(sqlite3.Error):  # On a full disk, deleting is what helps.
                self._state.store.flush_to_disk()  # Or a power cut could revive a job that does.
            blobs.delete(p for p in spare[start : start + _BLOBS_AT_ONCE] if p.name not in needed)
            await asyncio.sleep(0)

    async def _prune_saves(self, doubted_s: float) -> None:
        needed = [v.sha256 for session in self._state.sessions.all for v in session.list_saved()]
        saves = self._state.saves
        kept_s, left_s = self._kept_s + doubted_s, min(self._kept_s, _RETRY_S) + doubted_s
        saves.delete(await asyncio.to_thread(saves.find_spare, needed, kept_s, left_s))

    def _needed_blobs(self) -> set[str]:
        store, blobs = self._state.store, self._state.blobs
        needed: set[str] = set()
        for job in self._state.jobs.unfinished.values():
            needed |= blobs.needed_by(job, store.request(job.id))
        for session in self._state.sessions.all:
            needed |= blobs.of_manifests(session.files.values(), session.key_id)
        newest = (sweep for _, sweep in store.newest_sweeps(_BATCH))
        recent = (sweep for sweep in newest if sweep.created_at > time.time() - _RETRY_S)
        for sweep in (*store.unfinished_sweeps(), *recent):
            request = store.sweep_request(sweep.id)
            needed |= request.job.value_blobs | set(filter(None, request.blobs))
            needed |= blobs.of_manifests((request.job.files or {}).values(), sweep.key_id)
        return needed
