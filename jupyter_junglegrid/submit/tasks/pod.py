"""Reads a Kubernetes manifest of a Pod or a Job with one container."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from ...errors import InvalidRequestError, blaming
from .documents import (
    Fields,
    as_fields,
    fields_at,
    list_at,
    match_at,
    read_documents,
    text_at,
)
from .task import Variables

# The rest of a pod goes to the orchestrator in a header.
MAX_REST_BYTES = 16_000
_GPU = re.compile(r"(amd|nvidia)\.com/.+")
_REFERENCE = re.compile(r"\$\$|\$\(([^)]+)\)")
# These are the job's on any target.
_OF_CONTAINER = ("name", "image", "command", "args", "workingDir", "env", "resources")
_OF_POD = ("containers", "restartPolicy", "activeDeadlineSeconds", "hostname")


@dataclass
class Pod:
    """A manifest, parted into what any target can run and what only Kubernetes can."""

    name: str
    image: str
    command: list[str]
    variables: Variables
    # The resource, such as amd.com/gpu, and its count.
    gpu: tuple[str, int] | None
    ports: list[int]
    timeout_s: int | None
    # Variables whose values only the cluster has.
    cluster_variables: list[str]
    namespace: str
    # In the form of JUNGLEGRID_KUBE_POD, and the names of its fields.
    rest: str
    rest_names: list[str]
    # What no target acts on.
    ignored: list[str]


def is_manifest(documents: list[Fields]) -> bool:
    return any("apiVersion" in fields and "kind" in fields for fields in documents)


def read_pod(documents: list[Fields], path: Path, given: Variables) -> Pod:
    # A command wants 1.10 as it was typed, and Kubernetes wants numbers and switches as such.
    typed = read_documents(path, with_numbers=True)
    with blaming(path):
        kinds = [text_at(fields, "kind") for fields in documents]
        runnable = [index for index, kind in enumerate(kinds) if kind in ("Pod", "Job")]
        if len(runnable) != 1:
            raise InvalidRequestError(
                f"It holds {', '.join(kinds[:10])}. Give a file with just one Pod or Job."
            )
        (index,) = runnable
        pod = _read(documents[index], typed[index], path.name, given)
        pod.ignored += [f"its {kind}" for kind in kinds if kind != kinds[index]]
        return pod


def _read(document: Fields, typed: Fields, default_name: str, given: Variables) -> Pod:
    job = fields_at(document, "spec") if document["kind"] == "Job" else {}
    for name in ("completions", "parallelism"):
        if text_at(job, name) not in ("", "1"):
            raise InvalidRequestError(f"`{name}` is not 1. For many runs, use --grid or --nodes.")
    spec = fields_at(_template_of(document), "spec")
    container, metadata = _container_of(spec), fields_at(document, "metadata")
    variables, unknown = _read_variables(container, given)
    deadlines = [_count_at(each, "activeDeadlineSeconds") for each in (job, spec)]
    amounts = _amounts_of(container, "requests") | _amounts_of(container, "limits")
    gpus = [(name, _count_at(amounts, name)) for name in amounts if _GPU.fullmatch(name)]
    ports = [as_fields(each, "Each of `ports`") for each in list_at(container, "ports")]
    rest, rest_names = _read_rest(_template_of(typed), unknown)
    handled = ("template", "completions", "parallelism", "activeDeadlineSeconds")
    ignored = [name for name in job if name not in handled and job[name] != "0"]
    # Our pod is run once, by a Job that gives it its host's name.
    ignored += [
        name for name in ("restartPolicy", "hostname") if text_at(spec, name) not in ("", "Never")
    ]
    return Pod(
        name=(text_at(metadata, "name") or default_name)[:200],
        image=match_at(container, "image", r"\S+", "rocm/pytorch:latest")[0],
        command=_read_command(container, variables, unknown),
        variables=variables,
        gpu=next((gpu for gpu in gpus if gpu[1]), None),
        ports=[_count_at(p, "containerPort") for p in ports if p.get("protocol", "TCP") == "TCP"],
        timeout_s=min(filter(None, deadlines), default=None),
        cluster_variables=[name for name, is_optional in unknown.items() if not is_optional],
        namespace=text_at(metadata, "namespace"),
        rest=rest,
        rest_names=rest_names,
        ignored=ignored,
    )


def _template_of(document: Fields) -> Fields:
    is_job = document["kind"] == "Job"
    return fields_at(fields_at(document, "spec"), "template") if is_job else document


def _container_of(spec: Fields) -> Fields:
    if len(containers := list_at(spec, "containers")) != 1:
        raise InvalidRequestError(f"It has {len(containers)} containers, and a job runs just one.")
    return as_fields(containers[0], "A container")


def _amounts_of(container: Fields, kind: str) -> Fields:
    return fields_at(fields_at(container, "resources"), kind)


def _count_at(fields: Fields, name: str) -> int:
    return int(match_at(fields, name, "[0-9]{1,9}", "1", default="0")[0])


def _read_variables(container: Fields, given: Variables) -> tuple[Variables, dict[str, bool]]:
    """Also return those that only the cluster knows, and whether each is optional."""
    variables = Variables(dict(given.environment), given.secrets, given.swept)
    unknown: dict[str, bool] = {}
    for entry in (as_fields(each, "Each of `env`") for each in list_at(container, "env")):
        name = match_at(entry, "name", r"[^=\s]+", "HF_HOME")[0]
        if name in given.environment or name in given.secrets or name in given.swept:
            continue
        if sources := fields_at(entry, "valueFrom"):
            unknown[name] = any(fields_at(sources, k).get("optional") == "true" for k in sources)
        else:
            variables.environment[name] = _expand(entry.get("value"), variables, unknown)
    return variables, unknown


def _read_command(container: Fields, variables: Variables, unknown: dict[str, bool]) -> list[str]:
    if any(not isinstance(container.get(name), list | None) for name in ("command", "args")):
        raise InvalidRequestError("`command` and `args` are lists, as in `command: [ls, -l]`.")
    if not container.get("command") and (container.get("args") or container.get("workingDir")):
        raise InvalidRequestError("It has no `command`. Add the image's entry point as that.")
    words = [*list_at(container, "command"), *list_at(container, "args")]
    command = [_expand(word, variables, unknown) for word in words]
    if folder := text_at(container, "workingDir"):
        folder = shlex.quote(folder)
        return ["sh", "-c", f"mkdir -p {folder} && cd {folder} && exec {shlex.join(command)}"]
    return command


def _expand(text: object, variables: Variables, unknown: dict[str, bool]) -> str:
    """Fill in ``$(NAME)``, as Kubernetes does."""

    def look_up(found: re.Match[str]) -> str:
        name = found[1]
        if name in unknown or name in variables.secrets or name in variables.swept:
            raise InvalidRequestError(
                f"{found[0]} is a secret, or has no value until the job runs. "
                f"Have a shell fill it in, as in `command: [sh, -c, 'echo ${name}']`."
            )
        return variables.environment.get(name, found[0]) if name else "$"

    if not isinstance(text, str | None):
        raise InvalidRequestError("Each argument and value must be text. Put it in quotes.")
    return _REFERENCE.sub(look_up, text or "")


def _read_rest(template: Fields, unknown: dict[str, bool]) -> tuple[str, list[str]]:
    spec = fields_at(template, "spec")
    whole = _container_of(spec)
    container = {name: value for name, value in whole.items() if name not in _OF_CONTAINER}
    env = [as_fields(entry, "Each of `env`") for entry in list_at(whole, "env")]
    resources = {
        kind: {k: v for k, v in _amounts_of(whole, kind).items() if not _GPU.fullmatch(k)}
        for kind in ("requests", "limits")
    }
    container |= {
        "env": [entry for entry in env if str(entry["name"]) in unknown],
        "resources": {kind: amounts for kind, amounts in resources.items() if amounts},
    }
    container = {name: value for name, value in container.items() if value not in ([], {})}
    pod = {name: value for name, value in spec.items() if name not in _OF_POD}
    metadata = {
        name: value
        for name, value in fields_at(template, "metadata").items()
        if name in ("labels", "annotations")
    }
    names = [*metadata, *pod, *(name for name in container if name != "ports")]
    # Our pod forbids these two, which would go against what the manifest asks for.
    if context := fields_at(container, "securityContext"):
        container["securityContext"] = {"allowPrivilegeEscalation": None} | context
    if "serviceAccountName" in pod:
        pod.setdefault("automountServiceAccountToken", None)
    rest = {"metadata": metadata, "spec": pod | {"containers": [container]}}
    return _encode(rest) if names else "", names


def _encode(rest: object) -> str:
    """Count as it is written, since a few YAML aliases can stand for gigabytes."""
    text = ""
    with contextlib.suppress(ValueError, TypeError):  # An alias inside itself; a date as a key.
        for part in json.JSONEncoder(default=str).iterencode(rest):
            if len(text := text + part) > MAX_REST_BYTES:
                break
        else:
            return text
    raise InvalidRequestError(
        f"Besides its command and variables, it must fit in {MAX_REST_BYTES:,} bytes of JSON."
    )
