"""Deletes old jobs and records, and the spooled files and values that nothing needs any more."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import time

from ..state.state import State

log = logging.getLogger(__name__)

# Not at once, since an orchestrator is started by a cell that is waiting for it.
_FIRST_LOOK_S = 30
_BATCH = 100
_BLOBS_AT_ONCE = 2000
# For this long a sweep's trials can be retried, and a dead kernel's session is remembered.
_RETRY_S = 7 * 86_400


class Retention:
    """Prunes the home at intervals."""

    def __init__(self, state: State, kept_s: float, interval_s: float) -> None:
        self._state = state
        self._kept_s = kept_s
        self._interval_s = interval_s

    async def keep_pruning(self) -> None:
        await asyncio.sleep(min(_FIRST_LOOK_S, self._interval_s))
        while True:
            try:
                await self._prune_jobs(time.time() - self._kept_s)
                self._state.store.delete_spare_records(time.time() - self._kept_s)
                self._state.sessions.prune(time.time() - _RETRY_S)
                await self._prune_blobs()
                await self._prune_saves()
            except (OSError, sqlite3.Error) as error:
                log.warning("Old jobs and files were not deleted: %s", error)
            await asyncio.sleep(self._interval_s)

    async def _prune_jobs(self, cutoff: float) -> None:
        state, after = self._state, 0
        while batch := state.store.oldest_jobs(_BATCH, after):
            for _, job in batch:
                if job.created_at > cutoff:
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
            blobs.delete(p for p in spare[start : start + _BLOBS_AT_ONCE] if p.name not in needed)
            await asyncio.sleep(0)

    async def _prune_saves(self) -> None:
        holdings = (h for session in self._state.sessions.all for h in session.variables.values())
        needed = [holding.saved.sha256 for holding in holdings if holding.saved]
        saves, left_s = self._state.saves, min(self._kept_s, _RETRY_S)
        saves.delete(await asyncio.to_thread(saves.find_spare, needed, self._kept_s, left_s))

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
