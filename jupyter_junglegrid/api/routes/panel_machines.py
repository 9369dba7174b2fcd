"""Machines, as the panel shows and starts them."""

from __future__ import annotations

import time

from msgspec import structs

from ... import wire
from ...errors import ConflictError, NotFoundError
from ...model.machine import Machine
from ...model.request import JobRequest
from ...orchestrator.spend.ledger import charge_for_machine
from ...orchestrator.state.jobs import Jobs
from ...orchestrator.state.machines import Machines
from ...text.units import format_count
from ...wire import describe
from ...wire.omitting import if_known, pruned, time_if_known
from .handler import Handler


def describe_machine(machine: Machine, jobs: Jobs, machines: Machines) -> wire.Machine:
    facts = describe.machine(machine)
    facts.pop("diagnostics", None)
    placed = jobs.on_machine(machine)
    facts["job_count"] = sum(not job.is_fetch for job in placed)
    if any(job.is_save for job in placed):
        facts["status_message"] = "Saving its sessions."
    facts["is_end_news"] = _is_end_news(machine)
    if changed_at := machines.changed_at.get(machine.id):
        facts["seconds_in_state"] = time.monotonic() - changed_at
    if rental := machine.rental:
        facts |= {
            "is_spot": rental.offer.is_spot,
            "console_name": if_known(rental.console.get("name")),
            "console_url": if_known(rental.console.get("url")),
            "jobs_end_at": time_if_known(rental.jobs_end_at),
        }
    if charge := charge_for_machine(machine):  # As the ledger has it, with the minimum charge.
        facts["cost_usd"] = charge.cost_usd
    return pruned(facts)


def _is_end_news(machine: Machine) -> bool:
    if machine.losses:
        return True
    if (rental := machine.rental) is None:
        return machine.problem is not None  # Then our runner could not be taken off it.
    was_asked_for = rental.wind_down and rental.wind_down.reason == "cancelled"
    is_told_by_job = rental.is_dedicated or (rental.job_id and not machine.diagnostics_id)
    return not (was_asked_for or is_told_by_job)


class MachineHandler(Handler):
    """Tells what became of a machine that has left the feed."""

    def get(self, machine_id: str) -> None:
        if (machine := self.state.machines.get(machine_id)) is None:
            raise NotFoundError(f"There is no machine {machine_id!r}.")
        self.answer(describe_machine(machine, self.state.jobs, self.state.machines))


class StartHandler(Handler):
    """Starts one more machine now, where `up` would settle for one that is there, or wait."""

    async def post(self) -> None:
        request, settings = self.read_body(JobRequest), self.read_settings()
        billed = [m for m in self.state.machines.rented if m.rental and m.rental.offer.is_billed]
        # The panel names the price that was agreed, which a pod does not have.
        if request.max_price_per_hour and len(billed) >= settings.max_machines:
            raise ConflictError(
                f"The limit of {format_count(settings.max_machines, 'machine')} is reached, so "
                "nothing was ordered. Stop one, or raise JUNGLEGRID_MAX_MACHINES."
            )
        request = structs.replace(request, own_machine=True)
        machine, notices = await self.orchestrator.warm_up(request, settings)
        if machine.rental:
            machine.rental.is_private = False  # It had to be a new one, but any cell may use it.
            self.state.machines.save(machine)
        self.answer(
            {**describe_machine(machine, self.state.jobs, self.state.machines), "notices": notices},
            202,
        )
