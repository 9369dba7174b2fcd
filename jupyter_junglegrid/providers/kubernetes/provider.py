"""The provider: puts the kubeconfig, a cluster's nodes and a pod's life together."""

from __future__ import annotations

import asyncio
import hashlib
import importlib
import importlib.util
import json
import logging
import shlex
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import structs
from traitlets import Unicode

from ... import wire
from ...errors import JungleGridError, NoCapacityError
from ...links.base import Link
from ...model.demand import Demand
from ...model.machine import Machine
from ...model.rental import Offer, Rental
from ...model.request import JobRequest
from ...settings import Duration, Settings
from ..base import Lease, RentingProvider
from ..installation import name_installation, read_or_make
from ..reports import report
from . import nodes as node_facts
from .check import check_cluster
from .cluster import Cluster
from .kubeconfig import IN_CLUSTER, KubeconfigError, Place, find_files, find_place, read_kubeconfig
from .order import PodNotes, PodOrder, notes_of
from .overrides import map_at, own_container, read_overrides
from .settings import KubernetesSettings

log = logging.getLogger(__name__)

# How long a cluster that cannot be reached is still tried for orphans.
_REMEMBER_S = 7 * 86_400
_INSTALL_HINT = 'Run `pip install "jupyter_junglegrid[kubernetes]"`.'


class KubernetesProvider(RentingProvider):
    """Runs each machine as the pod of a Kubernetes Job."""

    name = node_facts.PROVIDER_NAME
    aliases = ("k8s",)
    has_own_queue = True
    boots_images = True
    runs_gangs = True
    trusts_pickles = True
    settings_class = KubernetesSettings

    default_kubeconfig = Unicode(
        "~/.kube/config", help="The kubeconfig to use when none is set and no cluster was made."
    ).tag(config=True)
    queue_timeout_s = Duration(
        86_400, help="How long a pod may stay Pending before that counts against its lifetime."
    ).tag(config=True)
    nodes_cache_s = Duration(10, help="How long a list of nodes is reused.").tag(config=True)

    def __init__(self, home: Path, **traits: Any) -> None:
        super().__init__(home, **traits)
        self._folder = home / "kubernetes"
        # A file for each namespace that may hold Jobs of ours, so no other is ever searched.
        self._visits = self._folder / "places"
        self._rented_kubeconfig = home / "clusters" / "current.yaml"
        self._clusters: dict[Place, Cluster] = {}
        self._used: set[Place] = set()
        # The library writes a kubeconfig's keys out as files, which a crash leaves behind.
        self._scratch = self._folder / "keys"
        shutil.rmtree(self._scratch, ignore_errors=True)

    def is_configured(self, settings: Settings) -> bool:
        return True  # A kubeconfig is looked for only when it is needed.

    def can_delete_itself(self, settings: Settings) -> bool:
        return True

    def default_image(self, settings: Settings) -> str:
        return _own(settings).kube_image

    def may_reuse(self, rental: Rental, settings: Settings) -> bool:
        try:
            wanted = self._describe_wish(settings)
        except JungleGridError:
            return False
        return all(notes_of(rental).get(name, value) == value for name, value in wanted.items())

    def accounts(self, known: list[Settings]) -> list[Settings]:
        # One search covers every place that we have been to, whatever the settings are now.
        return [Settings()] if any(self._visits.glob("*.json")) else []

    async def offers(self, settings: Settings, request: JobRequest) -> list[Offer]:
        cluster = await self._cluster(self._place(settings))
        request = _with_gpus_of_pod(request, settings)
        region, demand, nodes = str(cluster.place), Demand.of(request), await cluster.nodes()
        if nodes is None:
            return node_facts.hoped_offers(request, region)
        offers = node_facts.offers_of(nodes, request, region)
        if any(map(demand.accepts_offer, offers)):
            return [offer for offer in offers if offer.gpu_count >= demand.count]
        if await cluster.autoscales(_own(settings).kube_autoscales):
            return node_facts.hoped_offers(request, region)
        raise NoCapacityError(node_facts.explain_no_fit(nodes, request, region))

    async def inventory(self, settings: Settings) -> list[wire.Host]:
        cluster = await self._cluster(self._place(settings))
        nodes = await cluster.nodes(afresh=True)
        return node_facts.describe_nodes(nodes, await cluster.gpus_in_use()) if nodes else []

    def runs_on(self, rental: Rental, kubeconfig: Path) -> bool:
        return str(kubeconfig) in notes_of(rental).get("place", ())

    async def count_gpu_nodes(self, kubeconfig: Path) -> int | None:
        try:
            place = self._place(Settings.from_variables({"KUBECONFIG": str(kubeconfig)}))
            nodes = await (await self._cluster(place)).nodes(afresh=True)
        except (OSError, JungleGridError):
            return None
        return None if nodes is None else sum(bool(node.allocatable) for node in nodes)

    async def check(self, settings: Settings) -> wire.CheckReport:
        contexts: list[wire.Context] = []
        try:
            config = read_kubeconfig(self._files(settings))
            chosen = _own(settings).kube_context or config.current
            contexts = [{"name": name, "is_used": name == chosen} for name in config.contexts]
            cluster = await self._cluster(self._place(settings))
            read_overrides(_own(settings).kube_pod)
            found = await check_cluster(cluster, _own(settings).kube_autoscales)
        except KubeconfigError as error:
            found = report("not_configured", error.cause, error.fix)
        except JungleGridError as error:
            found = report("not_configured", error.message, "Correct that setting.")
        return found | {"contexts": contexts}

    async def create(self, lease: Lease) -> None:
        rental = lease.rental
        if "place" not in notes_of(rental):
            notes_of(rental).update(self._describe_wish(lease.settings))
        place, order = Place(*notes_of(rental)["place"]), await self._order(lease)
        self._note_visit(place)
        await order.place()

    async def connect(self, lease: Lease, waited_s: float) -> Link:
        return await (await self._order(lease)).connect()

    async def renew(self, lease: Lease, ends_at: float) -> None:
        await (await self._order(lease)).move_deadline(ends_at)

    async def release(self, lease: Lease) -> None:
        if lease.rental.rented_at is None:
            return
        try:
            await (await self._order(lease)).delete()
        except (OSError, JungleGridError):
            # Past its deadline, the cluster has ended it, if there is still a cluster.
            if time.time() < notes_of(lease.rental)["deadline_at"]:
                raise

    async def remove_orphans(
        self, settings: Settings, find: Callable[[str], Machine | None]
    ) -> list[str]:
        for visit in list(self._visits.glob("*.json")):
            place = Place(*json.loads(visit.read_bytes()))
            try:
                has_jobs = await (await self._cluster(place)).remove_orphans(find)
            except (OSError, JungleGridError) as error:
                log.warning("Cannot look for orphans in %s: %s", place, error)
                has_jobs = time.time() < visit.stat().st_mtime + _REMEMBER_S
            if not (has_jobs or place in self._used):
                visit.unlink()
        return []  # None of them bills, and the cluster sees each deletion through.

    def post_mortem(self, lease: Lease) -> str:
        notes = notes_of(lease.rental)
        if "pod" not in notes:
            return ""
        place = Place(*notes["place"])
        kubectl = shlex.join(["kubectl", "--namespace", place.namespace])
        if place.files != IN_CLUSTER:
            context = shlex.quote(place.context)
            kubectl = f"KUBECONFIG={shlex.quote(place.files)} {kubectl} --context {context}"
        return f"  {kubectl} exec -it {notes['pod']} -- sh\n  {kubectl} describe pod {notes['pod']}"

    async def close(self) -> None:
        for cluster in self._clusters.values():
            await cluster.close()

    def _files(self, settings: Settings) -> str:
        return find_files(
            _own(settings), (self._rented_kubeconfig, Path(self.default_kubeconfig).expanduser())
        )

    def _place(self, settings: Settings) -> Place:
        return find_place(self._files(settings), _own(settings))

    def _describe_wish(self, settings: Settings) -> PodNotes:
        """Return what a pod has from the settings, beyond its offer and its image."""
        return {
            "place": list(self._place(settings)),
            "pod_digest": _digest(read_overrides(_own(settings).kube_pod)),
        }

    async def _order(self, lease: Lease) -> PodOrder:
        cluster = await self._cluster(Place(*notes_of(lease.rental)["place"]))
        return PodOrder(cluster, lease, self.queue_timeout_s)

    async def _cluster(self, place: Place) -> Cluster:
        if place not in self._clusters:
            importlib.invalidate_caches()  # It may have been installed since we last said so.
            if not importlib.util.find_spec("kubernetes_asyncio"):
                raise KubeconfigError(
                    "The kubernetes target needs its client library.", _INSTALL_HINT
                )
            # On a thread, since it takes long enough to hold up other jobs' output.
            await asyncio.to_thread(importlib.import_module, f"{__package__}.api")
            from .api import Api  # noqa: PLC0415

            owner = name_installation(self._folder)
            cluster = Cluster(Api(place, self._scratch), owner, self.nodes_cache_s)
            self._clusters.setdefault(place, cluster)
        return self._clusters[place]

    def _note_visit(self, place: Place) -> None:
        if place not in self._used:
            self._used.add(place)
            self._visits.mkdir(mode=0o700, parents=True, exist_ok=True)
            visit = self._visits / f"{_digest(place)}.json"
            read_or_make(visit, lambda: json.dumps(place))
            visit.touch()


def _with_gpus_of_pod(request: JobRequest, settings: Settings) -> JobRequest:
    """Let JUNGLEGRID_KUBE_POD decide the number of GPUs, if the request does not."""
    limits = map_at(own_container(read_overrides(_own(settings).kube_pod)), "resources", "limits")
    count = node_facts.count_gpus(limits).get((request.size or node_facts.WHOLE_GPU).lower())
    return structs.replace(request, gpu_count=request.gpu_count or count)


def _own(settings: Settings) -> KubernetesSettings:
    return settings.of(KubernetesSettings)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
