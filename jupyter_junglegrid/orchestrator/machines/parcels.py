"""Lets rented machines leave their work in the bucket, and collects it once they are gone."""

from __future__ import annotations

import asyncio
import functools
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ...model.job import Job, Outcome
from ...model.lifecycles import WAITING_PHASES, MachineState
from ...model.machine import Machine
from ...model.rental import Rental, WindDown
from ...settings import Settings
from ..bucket.folder import Folder, has_bucket
from ..bucket.parcel_link import Index, ParcelLink, read_index
from ..bucket.staging import Staging
from ..saving.saver import Saver
from ..state.state import State
from ..tasks import Tasks
from .fleet import Fleet

log = logging.getLogger(__name__)

_LOOK_S = 0.25
_RETRY_S = 5.0
_SIGN_AGAIN_S = 86_400
_PROVE_AGAIN_S = 60.0


@dataclass(eq=False, repr=False)
class Parcels:
    """A machine that is gone stays on the books, as if linked, until its parcel is collected."""

    _state: State
    _fleet: Fleet
    _saver: Saver
    _tasks: Tasks

    def __post_init__(self) -> None:
        # Called for a machine that is gone, before its jobs that have not begun are failed.
        self.on_gone: Callable[[Machine], Awaitable[None]] | None = None
        self.staging = Staging(self._state, self._tasks)
        self._leases = self._fleet.leases
        self._urls: dict[str, list[str]] = {}
        self._sign_at: dict[str, float] = {}
        self._collecting: set[str] = set()
        self._fleet.on_left = self.collect

    def settings_of(self, machine: Machine) -> Settings | None:
        """Return the settings that it was rented with, if they name a bucket."""
        settings = self._leases[machine].settings if machine.rental else None
        return settings if settings and has_bucket(settings) else None

    def arm(self, machine: Machine, rental: Rental) -> None:
        """Give the machine its URLs, once the bucket is known to work."""
        if not (rental.rented_at and (settings := self.settings_of(machine))):
            return
        if time.time() >= self._sign_at.get(machine.id, 0):
            self._sign_at[machine.id] = math.inf
            self._urls = {
                k: v for k, v in self._urls.items() if k in self._state.machines.unreleased
            }
            self._tasks.spawn(self._sign(machine, rental, settings))
        if (urls := self._urls.get(machine.id)) and (connection := self._fleet.connection(machine)):
            if not rental.has_parcel:
                self._note_parcel(machine, rental)
            margin_s = (rental.ends_at or 0) - (rental.jobs_end_at or 0)
            connection.sync_parcel(
                {
                    "urls": urls,
                    "wind_down_s": round(margin_s),
                    "save_timeout_s": rental.save_timeout_s,
                }
            )

    def collect(self, machine: Machine, rental: Rental, cause: str) -> None:
        """Give the machine itself up, and go on with what it has left in the bucket."""
        if machine.id in self._collecting:
            return
        if not rental.is_gone:
            self._fleet.let_go(machine)
            if rental.save_timeout_s:
                self._saver.hold_sessions(machine)
            rental.is_gone, rental.wind_down = True, WindDown("machine_lost", cause)
            self._state.sessions.close_all_on(machine, cause)
            self._state.machines.save(machine)
        self._collecting.add(machine.id)
        self._tasks.supervise(machine.name, functools.partial(self._fleet.delete_early, machine))
        self._tasks.supervise(
            machine.name, functools.partial(self._collect, machine, rental, cause)
        )

    def _note_parcel(self, machine: Machine, rental: Rental) -> None:
        """On disk first, since nothing else would make us look in the bucket."""
        rental.has_parcel = True
        try:
            self._leases[machine].save()
        except BaseException:
            rental.has_parcel = False
            raise

    async def _sign(self, machine: Machine, rental: Rental, settings: Settings) -> None:
        def sign() -> tuple[str, list[str]]:
            folder = Folder(settings, self._state.home, rental.parcel_owner)
            if not rental.has_parcel:
                folder.prove()
            return folder.owner, folder.sign_parcel(machine.id)

        try:
            rental.parcel_owner, self._urls[machine.id] = await asyncio.to_thread(sign)
            self._sign_at[machine.id] = time.time() + _SIGN_AGAIN_S
        except OSError as error:
            self._sign_at[machine.id] = time.time() + _PROVE_AGAIN_S
            message = f"{machine.name} cannot leave its work in the bucket. {error}"
            log.warning("%s", message)
            for job in self._state.jobs.on_machine(machine):
                if all(event.message != message for event in job.events):
                    self._state.jobs.notify(job, message)
        self._state.wake()

    async def _collect(self, machine: Machine, rental: Rental, cause: str) -> None:
        while machine.is_usable:
            if self.on_gone:
                await self.on_gone(machine)
            try:
                link = await self._open(machine)
                news = await self._read_through(machine, rental, link, cause)
            except OSError as error:
                rental.status_message = (
                    f"It is gone, and its work waits in the bucket. {error} To give that work up, "
                    f"run `junglegrid down --forget {machine.name}`."
                )
                self._state.machines.save(machine)
                await asyncio.sleep(_RETRY_S)
            else:
                if news is not None:
                    self._state.machines.release(machine, cause + news)
        self._collecting.discard(machine.id)

    async def _open(self, machine: Machine) -> ParcelLink:
        lease = self._leases[machine]
        owner = lease.rental.parcel_owner
        folder = await asyncio.to_thread(Folder, lease.settings, self._state.home, owner)
        try:
            index = await asyncio.to_thread(read_index, folder, machine)
        except ValueError as error:
            machine.losses.append(f"What {machine.name} left in the bucket is damaged: {error}.")
            index = Index()
        return ParcelLink(folder, machine, index)

    async def _read_through(
        self, machine: Machine, rental: Rental, link: ParcelLink, cause: str
    ) -> str | None:
        """Return what to tell the user, or None if the machine was released meanwhile."""
        jobs, fleet = self._state.jobs, self._fleet

        def is_drained(job: Job) -> bool:
            connection = fleet.connection(machine)
            return bool(connection and connection.has_taken_in(job, link.journal_size(job.id)))

        def are_jobs_in() -> bool:
            begun = (j for j in jobs.on_machine(machine) if j.phase not in WAITING_PHASES)
            return all(job.is_save or is_drained(job) for job in begun)

        async def look_again() -> bool:
            await asyncio.sleep(_LOOK_S)
            if machine.is_usable and not fleet.is_attached(machine):
                raise link.error or OSError("It could not be read.")
            return machine.is_usable

        if not machine.is_usable:
            return None
        self._saver.call_off(machine)  # Only the link that began a save knows which one it is.
        fleet.attach(machine, link)
        while not (machine.state is MachineState.READY and are_jobs_in()):
            if not await look_again():
                return None
        if fleet.on_lost:
            await fleet.on_lost(machine, cause)
        for job in jobs.on_machine(machine):
            if not job.is_save:
                jobs.abandon(job, Outcome(job.stop_reason if job.stop else "machine_lost", cause))
        # Nothing bills meanwhile, so there is no hurry.
        while (
            news := self._saver.finish(machine, math.inf if rental.save_timeout_s else 0)
        ) is None:
            if not await look_again():
                self._saver.call_off(machine)
                return None
            for job in filter(is_drained, jobs.on_machine(machine)):
                jobs.abandon(job, Outcome("machine_lost", "It had not reached the bucket."))
        return news if machine.is_usable else None
