"""All that the panel shows live, as one stream with a JSON document on each line."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time

import msgspec
from tornado.iostream import StreamClosedError

from ... import wire
from ...errors import JungleGridError, NotFoundError
from ...model.job import Job
from ...model.lifecycles import WAITING_PHASES, Phase
from ...model.sweep import Sweep
from ...orchestrator.orchestrator import Orchestrator
from ...wire import describe
from .live import StreamingHandler
from .panel_machines import describe_machine

# How many sweeps that have ended a panel is told of when it connects.
MAX_SWEEPS = 50
_HEARTBEAT_S = 10.0
_CLUSTER_S = 2.0
# Changes are gathered for this long, which also keeps the feed out of a warm cell's way.
_GATHER_S = 0.2
# Of the jobs that wait or have ended. A flood of them is left to the paged list.
_MAX_QUIET_JOBS = 200


class _Changes:
    """What one panel has yet to be told. Machines are few, so it is always told of them all."""

    def __init__(self, orchestrator: Orchestrator) -> None:
        self._orchestrator = orchestrator
        self._state = state = orchestrator.state
        self._saved = dict(state.jobs.unfinished)
        newest = orchestrator.sweeps.newest(MAX_SWEEPS, None, None)
        self._sweep_ids = {sweep.id for _, sweep in newest} | set(orchestrator.sweeps.unfinished)

    def note(self, saved: object) -> None:
        if isinstance(saved, Job):
            self._saved[saved.id] = saved
            self._sweep_ids.update(filter(None, [saved.sweep_id]))
        elif isinstance(saved, Sweep):
            self._sweep_ids.add(saved.id)

    @property
    def active_jobs(self) -> list[Job]:
        unfinished = self._state.jobs.unfinished.values()
        return [job for job in unfinished if job.meter or job.phase not in WAITING_PHASES]

    def take(self, spending: wire.SpendingTotals) -> wire.Update:
        newest = itertools.islice(reversed(self._saved.values()), _MAX_QUIET_JOBS)
        jobs = {job.id: job for job in (*newest, *self.active_jobs) if not job.is_fetch}
        machines = self._state.machines.unreleased.values()
        update: wire.Update = {
            "time": time.time(),
            "jobs": [self._describe_job(job) for job in jobs.values()],
            "machines": [
                describe_machine(m, self._state.jobs, self._state.machines) for m in machines
            ],
            "sweeps": list(filter(None, map(self._describe_sweep, self._sweep_ids))),
            # Nothing announces these three, so they are as fresh as the last heartbeat.
            "clusters": [
                describe.cluster(cluster) for cluster in self._orchestrator.clusters.unreleased
            ],
            "orphans": self._orchestrator.orphans.unconfirmed,
            "strangers": self._orchestrator.orphans.strangers,
            "spending": spending,
        }
        self._saved, self._sweep_ids = {}, set()
        return update

    def _describe_job(self, job: Job) -> wire.Job:
        files = self._state.jobs.files(job)
        facts = describe.job(job) | {"log_bytes": files.log.size}
        if job.phase is Phase.RUNNING and (last := next(files.readings.read_backwards(), None)):
            with contextlib.suppress(msgspec.DecodeError):  # A crash may have cut it short.
                facts["reading"] = msgspec.json.decode(last[1])
        return facts

    def _describe_sweep(self, sweep_id: str) -> wire.Sweep | None:
        sweeps = self._orchestrator.sweeps
        try:
            sweep = sweeps.find(sweep_id, None)
        except NotFoundError:  # It has just been pruned.
            return None
        facts = sweeps.describe(sweep)
        del facts["trials"]
        return facts


class FeedHandler(StreamingHandler):
    """Streams changes to jobs and machines until the panel disconnects."""

    async def get(self) -> None:
        self.start_stream("application/x-ndjson")
        changes = _Changes(self.orchestrator)

        def note(saved: object) -> None:
            changes.note(saved)
            self._changed.set()

        with self.listening(note), contextlib.suppress(StreamClosedError):
            while True:
                self._changed.clear()
                # An open panel is a client, so an orchestrator with nothing to do stays.
                self.service.last_active = time.monotonic()
                update = changes.take(self._total_spending())
                self.write(msgspec.json.encode(update) + b"\n")
                with contextlib.ExitStack() as watches:
                    # Output and readings are not saved in the store, so they are told apart.
                    for job in changes.active_jobs:
                        watches.enter_context(self.state.jobs.watch(job, self._changed))
                    await self.flush()
                    has_clusters = bool(update["clusters"])
                    await self._wait_for_change(_CLUSTER_S if has_clusters else _HEARTBEAT_S)
                await asyncio.sleep(_GATHER_S)

    def _total_spending(self) -> wire.SpendingTotals:
        try:
            return self.orchestrator.spending_totals(self.read_settings())
        except JungleGridError:  # A mistyped setting must not hide what is running.
            return self.orchestrator.spending_totals()
