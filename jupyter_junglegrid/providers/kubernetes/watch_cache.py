"""A live copy of some of a namespace's objects, so that a thousand waiting pods need one watch."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import JungleGridError
from .kubeconfig import Entry

if TYPE_CHECKING:
    from .api import Api

# It stops watching when nobody has asked for this long, and starts again when someone does.
_LINGER_S = 30.0
_RETRY_S = 1.0


class Changes:
    """Wakes whoever waits for news of one Job."""

    def __init__(self) -> None:
        self._events: dict[str, asyncio.Event] = {}

    def next_of(self, job: str) -> asyncio.Event:
        return self._events.setdefault(job, asyncio.Event())

    def announce(self, job: str) -> None:
        if event := self._events.pop(job, None):
            event.set()


@dataclass(eq=False, repr=False)
class WatchCache:
    """Lists one kind of object, then follows its changes."""

    _api: Api
    _path: str
    _query: dict[str, str]
    _job_of: Callable[[Entry], str]
    _changes: Changes

    def __post_init__(self) -> None:
        self._by_job: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        self._listing: asyncio.Task[str] | None = None
        self._follower: asyncio.Task[None] | None = None
        self._asked_at = 0.0

    async def of(self, job: str) -> list[Entry]:
        """Return the objects that belong to a Job, or raise the reason why they are unknown."""
        self._asked_at = time.monotonic()
        if not (self._listing and self._follower) or self._follower.done():
            self._listing = asyncio.create_task(self._list())
            self._follower = asyncio.create_task(self._follow(self._listing))
        await asyncio.shield(self._listing)
        return list(self._by_job.get(job, {}).values())

    async def close(self) -> None:
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])

    async def _list(self) -> str:
        listing = await self._api.call("GET", self._path, **self._query)
        for job in self._by_job:
            self._changes.announce(job)
        self._by_job.clear()
        for item in listing["items"]:
            self._note("ADDED", item)
        return str(listing["metadata"]["resourceVersion"])

    async def _follow(self, listing: asyncio.Task[str]) -> None:
        # After any failure the next question lists anew, and so raises a failure that lasts.
        with contextlib.suppress(OSError, JungleGridError, LookupError):
            version = await listing
            while time.monotonic() - self._asked_at < _LINGER_S:
                query = {**self._query, "resourceVersion": version, "allowWatchBookmarks": "true"}
                async for change in self._api.watch(self._path, **query):
                    # An error, such as for a version that is too old, has none.
                    version = change["object"]["metadata"]["resourceVersion"]
                    if change["type"] != "BOOKMARK":
                        self._note(change["type"], change["object"])
                await asyncio.sleep(_RETRY_S / 10)
            return
        await asyncio.sleep(_RETRY_S)

    def _note(self, kind: str, item: Entry) -> None:
        job, name = self._job_of(item), item["metadata"]["name"]
        item["metadata"].pop("managedFields", None)
        self._by_job[job][name] = item
        if kind == "DELETED":
            del self._by_job[job][name]
        if not self._by_job[job]:
            del self._by_job[job]
        self._changes.announce(job)
