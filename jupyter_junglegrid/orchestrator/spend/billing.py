"""What a machine and its jobs cost, and how that is told."""

from __future__ import annotations

import time

from ...model.machine import Machine
from ...model.rental import Rental
from ...text.units import format_duration
from ..state.jobs import Jobs


def describe_terms(rental: Rental) -> str:
    after = (
        "when the job ends"
        if rental.is_dedicated
        else f"after {format_duration(rental.idle_timeout_s)} idle"
    )
    if not rental.offer.is_billed:
        return (
            f"Asking for {rental.offer}, with the image {rental.image}. It is released {after}, "
            f"and after {format_duration(rental.lifetime_s)} at the latest."
        )
    caveat = "" if rental.can_delete_itself else " while this computer stays awake and online"
    return (
        f"Renting {rental.offer}. It is released {after}, and after "
        f"{describe_lifetime(rental)} at the latest: at most ${rental.worst_case_usd:.2f}{caveat}."
    )


def describe_lifetime(rental: Rental) -> str:
    limit = rental.cutoff if rental.is_cut_off else rental.is_ended_by_budget and "the budget"
    return format_duration(rental.lifetime_s) + (f" ({limit})" if limit else "")


def describe_sleep_risk(rental: Rental) -> str:
    return (
        "Only this computer can delete the machine. If it sleeps or goes offline, billing goes on "
        f"at ${rental.offer.cost_of(86_400):.2f} a day until it is back. To bound that, set "
        "DIGITALOCEAN_SELF_DELETE_TOKEN, or run `junglegrid reap` from cron elsewhere."
    )


def cost_range(rental: Rental, *, is_new: bool) -> tuple[float, float]:
    """Return the least and the most that the job can add to the bill."""
    offer = rental.offer
    least = offer.cost_of(offer.minimum_billed_s) if is_new else 0.0
    most = rental.worst_case_usd - rental.cost_usd
    return round(least, 2), round(max(least, most), 2)


def settle_machine(machine: Machine, jobs: Jobs) -> None:
    """Stop the meter of a machine that is confirmed gone."""
    rental = machine.rental
    if rental is None:
        return
    rental.released_at, rental.status_message = rental.released_at or time.time(), ""
    job = jobs.get(rental.job_id or "")
    if job and rental.is_dedicated and job.machine_id == machine.id:
        jobs.start_meter(job, machine)
        if job.meter:
            job.meter.final_usd = rental.cost_usd
        jobs.save(job)
