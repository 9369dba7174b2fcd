"""Finds the machine and the workspace that a caller means, and opens a stream to them."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import ConflictError, ForbiddenError, NotFoundError
from ...model.job import Job
from ...model.machine import Machine
from ...model.security.caller import Caller
from ...model.session import Session
from ...providers.loading import Providers
from ...runner.protocol.door_messages import Door
from ...runner.protocol.streams import Stream
from ...wire import Wish
from ..machines.fleet import Fleet
from ..planning.routing import Router
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.sessions import Sessions

# How long a stream waits for a link that was cut to come back.
_RELINK_WAIT_S = 15.0
_LOOK_INTERVAL_S = 0.05
_RECENT_JOBS = 100


class Place(NamedTuple):
    """A session, or else a job that has none, or else just the machine."""

    machine: Machine
    session: Session | None = None
    job: Job | None = None

    @property
    def id(self) -> str:
        if self.session and self.session.is_open:
            return self.session.id
        return self.job.id if self.job and not self.job.has_ended else self.machine.id


@dataclass
class Places:
    """The caller's newest job that fits the wish decides, as that is what they last worked on."""

    _jobs: Jobs
    _machines: Machines
    _sessions: Sessions
    _providers: Providers
    _fleet: Fleet
    _router: Router

    def find(self, wish: Wish, caller: Caller) -> Place:
        machines = self._machines_for(wish, caller)
        job: Job | None
        if "job" in wish:
            job = self._jobs.find(wish["job"], caller.key_id)
            if job.machine_id not in machines:
                raise ConflictError(
                    f"{job.machine_name}, where {job.id} ran, is gone.", code="GONE"
                )
            return self.of_job(job, machines[job.machine_id])
        if "session" in wish:
            return self._of_named_session(wish["session"], caller, machines)
        newest = self._jobs.newest(_RECENT_JOBS, key_id=caller.key_id)
        jobs = [job for _, job in newest if job.machine_id in machines and not job.rank_ids]
        if job := _find_own(jobs, wish):
            return self.of_job(job, machines[job.machine_id])
        far = [m for m in machines.values() if not self.is_this_computer(m)] or [*machines.values()]
        if len(far) > 1:
            names = ", ".join(machine.name for machine in far)
            raise ConflictError(f"Several machines are in use ({names}). Choose one with -t NAME.")
        if not far:
            raise NotFoundError("No machine is in use there. Run a cell or a job on it first.")
        job = next((job for job in jobs if job.machine_id == far[0].id), None)
        return self.of_job(job, far[0]) if job else Place(far[0])

    def find_departed(self, wish: Wish, caller: Caller) -> Job | None:
        """Return the job that the wish means, if its workspace is on no machine any more."""
        job = self.last_job(wish, caller)
        if job is None or not (job.has_ended and job.save_key):
            return None
        machine = self._machines.unreleased.get(job.machine_id)
        return None if job.session_id and machine and machine.is_usable else job

    def last_job(self, wish: Wish, caller: Caller) -> Job | None:
        if "job" in wish:
            return self._jobs.find(wish["job"], caller.key_id)
        jobs = [job for _, job in self._jobs.newest(_RECENT_JOBS, key_id=caller.key_id)]
        if "session" in wish:
            return next((job for job in jobs if job.session_name == wish["session"]), None)
        if targets := tuple(filter(None, wish.get("target", "").lower().split(","))):
            jobs = [
                j
                for j in jobs
                if j.provider.startswith(targets) or j.machine_name.lower() in targets
            ]
        return _find_own(jobs, wish) or next(iter(jobs), None)

    def of_job(self, job: Job, machine: Machine) -> Place:
        job = self._jobs.unfinished.get(job.id, job)
        return Place(machine, self._sessions.get(job.session_id), job)

    def is_this_computer(self, machine: Machine) -> bool:
        return self._providers.facts(machine.provider).is_this_computer

    async def open(self, place: Place, door: Door, wait_s: float = _RELINK_WAIT_S) -> Stream:
        machine, session, job = place
        deadline = time.monotonic() + wait_s
        while not (machine.is_usable and (connection := self._fleet.connection(machine))):
            if not machine.is_usable or time.monotonic() >= deadline:
                raise ConflictError(f"{machine.name} is not connected. See `junglegrid machines`.")
            await asyncio.sleep(_LOOK_INTERVAL_S)
        if session:
            door |= {"session": session.id, "workspace": session.workspace}
        elif job:
            door |= {"job": job.id}
        return connection.open_stream(door)

    def _machines_for(self, wish: Wish, caller: Caller) -> dict[str, Machine]:
        def of(targets: list[str]) -> dict[str, Machine]:
            return {m.id: m for target in targets for m in self._router.machines_of(target.strip())}

        machines = {machine.id: machine for machine in self._machines.usable}
        machines = of(wish["target"].split(",")) if "target" in wish else machines
        if not caller.key_id:
            return machines
        allowed = of(list(caller.targets))
        if "target" in wish and machines.keys() - allowed.keys():
            raise ForbiddenError(f"This key reaches only {', '.join(caller.targets)}.")
        return {id_: machine for id_, machine in machines.items() if id_ in allowed}

    def _of_named_session(self, name: str, caller: Caller, machines: dict[str, Machine]) -> Place:
        by_name = {machine.name: machine for machine in machines.values()}
        for session in self._sessions.all:
            is_it = (session.name, session.key_id) == (name, caller.key_id)
            if is_it and session.machine_name in by_name:
                return Place(by_name[session.machine_name], session)
        raise NotFoundError(f"No machine in use has a session {name!r}. Run a cell in it first.")


def _find_own(jobs: list[Job], wish: Wish) -> Job | None:
    """Return the first of the asking kernel's jobs, or else of its notebook's."""
    own = [job for job in jobs if job.kernel_id == wish.get("kernel", "")]
    own += [job for job in jobs if job.notebook == wish.get("notebook", "")]
    # A notebook means its session, even if a --fresh cell has run since.
    return next((job for job in own if job.session_id), None) or next(iter(own), None)
