"""Runs a SkyPilot task as one job. An option on the command line beats the task's own field."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from .. import wire
from ..display.printing import say
from ..errors import InvalidRequestError
from ..submit.frontend import Frontend
from ..submit.grid import read_grid
from ..submit.job_options import JobOptions
from ..submit.source import read_text
from ..submit.submission import build_request
from ..submit.task_file import Task, read_task
from .launch import launch

_NOT_AMD = re.compile(r"[ABHKLMPT][0-9]+[GS]?\b|V100|G[BH][0-9]|[RG]TX|NVIDIA|TPU", re.IGNORECASE)
_OTHER_CLOUDS = ("aws", "azure", "gcp", "lambda", "nebius", "oci", "runpod", "vast")
_FRAMEWORKS = {"torch(?:run|vision|audio)?": "pytorch-rocm", "jax": "jax-rocm"}
_CONTEXT = "JUNGLEGRID_KUBE_CONTEXT"

# Tasks count on a `python`, and Ubuntu has only `python3`.
_PRELUDE = """\
export SKYPILOT_TASK_ID="$JUNGLEGRID_JOB_ID"
command -v python > /dev/null || { python() { python3 "$@"; }; export -f python; }
"""
# As in SkyPilot, the two have a shell each, and `run` starts only if `setup` succeeds.
_SETUP = """\
SKYPILOT_SETUP_NODE_RANK="$SKYPILOT_NODE_RANK" SKYPILOT_SETUP_NODE_IPS="$SKYPILOT_NODE_IPS" \
bash -c {script} setup || {{ status=$?; echo "junglegrid: setup failed, so run is skipped." >&2; \
exit $status; }}
"""


def run_task(path: Path, arguments: argparse.Namespace, frontend: Frontend) -> int:
    task = read_task(path)
    if task.ignored:
        say(f"{path}: these fields are not supported, and left out: {', '.join(task.ignored)}.")
    typed, root = JobOptions().overridden_by(arguments), _find_workdir(task, path)
    own = _place(task, typed, path) | _hardware(task, typed, path) | choose_software(task, root)
    own |= {"file": ["."]} if root else {}
    options = dataclasses.replace(frontend.defaults, **own).overridden_by(arguments)
    grid = read_grid(options, {})
    request = build_request(options, frontend, command=["bash", "-c", _script(task)], root=root)
    # SkyPilot's gigabyte is 2**30 bytes.
    memory_gb = task.memory_gb and round(task.memory_gb * 2**30 / 1e9, 2)
    needs = {"cpus": task.cpus, "memory_gb": memory_gb, "disk_gb": task.disk_gb}
    defaults = {"name": task.name, "nodes": task.nodes if task.nodes > 1 else None, **needs}
    request = cast("wire.Request", {k: v for k, v in defaults.items() if v} | request)
    _add_variables(request, task, path, grid.keys())
    is_for_context = task.target == "kubernetes" and task.region and not typed.target
    with _setting(_CONTEXT, task.region) if is_for_context else contextlib.nullcontext():
        return launch(request, grid, options, frontend, detach=arguments.detach)


def _find_workdir(task: Task, path: Path) -> Path | None:
    if not task.workdir:
        return None
    # SkyPilot looks only where it is called; beside the file, a task works from any folder.
    folder = Path(os.path.expanduser(task.workdir))
    for root in (folder, path.parent / folder):
        if os.path.isdir(root):
            if (root / ".skyignore").exists():
                say(f"{root / '.skyignore'} is not read. Only .gitignore keeps files home.")
            return root.absolute()
    raise InvalidRequestError(f"{path}: there is no folder {task.workdir}, which is its `workdir`.")


def _place(task: Task, typed: JobOptions, path: Path) -> dict[str, Any]:
    if typed.target and task.target:
        return {}  # A region or a size means nothing on another cloud.
    if task.target in _OTHER_CLOUDS:
        raise InvalidRequestError(
            f"{path} is for {task.target}, which is no target here. "
            "Choose one with --target, such as digitalocean or kubernetes."
        )
    rented = {} if task.target == "kubernetes" else {"region": task.region, "size": task.size}
    return {name: value for name, value in {"target": task.target, **rented}.items() if value}


def _hardware(task: Task, typed: JobOptions, path: Path) -> dict[str, Any]:
    options: dict[str, Any] = {"spot": True} if task.is_spot else {}
    if not task.accelerators or typed.gpu:
        return options
    if gpu := next((each for each in task.accelerators if not _NOT_AMD.match(each[0])), None):
        return options | {"gpu": gpu}
    model, count = task.accelerators[0]
    raise InvalidRequestError(
        f"{path} asks for {model}, which is not an AMD GPU. Choose one, as in --gpu MI300X:{count}."
    )


def choose_software(task: Task, root: Path | None) -> dict[str, Any]:
    """Name the image, or else the framework, whose ROCm build a bare machine then gets first."""
    if task.image:
        return {"image": task.image}
    commands = re.sub(r"(?m)(^|\s)#.*", "", f"{task.setup}\n{task.run}")
    texts = [commands]
    for name in re.findall(r"[\w./-]+\.(?:py|sh|txt)\b", commands) if root else ():
        with contextlib.suppress(InvalidRequestError):
            texts += re.findall(r"(?m)^\s*(?:import |from )?\w+", read_text(Path(root or "", name)))
    for pattern, framework in _FRAMEWORKS.items():
        if re.search(rf"\b{pattern}\b", "\n".join(texts)):
            return {"framework": framework}
    return {}


def _script(task: Task) -> str:
    setup = _SETUP.format(script=shlex.quote(task.setup)) if task.setup else ""
    return f"{_PRELUDE}{setup}exec bash -c {shlex.quote(task.run)} run"


def _add_variables(request: wire.Request, task: Task, path: Path, swept: Iterable[str]) -> None:
    environment, secrets = request.get("environment") or {}, request.get("secrets") or {}
    given = {*environment, *secrets, *swept}
    for name in (name for name in task.envs if name not in given):
        if (value := task.envs[name]) is None:
            raise InvalidRequestError(
                f"{path} leaves {name} for you to set. Give --env {name}=VALUE, or --secret {name}."
            )
        environment[name] = value
    for name in task.secrets.keys() - secrets.keys():
        # A file must not be able to read the user's environment unasked.
        if not (value := environment.pop(name, task.secrets[name])):
            raise InvalidRequestError(
                f"{path} needs the secret {name}. Set it in your shell, and give --secret {name}."
            )
        secrets[name] = value
    if request.get("nodes", 1) == 1:  # With more, each node's are set where it starts.
        has_gpu = "gpu_vendor" in request
        environment |= {
            "SKYPILOT_NODE_RANK": "0",
            "SKYPILOT_NUM_NODES": "1",
            "SKYPILOT_NODE_IPS": "127.0.0.1",
            "SKYPILOT_NUM_GPUS_PER_NODE": str(request.get("gpu_count") or int(has_gpu)),
        }
    request["environment"] = environment
    if secrets:
        request["secrets"] = secrets


@contextlib.contextmanager
def _setting(variable: str, value: str) -> Iterator[None]:
    """Settings go with each request, from this process's environment."""
    previous, os.environ[variable] = os.environ.get(variable), value
    try:
        yield
    finally:
        del os.environ[variable]
        os.environ.update({} if previous is None else {variable: previous})
