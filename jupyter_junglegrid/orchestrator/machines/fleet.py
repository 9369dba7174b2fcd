"""Does the slow work for machines: creates them, keeps each linked, and releases them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ...errors import JungleGridError, NoCapacityError
from ...links.base import Link
from ...model.lifecycles import MachineState, MachineStep
from ...model.machine import Machine
from ...model.rental import Rental
from ...model.request import JobRequest
from ...providers.base import FreeProvider, NotYetError, RentingProvider
from ...settings import Settings
from ..protocol.cargo import Cargo
from ..protocol.connection import Connection
from ..spend.billing import describe_terms, settle_machine
from ..spend.ledger import Ledger, charge_for_machine
from ..state.state import State
from ..tasks import Tasks, wait_for
from .leases import Leases, StoredLease

log = logging.getLogger(__name__)

_FIRST_RETRY_S = 0.05
_LAST_RETRY_S = 10.0
# While a machine boots, each moment between its being ready and our noticing is paid for.
_LAST_BOOT_RETRY_S = 0.5
_MAX_FALSE_STARTS = 3
# How far a machine's mark may be from its end, and how often it is moved at most.
_MARK_SLACK_S = 30.0


@dataclass(eq=False, repr=False)
class Fleet:
    """Gives each machine one task that keeps it, and in the end one that releases it."""

    _state: State
    leases: Leases
    _ledger: Ledger
    _tasks: Tasks

    def __post_init__(self) -> None:
        # Called when a provider has none of a machine's offers, before its jobs are failed.
        self.on_sold_out: Callable[[Machine, str], Awaitable[None]] | None = None
        # And when one that was at work is gone.
        self.on_lost: Callable[[Machine, str], Awaitable[None]] | None = None
        # Called in its place if the machine may have left work in the bucket.
        self.on_left: Callable[[Machine, Rental, str], None] | None = None
        # Given the settings of each rented machine that is off the books.
        self.on_released: Callable[[Settings], None] | None = None
        self._providers = self._state.providers
        self._connections: dict[str, tuple[Connection, asyncio.Task[None]]] = {}
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._releasers: dict[str, asyncio.Task[None]] = {}
        self._markers: dict[str, asyncio.Task[None]] = {}
        self._retry_is_due = asyncio.Event()

    def connection(self, machine: Machine) -> Connection | None:
        """Return the connection over which the machine can be given work."""
        return self._connections[machine.id][0] if machine.state is MachineState.READY else None

    def renter(self, machine: Machine) -> RentingProvider:
        provider = self._providers[machine.provider]
        if not isinstance(provider, RentingProvider):
            raise TypeError(f"{machine.name} is not rented")
        return provider

    def ensure_task(self, machine: Machine) -> None:
        """Start the work that the machine's state calls for, unless it is under way."""
        if machine.provider not in self._providers:
            # It is kept on the books, and shown as billing, until its provider is back.
            self._note_wait(machine, OSError(self._providers.explain_absence(machine.provider)))
        elif machine.state is MachineState.RELEASING:
            if machine.id not in self._releasers:
                release = functools.partial(self._release, machine)
                self._releasers[machine.id] = self._tasks.supervise(machine.name, release)
        elif (
            machine.state not in (MachineState.INVITED, MachineState.PLANNED)
            and machine.id not in self._keepers
            and not machine.is_gone
        ):
            self._keepers[machine.id] = self._tasks.supervise(
                machine.name, functools.partial(self._keep, machine)
            )

    def keep_expiry_marked(self, machine: Machine, rental: Rental) -> None:
        """Have the provider's mark follow an end that a budget has moved."""
        ends_at, marked_until = rental.ends_at, rental.marked_until
        if not (ends_at and marked_until and rental.offer.is_billed and rental.provider_id):
            return
        is_due = abs(ends_at - marked_until) > _MARK_SLACK_S and not rental.wind_down
        if is_due and machine.id not in self._markers:
            self._markers[machine.id] = self._tasks.spawn(self._mark(machine, ends_at))

    def attach(self, machine: Machine, link: Link) -> None:
        """Serve a machine over a new link, in place of any other, until the link ends."""
        last = self._connections.get(machine.id)
        state = self._state
        cargo = last[0].cargo if last else Cargo(state.home, state.blobs, state.saves)
        self.disconnect(machine)
        connection = Connection(machine, link, self._state, cargo)
        self._connections[machine.id] = (connection, self._tasks.spawn(connection.serve()))

    def disconnect(self, machine: Machine) -> None:
        if machine.id in self._connections:
            self._connections.pop(machine.id)[0].close()

    def let_go(self, machine: Machine) -> None:
        """Stop trying to reach a machine."""
        if (keeper := self._keepers.pop(machine.id, None)) and keeper is not asyncio.current_task():
            keeper.cancel()
        self.disconnect(machine)

    async def delete_early(self, machine: Machine) -> None:
        """End the bill of a machine whose release has to wait for the bucket."""
        while machine.is_usable and machine.rental and machine.rental.released_at is None:
            try:
                await self.renter(machine).release(self.leases[machine])
            except (OSError, JungleGridError) as error:
                await wait_for(
                    self._retry_is_due,
                    max(_LAST_RETRY_S, float(getattr(error, "retry_after_s", 0))),
                )
            else:
                machine.rental.released_at = machine.rental.released_at or time.time()
                self._state.machines.save(machine)

    def forget(self, machine: Machine) -> None:
        """Take the user's word that a machine which is being released is gone."""
        if releaser := self._releasers.pop(machine.id, None):
            releaser.cancel()
        self.disconnect(machine)
        self._confirm_gone(machine)

    def retry_now(self) -> None:
        """Have everything that is waiting to try again do so now."""
        self._retry_is_due.set()
        self._retry_is_due.clear()

    async def _mark(self, machine: Machine, ends_at: float) -> None:
        try:
            if machine.is_usable:
                lease = self.leases[machine]
                await self.renter(machine).renew(lease, ends_at)
                lease.rental.marked_until = ends_at
                self._state.machines.save(machine)
        except (OSError, JungleGridError) as error:
            log.warning("The expiry of %s was not moved: %s", machine.name, error)
            await asyncio.sleep(_MARK_SLACK_S)
        finally:
            del self._markers[machine.id]

    async def _keep(self, machine: Machine) -> None:
        try:
            await self._retry(machine, self._create, while_in=MachineState.RENTING)
            await self._stay_linked(machine)
        except sqlite3.Error:
            raise  # A full disk is no reason to give a machine up, so this starts again.
        except Exception as error:
            # Even a fault of our own must end in the machine's release.
            if not isinstance(error, JungleGridError):
                log.exception("Giving up on %s", machine.name)
            rental = machine.rental
            if rental and rental.has_parcel and machine.is_usable and self.on_left:
                self.on_left(
                    machine, rental, rental.wind_down.message if rental.wind_down else str(error)
                )
                return
            if isinstance(error, NoCapacityError) and self.on_sold_out:
                await self.on_sold_out(machine, error.message)
            elif machine.rental and machine.diagnostics and machine.is_usable and self.on_lost:
                await self.on_lost(machine, str(error))
            self._state.machines.release(machine, str(error))

    async def _create(self, machine: Machine) -> None:
        lease = self.leases[machine]
        rental = lease.rental
        while True:
            try:
                if rental.rented_at is None and rental.offer.is_billed:
                    await self._check_price(lease)
                await self.renter(machine).create(lease)
                break
            except NoCapacityError as error:
                if not rental.alternatives or machine.state is not MachineState.RENTING:
                    raise
                rental.offer = rental.alternatives.pop(0)
                lease.tell(f"{error} {describe_terms(rental)}")
            except JungleGridError as error:
                if error.code == "QUOTA" and any(
                    map(_frees_quota_soon, self._state.machines.rented)
                ):
                    raise NotYetError(
                        "The account's limit is reached until another machine is gone"
                    ) from None
                raise
        if machine.state is MachineState.RENTING:
            self._state.machines.advance(machine, MachineStep.CONFIRM_CREATED)

    async def _check_price(self, lease: StoredLease) -> None:
        """A machine may have waited hours for its turn, and a spot price moves."""
        rental, planned = lease.rental, lease.rental.offer
        for offer in await self.renter(lease.machine).offers(lease.settings, JobRequest()):
            if (offer.size, offer.region) == (planned.size, planned.region) and offer != planned:
                if offer.price_per_hour > rental.max_price:
                    raise NoCapacityError(f"The price rose, to {offer}. Raise --max-price.")
                rental.offer = offer
                lease.tell(f"The price changed. {describe_terms(rental)}")

    async def _stay_linked(self, machine: Machine) -> None:
        delay_s, false_starts = _FIRST_RETRY_S, 0
        while machine.is_usable:
            began_at, pause_s = time.monotonic(), 0.0
            try:
                if not self.is_attached(machine):
                    if (link := await self._connect(machine)) is None:
                        return
                    self.attach(machine, link)
            except OSError as error:
                pause_s = self._note_wait(machine, error)
            else:
                while self.is_attached(machine) and machine.is_usable:
                    await asyncio.wait([self._connections[machine.id][1]])
                false_starts += machine.state is MachineState.STARTING and not machine.rental
            if false_starts == _MAX_FALSE_STARTS:
                raise JungleGridError(
                    f"The runner on {machine.name} exits as it starts. See its runner.log."
                )
            # On a poor network links are short, and each that worked is worth another soon.
            has_worked = self._state.machines.changed_at.get(machine.id, 0) > began_at
            is_urgent = has_worked or machine.state is MachineState.STARTING
            longest_s = _LAST_BOOT_RETRY_S if is_urgent else _LAST_RETRY_S
            was_steady = time.monotonic() - began_at > 3 * _LAST_RETRY_S
            delay_s = _FIRST_RETRY_S if was_steady else min(delay_s * 2, longest_s)
            if machine.is_usable:
                await wait_for(self._retry_is_due, max(delay_s, pause_s))

    async def _connect(self, machine: Machine) -> Link | None:
        provider = self._providers[machine.provider]
        if isinstance(provider, FreeProvider):
            return await provider.connect(machine)
        waited_s = time.monotonic() - self._state.machines.changed_at[machine.id]
        return await self.renter(machine).connect(self.leases[machine], waited_s)

    async def _release(self, machine: Machine) -> None:
        if machine.diagnostics_id:
            with contextlib.suppress(OSError, sqlite3.Error):  # The release cannot wait for a disk.
                await self._state.jobs.sync_to_disk()
        if machine.rental and machine.rental.can_delete_itself and self.is_attached(machine):
            # A second way out, for when our own token has been revoked. The link stays to carry it.
            access = self.renter(machine).self_delete_terms(self.leases[machine])
            self._connections[machine.id][0].sync_self_delete(access or {}, 0, 0, 0)
        else:
            self.disconnect(machine)
        if keeper := self._keepers.pop(machine.id, None):
            # An order or a start that is under way has to finish first, or it would come after.
            if machine.rental and machine.rental.provider_id is not None:
                keeper.cancel()
            self.retry_now()
            await asyncio.wait([keeper])
        await self._retry(machine, self._ask_to_release, while_in=MachineState.RELEASING)
        self.disconnect(machine)
        self._releasers.pop(machine.id, None)

    async def _ask_to_release(self, machine: Machine) -> None:
        provider = self._providers[machine.provider]
        try:
            if isinstance(provider, FreeProvider):
                await provider.release(machine)
            else:
                await self.renter(machine).release(self.leases[machine])
        except OSError:
            raise
        except Exception as error:  # Nothing is a reason to stop trying.
            raise OSError(str(error)) from error
        self._confirm_gone(machine)

    def _confirm_gone(self, machine: Machine) -> None:
        # If this cannot be stored, the release is confirmed again, and its lease is kept for that.
        with self._state.store.transaction():
            settle_machine(machine, self._state.jobs)
            self._state.machines.save(machine)
        self._state.machines.advance(machine, MachineStep.CONFIRM_GONE)
        with contextlib.suppress(OSError):  # The next start fills the ledger in from the store.
            self._ledger.record(charge_for_machine(machine))
        if machine.rental:
            with contextlib.suppress(sqlite3.Error):  # Or a power cut would bring it back.
                self._state.store.flush_to_disk()
            settings = self.leases[machine].settings
            self.leases.close(machine)
            if self.on_released:
                self.on_released(settings)

    async def _retry(
        self,
        machine: Machine,
        step: Callable[[Machine], Awaitable[None]],
        *,
        while_in: MachineState,
    ) -> None:
        delay_s = 2 * _FIRST_RETRY_S
        while machine.state is while_in:
            try:
                await step(machine)
            except OSError as error:
                delay_s = min(delay_s * 2, _LAST_RETRY_S)
                await wait_for(self._retry_is_due, max(delay_s, self._note_wait(machine, error)))

    def is_attached(self, machine: Machine) -> bool:
        return machine.id in self._connections and not self._connections[machine.id][1].done()

    def _note_wait(self, machine: Machine, error: OSError) -> float:
        """Show what the machine waits for, and return how long it asks us to wait."""
        message = f"{str(error).rstrip('.')}."
        if machine.rental is None:
            if machine.problem is None:  # One that is shown is not logged at every try.
                log.warning("%s: %s", machine.name, message)
        elif machine.rental.status_message != message:
            log.info("%s: %s", machine.name, message)
            self._state.machines.note_wait(machine, message)
        return float(getattr(error, "retry_after_s", 0))


def _frees_quota_soon(machine: Machine) -> bool:
    rental = machine.rental
    is_brief = machine.state is MachineState.RELEASING or bool(rental and rental.is_dedicated)
    return bool(rental and rental.is_billing and is_brief)
