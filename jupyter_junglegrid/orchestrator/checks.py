"""Whether each provider can run a job now, and if not, how to fix that."""

from __future__ import annotations

from typing import Any

from ..model.lifecycles import MachineState
from ..model.machine import Machine
from ..model.settings import Settings
from ..providers.base import FreeProvider, Provider, RentingProvider
from .state import State


async def check_provider(provider: Provider, settings: Settings, state: State) -> dict[str, Any]:
    machines = [m for m in state.machines.unreleased.values() if m.provider == provider.name]
    if isinstance(provider, RentingProvider):
        report = await provider.check(settings)
    elif isinstance(provider, FreeProvider) and (facts := await provider.describe()):
        report = {"status": "ready", "message": f"Jobs run on: {facts.device}.", "fix": ""}
    elif ready := [machine.name for machine in machines if machine.state is MachineState.READY]:
        report = {"status": "ready", "message": f"Connected: {', '.join(ready)}.", "fix": ""}
    else:
        fix = "Join a machine with `junglegrid runner invite NAME`."
        report = {"status": "no_capacity", "message": "No runner is connected.", "fix": fix}
    troubles = [trouble for machine in machines if (trouble := _describe_trouble(machine))]
    return {"name": provider.name, **report, "machines": troubles}


def _describe_trouble(machine: Machine) -> dict[str, str] | None:
    rental, name = machine.rental, machine.name
    if rental and rental.rented_at and machine.state is MachineState.RELEASING:
        message = f"{name} may still be billing. {rental.status_message}"
        fix = "We keep trying. If that goes on, delete it in the provider's console."
    elif rental and machine.state is MachineState.STARTING and "address" in rental.handle:
        message = f"{name} is active, but the runner has not registered. {rental.status_message}"
        fix = (
            "Booting takes a few minutes. If it does not end, check that port 22 is open to this "
            "computer or that ORCH_BASE_URL is reachable, and that the image runs cloud-init."
        )
    elif machine.state is MachineState.OFFLINE:
        message, fix = f"{name} is offline.", "Check that it is up and on the network."
    else:
        return None
    return {"name": name, "message": message.strip(), "fix": fix}
