"""What a provider sells, and the terms on which a machine is rented."""

from __future__ import annotations

import time
from typing import Any

from msgspec import Struct

from .spending import Cutoff, time_of

# Jobs are stopped this long before a lifetime ends, so that their artifacts can come back.
# The time for saving sessions comes on top.
_WIND_DOWN_S = 60.0


class Offer(Struct, frozen=True, kw_only=True):
    """One size of machine in one region, with its price."""

    provider: str
    size: str
    # Empty for a size that is listed but cannot be had anywhere just now.
    region: str
    gpu_model: str
    gpu_count: int
    # Of one GPU. Unknown for a size that the provider does not list.
    vram_gb: float | None = None
    disk_gb: float | None = None
    cpus: float | None = None
    memory_gb: float | None = None
    price_per_hour: float
    # If not, it is a share of something that is paid for in another way, such as a cluster.
    is_billed: bool = True
    is_spot: bool = False
    # If not, its price is only what the user says it is.
    is_listed: bool = True
    minimum_billed_s: float = 0
    # Labels, any one of which marks a host that has it. Empty if every host will do.
    placement: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        spot = " (spot)" if self.is_spot else ""
        gpus = f"{self.gpu_count} x {self.gpu_model}{spot}"
        price = f" at ${self.price_per_hour:.2f}/h" if self.is_billed else ""
        return f"{gpus} in {self.region}{price}"

    def cost_of(self, seconds: float) -> float:
        return self.price_per_hour * seconds / 3600

    def seconds_for(self, usd: float) -> float:
        return usd / self.price_per_hour * 3600 if self.price_per_hour else float("inf")


class WindDown(Struct):
    """Why a machine's jobs are being stopped ahead of its release."""

    reason: str
    message: str


class GangMember(Struct):
    """A machine's place in a gang, whose members start and end together."""

    gang_id: str
    rank: int
    size: int


class Rental(Struct, kw_only=True, omit_defaults=True):
    """Times are on the wall clock, since a provider's meter runs while a laptop sleeps."""

    offer: Offer
    # Tried in turn if the provider turns out to have none of the first.
    alternatives: list[Offer] = []
    # The job that it is rented for; none for `up`.
    job_id: str | None = None
    # A dedicated machine is released as soon as that job ends.
    is_dedicated: bool = False
    # Only its session, and jobs that name it, may use it.
    is_private: bool = False
    max_lifetime_s: float
    idle_timeout_s: float
    save_timeout_s: float = 0
    boot_timeout_s: float
    budget_usd: float | None = None
    max_price: float
    max_machines: int
    can_delete_itself: bool = False
    # What the machine is a container of, if it is one.
    image: str | None = None
    seat: GangMember | None = None

    # It waits in the provider's own queue, which uses up neither boot time nor lifetime.
    is_queued: bool = False
    # Set before the provider is asked, and cleared only if it clearly refuses.
    rented_at: float | None = None
    ends_at: float | None = None
    # When the daily or the total budget runs out, if one does.
    cutoff: Cutoff | None = None
    # The end that its provider was told of, for whoever reaps it.
    marked_until: float | None = None
    idle_since: float | None = None
    kept_until: float = 0
    # Kept for a post-mortem, until its lifetime ends.
    is_held: bool = False
    wind_down: WindDown | None = None
    # It may have left work in the bucket; and that is now all that we hope to have of it.
    has_parcel: bool = False
    is_gone: bool = False
    # Our name in the bucket at that time. A home that is moved or put back gets another.
    parcel_owner: str | None = None
    released_at: float | None = None
    # What the machine waits for, or what stands in the way of releasing it.
    status_message: str = ""
    # The provider's own notes. Of these, others read only "id", "address" and "console".
    handle: dict[str, Any] = {}

    @property
    def is_billing(self) -> bool:
        return self.offer.is_billed and self.rented_at is not None

    @property
    def lifetime_s(self) -> float:
        """The planned life, boot and idle time included, which a budget may shorten."""
        allowed_s = time_of(self.cutoff) - (self.rented_at or time.time())
        return max(0, min(self.own_lifetime_s, allowed_s))

    @property
    def is_cut_off(self) -> bool:
        return self.lifetime_s < self.own_lifetime_s

    @property
    def own_lifetime_s(self) -> float:
        return (
            self.offer.seconds_for(self.budget_usd or 0)
            if self.is_ended_by_budget
            else self.max_lifetime_s
        )

    @property
    def is_ended_by_budget(self) -> bool:
        return self.budget_usd is not None and self.budget_usd < self.offer.cost_of(
            self.max_lifetime_s
        )

    @property
    def jobs_end_at(self) -> float | None:
        if not (self.rented_at and self.ends_at):
            return None
        margin_s = _WIND_DOWN_S + (0 if self.is_dedicated else self.save_timeout_s)
        return self.ends_at - min(margin_s, (self.ends_at - self.rented_at) / 10)

    @property
    def idle_until(self) -> float | None:
        if self.idle_since is None or self.is_held:
            return None
        return max(self.idle_since + self.idle_timeout_s, self.kept_until)

    @property
    def cost_usd(self) -> float:
        if self.rented_at is None:
            return 0.0
        if self.released_at is None:
            return self.offer.cost_of(max(0, time.time() - self.rented_at))
        return self.offer.cost_of(
            max(self.offer.minimum_billed_s, self.released_at - self.rented_at)
        )

    @property
    def worst_case_usd(self) -> float:
        life_s = (
            self.ends_at - self.rented_at if self.rented_at and self.ends_at else self.lifetime_s
        )
        return self.offer.cost_of(max(self.offer.minimum_billed_s, life_s))

    @property
    def provider_id(self) -> int | str | None:
        """What the provider calls the machine, once it has confirmed the order."""
        return self.handle.get("id")

    @property
    def address(self) -> str | None:
        return self.handle.get("address")

    @property
    def console(self) -> dict[str, str]:
        """The "url" of the provider's own console, and the machine's "name" there, if known."""
        return dict(self.handle.get("console", {}))
