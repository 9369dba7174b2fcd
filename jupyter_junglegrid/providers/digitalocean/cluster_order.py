"""The life of a cluster, or of our pool in another's, from the order to the proof that it is gone.

As with a Droplet, each order is noted before it is sent, and stays *open* until something with our
mark accounts for it or enough time has passed. The mark is a tag on a cluster, and a pool's name:
a pool also inherits its cluster's tags, whoever added it.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

from ...model.cluster import Cluster, ClusterState
from ...model.errors import JungleGridError
from ...model.settings import Settings
from ..base import NotYetError
from . import account, tags
from .api import Api, ApiError, RateLimitedError
from .droplet import Patience, explain_refusal

CLUSTERS = "kubernetes/clusters"
POOL_PREFIX = "junglegrid-gpu-"
_SERVING = ("running", "degraded", "upgrading")

Resource = dict[str, Any]


class ClusterLostError(JungleGridError):
    """The cluster will never serve, and what is left of it should be deleted."""


class ClusterOrder:
    def __init__(
        self, api: Api, cluster: Cluster, patience: Patience, save: Callable[[], None]
    ) -> None:
        self._api = api
        self._cluster = cluster
        self._patience = patience
        self._save = save
        self._notes = cluster.handle
        self._host_id = cluster.plan.site.host_id
        self._collection = f"{CLUSTERS}/{self._host_id}/node_pools" if self._host_id else CLUSTERS
        self._kind = "node_pool" if self._host_id else "kubernetes_cluster"
        mark = cluster.id.rpartition("_")[2]
        self._gpu_pool, self._system_pool = POOL_PREFIX + mark, f"junglegrid-cpu-{mark}"
        self._tag = tags.labelled("cluster", mark)

    async def place(self, settings: Settings, is_wanted: Callable[[], bool]) -> None:
        """Make sure that it has been made; its id is then in the notes."""
        notes, cluster = self._notes, self._cluster
        if "team" not in notes:
            notes["team"] = await account.find_team(self._api)
        if notes.get("open_orders") and "id" not in notes:
            await self._search()
            if "id" not in notes and time.time() < notes["ordered_at"] + self._patience.reorder_s:
                raise NotYetError("DigitalOcean's answer was lost; looking for what it made")
        if "id" in notes or not is_wanted():
            return
        earlier = dict(notes)
        notes.update(open_orders=notes.get("open_orders", 0) + 1, ordered_at=time.time())
        cluster.meter(cluster.plan.first_nodes)
        self._save()
        try:
            answer = await self._api.call_once("POST", self._collection, self._body(settings))
        except (ApiError, RateLimitedError) as error:
            notes.clear()
            notes.update(earlier)
            if not notes.get("open_orders"):
                cluster.stop_meter(0)
            elif self._has_open_orders:
                # The name or the quota may be taken by what the unanswered order made.
                raise NotYetError(f"Looking for what an earlier order made. {error}") from None
            offer = cluster.plan.offer
            raise explain_refusal(error, offer.size, offer.region) from None
        self._account_for(answer[self._kind]["id"])

    async def inspect(self) -> str | None:
        """Refresh the node count and the endpoint; return what is not running yet, if anything."""
        if self._has_open_orders:
            await self._search()
        await self._delete_each(self._notes["ids"][1:])
        found = await self._api.find(self._cluster_path)
        document = found["kubernetes_cluster"] if found else {}
        pool = self._own_pools(document).get(self._gpu_pool)
        if not (pool if self._host_id else document):
            if self._is_absence_certain:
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
        if notes.get("open_orders"):
            await self._search()
        if await self._delete_each(notes.get("ids", [])):
            raise NotYetError("DigitalOcean has not confirmed that it is gone")
        if self._has_open_orders:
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

    @property
    def _has_settled(self) -> bool:
        return bool(time.time() > self._notes["ordered_at"] + self._patience.settle_s)

    @property
    def _has_open_orders(self) -> bool:
        return bool(self._notes.get("open_orders")) and not self._has_settled

    @property
    def _is_absence_certain(self) -> bool:
        """Just after an order, a 404 may only mean that it is not visible yet."""
        return bool(self._notes.get("was_seen")) or self._has_settled

    def _body(self, settings: Settings) -> Resource:
        plan = self._cluster.plan
        own = [
            "junglegrid",
            self._tag,
            tags.labelled("org", settings.organization),
            tags.labelled("env", settings.environment),
        ]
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

    async def _search(self) -> None:
        if self._host_id:
            pools = (await self._api.find(self._collection) or {}).get("node_pools") or []
            ours = [pool["id"] for pool in pools if pool["name"] == self._gpu_pool]
        else:
            clusters = await self._api.list_all(CLUSTERS, "kubernetes_clusters")
            ours = [each["id"] for each in clusters if self._tag in (each.get("tags") or ())]
        for found_id in ours:
            if found_id not in self._notes.get("ids", ()):
                self._notes["was_seen"] = True
                self._account_for(found_id)

    def _account_for(self, found_id: str) -> None:
        notes = self._notes
        notes.setdefault("id", found_id)
        notes.update(
            ids=[*notes.get("ids", ()), found_id], open_orders=max(0, notes["open_orders"] - 1)
        )
        self._save()

    async def _delete_each(self, ids: list[str]) -> list[str]:
        """Return those that are not known to be gone yet."""
        return [each for each in ids if not await self._delete(f"{self._collection}/{each}")]

    async def _delete(self, path: str) -> bool:
        """Ask for a deletion, and tell whether nothing of ours is there any more."""
        answer = await self._api.find(path)
        if answer is None:
            return self._is_absence_certain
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
        for each in paths:
            try:
                await self._api.call("DELETE", each)
            except ApiError as error:
                if error.status != 404:
                    raise
        return not any([await self._api.find(each) for each in paths])
