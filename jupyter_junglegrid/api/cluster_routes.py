"""The routes for a rented Kubernetes cluster."""

from __future__ import annotations

from ..model.cluster import ClusterRequest
from ..model.errors import ConflictError
from .handler import Handler


class ClustersHandler(Handler):
    def get(self) -> None:
        self.read_settings()  # A new token in them may be what a release is waiting for.
        self.answer({"clusters": [c.to_json() for c in self.orchestrator.clusters.unreleased]})

    async def post(self) -> None:
        clusters, request = self.orchestrator.clusters, self.read_body(ClusterRequest)
        if self.read_choice("dry_run", "true", "false") == "true":
            self.answer((await clusters.preview(request, self.read_settings())).to_json())
        else:
            self.answer((await clusters.order(request, self.read_settings())).to_json(), 202)


class ClusterHandler(Handler):
    def get(self, name: str) -> None:
        self.answer(self.orchestrator.clusters.find(name).to_json())

    def delete(self, name: str) -> None:
        self.read_settings()
        forget = self.read_choice("forget", "true", "false") == "true"
        self.answer(self.orchestrator.clusters.take_down(name, forget=forget).to_json(), 202)


class KubeconfigHandler(Handler):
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
