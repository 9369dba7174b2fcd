"""Whether a rented machine that is up already can take a job."""

from __future__ import annotations

import time

from ...errors import ConflictError
from ...model.demand import Demand
from ...model.machine import Machine
from ...model.rental import Rental
from ...model.request import JobRequest
from ...model.security.caller import Caller
from ...providers.base import RentingProvider
from ...settings import Settings
from .machine_images import named_image
from .offers import image_for, is_spot_allowed, price_limit


def takes_jobs(machine: Machine, rental: Rental, *, is_named: bool) -> bool:
    if rental.wind_down or (rental.ends_at and rental.ends_at < time.time()):
        return False
    return not rental.is_held or machine.has_amd_gpu or is_named


def require_fit(machine: Machine, rental: Rental, demand: Demand, request: JobRequest) -> None:
    """Refuse a job that is bound to this machine, and asks for what the machine is not."""
    if not demand.accepts_offer(rental.offer):
        asked, found = str(demand), str(rental.offer)
    elif rental.image and (image := named_image(request)) not in (None, rental.image):
        asked, found = f"the image {image}", rental.image
    else:
        return
    raise ConflictError(
        f"The job asks for {asked}, but its session or target is {machine.name}: "
        f"{found}. Use another --session, or `junglegrid reset` first."
    )


def may_share(
    provider: RentingProvider,
    rental: Rental,
    request: JobRequest,
    settings: Settings,
    caller: Caller,
) -> bool:
    # A job outside any session gets a clean machine, unless one was warmed up by `up`.
    is_open = not rental.is_dedicated and (request.has_session or not rental.job_id)
    return (
        is_open
        and not (rental.is_private or request.own_machine)
        and Demand.of(request).accepts_offer(rental.offer)
        # Whoever started a spot machine ahead of any job has asked for it.
        and (is_spot_allowed(rental.offer, request) or not rental.job_id)
        and rental.offer.price_per_hour <= price_limit(request, settings, caller)
        and rental.image == image_for(provider, request, settings)
        and provider.may_reuse(rental, settings)
    )
