"""The life of a cluster, or of our pool in another's, from the order to the proof that it is gone.

Ours is known by a tag on a cluster, and by a pool's name: a pool also inherits its cluster's tags,
whoever added it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from ...model.cluster import Cluster
from ...model.lifecycles import ClusterState
from ...settings import Settings
from ..base import NotYetError
from ..clusters import ClusterLostError
from . import account, tags
from .api import Api, ApiError, RateLimitedError, Resource
from .orders import OrderNotes, Orders, OrderTimeouts, explain_refusal
from .settings import DigitalOceanSettings

CLUSTERS = "kubernetes/clusters"
POOL_PREFIX = "junglegrid-gpu-"
SYSTEM_POOL_PREFIX = "junglegrid-cpu-"
_SERVING = ("running", "degraded", "upgrading")


class _ClusterNotes(OrderNotes, total=False):
    """A cluster's stored ``handle``."""

    # The names that we gave our pools, by their ids.
    pool_names: dict[str, str]
    left: str


@dataclass(eq=False, repr=False)
class ClusterOrder:
    """Places, inspects and deletes one cluster. Each step is safe to repeat."""

    _api: Api
    _cluster: Cluster
    _timeouts: OrderTimeouts
    _save: Callable[[], None]

    def __post_init__(self) -> None:
        self._notes = cast("_ClusterNotes", self._cluster.handle)
        self._orders = Orders(self._notes, self._timeouts, self._list_ours, self._save)
        self._host_id = self._cluster.plan.site.host_id
        self._collection = f"{CLUSTERS}/{self._host_id}/node_pools" if self._host_id else CLUSTERS
        self._kind = "node_pool" if self._host_id else "kubernetes_cluster"
        mark = self._cluster.id.rpartition("_")[2]
        self._gpu_pool, self._system_pool = POOL_PREFIX + mark, SYSTEM_POOL_PREFIX + mark
        self._tag = tags.labelled("cluster", mark)

    async def place(self, settings: Settings, is_wanted: Callable[[], bool]) -> None:
        """Make sure that it has been made; its id is then in the notes."""
        notes, cluster = self._notes, self._cluster
        if "team" not in notes:
            notes["team"] = await account.find_team(self._api)
        if await self._orders.is_too_soon_to_repeat():
            raise NotYetError("DigitalOcean's answer was lost; looking for what it made")
        if "id" in notes or not is_wanted():
            return
        body = self._body(settings.of(DigitalOceanSettings))
        try:
            with self._orders.sending():
                cluster.meter(cluster.plan.first_nodes)
                self._save()
                answer = await self._api.call_once("POST", self._collection, body)
        except (ApiError, RateLimitedError) as error:
            if not self._orders.are_unanswered:
                cluster.stop_meter(0)
            elif self._orders.are_recent:
                # The name or the quota may be taken by what the unanswered order made.
                raise NotYetError(f"Looking for what an earlier order made. {error}") from None
            offer = cluster.plan.offer
            raise explain_refusal(error, offer.size, offer.region) from None
        self._orders.account_for(answer[self._kind]["id"])

    async def inspect(self) -> str | None:
        """Refresh the node count and the endpoint; return what is not running yet, if anything."""
        if self._orders.are_recent:
            await self._orders.search()
        await self._delete_each(self._notes["ids"][1:])
        found = await self._api.find(self._cluster_path)
        document = found["kubernetes_cluster"] if found else {}
        pool = self._own_pools(document).get(self._gpu_pool)
        if not (pool if self._host_id else document):
            if self._orders.is_absence_certain:
                raise ClusterLostError("Someone else deleted it.")
            return "DigitalOcean does not list it yet"
        self._notes["was_seen"] = True
        self._cluster.endpoint = document.get("endpoint") or ""
        if pool is None:
            self._cluster.meter(0)
            return "Someone else deleted its GPU nodes"
        nodes, status = pool.get("nodes") or [], document.get("status") or {}
        self._cluster.meter(max(pool["count"], len(nodes)))
        if (state := status.get("state", "unknown")) not in _SERVING:
            news = f"DigitalOcean reports: {state}. {status.get('message') or ''}".rstrip(". ")
            if state == "error" and self._cluster.state is ClusterState.STARTING:
                raise ClusterLostError(f"{news}.")
            return news
        running = sum((node.get("status") or {}).get("state") == "running" for node in nodes)
        if running < pool["count"]:
            return f"{running} of {pool['count']} GPU nodes are running"
        return None

    async def fetch_kubeconfig(self, lifetime_s: float) -> str:
        path = f"{self._cluster_path}/kubeconfig"
        return str((await self._api.call("GET", path, expiry_seconds=int(lifetime_s)))["text"])

    async def delete(self) -> None:
        """Return only when all that was ordered is known to be gone."""
        notes = self._notes
        are_closed = await self._orders.try_to_close()
        if await self._delete_each(notes.get("ids", [])):
            raise NotYetError("DigitalOcean has not confirmed that it is gone")
        if not are_closed:
            raise NotYetError("An order went unanswered; watching for what it made to appear")
        if "id" not in notes:
            self._cluster.stop_meter(0)

    async def is_of_our_team(self) -> bool:
        """Tell whether this token's 404 would mean that the cluster is gone."""
        with contextlib.suppress(ApiError):
            if self._notes.get("team"):
                return bool(await account.find_team(self._api) == self._notes["team"])
        with contextlib.suppress(ApiError):
            is_known = self._host_id or "id" in self._notes
            return bool(is_known and await self._api.find(self._cluster_path))
        return False

    @property
    def _cluster_path(self) -> str:
        return f"{CLUSTERS}/{self._host_id or self._notes['id']}"

    def _body(self, settings: DigitalOceanSettings) -> Resource:
        plan = self._cluster.plan
        own = [
            "junglegrid",
            self._tag,
            tags.labelled("org", settings.organization),
            tags.labelled("env", settings.environment),
        ]
        if plan.lifetime_s:
            ends_at = self._cluster.created_at + plan.lifetime_s
            own.append(tags.labelled("expires", int(ends_at) + 1))
        labels = list(dict.fromkeys([*own, *map(tags.to_tag, settings.do_tags)]))
        pool = {"name": self._gpu_pool, "size": plan.offer.size, "count": plan.first_nodes}
        if plan.autoscale:
            pool |= {"auto_scale": True, "min_nodes": 0, "max_nodes": plan.nodes}
        if self._host_id:
            return {**pool, "tags": labels}
        system_pool = {"name": self._system_pool, "size": plan.site.system_size, "count": 1}
        return {
            "name": plan.name,
            "region": plan.offer.region,
            "version": plan.site.version,
            "tags": labels,
            "node_pools": [system_pool, pool],
            # Newer versions default to a control plane that costs extra, and to no device plugin.
            "ha": False,
            "amd_gpu_device_plugin": {"enabled": True},
            **({"vpc_uuid": settings.do_vpc_uuid} if settings.do_vpc_uuid else {}),
        }

    def _own_pools(self, cluster: Resource) -> dict[str, Resource]:
        """Return our pools by the names that we gave them, even if they have been renamed."""
        names = self._notes.setdefault("pool_names", {})
        pools = cluster.get("node_pools") or []
        for pool in pools:
            if pool["name"] in (self._gpu_pool, self._system_pool):
                names[pool["id"]] = pool["name"]
        return {names[pool["id"]]: pool for pool in pools if pool["id"] in names}

    async def _list_ours(self) -> list[str]:
        if self._host_id:
            pools = (await self._api.find(self._collection) or {}).get("node_pools") or []
            return [pool["id"] for pool in pools if pool["name"] == self._gpu_pool]
        clusters = await self._api.list_all(CLUSTERS, "kubernetes_clusters")
        return [each["id"] for each in clusters if self._tag in (each.get("tags") or ())]

    async def _delete_each(self, ids: list[str]) -> list[str]:
        """Return those that are not known to be gone yet."""
        return [each for each in ids if not await self._delete(f"{self._collection}/{each}")]

    async def _delete(self, path: str) -> bool:
        """Ask for a deletion, and tell whether nothing of ours is there any more."""
        answer = await self._api.find(path)
        if answer is None:
            return self._orders.is_absence_certain
        self._notes["was_seen"] = True
        pools = answer[self._kind].get("node_pools") or []
        ours = self._own_pools(answer[self._kind]).values()
        paths = [path]
        if others := [pool["name"] for pool in pools if pool not in ours]:
            paths = [f"{path}/node_pools/{pool['id']}" for pool in ours]
            self._notes["left"] = (
                f"The cluster stays, and bills for pools that others added: {', '.join(others)}."
            )
        elif (answer[self._kind].get("status") or {}).get("state") == "deleted":
            return True
        return await self._api.delete_all(paths)
