"""All that the panel shows live, as one stream with a JSON document on each line."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from tornado.iostream import StreamClosedError

from ..model.job import Job
from ..model.lifecycles import WAITING_PHASES, Phase
from ..model.machine import Machine
from ..orchestrator.state import State
from .live import StreamingHandler

_HEARTBEAT_S = 10.0
_CLUSTER_S = 2.0
# Changes are gathered for this long, which also keeps the feed out of a warm cell's way.
_GATHER_S = 0.2
# Of the jobs that wait or have ended. A flood of them is left to the paged list.
_MAX_QUIET_JOBS = 200


class _Changes:
    """What one panel has yet to be told. Machines are few, so it is always told of them all."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._saved = dict(state.jobs.unfinished)
        self._have_sweeps_changed = True

    def note(self, saved: object) -> None:
        if isinstance(saved, Job):
            self._saved[saved.id] = saved
        elif not isinstance(saved, Machine):
            self._have_sweeps_changed = True

    @property
    def active_jobs(self) -> list[Job]:
        unfinished = self._state.jobs.unfinished.values()
        return [job for job in unfinished if job.meter or job.phase not in WAITING_PHASES]

    def take(self) -> dict[str, Any]:
        newest = itertools.islice(reversed(self._saved.values()), _MAX_QUIET_JOBS)
        jobs = {job.id: job for job in (*newest, *self.active_jobs)}
        update = {
            "jobs": [self._describe_job(job) for job in jobs.values()],
            "machines": list(map(self._describe_machine, self._state.machines.unreleased.values())),
            "have_sweeps_changed": self._have_sweeps_changed,
        }
        self._saved, self._have_sweeps_changed = {}, False
        return update

    def _describe_job(self, job: Job) -> dict[str, Any]:
        files = self._state.jobs.files(job)
        facts = {**job.to_json(), "log_bytes": files.log.size}
        if job.phase is Phase.RUNNING and (last := next(files.readings.read_backwards(), None)):
            with contextlib.suppress(msgspec.DecodeError):  # A crash may have cut it short.
                facts["reading"] = msgspec.json.decode(last[1])
        return facts

    def _describe_machine(self, machine: Machine) -> dict[str, Any]:
        facts = machine.to_json()
        facts.pop("diagnostics", None)
        return {**facts, "job_count": len(self._state.jobs.on_machine(machine))}


class FeedHandler(StreamingHandler):
    async def get(self) -> None:
        self.start_stream("application/x-ndjson")
        changes = _Changes(self.state)
        with self._listening(changes), contextlib.suppress(StreamClosedError):
            while True:
                self._changed.clear()
                # An open panel is a client, so an orchestrator with nothing to do stays.
                self.service.last_active = time.monotonic()
                update = {"time": time.time(), **changes.take(), **self._describe_other_bills()}
                self.write(msgspec.json.encode(update) + b"\n")
                with contextlib.ExitStack() as watches:
                    # Output and readings are not saved in the store, so they are told apart.
                    for job in changes.active_jobs:
                        watches.enter_context(self.state.jobs.watch(job, self._changed))
                    await self.flush()
                    has_clusters = bool(update["clusters"])
                    await self._wait_for_change(_CLUSTER_S if has_clusters else _HEARTBEAT_S)
                await asyncio.sleep(_GATHER_S)

    def _describe_other_bills(self) -> dict[str, Any]:
        """Nothing announces these, so they are as fresh as the last update or heartbeat."""
        clusters = [cluster.to_json() for cluster in self.orchestrator.clusters.unreleased]
        return {"clusters": clusters, "orphans": self.orchestrator.orphans.unconfirmed}

    @contextlib.contextmanager
    def _listening(self, changes: _Changes) -> Iterator[None]:
        def listener(saved: object) -> None:
            changes.note(saved)
            self._changed.set()

        self.state.on_change.append(listener)
        try:
            yield
        finally:
            self.state.on_change.remove(listener)
