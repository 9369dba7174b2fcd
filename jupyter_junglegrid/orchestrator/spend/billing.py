"""What a machine and its jobs cost, and how that is told."""

from __future__ import annotations

import time

from msgspec.structs import replace

from ...model.job import Job, Meter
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


def start_meter(job: Job, machine: Machine, jobs: Jobs) -> bool:
    """Charge the job that a machine was rented for from the order, and any other from now.

    Return whether that changed the job.
    """
    rental, before = machine.rental, job.meter
    if rental is None or rental.rented_at is None:
        jobs.note(job, meter=None)  # The order was refused after all.
    elif before is None or before.offer != rental.offer:
        since = rental.rented_at if rental.job_id == job.id else time.time()
        warm_for_s = None if rental.is_dedicated else rental.idle_timeout_s
        meter = Meter(offer=rental.offer, since=since, warm_for_s=warm_for_s, share=job.share)
        jobs.note(job, meter=meter)
    return job.meter is not before


def stop_meter(job: Job, machine: Machine, jobs: Jobs) -> None:
    if machine.rental and machine.rental.job_id == job.id:
        start_meter(job, machine, jobs)
    # A job with a machine of its own pays until that is gone.
    if job.meter and (job.meter.warm_for_s is not None or job.sweep_id):
        final_usd, warm_for_s = job.meter.cost_usd, job.meter.warm_for_s
        if (rental := machine.rental) and (rental.wind_down or not machine.is_usable):
            warm_for_s = None
            # The machine deletes itself at its deadline, so cap the cost there.
            if rental.can_delete_itself:
                final_usd = min(final_usd, rental.worst_case_usd)
        jobs.note(job, meter=replace(job.meter, final_usd=final_usd, warm_for_s=warm_for_s))


def settle_machine(machine: Machine, jobs: Jobs) -> None:
    """Stop the meter of a machine that is confirmed gone."""
    rental = machine.rental
    if rental is None:
        return
    rental.released_at, rental.status_message = rental.released_at or time.time(), ""
    job = jobs.get(rental.job_id or "")
    if job and rental.is_dedicated and job.machine_id == machine.id:
        start_meter(job, machine, jobs)
        if job.meter:
            jobs.note(job, meter=replace(job.meter, final_usd=rental.cost_usd))
        jobs.save(job)
