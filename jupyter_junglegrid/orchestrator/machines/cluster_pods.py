"""The machines that are pods on our own cluster, and so have to leave before it goes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ...model.machine import Machine
from ...model.rental import Rental, WindDown
from ...providers.clusters import RunsPods
from ...providers.loading import Providers
from ..state.machines import Machines
from .fleet import Fleet
from .rentals import Rentals


@dataclass
class ClusterPods:
    """Releases a cluster's pods."""

    _machines: Machines
    _providers: Providers
    _fleet: Fleet
    _rentals: Rentals

    def evict(self, kubeconfig: Path, cause: str) -> list[str]:
        """Stop their jobs and release them once the results are back; name those still there."""
        pods = self._find(kubeconfig)
        for machine, rental in pods:
            if machine.is_usable and not rental.wind_down:
                self._rentals.wind_down(machine, rental, WindDown("cancelled", cause))
        return [machine.name for machine, _ in pods]

    def are_delivering(self, kubeconfig: Path) -> bool:
        return any(self._rentals.is_delivering(machine) for machine, _ in self._find(kubeconfig))

    def forget(self, kubeconfig: Path, cause: str) -> None:
        """With the cluster gone, nobody is left to confirm that they are."""
        for machine, _ in self._find(kubeconfig):
            if machine.is_usable:
                self._machines.release(machine, cause)
            self._fleet.forget(machine)

    def _find(self, kubeconfig: Path) -> list[tuple[Machine, Rental]]:
        runners = {name: p for name, p in self._providers.items() if isinstance(p, RunsPods)}
        return [
            (machine, machine.rental)
            for machine in self._machines.unreleased.values()
            if machine.rental
            and machine.provider in runners
            and runners[machine.provider].runs_on(machine.rental, kubeconfig)
        ]
