"""One machine's pod, from its order until it is confirmed gone."""

from __future__ import annotations

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, cast

from msgspec import structs

from ...errors import JungleGridError, NoCapacityError, ProviderError
from ...links.base import Link
from ...model.rental import Rental
from ..base import Lease, NotYetError
from ..zipapp import build_zipapp
from . import boot, pod_status
from .cluster import Cluster, Sighting
from .errors import ApiError
from .kubeconfig import Entry, KubeconfigError
from .manifest import CONTAINER, KEEP_ENDED_S, MACHINE_LABEL, OWNER_LABEL, build_job
from .nodes import has_room
from .overrides import own_container, read_overrides
from .settings import KubernetesSettings

# With no news of a pod for this long, its machine is looked at again anyway.
_NEWS_WAIT_S = 5.0
_ATTACH_S = 30.0
# The cluster's own deadline comes this much after ours, by when results have been collected.
_DEADLINE_MARGIN_S = 180.0
# What only an event tells of.
_START_TROUBLES = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


class _Wait(NamedTuple):
    reason: str


class PodNotes(TypedDict, total=False):
    """A rental's stored ``handle``."""

    # The fields of a Place, and the digest of JUNGLEGRID_KUBE_POD.
    place: list[str]
    pod_digest: str
    # The names of the Job and of its pod.
    id: str
    pod: str
    address: str | None
    ordered_at: float
    deadline_at: float
    seen_at: float


def notes_of(rental: Rental) -> PodNotes:
    return cast("PodNotes", rental.handle)


@dataclass(eq=False, repr=False)
class PodOrder:
    """Keeps its notes in the rental's handle, so any call can be repeated after a crash."""

    _cluster: Cluster
    _lease: Lease
    _queue_timeout_s: float

    def __post_init__(self) -> None:
        self._rental = self._lease.rental
        self._notes = notes_of(self._lease.rental)
        seat = self._lease.rental.seat
        self._rank = seat.rank if seat else 0
        self._owner_id = seat.gang_id if seat else self._lease.machine.id
        self._name = f"junglegrid-{self._owner_id.rpartition('_')[2]}"

    async def place(self) -> None:
        """Create the Job. Every member of a gang does, and all but one find it there."""
        lease, cluster = self._lease, self._cluster
        labels = {OWNER_LABEL: cluster.owner, MACHINE_LABEL: self._owner_id}
        overrides = read_overrides(lease.settings.of(KubernetesSettings).kube_pod)
        deadline_s = self._queue_timeout_s + self._rental.lifetime_s
        job = build_job(self._name, self._rental, labels, overrides, deadline_s)
        if (image := own_container(overrides).get("image")) not in (None, self._rental.image):
            lease.tell(f"JUNGLEGRID_KUBE_POD's image {image} is not used. Name it with --image.")
        may_exist = self._rental.rented_at is not None
        self._notes |= {"ordered_at": time.time(), "deadline_at": time.time() + deadline_s}
        lease.note_ordered()
        try:
            await cluster.api.call("POST", cluster.jobs_path, job, fieldValidation="Strict")
        except ApiError as error:
            if error.status != 409:
                if not may_exist:
                    self._rental.rented_at = None
                if error.status in (400, 422) and overrides:
                    raise ProviderError(f"{error.cause} Check JUNGLEGRID_KUBE_POD.") from None
                raise
        self._notes |= {"id": self._name, "seen_at": time.time()}
        lease.note_queued()

    async def connect(self) -> Link:
        try:
            return await self._attach(await self._await_running())
        except (ApiError, KubeconfigError) as error:
            is_forbidden = isinstance(error, ApiError) and error.status == 403
            if is_forbidden and self._lease.machine.diagnostics is None:
                raise
            # The pod works on meanwhile, and new credentials pick it up.
            if self._rental.status_message != error.message and not _is_passing(error):
                self._lease.tell(error.message)
            raise NotYetError(error.message, retry_after_s=1) from None

    async def move_deadline(self, ends_at: float) -> None:
        deadline_at = ends_at + _DEADLINE_MARGIN_S
        deadline = {"activeDeadlineSeconds": int(deadline_at - self._notes["ordered_at"])}
        path = f"{self._cluster.jobs_path}/{self._name}"
        await self._cluster.api.call("PATCH", path, {"spec": deadline})
        self._notes["deadline_at"] = deadline_at

    async def delete(self) -> None:
        if await self._cluster.delete_job(self._name):
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2 * _NEWS_WAIT_S):
                while True:
                    news = self._cluster.changes.next_of(self._name)
                    if (await self._cluster.look(self._name)).job is None:
                        break
                    await news.wait()
        if not await self._cluster.delete_job(self._name):
            raise NotYetError("Its pod is still terminating")

    async def _await_running(self) -> Entry:
        """Return the pod once it runs. Raise NotYetError whenever the reason to wait changes."""
        while True:
            news = self._cluster.changes.next_of(self._name)
            # A watch that died while this computer slept is slow to say so.
            was_away = time.time() - self._notes["seen_at"] > 6 * _NEWS_WAIT_S
            sighting = await self._cluster.look(self._name, afresh=was_away)
            if sighting.job is None or pod_status.explain_job_end(sighting.job, ""):
                # The copies lag, and not by the same time, so bad news is looked into.
                sighting = await self._cluster.look(self._name, afresh=True)
            self._lease.answered_at = time.monotonic()
            found = await self._judge(sighting)
            self._notes["seen_at"] = time.time()
            if not isinstance(found, _Wait):
                return found
            if self._rental.status_message != f"{found.reason.rstrip('.')}.":
                raise NotYetError(found.reason)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _NEWS_WAIT_S)

    def _find_pod(self, sighting: Sighting) -> Entry | None:
        ours = (pod for pod in sighting.pods if pod_status.rank_of(pod) == self._rank)
        return min(ours, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)

    async def _judge(self, sighting: Sighting) -> Entry | _Wait:
        name, job, pod = self._lease.machine.name, sighting.job, self._find_pod(sighting)
        if self._missed_its_turn(job, pod):
            await self.delete()
            await self.place()
            return _Wait("Its pod had its turn while this computer was away, and is queued again")
        job_end = (
            pod_status.explain_job_end(job, name) if job else pod_status.explain_deletion(name)
        )
        if cause := (pod and pod_status.explain_pod_end(pod, name)) or (not pod and job_end):
            is_deleted = cause == pod_status.explain_deletion(name)
            raise ProviderError(job_end if is_deleted and job_end else cause)
        if pod is None:
            return await self._explain_no_pod(job or {})
        self._notes["pod"] = pod["metadata"]["name"]
        if not pod["spec"].get("nodeName"):
            await self._give_up_if_hopeless()
        elif self._rental.is_queued:
            await self._leave_queue(pod)
        if pod_status.is_running(pod):
            return pod
        if trouble := await self._cluster.last_warning(self._name, *_START_TROUBLES):
            return _Wait(f"Its pod cannot start yet: {trouble[:600]}")
        return _Wait(pod_status.explain_pending(pod))

    def _missed_its_turn(self, job: Entry | None, pod: Entry | None) -> bool:
        if self._lease.machine.diagnostics or self._rental.seat:
            return False
        away_s = time.time() - self._notes["seen_at"]
        if pod and pod_status.was_abandoned(pod):
            return bool(away_s > self._rental.idle_timeout_s)
        return bool(job is None and away_s > KEEP_ENDED_S)

    async def _explain_no_pod(self, job: Entry) -> _Wait:
        if job.get("spec", {}).get("suspend"):
            return _Wait("Its Job is suspended until the cluster's queue admits it")
        refusal = await self._cluster.last_warning(self._name, "FailedCreate")
        refusal = refusal.partition("is forbidden: ")[2] or refusal
        if "exceeded quota" in refusal and not pod_status.can_quota_ever_allow(refusal):
            raise NoCapacityError(
                f"The namespace could never allow this pod: {refusal}. Ask for less."
            )
        if any(words in refusal for words in ("failed quota", "violates PodSecurity", "denied")):
            raise ProviderError(
                f"The cluster refuses this pod: {refusal}. Adapt it with JUNGLEGRID_KUBE_POD."
            )
        return _Wait(
            f"Its pod cannot be made yet: {refusal}" if refusal else "Its pod is being made"
        )

    async def _give_up_if_hopeless(self) -> None:
        refusal = await self._cluster.autoscalers_refusal(self._name)
        if not refusal or pod_status.may_scale_up_later(refusal):
            return
        # The autoscaler says the same of a pod that only has to wait for a busy node.
        nodes, rental = await self._cluster.nodes(), self._rental
        if nodes is not None and not has_room(nodes, rental):
            raise NoCapacityError(
                f"No node fits, and the autoscaler has none to add: {refusal}. Ask for less."
            )

    async def _leave_queue(self, pod: Entry) -> None:
        rental = self._rental
        with contextlib.suppress(JungleGridError, OSError):
            for node in await self._cluster.nodes() or ():
                if node.name == pod["spec"]["nodeName"] and node.model.label:
                    model, vram_gb = (
                        node.model_of(rental.offer.size),
                        node.vram_of(rental.offer.size),
                    )
                    rental.offer = structs.replace(rental.offer, gpu_model=model, vram_gb=vram_gb)
        await self.move_deadline(time.time() + rental.lifetime_s)
        self._lease.note_scheduled()

    async def _attach(self, pod: Entry) -> Link:
        zipapp = build_zipapp()
        self._notes["address"] = pod["status"].get("podIP")
        link = await self._cluster.api.execute(
            pod["metadata"]["name"], CONTAINER, boot.attach_command(zipapp)
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            link.send(zipapp)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ATTACH_S):
                    if await link.expect(boot.ATTACHED):
                        on_failure.pop_all()
                        return link
        raise NotYetError(f"Its pod runs, but cannot be entered: {link.complaint or 'no answer'}")


def _is_passing(error: JungleGridError) -> bool:
    """A pod that has just ended is refused as a bad request, or not found."""
    return isinstance(error, ApiError) and error.status in (400, 404, 409)
