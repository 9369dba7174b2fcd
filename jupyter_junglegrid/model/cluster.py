"""A Kubernetes cluster that we rent, or a GPU node pool that we add to somebody's cluster."""

from __future__ import annotations

import math
import re
import time
from typing import Annotated, Any

from msgspec import Meta, Struct

from ..errors import InvalidRequestError
from ..text.units import MAX_DURATION_S, format_count, format_duration
from .gpu_models import matches_model
from .lifecycles import ClusterState
from .rental import Offer
from .request import Amount, Label
from .spending import Cutoff, time_of

NodeCount = Annotated[int, Meta(ge=1, le=512)]


class ClusterRequest(Struct, kw_only=True):
    """What ``cluster up`` asks for."""

    name: str | None = None
    gpu_type: Label | None = None
    gpu_count: Annotated[int, Meta(ge=1, le=1024)] | None = None
    size: Label | None = None
    region: Label | None = None
    spot: bool | None = None
    version: Label | None = None
    nodes: NodeCount | None = None
    # Whether there are only as many of those nodes as pods need, and none at first.
    autoscale: bool | None = None
    lifetime_seconds: Annotated[float, Meta(gt=0, le=MAX_DURATION_S)] | None = None
    # Of one node.
    max_price_per_hour: Amount | None = None
    # The preview's most for an hour. An order that would now cost more is refused.
    agreed_price_per_hour: Amount | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,62}", self.name):
            raise InvalidRequestError(
                f"{self.name!r} cannot name a cluster. Use up to 63 letters, digits, '.' and '-'."
            )


class Site(Struct, frozen=True, kw_only=True):
    """Where the GPU nodes go: into a new cluster, or into the one whose id is ``host_id``."""

    version: str
    host_id: str | None = None
    # A new cluster's own services cannot run on the GPU nodes, so it gets one small node.
    system_size: str | None = None
    system_price_per_hour: float = 0


class ClusterPlan(Struct, frozen=True, kw_only=True):
    """What would be ordered for a request, with its price."""

    name: str
    offer: Offer
    site: Site
    nodes: int
    autoscale: bool
    lifetime_s: float | None = None

    def __str__(self) -> str:
        count = ("0 to " if self.autoscale else "") + format_count(self.nodes, "node")
        life = f" for {format_duration(self.lifetime_s)}" if self.lifetime_s else ""
        return f"{count} of {self.offer.size} ({self.offer} each){life}"

    @property
    def first_nodes(self) -> int:
        return 0 if self.autoscale else self.nodes

    def price_with(self, nodes: int) -> float:
        return self.site.system_price_per_hour + nodes * self.offer.price_per_hour

    def satisfies(self, request: ClusterRequest) -> bool:
        """Tell whether the request, in all that it names, asks for just this."""
        offer = self.offer
        pairs = (
            (request.name, self.name),
            (request.size, offer.size),
            (request.region, offer.region),
            (request.nodes, self.nodes),
            (request.autoscale, self.autoscale),
            (request.lifetime_seconds, self.lifetime_s),
        )
        return (
            all(asked is None or str(asked).lower() == str(own).lower() for asked, own in pairs)
            and matches_model(request.gpu_type or "", offer.gpu_model)
            and offer.gpu_count >= (request.gpu_count or 1)
            and self.site.version.startswith(request.version or "")
        )


class Cluster(Struct, kw_only=True):
    """Times are on the wall clock, since a provider's meter runs while a laptop sleeps."""

    id: str
    plan: ClusterPlan
    created_at: float
    state: ClusterState = ClusterState.RENTING
    endpoint: str = ""
    # What it waits for, or what stands in the way of releasing it.
    status_message: str = ""
    release_reason: str = ""
    kubeconfig_renews_at: float = 0
    # Until then, its deletion waits for the jobs on it to hand over their results.
    vacated_by: float = 0
    # When the daily or the total budget runs out, if one does.
    cutoff: Cutoff | None = None
    # The GPU nodes as last seen, when that was, and what had been spent by then.
    node_count: int = 0
    metered_at: float | None = None
    metered_usd: float = 0
    # The time of each change in their number, and what had been spent by then.
    readings: list[tuple[float, float]] = []
    # The provider's own notes. Of these, others read only "id" and "left".
    handle: dict[str, Any] = {}

    @property
    def ends_at(self) -> float:
        """Infinite if it has neither a lifetime nor a budget."""
        return min(self.created_at + (self.plan.lifetime_s or math.inf), time_of(self.cutoff))

    @property
    def price_per_hour(self) -> float:
        return self.plan.price_with(self.node_count)

    @property
    def cost_usd(self) -> float:
        since_s = 0 if self.metered_at is None else max(0, time.time() - self.metered_at)
        return self.metered_usd + self.price_per_hour * since_s / 3600

    @property
    def provider_id(self) -> str | None:
        return self.handle.get("id")

    @property
    def leftover(self) -> str:
        """What goes on billing although our part is gone, as a sentence."""
        return str(self.handle.get("left", ""))

    def meter(self, node_count: int) -> None:
        """Charge for this many GPU nodes from now on."""
        self.metered_usd, self.metered_at = self.cost_usd, time.time()
        if node_count != self.node_count:
            self.readings.append((self.metered_at, self.metered_usd))
        self.node_count = node_count

    def stop_meter(self, total_usd: float) -> None:
        self.metered_usd, self.metered_at, self.node_count = total_usd, None, 0
        self.readings = self.readings if total_usd else []
