"""Commands that rent a Kubernetes cluster with AMD GPUs from DigitalOcean, and take it down."""

from __future__ import annotations

import argparse
import os
import time
from typing import cast

from .. import wire
from ..display.printing import agrees, local_time, print_json, print_table, say, write
from ..errors import JungleGridError, NotFoundError
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError, dollars, duration, gpus, positive_number
from ..text.units import format_duration
from .declaring import JSON, Command, command, operand, option

_POLL_S = 0.25

GROUP = Command("cluster", "rent a Kubernetes cluster with AMD GPUs")


@command(
    "cluster up",
    "price a cluster, ask, and make it",
    operand("name", "NAME", "default: junglegrid; one that exists gains a pool", nargs="?"),
    option("--gpu MODEL[:N]|N", "each node's AMD GPUs", type=gpus),
    option("--size SLUG", "the nodes' size"),
    option("--region R"),
    option("--nodes N", "default: 1", type=positive_number),
    option("--autoscale", "from no nodes up to --nodes", default=None),
    option("--spot", "allow nodes that can be taken back", default=None),
    option("--version V", "of Kubernetes; default: the newest"),
    option("--max-price USD", "the most that a node may cost an hour", type=dollars),
    option("--lifetime D", "take it down after this long", type=duration),
    option("--dry-run", "only show the plan and its price"),
    option("-y --yes", "do not ask"),
    option("--no-wait", "return while it comes up"),
)
def up(arguments: argparse.Namespace, frontend: Frontend) -> None:
    api = frontend.client.api
    names = ("name", "size", "region", "nodes", "autoscale", "spot", "version")
    gpu_type, gpu_count = arguments.gpu or (None, None)
    request = {
        **{name: getattr(arguments, name) for name in names},
        "gpu_type": gpu_type,
        "gpu_count": gpu_count,
        "max_price_per_hour": arguments.max_price,
        "lifetime_seconds": arguments.lifetime,
    }
    plan = api.preview_cluster(**request)
    cluster = cast("wire.Cluster", plan)
    if "state" in plan:
        print(f"{plan['name']} has {plan['description']} already, so nothing is changed.")
    else:
        print(_describe_plan(plan, frontend), flush=True)
    if arguments.dry_run:
        print("Nothing was ordered.")
        return
    if "state" not in plan:
        if not (arguments.yes or agrees("Order it?")):
            raise JungleGridError("Nothing was ordered. Answer y, or give --yes.")
        request |= {
            "size": plan["size"],
            "region": plan["region"],
            "agreed_price_per_hour": plan["max_price_per_hour_usd"],
        }
        cluster = api.order_cluster(**request)
    if not arguments.no_wait:
        cluster = _wait_until_ready(cluster, frontend)
    print(f"{cluster['name']} is {cluster['state']}. {cluster['endpoint']}".strip())
    if cluster["state"] == "ready":
        print(
            f"Run on it with --target kubernetes. `{frontend.program} cluster down` ends the bill."
        )
    if os.environ.get("KUBECONFIG"):
        say(
            "KUBECONFIG is set, so --target kubernetes uses that cluster. Unset it to use this one."
        )


@command("cluster status", "show its state and what it has cost", JSON)
def status(arguments: argparse.Namespace, frontend: Frontend) -> None:
    clusters = frontend.client.api.clusters()
    if arguments.json:
        print_json(clusters)
    elif clusters:
        print_clusters(clusters, frontend)
    else:
        print(f"There is no cluster. `{frontend.program} cluster up` prices one.")


@command(
    "cluster kubeconfig",
    "print its kubeconfig's path",
    option("--show", "print the file, with its token"),
)
def kubeconfig(arguments: argparse.Namespace, frontend: Frontend) -> None:
    if arguments.show and frontend.saves_output:
        raise UsageError("--show would save the cluster's token in the notebook. Use a terminal.")
    clusters = frontend.client.api.clusters()
    if not clusters:
        raise NotFoundError(f"There is no cluster. `{frontend.program} cluster up` prices one.")
    answer = frontend.client.api.kubeconfig(clusters[0]["id"])
    write("stdout", answer["kubeconfig"] if arguments.show else f"{answer['path']}\n")


@command(
    "cluster down",
    "delete what `cluster up` made",
    operand("name", "NAME", nargs="?"),
    option("--wait D", "for it to be gone; default: 10m", type=duration, default=600),
    option("--forget", "you have deleted it yourself; stop trying"),
)
def down(arguments: argparse.Namespace, frontend: Frontend) -> None:
    names = (
        [arguments.name] if arguments.name else [c["id"] for c in frontend.client.api.clusters()]
    )
    if not names:
        print("There is no cluster.")
    for name in names:
        cluster = frontend.client.api.take_cluster_down(name, forget=arguments.forget)
        if problem := wait_until_gone(cluster, frontend, time.monotonic() + arguments.wait):
            raise JungleGridError(f"{problem} The orchestrator keeps trying.")


def wait_until_gone(cluster: wire.Cluster, frontend: Frontend, deadline: float) -> str | None:
    """Say that the cluster is gone, or else return why it may still be billing."""
    while cluster["state"] != "released" and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        cluster = frontend.client.api.cluster(cluster["id"])
    if cluster["state"] != "released":
        return f"{cluster['name']} may still be billing. {cluster['status_message']}".strip()
    what = f"Our pool in {cluster['name']}" if cluster["is_pool_only"] else cluster["name"]
    cost = f"It cost ${cluster['cost_usd']:.2f}."
    if left := cluster["status_message"]:
        print(f"Our nodes in {cluster['name']} are gone. {cost} {left}")
    else:
        print(f"{what} is gone. {cost}")
    return None


def print_clusters(clusters: list[wire.Cluster], frontend: Frontend) -> None:
    rows = [
        (
            cluster["name"],
            "MAY STILL BE BILLING" if cluster["may_still_be_billing"] else cluster["state"],
            cluster["region"],
            f"{cluster['node_count']} x {cluster['size']}",
            f"{cluster['price_per_hour_usd']:.2f}",
            f"${cluster['cost_usd']:.2f}",
            cluster["endpoint"],
            cluster["status_message"],
        )
        for cluster in clusters
    ]
    print_table(("CLUSTER", "STATE", "REGION", "GPU NODES", "USD/H", "SPENT", "ENDPOINT", ""), rows)
    ends_at = clusters[0].get("ends_at")
    end = f", or {local_time(ends_at)} at the latest" if ends_at else ""
    print(f"A cluster has no idle timeout: it bills until `{frontend.program} cluster down`{end}.")


def _describe_plan(plan: wire.ClusterPlan, frontend: Frontend) -> str:
    least, most = plan["min_price_per_hour_usd"], plan["max_price_per_hour_usd"]
    price = f"${most:.2f}/h" if least == most else f"${least:.2f}/h to ${most:.2f}/h"
    if plan["is_pool_only"]:
        lines = [f"Add to the existing cluster {plan['name']}:", f"  {plan['description']}"]
    else:
        lines = [
            f"Create the cluster {plan['name']}, with Kubernetes {plan['version']}:",
            f"  {plan['description']}",
            f"  1 node of {plan['system_size']} for its own services "
            f"(${plan['system_price_per_hour_usd']:.2f}/h)",
        ]
    lines.append(f"That is {price}, or {'' if least == most else 'up to '}${24 * most:,.2f} a day.")
    if lifetime_s := plan.get("lifetime_seconds"):
        lines.append(
            f"It is taken down after {format_duration(lifetime_s)}: at most "
            f"${most * lifetime_s / 3600:,.2f} while this computer stays awake and online."
        )
    else:
        lines.append(
            "A cluster has no idle timeout: without --lifetime, "
            f"it bills until `{frontend.program} cluster down`."
        )
    return "\n".join([*lines, *plan.get("notices", ())])


def _wait_until_ready(cluster: wire.Cluster, frontend: Frontend) -> wire.Cluster:
    told = ""
    try:
        while cluster["state"] in ("renting", "starting"):
            if cluster["status_message"] != told and (told := cluster["status_message"]):
                say(told)
            time.sleep(_POLL_S)
            cluster = frontend.client.api.cluster(cluster["id"])
    except KeyboardInterrupt:
        say(f"{cluster['name']} is still coming up; `{frontend.program} cluster down` stops it.")
        raise
    if cluster["state"] == "ready":
        return cluster
    billing = (
        f" It is being deleted, and may still be billing: see `{frontend.program} cluster status`."
    )
    raise JungleGridError(
        f"{cluster['name']} did not come up. {cluster['release_reason']}".strip()
        + (billing if cluster["may_still_be_billing"] else "")
    )
