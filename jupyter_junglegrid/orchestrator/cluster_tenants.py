"""The machines that are pods on our own cluster, and so have to leave before it goes."""

from __future__ import annotations

from pathlib import Path

from ..model.machine import Machine
from ..model.rental import Rental, WindDown
from .fleet import Fleet
from .rentals import Rentals
from .state import State


class Tenants:
    def __init__(self, state: State, fleet: Fleet, rentals: Rentals) -> None:
        self._state = state
        self._fleet = fleet
        self._rentals = rentals

    def evict(self, kubeconfig: Path, cause: str) -> list[str]:
        """Stop their jobs and release them once the results are back; name those still there."""
        tenants = self._find(kubeconfig)
        for machine, rental in tenants:
            if machine.is_usable and not rental.wind_down:
                self._rentals.wind_down(machine, rental, WindDown("cancelled", cause))
        return [machine.name for machine, _ in tenants]

    def forget(self, kubeconfig: Path, cause: str) -> None:
        """With the cluster gone, nobody is left to confirm that they are."""
        for machine, _ in self._find(kubeconfig):
            if machine.is_usable:
                self._state.machines.release(machine, cause)
            self._fleet.forget(machine)

    def _find(self, kubeconfig: Path) -> list[tuple[Machine, Rental]]:
        return [
            (machine, rental)
            for machine in self._state.machines.unreleased.values()
            if (rental := machine.rental) and str(kubeconfig) in rental.handle.get("place", ())
        ]
