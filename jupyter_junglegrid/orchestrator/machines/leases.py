"""What a provider needs to manage a rented machine, kept until that machine is confirmed gone."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...errors import JungleGridError
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...model.rental import Rental
from ...settings import Settings
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.private_file import PrivateFile
from ..state.settings_resolver import SettingsResolver
from ..state.store import Store

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class StoredLease:
    """The Lease of providers.base. Its secrets are in a file of their own, not in the store."""

    machine: Machine
    rental: Rental
    _home: Path
    _store: Store
    _jobs: Jobs
    _machines: Machines
    _resolver: SettingsResolver

    def __post_init__(self) -> None:
        self.answered_at = -math.inf
        self._file = PrivateFile(self._home / "leases" / f"{self.machine.id}.json")
        try:
            self._stored = self._file.read()
        except (JungleGridError, OSError) as error:
            log.warning("The lease of %s is passed over. %s", self.machine.name, error)
            self._stored = {}
        if not self._stored and self.machine.state is not MachineState.PLANNED:
            # Its machine must still be deleted, so it gets the credentials that the user has now.
            newer = self._resolver.with_credentials(self.machine.provider)
            self._stored = {"settings": newer[0].variables} if newer else {}
        self.settings = Settings.from_variables(self._stored.get("settings", {}))
        self.secrets: dict[str, str] = dict(self._stored.get("secrets", {}))

    def save(self) -> None:
        self.save_secrets()
        with self._store.transaction():  # So that a failure is raised, and no order is sent.
            self._machines.save(self.machine)
        self._store.flush_to_disk()

    def save_secrets(self) -> None:
        content = {"settings": self.settings.variables, "secrets": dict(self.secrets)}
        if self.rental.rented_at:
            # A copy of the record, by which it is found again if the store is lost.
            content["machine"] = msgspec.json.decode(msgspec.json.encode(self.machine))
        if content != self._stored:
            self._file.write(content)
            self._stored = content

    def follow_holdings(self) -> None:
        """Keep the copy's list of workspaces whole, so that they are saved if the store is lost."""
        known = self._stored.get("machine", {}).get("holdings", {})
        if self.machine.holdings.keys() != known.keys():
            with contextlib.suppress(OSError):
                self.save_secrets()

    def note_ordered(self) -> None:
        rental = self.rental
        rental.rented_at = rental.rented_at or time.time()
        rental.ends_at = rental.rented_at + rental.lifetime_s
        rental.marked_until = rental.marked_until or rental.ends_at
        self.save()

    def note_queued(self) -> None:
        self.rental.is_queued, self.rental.ends_at = True, None
        self._machines.save(self.machine)

    def note_scheduled(self) -> None:
        rental, now = self.rental, time.time()
        rental.is_queued, rental.rented_at, rental.ends_at = False, now, now + rental.lifetime_s
        self.machine.expires_at = now + rental.boot_timeout_s
        self._machines.save(self.machine)

    def tell(self, message: str) -> None:
        for job in self._jobs.on_machine(self.machine):
            self._jobs.notify(job, message)

    def issue_invite(self) -> str:
        return self._machines.issue_invite(self.machine)

    def newer_settings(self) -> list[Settings]:
        return self._resolver.with_credentials(self.machine.provider)

    def delete(self) -> None:
        self._file.delete()


class Leases:
    """The leases of all rented machines, kept in private files."""

    def __init__(
        self, home: Path, store: Store, jobs: Jobs, machines: Machines, resolver: SettingsResolver
    ) -> None:
        self._parts = (home, store, jobs, machines, resolver)
        self._open: dict[str, StoredLease] = {}
        # The credentials of machines of which nothing else is known, which may yet be billing.
        self.unclaimed: dict[Path, Settings] = {}
        store.on_undo.append(self._undo)
        for path in home.glob("leases/*"):
            # A crash can fall between a change to the store and the change to the file.
            machine = machines.get(path.stem)
            if path.suffix != ".json" or (machine and machine.state is MachineState.RELEASED):
                path.unlink()
            elif path.stem not in machines.unreleased:
                self._recover(path, machines)

    def __getitem__(self, machine: Machine) -> StoredLease:
        if machine.rental is None:
            raise KeyError(f"{machine.name} is not rented")
        if machine.id not in self._open:
            self._open[machine.id] = StoredLease(machine, machine.rental, *self._parts)
        return self._open[machine.id]

    def _undo(self, record: object, is_stored: bool) -> None:
        if isinstance(record, Machine) and not is_stored and record.id in self._open:
            with contextlib.suppress(OSError):
                self.close(record)

    def _recover(self, path: Path, machines: Machines) -> None:
        self.unclaimed[path] = Settings()
        with contextlib.suppress(JungleGridError, OSError, KeyError, msgspec.ValidationError):
            stored = PrivateFile(path).read()
            self.unclaimed[path] = Settings.from_variables(stored["settings"])
            machines.recover(msgspec.convert(stored["machine"], Machine))
            del self.unclaimed[path]

    def close(self, machine: Machine) -> None:
        self[machine].delete()
        del self._open[machine.id]
