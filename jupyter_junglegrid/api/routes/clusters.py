"""The routes for a rented Kubernetes cluster."""

from __future__ import annotations

from ...errors import ConflictError
from ...model.cluster import Cluster, ClusterRequest
from ...wire import describe
from .handler import Handler


class ClustersHandler(Handler):
    """Lists clusters, and prices or orders one."""

    def get(self) -> None:
        self.read_settings()  # A new token in them may be what a release is waiting for.
        self.answer(
            {"clusters": [describe.cluster(c) for c in self.orchestrator.clusters.unreleased]}
        )

    async def post(self) -> None:
        clusters, request = self.orchestrator.clusters, self.read_body(ClusterRequest)
        settings = self.read_settings()
        if not self.read_flag("dry_run"):
            cluster = await self.orchestrator.order_cluster(request, settings)
            self.answer(describe.cluster(cluster), 202)
        elif isinstance(found := await clusters.preview(request, settings), Cluster):
            self.answer(describe.cluster(found))
        else:
            notices = clusters.explain_budgets(found, settings)
            self.answer({**describe.cluster_plan(found), "notices": notices})


class ClusterHandler(Handler):
    """Shows one cluster, or takes it down."""

    def get(self, name: str) -> None:
        self.answer(describe.cluster(self.orchestrator.clusters.find(name)))

    def delete(self, name: str) -> None:
        self.read_settings()
        cluster = self.orchestrator.clusters.take_down(name, forget=self.read_flag("forget"))
        self.answer(describe.cluster(cluster), 202)


class KubeconfigHandler(Handler):
    """Gives the owner a cluster's kubeconfig."""

    def get(self, name: str) -> None:
        clusters = self.orchestrator.clusters
        state, path = clusters.find(name).state, clusters.kubeconfig_path
        try:
            self.answer({"path": str(path), "kubeconfig": path.read_text(encoding="utf-8")})
        except FileNotFoundError:
            clusters.look_now()
            raise ConflictError(
                f"There is no kubeconfig just now; the cluster is {state}. "
                "See `junglegrid cluster status`."
            ) from None


ROUTES: dict[str, type[Handler]] = {
    "clusters": ClustersHandler,
    "clusters/{}": ClusterHandler,
    "clusters/{}/kubeconfig": KubeconfigHandler,
}
