"""What we can see of one cluster: our Jobs and pods in its namespace, and perhaps its nodes."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ...model.machine import Machine
from ..base import NotYetError
from .errors import ApiError
from .kubeconfig import Entry
from .manifest import JOB_LABEL, MACHINE_LABEL, OWNER_LABEL
from .nodes import Node, count_in_use, read_node
from .watch_cache import Changes, WatchCache

if TYPE_CHECKING:
    from .api import Api

_AUTOSCALER_SIGNS = (
    "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status",
    "/apis/karpenter.sh/v1",
)


class Sighting(NamedTuple):
    """One machine's Job and pods, as last seen."""

    job: Entry | None
    pods: list[Entry]


class Cluster:
    """Questions about one namespace of one cluster."""

    def __init__(self, api: Api, owner: str, nodes_cache_s: float) -> None:
        self.api = api
        self.place = api.place
        self.owner = owner
        self.changes = changes = Changes()
        self.core_path = f"/api/v1/namespaces/{api.place.namespace}"
        self.jobs_path = f"/apis/batch/v1/namespaces/{api.place.namespace}/jobs"
        self.ours = {"labelSelector": f"{OWNER_LABEL}={owner}"}
        self._jobs = WatchCache(api, self.jobs_path, self.ours, _job_of_object, changes)
        self._pods = WatchCache(api, f"{self.core_path}/pods", self.ours, _job_of_object, changes)
        self._warnings, self._verdicts = (
            WatchCache(
                api, f"{self.core_path}/events", {"fieldSelector": kind}, _job_of_event, changes
            )
            for kind in ("type=Warning", "reason=NotTriggerScaleUp")
        )
        self._nodes_cache_s = nodes_cache_s
        self._nodes: tuple[float, list[Node] | None] = (-math.inf, None)
        self._nodes_turn = asyncio.Lock()

    async def look(self, name: str, *, afresh: bool = False) -> Sighting:
        """Return a Job and its pods. Unless ``afresh``, they may be a moment behind."""
        if afresh:
            query = {"labelSelector": f"{JOB_LABEL}={name}"}
            pods = (await self.api.call("GET", f"{self.core_path}/pods", **query))["items"]
            return Sighting(await self.api.find(f"{self.jobs_path}/{name}"), pods)
        pods = await self._pods.of(name)
        return Sighting(next(iter(await self._jobs.of(name)), None), pods)

    async def last_warning(self, name: str, *reasons: str) -> str:
        """Return the newest such warning about a Job or its pods, if it can be had."""
        return await _last_message(self._warnings, name, reasons)

    async def autoscalers_refusal(self, name: str) -> str:
        return await _last_message(self._verdicts, name, ("NotTriggerScaleUp",))

    async def nodes(self, *, afresh: bool = False) -> list[Node] | None:
        """Return the nodes, or None without the right to list them."""
        async with self._nodes_turn:
            if afresh or time.monotonic() > self._nodes[0] + self._nodes_cache_s:
                items = await self._list_if_allowed("/api/v1/nodes")
                self._nodes = (
                    time.monotonic(),
                    None if items is None else [*map(read_node, items)],
                )
            return self._nodes[1]

    async def gpus_in_use(self) -> dict[tuple[str, str], int] | None:
        """Count by node and resource, or return None without the right to list everyone's pods."""
        unfinished = "status.phase!=Succeeded,status.phase!=Failed"
        pods = await self._list_if_allowed("/api/v1/pods", fieldSelector=unfinished)
        return None if pods is None else count_in_use(pods)

    async def autoscales(self, setting: bool | None) -> bool:
        if setting is not None:
            return setting
        for path in _AUTOSCALER_SIGNS:
            with contextlib.suppress(ApiError):
                if await self.api.find(path):
                    return True
        return False

    async def delete_job(self, name: str) -> bool:
        """Ask for a deletion, and tell whether the Job is gone. It goes after its pods do."""
        path = f"{self.jobs_path}/{name}"
        return await self.api.call_if_there("DELETE", path, propagationPolicy="Foreground") is None

    async def remove_orphans(self, find: Callable[[str], Machine | None]) -> bool:
        """Delete our Jobs that have no machine, and tell whether there were any Jobs at all."""
        jobs = (await self.api.call("GET", self.jobs_path, **self.ours))["items"]
        for job in jobs:
            if find(job["metadata"]["labels"].get(MACHINE_LABEL, "")) is None:
                await self.delete_job(job["metadata"]["name"])
        return bool(jobs)

    async def close(self) -> None:
        for mirror in (self._jobs, self._pods, self._warnings, self._verdicts):
            await mirror.close()
        await self.api.close()

    async def _list_if_allowed(self, path: str, **query: str) -> list[Entry] | None:
        items: list[Entry] = []
        try:
            while True:
                page = await self.api.call("GET", path, limit="500", **query)
                items += page["items"]
                if not (token := page["metadata"].get("continue")):
                    return items
                query["continue"] = token
        except ApiError as error:
            if error.status == 403:
                return None
            raise


async def _last_message(events: WatchCache, name: str, reasons: tuple[str, ...]) -> str:
    with contextlib.suppress(ApiError, NotYetError):
        if found := [event for event in await events.of(name) if event.get("reason") in reasons]:
            return str(max(found, key=lambda e: e.get("lastTimestamp") or "").get("message", ""))
    return ""


def _job_of_object(item: Entry) -> str:
    return str(item["metadata"].get("labels", {}).get(JOB_LABEL))


def _job_of_event(event: Entry) -> str:
    subject = event["involvedObject"]
    name: str = subject.get("name", "")
    # An Indexed Job's pod is named JOB-INDEX-SUFFIX.
    return name.rsplit("-", 2)[0] if subject.get("kind") == "Pod" else name
