"""Makes a job of a SkyPilot task."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from pathlib import Path

from ... import wire
from ...errors import InvalidRequestError
from ...submit.job_options import JobOptions
from ...submit.source import read_text
from ...submit.submission import attach_files, build_request
from ...submit.tasks.files import TaskFiles
from ...submit.tasks.resources import Resources
from ...submit.tasks.script import needs_conda, write_script
from ...submit.tasks.task import Task
from ...wire.omitting import if_known, pruned
from .file_job import FileJob, Invocation

_NOT_AMD = re.compile(r"[ABHKLMPT][0-9]+[GS]?\b|V100|G[BH][0-9]|[RG]TX|NVIDIA|TPU", re.IGNORECASE)
_OTHER_CLOUDS = (
    *("aws", "azure", "cudo", "fluidstack", "gcp", "hyperbolic", "ibm", "lambda", "mithril"),
    *("nebius", "oci", "paperspace", "primeintellect", "runpod", "scp", "seeweb", "shadeform"),
    *("slurm", "ssh", "vast", "verda", "vsphere", "yotta"),
)
_FRAMEWORKS = {"torch(?:run|vision|audio)?": "pytorch-rocm", "jax": "jax-rocm"}


def plan_task(task: Task, invocation: Invocation) -> FileJob:
    path, _, frontend = invocation
    resources, job = _choose(task, invocation)
    cache = frontend.client.api.home.path / "digests"
    files = TaskFiles(task, path, job.options.file or (), frontend.folder / "artifacts", cache)
    framework = None if job.options.image else choose_framework(task, files.root)
    options = JobOptions(framework=framework).overridden_by(job.options)
    options = job.options = dataclasses.replace(options, file=files.patterns or None)
    command = ["bash", "-c", write_script(task, files)]
    job.request |= build_request(options, frontend, command=command, root=files.root)
    named = job.request.get("files") or {}
    attach_files(job.request, files.groups, options, frontend)
    if named:
        job.request["files"] = (job.request["files"] or {}) | named
    job.request["name"] = task.name
    job.add_variables(task.variables)
    job.request["environment"] = task.variables.environment | _describe_node(task, job.request)
    job.forward([*task.service_ports, *resources.ports])
    uses_vm_image = resources.vm_image and not options.image
    job.leave_out(path, [*task.ignored, *["resources.image_id"] * bool(uses_vm_image)])
    job.notices += [_mask(notice, task) for notice in (*files.notices, *_describe(task))]
    return job


def choose_framework(task: Task, root: Path | None) -> str | None:
    """Name the framework whose ROCm build a bare machine gets first."""
    texts = [task.commands]
    for name in re.findall(r"[\w./-]+\.(?:py|sh|txt)\b", task.commands) if root else ():
        with contextlib.suppress(InvalidRequestError):
            texts += re.findall(r"(?m)^\s*(?:import |from )?\w+", read_text(Path(root or "", name)))
    text = "\n".join(texts)
    return next(
        (name for word, name in _FRAMEWORKS.items() if re.search(rf"\b{word}\b", text)), None
    )


def _choose(task: Task, invocation: Invocation) -> tuple[Resources, FileJob]:
    """Of the machines that would do and can be had, return the first or the cheapest."""
    typed = invocation.typed
    problems = [_find_problem(choice, typed) for choice in task.choices]
    usable = [choice for choice, problem in zip(task.choices, problems, strict=True) if not problem]
    if not usable:
        raise InvalidRequestError(str(problems[0]))
    # With --target, what was written for that target, or for any, comes first.
    usable.sort(key=lambda choice: not _is_at_home(choice, typed))
    jobs: list[tuple[Resources, FileJob]] = []
    for choice in usable:
        job = _ask_for(choice, task, invocation)
        if all((job.request, job.settings) != (old.request, old.settings) for _, old in jobs):
            jobs.append((choice, job))
    prices: dict[int, float] = {}
    for index, (_, job) in enumerate(jobs if jobs[1:] else ()):
        with contextlib.suppress(InvalidRequestError):  # Such as a size that is not on offer.
            if (estimate := job.estimate(invocation.frontend))["available"]:
                prices[index] = estimate.get("estimated_hourly_rate_usd", 0)
        if prices and task.is_ordered:
            break
    return jobs[min(prices, key=prices.__getitem__, default=0)]


def _find_problem(choice: Resources, typed: JobOptions) -> str | None:
    if choice.target in _OTHER_CLOUDS and not typed.target:
        return (
            f"It is for {choice.target}, which is no target here. "
            "Choose one with --target, such as digitalocean or kubernetes."
        )
    if (gpu := choice.accelerator) and _NOT_AMD.match(gpu.model) and not typed.gpu:
        return (
            f"It asks for {gpu.model}, which is not an AMD GPU. "
            f"Choose one, as in --gpu MI300X:{gpu.gpu_count}."
        )
    return None


def _is_at_home(choice: Resources, typed: JobOptions) -> bool:
    target = (typed.target or choice.target).lower().replace("k8s", "kubernetes")
    return choice.target in ("", target.removesuffix("_amd"))


def _ask_for(choice: Resources, task: Task, invocation: Invocation) -> FileJob:
    """Return a job that only says what machine it needs."""
    # A region or a size means nothing on another cloud.
    is_at_home, is_pod = _is_at_home(choice, invocation.typed), choice.target == "kubernetes"
    is_rented = is_at_home and not is_pod
    gpu = None if invocation.typed.gpu else choice.accelerator
    options = invocation.options(
        JobOptions(
            target=choice.target or None,
            region=(is_rented and choice.region) or None,
            size=(is_rented and not invocation.typed.gpu and choice.size) or None,
            gpu=(gpu.model or None, gpu.gpu_count) if gpu else None,
            spot=choice.is_spot or None,
            image=choice.image or None,
            nodes=task.nodes if task.nodes > 1 else None,
        )
    )
    needs: wire.Request = {
        "command": ["true"],
        "cpus": if_known(choice.cpus),
        # SkyPilot's gigabyte is 2**30 bytes.
        "memory_gb": if_known(choice.memory_gb and round(choice.memory_gb * 2**30 / 1e9, 2)),
        "disk_gb": if_known(choice.disk_gb),
        "min_vram_gb": if_known(gpu.vram_gb if gpu else None),
    }
    has_context = is_at_home and is_pod and choice.region
    settings = {"JUNGLEGRID_KUBE_CONTEXT": choice.region} if has_context else {}
    return FileJob(options.to_request() | pruned(needs), options, settings)


def _describe_node(task: Task, request: wire.Request) -> dict[str, str]:
    variables = {"SKYPILOT_SERVE_REPLICA_ID": "1"} if task.is_service else {}
    if (request.get("nodes") or 1) > 1:  # Then each node's are set where it starts.
        return variables
    return variables | {
        "SKYPILOT_NODE_RANK": "0",
        "SKYPILOT_NUM_NODES": "1",
        "SKYPILOT_NODE_IPS": "127.0.0.1",
        "SKYPILOT_NUM_GPUS_PER_NODE": str(request.get("gpu_count") or int("gpu_vendor" in request)),
    }


def _describe(task: Task) -> list[str]:
    """Tell where the task will not be run as SkyPilot would run it."""
    notices = []
    if task.is_service:
        notices.append(
            "The service runs as one replica, with no probes, restarts or scaling, until you "
            "cancel it or its machine's lifetime ends. Only this computer reaches its port."
        )
    for mount in task.mounts:
        if mount.bucket:
            kept = "What the task writes there comes home" if mount.is_kept else "It is only read"
            notices.append(
                f"{mount.place} is the folder artifacts/{mount.bucket} here, not a bucket. {kept}."
            )
        elif mount.url:
            back = ", and changes go back once the task ends by itself" * mount.is_kept
            notices.append(f"All of {mount.url} is copied to {mount.place}{back}.")
    if task.nodes > 1 and any(mount.is_kept for mount in task.mounts):
        notices.append(
            "Each node has its own copy of a mount, and does not see the others' writes."
        )
    if needs_conda(task):
        notices.append(
            "The task uses conda, so a machine without it gets Miniforge. In a conda environment, "
            "pip installs CUDA builds of torch unless the task names a ROCm index."
        )
    return notices


def _mask(text: str, task: Task) -> str:
    for secret in task.variables.secrets.values():
        text = text.replace(secret, "***")
    return text
