"""Makes the API's answers from stored records. Only the orchestrator's process imports this."""

import math
import mimetypes
import time
from typing import cast

import msgspec

from ..model.cluster import Cluster, ClusterPlan
from ..model.diagnostics import NO_GPU, NVIDIA_GPU, Diagnostics
from ..model.job import Artifact, Job, Meter
from ..model.lifecycles import WAITING_PHASES, ClusterState, MachineState, Phase
from ..model.machine import Machine
from ..model.rental import Offer, Rental
from ..model.save import Kept
from ..model.security.keys import ApiKey
from ..model.session import Session
from ..model.uploads import Upload
from ..runner.protocol import machine_report
from ..text.units import format_time
from . import files, jobs, machines, service
from .omitting import if_known, pruned, time_if_known


def job(job: Job) -> jobs.Job:
    phases: list[jobs.Phase] = [
        {
            "phase": _phase_name(job, event.phase),
            "started_at": format_time(event.time),
            "message": event.message,
        }
        for event in job.events
        if event.type == "phase"
    ]
    times = {entry["phase"]: entry["started_at"] for entry in phases}
    outcome = job.outcome if job.has_ended else None
    image = job.setup.image or job.setup.machine_image
    has_run, updated_at = job.runner_started_at is not None, format_time(job.updated_at)
    after_waiting = (e for e in job.events if e.phase not in (*WAITING_PHASES, Phase.STARTING))
    started_at = next((event.time for event in after_waiting), None)
    answer: jobs.Job = {
        "job_id": job.id,
        "id": job.id,
        "name": job.name,
        "workload_type": job.workload_type,
        "metadata": job.metadata,
        "notebook": if_known(job.notebook),
        "status": job.status,
        "status_message": job.status_message,
        "phase": phases[-1]["phase"],
        "execution_phase": phases[-1]["phase"],
        "phases": phases,
        "phase_started_at": phases[-1]["started_at"],
        "created_at": phases[0]["started_at"],
        "queued_at": phases[0]["started_at"],
        "updated_at": updated_at,
        "started_at": if_known(times.get(Phase.RUNNING)),
        "last_status_update": updated_at,
        "wait_duration_seconds": round((started_at or time.time()) - job.created_at, 3),
        "startup_diagnostics": {"command_spawned": has_run, "workload_logs_available": has_run},
        "estimated_cost_usd": {"min": job.estimated_usd[0], "max": job.estimated_usd[1]},
        "run_seconds": if_known(job.run_s),
        "timed_out": bool(outcome and outcome.reason == "timed_out"),
        "provider": job.provider,
        "trusts_pickles": if_known(job.trusts_pickles),
        "assigned_node_id": if_known(job.machine_id or None),
        "machine": job.machine_name,
        "device": if_known(job.device),
        "gpu_name": if_known(job.device),
        "gpu_vendor": if_known(_gpu_vendor(job)),
        "execution_route": job.provider,
        "route_reason": job.route_reason,
        "execution_mode": "container" if image else "vm_script",
        "image": if_known(image),
        "optimize_for": if_known(job.optimize_for),
        "session": if_known(job.session_name),
        "session_id": if_known(job.session_id),
        "worker_id": if_known(job.worker_id),
        "artifact_count": job.artifact_count,
        "artifacts_ready": job.has_ended,
        "artifact_revision": job.artifact_revision,
        "queue_place": if_known(job.queue_place if job.phase is Phase.QUEUED else None),
        "background": if_known(job.is_background or None),
        "sweep_id": if_known(job.sweep_id),
        "trial": if_known(job.trial),
        "rank_ids": if_known(job.rank_ids or None),
        "gang_id": if_known(job.gang_id),
        "received": if_known(job.received or None),
        "failed_lines": if_known(job.failed_lines or None),
        "restored": if_known(job.restored or None),
        "is_resumed": if_known(job.is_resumed or None),
        "kept": if_known(_kept(job.kept) if job.kept else None),
        "outputs": if_known(job.outputs or None),
        "values": msgspec.to_builtins(job.values or None),
        # This computer and borrowed machines are not paid for through us.
        "actual_cost_usd": 0.0,
    }
    if outcome:
        answer["status_reason"], answer["exit_code"] = outcome.reason, if_known(outcome.exit_code)
        answer["completed_at"] = phases[-1]["started_at"]
    if job.status == "failed":
        answer["failure"] = {"summary": job.status_message}
    if job.phase in WAITING_PHASES:
        answer["delay_reason"] = {"code": job.phase.upper(), "message": job.status_message}
    if job.progress:
        answer["progress"] = {"done_bytes": job.progress[0], "total_bytes": job.progress[1]}
    if job.meter:
        _add_meter(answer, job.meter, job.earlier_cost_usd)
    return pruned(answer)


def _kept(kept: Kept) -> jobs.Kept:
    return {
        "message": str(kept),
        "paths": kept.paths,
        "size_bytes": kept.size_bytes,
        "is_whole": not kept.missed,
    }


def event(job: Job, sequence: int) -> jobs.Event:
    event = job.events[sequence]
    phase = _phase_name(job, event.phase)
    described: jobs.Event = {
        "id": f"evt_{job.id.removeprefix('job_')}_{sequence}",
        "sequence": sequence,
        "type": f"job.{phase}" if event.type == "phase" else "notice",
        "title": (phase if event.type == "phase" else event.type).capitalize(),
        "message": event.message,
        "phase": phase,
        "level": event.level,
        "created_at": format_time(event.time),
        "url": if_known(event.url or None),
    }
    return pruned(described)


def artifact(artifact: Artifact, job_id: str) -> files.Artifact:
    artifact_id = f"art_{artifact.number}"
    content_type = mimetypes.guess_type("/" + artifact.path)[0] or "application/octet-stream"
    return {
        "artifact_id": artifact_id,
        "id": artifact_id,
        "job_id": job_id,
        "filename": artifact.path,
        "name": artifact.path,
        "content_type": content_type,
        "mime_type": content_type,
        "size_bytes": artifact.size_bytes,
        "sha256": artifact.sha256,
        "status": artifact.status,
        "ready": artifact.status == "ready",
        "is_output": artifact.is_output,
        "base_sha256": artifact.base,
        "created_at": format_time(artifact.created_at),
    }


def upload(upload: Upload) -> files.Input:
    answer: files.Input = {
        "input_id": upload.id,
        "filename": upload.filename,
        "content_type": upload.content_type,
        "kind": upload.kind,
        "status": "uploaded" if upload.sha256 else "pending",
        "ready": bool(upload.sha256),
        "size_bytes": upload.size_bytes,
        "mount_path": f"/workspace/{upload.kind}s/{upload.filename}",
        "created_at": format_time(upload.created_at),
        "expires_at": format_time(upload.expires_at),
    }
    if upload.sha256:
        answer["sha256"] = upload.sha256
    return answer


def machine(machine: Machine) -> machines.Machine:
    answer: machines.Machine = {
        "id": machine.id,
        "name": machine.name,
        "provider": machine.provider,
        "state": machine.state,
        "created_at": format_time(machine.created_at),
        "release_reason": if_known(machine.release_reason or None),
        "losses": if_known(machine.losses or None),
        "saved": if_known(machine.saved or None),
        "problem": msgspec.to_builtins(machine.problem),
    }
    if machine.state is MachineState.INVITED:
        answer["expires_at"] = format_time(machine.expires_at)
    if machine.foothold:
        answer["url"], answer["folder"] = if_known(machine.url), machine.foothold.folder
    if machine.rental:
        _add_rental(answer, machine.rental, is_releasing=machine.state is MachineState.RELEASING)
    if machine.diagnostics:
        answer["device"] = machine.diagnostics.device
        answer["diagnostics"] = diagnostics(machine.diagnostics)
    return pruned(answer)


def diagnostics(report: Diagnostics) -> machine_report.Diagnostics:
    return cast("machine_report.Diagnostics", msgspec.to_builtins(report))


def offer(offer: Offer) -> machines.Offer:
    fields = {**msgspec.structs.asdict(offer), "placement": None, "available": bool(offer.region)}
    return cast("machines.Offer", pruned(fields))


def session(session: Session) -> machines.Session:
    answer: machines.Session = {
        "id": session.id,
        "machine": session.machine_name,
        "name": if_known(session.name),
        "client_id": if_known(session.client_id),
    }
    return pruned(answer)


def cluster_plan(plan: ClusterPlan) -> machines.ClusterPlan:
    offer, site = plan.offer, plan.site
    return {
        "name": plan.name,
        "region": offer.region,
        "version": site.version,
        "size": offer.size,
        "gpu_model": offer.gpu_model,
        "gpu_count": offer.gpu_count,
        "min_nodes": plan.first_nodes,
        "max_nodes": plan.nodes,
        "description": str(plan),
        "is_pool_only": site.host_id is not None,
        "system_size": site.system_size,
        "system_price_per_hour_usd": site.system_price_per_hour,
        "min_price_per_hour_usd": round(plan.price_with(plan.first_nodes), 4),
        "max_price_per_hour_usd": round(plan.price_with(plan.nodes), 4),
        "lifetime_seconds": plan.lifetime_s,
    }


def cluster(cluster: Cluster) -> machines.Cluster:
    is_billing = cluster.state is ClusterState.RELEASING and cluster.metered_at is not None
    return {
        **cluster_plan(cluster.plan),
        "id": cluster.id,
        "provider_id": cluster.provider_id,
        "state": cluster.state,
        "created_at": format_time(cluster.created_at),
        "ends_at": None if math.isinf(cluster.ends_at) else format_time(cluster.ends_at),
        "endpoint": cluster.endpoint,
        "node_count": cluster.node_count,
        "price_per_hour_usd": round(cluster.price_per_hour, 4),
        "cost_usd": round(cluster.cost_usd, 4),
        "may_still_be_billing": is_billing,
        "status_message": cluster.status_message,
        "release_reason": cluster.release_reason,
    }


def key(key: ApiKey) -> service.Key:
    return {
        "id": key.id,
        "name": key.name,
        "targets": list(key.targets),
        "scopes": list(key.scopes),
        "created_at": format_time(key.created_at),
    }


def _gpu_vendor(job: Job) -> str | None:
    if job.demand.vendor in ("amd", "nvidia"):
        return job.demand.vendor
    if not job.device or job.device == NO_GPU:
        return None
    return "nvidia" if job.device == NVIDIA_GPU else "amd"


def _phase_name(job: Job, phase: Phase) -> str:
    # Some clients take the phase for the status, so the last phase is named after it.
    return job.status if phase is Phase.ENDED else phase.value


def _add_meter(answer: jobs.Job, meter: Meter, earlier_usd: float) -> None:
    cost_usd = round(meter.cost_usd + earlier_usd, 4)
    final = {} if meter.final_usd is None else {"final_cost_usd": cost_usd}
    answer |= {
        "actual_cost_usd": cost_usd,
        "billing": {"cost_usd": cost_usd, **final},
        "price_per_hour_usd": meter.offer.price_per_hour,
        "machine_warm_seconds": if_known(meter.warm_for_s),
        "gpu_type": meter.offer.gpu_model,
        "gpu_vendor": "amd",
        "selected_region": meter.offer.region,
    }


def _add_rental(answer: machines.Machine, rental: Rental, *, is_releasing: bool) -> None:
    answer |= {
        "size": rental.offer.size,
        "region": rental.offer.region,
        "gpu_model": rental.offer.gpu_model,
        "gpu_count": rental.offer.gpu_count,
        "price_per_hour_usd": rental.offer.price_per_hour,
        "is_billed": rental.offer.is_billed,
        "image": if_known(rental.image),
        "cost_usd": round(rental.cost_usd, 4),
        "worst_case_usd": round(rental.worst_case_usd, 2),
        "is_held": rental.is_held,
        "can_delete_itself": rental.can_delete_itself,
        "status_message": rental.status_message,
        "provider_id": if_known(rental.provider_id),
        "address": if_known(rental.address),
        "may_still_be_billing": is_releasing and rental.is_billing,
        "ends_at": time_if_known(rental.ends_at),
        "idle_until": time_if_known(rental.idle_until),
    }
