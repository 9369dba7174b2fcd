"""What every machine and cluster has cost. It has its own file, which is never pruned."""

from __future__ import annotations

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...model.cluster import Cluster
from ...model.machine import Machine
from ...model.spending import Charge, Limits, day_of, start_of
from ..logs.files import RecordFile
from ..state.machines import Machines
from ..state.store import Store


@dataclass(eq=False, repr=False)
class Ledger:
    """Keeps the charges that have ended, and reckons the others from their running meters."""

    _home: Path
    _store: Store
    _machines: Machines

    def __post_init__(self) -> None:
        self.running_clusters: Callable[[], list[Cluster]] = list
        self._folder = self._home / "spend"
        self._file = RecordFile(self._folder / "ledger.jsonl")
        # Budgets ask at every pass of the reconciler, and the ledger only grows.
        self._ended_since = functools.lru_cache(maxsize=4)(self._add_up_ended)

    @property
    def charges(self) -> list[Charge]:
        return [*self._ended.values(), *self._running]

    @property
    def spent(self) -> Limits:
        midnight = start_of(day_of(time.time()))
        return {"daily": self.cost_since(midnight), "total": self.cost_since(0)}

    @property
    def price_per_hour(self) -> float:
        rentals = (machine.rental for machine in self._machines.rented)
        return sum(r.offer.price_per_hour for r in rentals if r and r.is_billing) + sum(
            cluster.price_per_hour for cluster in self.running_clusters() if cluster.metered_at
        )

    def cost_since(self, moment: float) -> float:
        return self._ended_since(moment) + _add_up(self._running, moment)

    def record(self, charge: Charge | None) -> None:
        """Enter something that is gone. A later entry takes the place of an earlier one."""
        if charge:
            self._ended[charge.id] = charge
            self._ended_since.cache_clear()
            self._write([charge])

    @property
    def _running(self) -> list[Charge]:
        running = [
            *map(charge_for_machine, self._machines.rented),
            *map(charge_for_cluster, self.running_clusters()),
        ]
        return [charge for charge in running if charge and charge.id not in self._ended]

    def _add_up_ended(self, moment: float) -> float:
        return _add_up(self._ended.values(), moment)

    @functools.cached_property
    def _ended(self) -> dict[str, Charge]:
        ended = {}
        for _, line in self._file.read(0, -1):
            with contextlib.suppress(ValueError):  # A damaged line is filled in again below.
                charge = msgspec.json.decode(line, type=Charge)
                ended[charge.id] = charge
        missing = [charge for charge in self._find_elsewhere() if charge.id not in ended]
        with contextlib.suppress(OSError):  # Then they are found again next time.
            if missing:
                self._write(missing)
        return ended | {charge.id: charge for charge in missing}

    def _find_elsewhere(self) -> list[Charge]:
        """Return what is on record from before there was a ledger, or while it had no room."""
        charges = [charge_for_machine(machine) for machine in self._store.paid_machines()]
        for path in self._folder.glob("cluster_*.json"):
            with contextlib.suppress(ValueError):
                cluster = msgspec.json.decode(path.read_bytes(), type=Cluster)
                # These records have no end, so it is reckoned from the price.
                hours = cluster.cost_usd / (cluster.plan.price_with(cluster.plan.nodes) or 1)
                charges.append(charge_for_cluster(cluster, cluster.created_at + 3600 * hours))
        return list(filter(None, charges))

    def _write(self, charges: list[Charge]) -> None:
        self._file.repair()
        self._file.append(map(msgspec.json.encode, charges))
        self._file.sync()


def _add_up(charges: Iterable[Charge], since: float) -> float:
    return sum(charge.cost_usd - charge.cost_before(since) for charge in charges)


def charge_for_machine(machine: Machine) -> Charge | None:
    rental = machine.rental
    if rental is None or rental.rented_at is None or not rental.offer.is_billed:
        return None
    offer, start = rental.offer, rental.rented_at
    # The minimum is owed from the first moment.
    least_usd, paid_until = offer.cost_of(offer.minimum_billed_s), start + offer.minimum_billed_s
    # One that deletes itself is taken to have done so, until we learn otherwise.
    latest = (rental.can_delete_itself and rental.ends_at) or math.inf
    end = max(paid_until, rental.released_at or min(time.time(), latest))
    return Charge(
        id=machine.id,
        name=machine.name,
        kind="machine",
        description=str(offer),
        readings=[(start, least_usd), (paid_until, least_usd), (end, offer.cost_of(end - start))],
        ended_at=rental.released_at,
        release_reason=machine.release_reason,
    )


def charge_for_cluster(cluster: Cluster, ended_at: float | None = None) -> Charge | None:
    if not (cost_usd := cluster.cost_usd):
        return None
    return Charge(
        id=cluster.id,
        name=cluster.plan.name,
        kind="cluster",
        description=str(cluster.plan),
        readings=[(cluster.created_at, 0), *cluster.readings, (ended_at or time.time(), cost_usd)],
        ended_at=ended_at,
        release_reason=cluster.release_reason,
    )
