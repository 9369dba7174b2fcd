"""What a provider needs to manage a rented machine, kept until that machine is confirmed gone."""

from __future__ import annotations

import logging
import math
import time
from pathlib import Path

from ...errors import JungleGridError
from ...model.machine import Machine
from ...model.rental import Rental
from ...settings import Settings
from ..state.private_file import PrivateFile
from ..state.settings_resolver import SettingsResolver
from ..state.state import State

log = logging.getLogger(__name__)


class StoredLease:
    """The Lease of providers.base. Its secrets are in a file of their own, not in the store."""

    def __init__(
        self, machine: Machine, rental: Rental, home: Path, state: State, resolver: SettingsResolver
    ) -> None:
        self.machine = machine
        self.rental = rental
        self.answered_at = -math.inf
        self._state = state
        self._resolver = resolver
        self._file = PrivateFile(home / "leases" / f"{machine.id}.json")
        try:
            self._stored = self._file.read()
        except (JungleGridError, OSError) as error:
            # Its machine must still be deleted, so it gets the credentials that the user has now.
            log.warning("The lease of %s is passed over. %s", machine.name, error)
            newer = resolver.with_credentials(machine.provider)
            self._stored = {"settings": newer[0].variables} if newer else {}
        self.settings = Settings.from_variables(self._stored.get("settings", {}))
        self.secrets: dict[str, str] = dict(self._stored.get("secrets", {}))

    def save(self) -> None:
        self.save_secrets()
        with self._state.store.transaction():  # So that a failure is raised, and no order is sent.
            self._state.machines.save(self.machine)
        self._state.store.flush_to_disk()

    def save_secrets(self) -> None:
        content = {"settings": self.settings.variables, "secrets": dict(self.secrets)}
        if content != self._stored:
            self._file.write(content)
            self._stored = content

    def note_ordered(self) -> None:
        rental = self.rental
        rental.rented_at = rental.rented_at or time.time()
        rental.ends_at = rental.rented_at + rental.lifetime_s
        rental.marked_until = rental.marked_until or rental.ends_at
        self.save()

    def note_queued(self) -> None:
        self.rental.is_queued, self.rental.ends_at = True, None
        self._state.machines.save(self.machine)

    def note_scheduled(self) -> None:
        rental, now = self.rental, time.time()
        rental.is_queued, rental.rented_at, rental.ends_at = False, now, now + rental.lifetime_s
        self.machine.expires_at = now + rental.boot_timeout_s
        self._state.machines.save(self.machine)

    def tell(self, message: str) -> None:
        for job in self._state.jobs.on_machine(self.machine):
            self._state.jobs.notify(job, message)

    def issue_invite(self) -> str:
        return self._state.machines.issue_invite(self.machine)

    def newer_settings(self) -> list[Settings]:
        return self._resolver.with_credentials(self.machine.provider)

    def delete(self) -> None:
        self._file.delete()


class Leases:
    """The leases of all rented machines, kept in private files."""

    def __init__(self, home: Path, state: State, resolver: SettingsResolver) -> None:
        self._parts = (home, state, resolver)
        self._open: dict[str, StoredLease] = {}
        # A crash can fall between a change to the store and the change to the file.
        for path in home.glob("leases/*"):
            if path.stem not in state.machines.unreleased:
                path.unlink()

    def __getitem__(self, machine: Machine) -> StoredLease:
        if machine.rental is None:
            raise KeyError(f"{machine.name} is not rented")
        if machine.id not in self._open:
            self._open[machine.id] = StoredLease(machine, machine.rental, *self._parts)
        return self._open[machine.id]

    def close(self, machine: Machine) -> None:
        self[machine].delete()
        del self._open[machine.id]
