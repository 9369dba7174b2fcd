"""Whether each provider can run a job now, and if not, how to fix that."""

from __future__ import annotations

import asyncio

from ... import wire
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...providers.base import FreeProvider, Provider, RentingProvider
from ...providers.byo import ByoProvider
from ...providers.reports import report
from ...settings import Settings
from ..state.machines import Machines
from .borrowing import Borrowing


async def check_provider(
    provider: Provider, settings: Settings, known: Machines
) -> wire.ProviderCheck:
    machines = [m for m in known.unreleased.values() if m.provider == provider.name]
    if provider.obstacle:
        verdict = report("unsupported", *provider.obstacle)
    elif isinstance(provider, RentingProvider):
        try:
            verdict = await provider.check(settings)
        except Exception as error:  # The other providers' reports must still come.
            verdict = report(
                "api_error", f"Its check failed: {error!r}.", "Tell the plug-in's authors."
            )
    elif isinstance(provider, FreeProvider) and (facts := await provider.describe()):
        verdict = report("ready", f"Jobs run on: {facts.device}.")
    else:
        verdict = _report_connected(machines)
    troubles = [trouble for machine in machines if (trouble := _describe_trouble(machine))]
    return {"name": provider.name, **verdict, "machines": troubles}


async def check_borrowed(target: str, known: Machines, borrowing: Borrowing) -> wire.ProviderCheck:
    """Check the borrowed machine that ``target`` names, or else all of them."""
    named = known.named(target)
    machines = named or [m for m in known.usable if m.provider == ByoProvider.name]
    await asyncio.gather(*(borrowing.examine(machine) for machine in machines if machine.url))
    verdict = _report_connected(machines)
    # A machine's own name also stands for its CPU, but the provider's stands only for GPUs.
    has_gpu = any(m.has_amd_gpu and m.state is MachineState.READY for m in machines)
    if verdict["status"] == "ready" and not (named or has_gpu):
        verdict["status"] = "no_capacity"
    found = (_describe_trouble(machine) or _describe_missing_gpu(machine) for machine in machines)
    troubles = [trouble for trouble in found if trouble]
    if troubles:
        verdict["fix"] = ""
    return {"name": named[0].name if named else ByoProvider.name, **verdict, "machines": troubles}


def _report_connected(machines: list[Machine]) -> wire.CheckReport:
    if ready := [machine.name for machine in machines if machine.state is MachineState.READY]:
        return report("ready", f"Connected: {', '.join(ready)}.")
    fix = "Add a machine with `junglegrid runner add NAME URL` or `runner invite NAME`."
    return report("no_capacity", "No runner is connected.", fix)


def _describe_missing_gpu(machine: Machine) -> wire.Trouble | None:
    if machine.diagnostics is None or machine.has_amd_gpu:
        return None
    return {
        "name": machine.name,
        "message": f"{machine.name} has no AMD GPU: {machine.diagnostics.telemetry.problem}.",
        "fix": "Launch it with a GPU and see that rocm-smi works there, then remove it and add it "
        f"again. Until then, --target {machine.name} runs on its CPU.",
    }


def _describe_trouble(machine: Machine) -> wire.Trouble | None:
    rental, name = machine.rental, machine.name
    if rental and not rental.offer.is_billed and rental.status_message:
        message, fix = f"{name} is {machine.state}. {rental.status_message}", ""
    elif rental and rental.is_billing and machine.state is MachineState.RELEASING:
        message = f"{name} may still be billing. {rental.status_message}"
        console = {"name": "it", "url": "the provider's console"} | rental.console
        fix = f"We keep trying. If that goes on, delete {console['name']} at {console['url']}."
    elif rental and rental.is_billing and machine.state is MachineState.STARTING and rental.address:
        message = f"{name} is active, but the runner has not registered. {rental.status_message}"
        fix = (
            "Booting takes a few minutes. If it does not end, check that port 22 is open to this "
            "computer or that ORCH_BASE_URL is reachable, and that the image runs cloud-init."
        )
    elif problem := machine.problem:
        is_linked = machine.state is MachineState.READY
        lead = "is linked, but could not link again" if is_linked else "is offline"
        message, fix = f"{name} {lead}. {problem.message}", problem.fix
    elif machine.state is MachineState.OFFLINE:
        message, fix = f"{name} is offline.", "Check that it is up and on the network."
    else:
        return None
    return {"name": name, "message": message.strip(), "fix": fix}
