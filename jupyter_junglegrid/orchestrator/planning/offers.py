"""Chooses among a provider's offers, and sets the terms of a rental."""

from __future__ import annotations

from typing import NamedTuple

from ...errors import ForbiddenError, NoCapacityError
from ...model.demand import Demand
from ...model.gpu_models import matches_model
from ...model.rental import Offer, Rental
from ...model.request import JobRequest
from ...model.security.caller import Caller
from ...providers.base import RentingProvider
from ...settings import Settings
from .machine_images import machine_image

_MAX_ALTERNATIVES = 5


class RentalChoice(NamedTuple):
    """The rental that was chosen, and why."""

    rental: Rental
    reason: str
    # Whether the preferred region had nothing, which the user should hear.
    is_displaced: bool


def price_limit(request: JobRequest, settings: Settings, caller: Caller) -> float:
    asked = request.max_price_per_hour
    if asked is None:
        return settings.max_price
    return min(asked, settings.max_price) if caller.key_id else asked


def is_spot_allowed(offer: Offer, request: JobRequest) -> bool:
    return not offer.is_spot or bool(request.spot or request.size)


def image_for(provider: RentingProvider, request: JobRequest, settings: Settings) -> str | None:
    if provider.boots_images:
        return machine_image(request, provider.default_image(settings))
    return None


def plan_rental(
    provider: RentingProvider,
    offers: list[Offer],
    request: JobRequest,
    settings: Settings,
    caller: Caller,
) -> RentalChoice:
    """Choose the best offer, or raise NoCapacityError."""
    demand, limit = Demand.of(request), price_limit(request, settings, caller)
    if caller.key_id and not all(offer.is_listed for offer in offers):
        raise ForbiddenError("An API key can rent only sizes whose price the provider lists.")
    on_sale = [offer for offer in offers if offer.region]
    fitting = [offer for offer in on_sale if demand.accepts_offer(offer)]
    allowed = [offer for offer in fitting if is_spot_allowed(offer, request)]
    affordable = [offer for offer in allowed if offer.price_per_hour <= limit]
    within_budget = [offer for offer in affordable if _fits_budget(offer, request)]
    if not within_budget:
        raise NoCapacityError(
            _explain_none(provider, demand, limit, on_sale, fitting, allowed, affordable)
        )

    region = (request.region_preference or provider.preferred_region(settings)).lower()
    goal = request.optimize_for or "balanced"

    def rank(offer: Offer) -> tuple[object, ...]:
        is_family = matches_model(request.preferred_gpu_family or "", offer.gpu_model)
        elsewhere, price = offer.region != region, offer.price_per_hour
        by_goal = {
            "balanced": (offer.gpu_count, elsewhere, price),
            "cost": (price, elsewhere),
            "speed": (offer.gpu_count, -(offer.vram_gb or 0), elsewhere, price),
        }
        return (not is_family, bool(request.spot) and not offer.is_spot, *by_goal[goal])

    best, *others = sorted(within_budget, key=rank)
    lifetime_s = settings.max_lifetime_s
    if request.timeout_seconds and not caller.key_id:
        lifetime_s = max(lifetime_s, request.timeout_seconds + settings.boot_timeout_s)
    rental = Rental(
        offer=best,
        alternatives=[o for o in others if o.gpu_count == best.gpu_count][:_MAX_ALTERNATIVES],
        is_dedicated=not request.has_session,
        is_private=bool(request.own_machine),
        max_lifetime_s=lifetime_s,
        idle_timeout_s=settings.idle_timeout_s,
        save_timeout_s=settings.save_timeout_s,
        boot_timeout_s=settings.boot_timeout_s,
        budget_usd=request.budget_usd,
        max_price=limit,
        max_machines=settings.max_machines,
        can_delete_itself=provider.can_delete_itself(settings),
        image=image_for(provider, request, settings),
    )
    if not best.is_billed:
        return RentalChoice(rental, f"{best} is the smallest fit.", False)
    merit = {
        "balanced": "the cheapest fit",
        "cost": "the cheapest fit anywhere",
        "speed": "the largest GPU that fits",
    }
    peers = [offer for offer in within_budget if offer.gpu_count == best.gpu_count]
    if region and all(offer.region != region for offer in peers):
        return RentalChoice(
            rental, f"{region} has nothing that fits, so {best.region} is used.", True
        )
    place = f" in {region}" if goal == "balanced" and best.region == region else ""
    return RentalChoice(rental, f"{best.size} is {merit[goal]}{place}.", False)


def _fits_budget(offer: Offer, request: JobRequest) -> bool:
    return request.budget_usd is None or request.budget_usd >= offer.cost_of(offer.minimum_billed_s)


def _explain_none(
    provider: RentingProvider, demand: Demand, limit: float, *stages: list[Offer]
) -> str:
    """Name the first condition that left nothing, with the nearest thing that there is."""
    on_sale, fitting, allowed, affordable = (
        sorted(s, key=lambda o: o.price_per_hour) for s in stages
    )
    if affordable:
        offer = affordable[0]
        least = offer.cost_of(offer.minimum_billed_s)
        return f"The least that {offer} can cost is ${least:.2f}. Raise --budget."
    if allowed:
        return (
            f"The cheapest fit is {allowed[0]}, "
            f"over the limit of ${limit:.2f}/h. Raise --max-price."
        )
    if fitting:
        return (
            f"Only spot machines fit, such as {fitting[0]}. "
            "They can be taken back at any time; allow that with --spot."
        )
    if on_sale:
        return (
            f"{provider.name} has no {demand} just now. "
            f"It has {on_sale[0]}; `junglegrid gpus` lists all."
        )
    return (
        f"{provider.name} has no AMD GPU for this account just now: no entitlement or no capacity."
    )
