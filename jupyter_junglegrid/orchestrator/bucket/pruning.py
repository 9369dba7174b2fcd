"""Deletes from the bucket the parcels that are collected, and the inputs that are old."""

from __future__ import annotations

import asyncio
import logging
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

from ...settings import Settings
from ..state.machines import Machines
from ..state.settings_resolver import SettingsResolver
from ..state.store import Store
from ..tasks import wait_for
from .folder import KEPT_S, Folder, has_bucket

log = logging.getLogger(__name__)

# Not at once, since an orchestrator is started by a cell that is waiting for it.
_FIRST_LOOK_S = 30


@dataclass(eq=False, repr=False)
class Pruning:
    """Prunes after each release, and once after a start for what a crash has left."""

    _home: Path
    _store: Store
    _machines: Machines
    _resolver: SettingsResolver
    _retry_s: float

    def __post_init__(self) -> None:
        self._due: set[Settings] = set()
        self._has_news = asyncio.Event()

    def note_release(self, settings: Settings) -> None:
        if has_bucket(settings):
            self._due.add(settings)
            self._has_news.set()

    async def keep_pruning(self) -> None:
        await wait_for(self._has_news, _FIRST_LOOK_S)
        has_looked = False
        while True:
            # Only a client may know of the bucket, and the first can come at any time.
            if not has_looked and self._resolver.last and has_bucket(self._resolver.last):
                self._due.add(self._resolver.last)
                has_looked = True
            self._has_news.clear()
            due, self._due = self._due, set()
            for settings in due:
                try:
                    await self._prune(settings)
                except (OSError, sqlite3.Error) as error:
                    log.warning("The bucket was not pruned. %s", error)
                    self._due.add(settings)
            await wait_for(self._has_news, self._retry_s)

    async def _prune(self, settings: Settings) -> None:
        folder = await asyncio.to_thread(Folder, settings, self._home)
        awaited = set(self._machines.unreleased)
        recent = {machine.id for machine in self._store.machines_since(time.time() - KEPT_S)}
        self._store.flush_to_disk()  # Or a power cut could bring back a machine with no parcel.
        await asyncio.to_thread(folder.prune, awaited, recent)
