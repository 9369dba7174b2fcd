"""Kubernetes clusters, their node pools and their kubeconfigs."""

import uuid

from tests.stand_ins.digitalocean.catalogue import KUBERNETES_VERSIONS, REGIONS
from tests.stand_ins.digitalocean.messages import ApiError, Reply, found, json_reply, no_content
from tests.stand_ins.digitalocean.routing import Routes

# Its server is a loopback port on which nothing listens.
KUBECONFIG = """\
apiVersion: v1
kind: Config
current-context: do
clusters: [{{name: do, cluster: {{server: "https://127.0.0.1:1"}}}}]
contexts: [{{name: do, context: {{cluster: do, user: admin}}}}]
users: [{{name: admin, user: {{token: {token}}}}}]
"""

routes = Routes()


@routes.answer("kubernetes_list_options")
def list_options(call):
    options = {
        "regions": [{"slug": slug, "name": slug.upper()} for slug in REGIONS],
        "versions": [
            {"slug": slug, "kubernetes_version": slug.partition("-")[0]}
            for slug in KUBERNETES_VERSIONS
        ],
        "sizes": [{"slug": slug, "name": slug} for slug in _node_sizes(call.cloud)],
    }
    return json_reply({"options": options})


@routes.answer("kubernetes_create_cluster")
def create_cluster(call):
    cloud, body = call.cloud, call.body
    if body["version"] not in KUBERNETES_VERSIONS:
        raise ApiError(422, "validation error: invalid version slug")
    is_taken = any(cluster.name == body["name"] for cluster in cloud.clusters_of(call.team))
    if is_taken and cloud.has_unique_cluster_names:
        raise ApiError(422, "a cluster with this name already exists")
    for pool in body["node_pools"]:
        _check_pool(cloud, pool, body["region"])
    if not any(pool["count"] for pool in body["node_pools"]):
        raise ApiError(422, "validation error: a cluster needs a node")
    cluster = cloud.place_cluster(call.team, body)
    reply = json_reply({"kubernetes_cluster": _document(cluster)}, 201)
    if not cloud.take_mishap("stay new"):
        cluster.state = "running"
    return reply


@routes.answer("kubernetes_list_clusters")
def list_clusters(call):
    clusters = [] if call.cloud.take_mishap("hide") else call.cloud.clusters_of(call.team)
    return call.page("kubernetes_clusters", map(_document, clusters))


@routes.answer("kubernetes_get_cluster")
def get_cluster(call, cluster_id):
    return json_reply({"kubernetes_cluster": _document(_find(call, cluster_id))})


@routes.answer("kubernetes_delete_cluster")
def delete_cluster(call, cluster_id):
    cluster = _find(call, cluster_id)
    if call.cloud.take_mishap("ignore delete"):
        cluster.state = "deleting"
    else:
        call.cloud.destroy_cluster(cluster)
    return no_content()


@routes.answer("kubernetes_get_kubeconfig")
def get_kubeconfig(call, cluster_id):
    _find(call, cluster_id)
    text = call.cloud.kubeconfig or KUBECONFIG.format(token=f"token-{uuid.uuid4().hex}")
    return Reply(200, text.encode(), {"content-type": "application/yaml"})


@routes.answer("kubernetes_list_nodePools")
def list_pools(call, cluster_id):
    return json_reply({"node_pools": _document(_find(call, cluster_id))["node_pools"]})


@routes.answer("kubernetes_add_nodePool")
def add_pool(call, cluster_id):
    cluster = _find(call, cluster_id)
    _check_pool(call.cloud, call.body, cluster.body["region"])
    if any(pool["name"] == call.body["name"] for pool in cluster.pools):
        raise ApiError(422, "a node pool with this name already exists")
    return json_reply({"node_pool": _pool_document(cluster, cluster.add_pool(call.body))}, 201)


@routes.answer("kubernetes_get_nodePool")
def get_pool(call, cluster_id, pool_id):
    cluster = _find(call, cluster_id)
    return json_reply({"node_pool": _pool_document(cluster, _find_pool(cluster, pool_id))})


@routes.answer("kubernetes_delete_nodePool")
def delete_pool(call, cluster_id, pool_id):
    cluster = _find(call, cluster_id)
    pool = _find_pool(cluster, pool_id)
    if not call.cloud.take_mishap("ignore delete"):
        cluster.pools = [other for other in cluster.pools if other is not pool]
    return no_content()


def _node_sizes(cloud):
    # MI325X nodes are sold only by contract.
    return [slug for slug in cloud.sizes if "mi325x" not in slug]


def _check_pool(cloud, pool, region):
    if pool["size"] not in _node_sizes(cloud):
        raise ApiError(422, "This size is unavailable.")
    size = cloud.sizes[pool["size"]]
    if region not in size["regions"]:
        raise ApiError(422, "Size is not available in this region.")
    gpus = pool["count"] * size.get("gpu_info", {}).get("count", 0)
    if cloud.gpu_limit is not None and gpus > cloud.gpu_limit:
        raise ApiError(422, "creating this/these droplet(s) will exceed your GPU limit")


def _find(call, cluster_id):
    return found(next((c for c in call.cloud.clusters_of(call.team) if c.id == cluster_id), None))


def _find_pool(cluster, pool_id):
    return found(next((pool for pool in cluster.pools if pool["id"] == pool_id), None))


def _document(cluster):
    return cluster.body | {
        "id": cluster.id,
        "endpoint": "" if cluster.state == "provisioning" else cluster.endpoint,
        "status": {"state": cluster.state},
        "tags": [*cluster.body.get("tags", []), "k8s", f"k8s:{cluster.id}"],
        "node_pools": [_pool_document(cluster, pool) for pool in cluster.pools],
    }


def _pool_document(cluster, pool):
    state = "provisioning" if cluster.state == "provisioning" else "running"
    inherited = [*cluster.body.get("tags", []), "k8s", f"k8s:{cluster.id}", "k8s:worker"]
    return pool | {
        "tags": [*pool.get("tags", []), *inherited],
        "nodes": [
            {"name": f"{pool['name']}-{number}", "status": {"state": state}}
            for number in range(pool["count"])
        ],
    }
