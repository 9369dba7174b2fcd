"""Rents a Kubernetes cluster, keeps its kubeconfig fresh, and deletes it. One at a time."""

from __future__ import annotations

import asyncio
import logging
import math
import secrets
import time
from pathlib import Path
from typing import Any

import msgspec
from traitlets.config import Configurable

from ...errors import ConflictError, JungleGridError, NotFoundError, ProviderError
from ...model.cluster import Cluster, ClusterPlan, ClusterRequest
from ...model.lifecycles import CLUSTER_TRANSITIONS, ClusterState, MachineStep, advance
from ...providers.base import NotYetError
from ...providers.clusters import ClusterLostError, OrderedCluster, RentsClusters, RunsPods
from ...providers.loading import Providers
from ...runner.disk import write_private
from ...settings import Duration, Settings
from ...text.units import format_duration
from ..deadlines import Deadlines
from ..spend.budgets import Budgets
from ..spend.ledger import Ledger, charge_for_cluster
from ..state.damage import set_aside
from ..state.private_file import PrivateFile
from ..state.settings_resolver import SettingsResolver
from ..tasks import wait_for
from .cluster_pods import ClusterPods

log = logging.getLogger(__name__)

# Its jobs are stopped this long before its end, so that their results can come back.
_WIND_DOWN_S = 60.0


class Clusters(Configurable):
    """Orders, watches and deletes clusters through a provider that rents them."""

    poll_s = Duration(5, help="How often a cluster that comes or goes is looked up.").tag(
        config=True
    )
    ready_poll_s = Duration(60, help="How often a ready cluster's nodes are counted.").tag(
        config=True
    )
    vacate_s = Duration(
        150, help="How long a cluster's deletion waits for the results of the jobs on it."
    ).tag(config=True)
    kubeconfig_lifetime_s = Duration(
        7 * 86_400, help="How long a kubeconfig works. It is renewed when half of that is over."
    ).tag(config=True)

    def __init__(
        self,
        home: Path,
        providers: Providers,
        resolver: SettingsResolver,
        ledger: Ledger,
        budgets: Budgets,
        **traits: Any,
    ) -> None:
        super().__init__(**traits)
        self.pods: ClusterPods | None = None
        self.kubeconfig_path = home / "clusters" / "current.yaml"
        self._providers = providers
        self._ledger = ledger
        self._budgets = budgets
        ledger.running_clusters = lambda: self.unreleased
        self._resolver = resolver
        # The record and the credentials are one file, so that neither can outlast the other.
        self._file = PrivateFile(path := home / "clusters" / "cluster.json")
        try:
            stored = self._file.read()
            self._cluster = msgspec.convert(stored["cluster"], Cluster) if stored else None
        except (JungleGridError, KeyError, msgspec.ValidationError) as error:
            set_aside(path, home, error)
            stored, self._cluster = {}, None
        self._settings = Settings.from_variables(stored.get("settings", {}))
        self._is_due = asyncio.Event()
        resolver.on_new_credentials.append(self.look_now)

    @property
    def _provider(self) -> RentsClusters:
        able = [each for each in self._providers.values() if isinstance(each, RentsClusters)]
        wanted = (each.plan.offer.provider for each in self.unreleased)
        name = next(wanted, able[0].name if able else "for clusters")
        if found := next((each for each in able if each.name == name), None):
            return found
        raise NotYetError(self._providers.explain_absence(name))

    @property
    def unreleased(self) -> list[Cluster]:
        cluster = self._cluster
        return [cluster] if cluster and cluster.state is not ClusterState.RELEASED else []

    def find(self, name: str) -> Cluster:
        """Return the cluster, which can be followed until it is gone and after."""
        if self._cluster and name.lower() in (self._cluster.plan.name, self._cluster.id):
            return self._cluster
        raise NotFoundError(f"There is no cluster {name!r}. See `junglegrid cluster status`.")

    async def preview(self, request: ClusterRequest, settings: Settings) -> ClusterPlan | Cluster:
        """Return what would be ordered, or the cluster that is there for this request already."""
        if cluster := self._find_repeat(request):
            return cluster
        try:
            plan = await self._provider.plan_cluster(settings, request)
        except OSError as error:
            raise ProviderError(f"{error}. Nothing was ordered; try again soon.") from None
        # Another request may have ordered it while this one was being planned.
        if cluster := self._find_repeat(request):
            return cluster
        return msgspec.structs.replace(plan, lifetime_s=request.lifetime_seconds)

    def explain_budgets(self, plan: ClusterPlan, settings: Settings) -> list[str]:
        """Say what the budgets mean for a plan, or raise if they cannot pay for it."""
        cutoff, notices = self._budgets.fit_cluster(plan, settings), []
        if cutoff and (left_s := cutoff.at - time.time()) < (plan.lifetime_s or math.inf):
            notices.append(f"It is taken down in {format_duration(left_s)}, to keep {cutoff}.")
        return [*notices, *self._budgets.warnings(settings)]

    async def order(self, request: ClusterRequest, settings: Settings) -> Cluster:
        plan = await self.preview(request, settings)
        if isinstance(plan, Cluster):
            return plan
        price, agreed = round(plan.price_with(plan.nodes), 4), request.agreed_price_per_hour
        if agreed is not None and price > agreed:
            raise ConflictError(
                f"The price has risen from ${agreed:.2f}/h to ${price:.2f}/h, so nothing was "
                "ordered. Run `junglegrid cluster up` again."
            )
        cluster = Cluster(id=f"cluster_{secrets.token_hex(6)}", plan=plan, created_at=time.time())
        cluster.cutoff = self._budgets.fit_cluster(plan, settings)
        self._write(cluster, settings)
        self._cluster, self._settings = cluster, settings
        self._budgets.adopt(settings)
        self.look_now()
        return cluster

    def take_down(self, name: str, *, forget: bool = False) -> Cluster:
        cluster = self.find(name)
        if not forget:
            self._vacate(cluster, "It was taken down with `junglegrid cluster down`.")
        elif cluster.state is ClusterState.RELEASING:
            self._confirm_gone(cluster)
        else:
            raise ConflictError("Only a cluster that may still be billing can be forgotten.")
        self.look_now()
        return cluster

    def step(self, deadlines: Deadlines) -> None:
        """Take a cluster down at the end of its lifetime, or of a budget."""
        for cluster in self.unreleased:
            deadlines.watch_clock()
            margin_s = min(_WIND_DOWN_S, abs(cluster.ends_at - cluster.created_at) / 10)
            if cluster.state is not ClusterState.RELEASING and deadlines.due_or_schedule(
                cluster.ends_at - margin_s - time.time()
            ):
                self._vacate(cluster, _explain_end(cluster))
                self.look_now()

    def look_now(self) -> None:
        self._is_due.set()

    async def keep(self) -> None:
        """Move the cluster toward what is stored, for as long as the orchestrator runs."""
        while True:
            self._is_due.clear()
            pauses_s = [await self._tend(cluster) for cluster in self.unreleased]
            await wait_for(self._is_due, min(pauses_s, default=None))

    def _find_repeat(self, request: ClusterRequest) -> Cluster | None:
        for cluster in self.unreleased:
            name = cluster.plan.name
            if cluster.state is ClusterState.RELEASING:
                raise ConflictError(
                    f"{name} is not confirmed gone yet. `junglegrid cluster down` waits for that."
                )
            if not cluster.plan.satisfies(request):
                raise ConflictError(
                    f"{name} has {cluster.plan}, and there is one cluster at a time. "
                    "For another, run `junglegrid cluster down` first."
                )
            return cluster
        return None

    async def _tend(self, cluster: Cluster) -> float:
        """Take the cluster's next step, and return how long to wait before the one after."""
        state, pause_s = cluster.state, 0.0
        try:
            await self._step_with_working_token(cluster)
        except NotYetError as error:
            cluster.status_message, pause_s = f"{str(error).rstrip('.')}.", error.retry_after_s
        except ClusterLostError as error:
            self._release(cluster, error.message)
        except (JungleGridError, OSError) as error:
            cluster.status_message = str(error)
            # One that works is never deleted because a look-up failed.
            if state in (ClusterState.RENTING, ClusterState.STARTING):
                self._release(cluster, str(error))
        except Exception:  # An odd answer must not end the care for something that bills.
            log.exception("Cannot look after the cluster %s", cluster.plan.name)
        self._try_to_save(cluster)
        if cluster.state is not state:
            return 0
        return max(pause_s, self.ready_poll_s if state is ClusterState.READY else self.poll_s)

    async def _step_with_working_token(self, cluster: Cluster) -> None:
        """Take the step; if the token is refused, again with a newer one of the same team."""
        try:
            return await self._step(cluster, self._order_of(cluster, self._settings))
        except JungleGridError as error:
            newer = self._resolver.with_credentials(self._provider.name)
            mended = await self._provider.mend_settings(cluster, error, self._settings, newer)
            if mended is None or cluster not in self.unreleased:
                raise
            self._settings = mended
            return await self._step(cluster, self._order_of(cluster, mended))

    async def _step(self, cluster: Cluster, order: OrderedCluster) -> None:
        # The user can take the cluster down during any wait, so its state is read again after each.
        state = cluster.state
        if state is ClusterState.RELEASING:
            self._wait_for_pods(cluster)
            await order.delete()
            self._confirm_gone(cluster)
        elif state is ClusterState.RENTING:
            await order.place(self._settings, lambda: self._may_order(cluster))
            if cluster.state is state:
                _advance(cluster, MachineStep.CONFIRM_CREATED)
        else:
            waits_for = await order.inspect()
            if state is ClusterState.READY or not waits_for:
                await self._renew_kubeconfig(cluster, order)
            if state is ClusterState.STARTING and not waits_for:
                waits_for = await self._await_device_plugin(cluster)
            if cluster.state is state:
                cluster.status_message = f"{waits_for}." if waits_for else ""
                if state is ClusterState.STARTING and waits_for:
                    self._enforce_boot_deadline(cluster)
                elif state is ClusterState.STARTING:
                    _advance(cluster, MachineStep.LINK)

    async def _renew_kubeconfig(self, cluster: Cluster, order: OrderedCluster) -> None:
        if time.time() > cluster.kubeconfig_renews_at or not self.kubeconfig_path.exists():
            kubeconfig = await order.fetch_kubeconfig(self.kubeconfig_lifetime_s)
            if cluster.state in (ClusterState.STARTING, ClusterState.READY):
                write_private(self.kubeconfig_path, kubeconfig.encode())
                cluster.kubeconfig_renews_at = time.time() + self.kubeconfig_lifetime_s / 2

    async def _await_device_plugin(self, cluster: Cluster) -> str | None:
        """A node runs some time before it offers amd.com/gpu, and a job would be refused then."""
        counter = next((p for p in self._providers.values() if isinstance(p, RunsPods)), None)
        count = await counter.count_gpu_nodes(self.kubeconfig_path) if counter else None
        if count is None or count >= cluster.plan.first_nodes:
            return None
        return (
            f"{count} of {cluster.plan.first_nodes} nodes offer their GPUs. "
            "If that lasts, run `junglegrid check kubernetes`"
        )

    def _wait_for_pods(self, cluster: Cluster) -> None:
        names = self.pods and self.pods.evict(self.kubeconfig_path, _explain_to_jobs(cluster))
        is_delivering = self.pods and self.pods.are_delivering(self.kubeconfig_path)
        if names and time.time() < max(cluster.vacated_by, cluster.ends_at if is_delivering else 0):
            raise NotYetError(f"Waiting for the results of the jobs on {', '.join(names)}")

    def _may_order(self, cluster: Cluster) -> bool:
        self._enforce_boot_deadline(cluster)
        return cluster.state is ClusterState.RENTING

    def _enforce_boot_deadline(self, cluster: Cluster) -> None:
        # A control plane comes up first, and then the nodes.
        limit_s = 2 * self._settings.boot_timeout_s
        if time.time() > cluster.created_at + limit_s:
            raise ClusterLostError(
                f"It was not ready within {format_duration(limit_s)}. {cluster.status_message}"
            )

    def _vacate(self, cluster: Cluster, reason: str) -> None:
        cluster.vacated_by = cluster.vacated_by or time.time() + self.vacate_s
        self._release(cluster, reason)

    def _release(self, cluster: Cluster, reason: str) -> None:
        if cluster.state in (ClusterState.RELEASING, ClusterState.RELEASED):
            return
        _advance(cluster, MachineStep.RELEASE)
        cluster.release_reason, cluster.status_message = reason, ""
        self._try_to_save(cluster)

    def _confirm_gone(self, cluster: Cluster) -> None:
        if cluster not in self.unreleased:
            return
        if self.pods:
            self.pods.forget(self.kubeconfig_path, _explain_to_jobs(cluster))
        cluster.stop_meter(cluster.cost_usd)
        # First, since the record that is deleted next is the only other one of what it cost.
        self._ledger.record(charge_for_cluster(cluster, time.time()))
        self.kubeconfig_path.unlink(missing_ok=True)
        self._file.delete()
        self._settings = Settings()
        _advance(cluster, MachineStep.CONFIRM_GONE)
        cluster.status_message = cluster.leftover

    def _order_of(self, cluster: Cluster, settings: Settings) -> OrderedCluster:
        return self._provider.cluster_order(settings, cluster, lambda: self._save(cluster))

    def _save(self, cluster: Cluster) -> None:
        if cluster in self.unreleased:
            self._write(cluster, self._settings)

    def _try_to_save(self, cluster: Cluster) -> None:
        """A full disk may keep an order from being sent, but never a deletion."""
        try:
            self._save(cluster)
        except OSError as error:
            log.warning("Cannot store the cluster %s: %s", cluster.plan.name, error)

    def _write(self, cluster: Cluster, settings: Settings) -> None:
        self._file.write({"cluster": msgspec.to_builtins(cluster), "settings": settings.variables})


def _advance(cluster: Cluster, step: MachineStep) -> None:
    before, cluster.state = cluster.state, advance(CLUSTER_TRANSITIONS, cluster.state, step)
    log.info("The cluster %s: %s -> %s", cluster.plan.name, before, cluster.state)


def _explain_end(cluster: Cluster) -> str:
    if (cutoff := cluster.cutoff) and cutoff.at == cluster.ends_at:
        return f"It was taken down to keep {cutoff}. {cutoff.advice}"
    return f"It reached the end of its lifetime of {format_duration(cluster.plan.lifetime_s or 0)}."


def _explain_to_jobs(cluster: Cluster) -> str:
    return f"The cluster {cluster.plan.name} is gone. {cluster.release_reason}"
