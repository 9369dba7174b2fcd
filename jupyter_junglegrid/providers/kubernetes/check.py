"""Tells whether a cluster can run our pods, and if not, the commands that mend that."""

from __future__ import annotations

import asyncio
import shlex
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import yaml

from ... import wire
from ..base import NotYetError
from ..reports import report
from .cluster import Cluster
from .errors import ApiError
from .gpu_labels import SKYPILOT
from .kubeconfig import Place
from .nodes import Node
from .remedies import INSTALL_LABELLER, how_to_get_gpus

ROLE = Path(__file__).with_name("role.yaml")


class _Right(NamedTuple):
    verb: str
    group: str
    resource: str


async def check_cluster(cluster: Cluster, autoscales: bool | None) -> wire.CheckReport:
    try:
        return await _check_access(cluster) or await _check_capacity(cluster, autoscales)
    except ApiError as error:
        return report("api_error", error.cause, error.fix or "Check the kubeconfig.")
    except NotYetError as error:
        fix = "Check that the cluster is up and within reach, or set JUNGLEGRID_KUBE_CONTEXT."
        return report("unreachable", f"{error}.", fix)


async def _check_access(cluster: Cluster) -> wire.CheckReport | None:
    namespace = cluster.place.namespace
    # First, so that a cluster that is out of reach is waited for only once.
    if await _lacks_namespace(cluster):
        fix = f"Set JUNGLEGRID_KUBE_NAMESPACE, or run: kubectl create namespace {namespace}"
        return report("no_namespace", f"There is no namespace {namespace}.", fix)
    rights = _needed_rights()
    answers = await asyncio.gather(*(_is_allowed(cluster, right) for right in rights))
    missing = [right for right, is_allowed in zip(rights, answers, strict=True) if not is_allowed]
    return _explain_missing(cluster.place, missing) if missing else None


async def _check_capacity(cluster: Cluster, autoscales: bool | None) -> wire.CheckReport:
    place, nodes = cluster.place, await cluster.nodes(afresh=True)
    if nodes is None:
        unseen = "Nodes may not be listed, so what they have is known only once a pod asks."
        return report("ready", f"Pods go to {place}. {unseen}")
    with_gpus = [node for node in nodes if node.capacity]
    if not with_gpus and await cluster.autoscales(autoscales):
        return report("ready", f"Pods go to {place}, which has no AMD GPU now, and autoscales.")
    return _judge_nodes(place, with_gpus)


def _judge_nodes(place: Place, nodes: list[Node]) -> wire.CheckReport:
    if not nodes:
        message = f"No node of {place.context} offers amd.com/gpu."
        return report("no_capacity", message, how_to_get_gpus(place.server))
    totals: Counter[str] = Counter()
    for node in nodes:
        totals.update({node.model_of(size): count for size, count in node.capacity.items()})
    found = ", ".join(f"{count} x {model}" for model, count in totals.items())
    message = f"Pods go to {place}, which has {found}."
    if unlabelled := [node.name for node in nodes if not node.model.label]:
        return report(
            "ready",
            f"{message} No label tells the model on {', '.join(unlabelled[:5])}, "
            "so --gpu MODEL cannot choose it.",
            f"Install the node labeller, or label each node with its model:\n{INSTALL_LABELLER}\n"
            f"  kubectl label node {unlabelled[0]} {SKYPILOT}=mi300x",
        )
    return report("ready", message)


def _needed_rights() -> list[_Right]:
    return [
        _Right(verb, rule["apiGroups"][0], resource)
        for rule in yaml.safe_load(ROLE.read_bytes())["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    ]


async def _is_allowed(cluster: Cluster, right: _Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = right._asdict() | {
        "resource": resource,
        "subresource": subresource,
        "namespace": cluster.place.namespace,
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    answer = await cluster.api.call("POST", path, {"spec": {"resourceAttributes": attributes}})
    return bool(answer.get("status", {}).get("allowed"))


async def _lacks_namespace(cluster: Cluster) -> bool:
    try:
        await cluster.api.call("GET", cluster.core_path)
    except ApiError as error:
        if error.status == 401:
            raise
        return error.status == 404
    return False


def _explain_missing(place: Place, missing: list[_Right]) -> wire.CheckReport:
    names = [f"{right.verb} {right.resource}" for right in missing]
    namespace = f"--namespace {shlex.quote(place.namespace)}"
    fix = (
        "Have an administrator run these, with your name for USER (`kubectl auth whoami`):\n"
        f"  kubectl apply {namespace} --filename {shlex.quote(str(ROLE))}\n"
        f"  kubectl create rolebinding junglegrid {namespace} --role junglegrid --user USER"
    )
    message = f"In {place}, these rights are missing: {', '.join(names)}."
    return report("missing_rights", message, fix) | {"missing_rights": names}
