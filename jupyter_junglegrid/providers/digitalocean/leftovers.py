"""Finds what any installation has made in an account, by its tags alone, and deletes it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import NamedTuple

from ... import wire
from ...text.units import format_time
from ..base import NotYetError
from . import account, tags
from .api import Api, ApiError, Resource
from .cluster_order import CLUSTERS, POOL_PREFIX, SYSTEM_POOL_PREFIX


class Leftover(NamedTuple):
    """A Droplet, a cluster, or our pools in a cluster that is not ours alone."""

    id: int | str
    name: str
    # The id of its machine or cluster in the home that ordered it.
    record_id: str
    expiry: int | None
    # What to delete, if it is no Droplet.
    paths: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = self.name if self.paths else f"Droplet {self.id} ({self.name})"
        expiry = self.expiry and format_time(self.expiry)[:16].replace("T", " ")
        reaping = f", or with `junglegrid reap` after {expiry} UTC" if expiry else ""
        return (
            f"This account is billed for {name}, with our tags, of which this home has no record. "
            f"If no other computer uses it, delete it in DigitalOcean's console{reaping}."
        )


async def find_leftovers(api: Api) -> list[Leftover]:
    await account.require_readable_tags(api)
    found = [
        Leftover(
            droplet["id"],
            droplet["name"],
            "".join(tags.values(droplet, "machine")[:1]),
            tags.expiry(droplet),
            owners=tuple(tags.values(droplet, "owner")),
        )
        for droplet in await account.list_droplets(api)
        if tags.is_managed(droplet)
    ]
    try:
        clusters = await api.list_all(CLUSTERS, "kubernetes_clusters")
    except ApiError as error:
        if error.status != 403:  # A token that is meant for Droplets alone.
            raise
        clusters = []
    return [*found, *(leftover for cluster in clusters for leftover in _ours_in(cluster))]


async def reap(api: Api, *, dry_run: bool) -> list[wire.Reaped]:
    found = []
    for leftover in await find_leftovers(api):
        if leftover.expiry is None or leftover.expiry > time.time():
            continue
        entry: wire.Reaped = {
            "id": leftover.id,
            "name": leftover.name,
            "expired_at": format_time(leftover.expiry),
            "outcome": "may still be billing",
        }
        try:
            is_gone = not dry_run and await _delete(api, leftover)
            entry["outcome"] = "expired" if dry_run else "deleted" if is_gone else "deleting"
        except (ApiError, NotYetError) as error:
            entry["problem"] = str(error)
        found.append(entry)
    return found


def _ours_in(cluster: Resource) -> Iterator[Leftover]:
    if (cluster.get("status") or {}).get("state") == "deleted":
        return
    path, pools = f"{CLUSTERS}/{cluster['id']}", cluster.get("node_pools") or []
    made = tags.values(cluster, "cluster")
    marks = {mark for pool in pools for mark in tags.values(pool, "cluster")}
    for mark in sorted(marks.union(made)):
        ours = [p for p in pools if p["name"] in (POOL_PREFIX + mark, SYSTEM_POOL_PREFIX + mark)]
        paths = tuple(f"{path}/node_pools/{pool['id']}" for pool in ours)
        if mark in made and len(ours) == len(pools):
            name, expiry, paths = f"cluster {cluster['name']}", tags.expiry(cluster), (path,)
        elif ours:
            # A pool inherits its cluster's tags, and so the expiry of another's cluster.
            own = set(ours[0].get("tags") or ()).difference(cluster.get("tags") or ())
            expiry = tags.expiry(cluster if mark in made else {"tags": own})
            name = f"our nodes in cluster {cluster['name']}"
        else:
            continue
        yield Leftover(cluster["id"], name, f"cluster_{mark}", expiry, paths)


async def _delete(api: Api, leftover: Leftover) -> bool:
    """Ask for the deletion, and tell whether it is gone yet."""
    if isinstance(leftover.id, int):
        return await account.delete_droplet(api, leftover.id)
    return await api.delete_all(leftover.paths)
