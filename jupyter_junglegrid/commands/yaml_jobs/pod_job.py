"""Makes a job of a pod's manifest."""

from __future__ import annotations

from ...errors import InvalidRequestError
from ...submit.job_options import JobOptions
from ...submit.submission import build_request
from ...submit.tasks.pod import Pod
from .file_job import FileJob, Invocation


def plan_pod(pod: Pod, invocation: Invocation) -> FileJob:
    path, typed, frontend = invocation
    resource, count = pod.gpu or ("", 0)
    if resource.startswith("nvidia") and not typed.gpu:
        raise InvalidRequestError(
            f"It asks for {resource}. Choose an AMD GPU instead, as in --gpu {count}."
        )
    # Any other resource of AMD's is a partition of a GPU, which Kubernetes offers as a size.
    size = resource.removeprefix("amd.com/") if resource.startswith("amd") else "gpu"
    options = invocation.options(
        JobOptions(
            image=pod.image,
            gpu=(None, count) if count else None,
            size=None if size == "gpu" or typed.gpu else size,
            timeout=pod.timeout_s,
        )
    )
    request = build_request(options, frontend, command=pod.command or None)
    request["name"] = pod.name
    if count and options.gpu and not options.gpu[1]:  # Only a model was typed.
        request["gpu_count"] = count
    settings = {"JUNGLEGRID_KUBE_POD": pod.rest, "JUNGLEGRID_KUBE_NAMESPACE": pod.namespace}
    job = FileJob(request, options, {name: value for name, value in settings.items() if value})
    job.add_variables(pod.variables)
    job.forward(pod.ports)
    job.leave_out(path, pod.ignored)
    if not pod.rest_names:
        return job
    if job.estimate(frontend)["routing"].get("selected_route_source") not in (None, "kubernetes"):
        for name in pod.cluster_variables:
            raise InvalidRequestError(
                f"It takes {name} from its cluster. Give --secret {name}, or --env {name}=VALUE."
            )
        job.leave_out(path, pod.rest_names, "are for Kubernetes")
    return job
