"""Describes a job as its runner takes it."""

from __future__ import annotations

import msgspec

from ...model.job import Job
from ...model.machine import Machine
from ...model.save import MAX_LEFT_BYTES
from ...runner.protocol import messages
from ..planning.gpu_choice import GpuChoice
from ..planning.setups import describe_setup, imported_frameworks
from ..state.gang_members import with_rank_variables
from ..state.session_variables import describe_variables
from ..state.state import State
from .named_artifacts import choose_artifacts
from .restoring import describe_restore, describe_source, find_due_save, list_due_values


def describe_job(job: Job, machine: Machine, state: State) -> messages.RunSpec:
    """Raise ConflictError if what it needs of a save is gone."""
    request = state.store.request(job.id)
    session = state.sessions.get(job.session_id)
    origin, report = request.origin, machine.diagnostics
    rocm_version = report.rocm_version if report else None
    provider = state.providers.facts(job.provider)
    is_here = provider.is_this_computer
    # A pod's image has its own packages, which are used as a borrowed machine's are.
    is_bare = bool(machine.rental and not machine.rental.image)
    saving, setup = _describe_saving(job, machine, state), job.setup
    is_due = (restore := saving.get("restore")) and list_due_values(restore, session)
    if session and is_due and is_bare and not setup.image:
        # A saved model needs its framework, though this cell may import none.
        frameworks = dict.fromkeys([*session.frameworks, *setup.frameworks])
        setup = msgspec.structs.replace(setup, frameworks=[*frameworks])
    spec: messages.RunSpec = {
        "code": request.code,
        "cells": msgspec.to_builtins(request.cells),
        "command": request.argv,
        "script": msgspec.to_builtins(request.script),
        "env": with_rank_variables(request.environment or {}, machine, state.machines),
        "timeout_s": job.timeout_s,
        "setup": describe_setup(
            setup,
            request,
            rocm_version,
            is_rented=is_bare,
            pins=session.pins if session else (),
            device=report.device if report else None,
        ),
        "inputs": msgspec.to_builtins(job.inputs),
        "session": session.id if session else None,
        "workspace": session.workspace if session else "",
        "cell_number": origin.cell_number if origin else None,
        "python": origin.python if origin and is_here else None,
        "gpu_variables": origin.gpu_variables if origin and is_here else None,
        "gpu_count": request.gpu_count or (1 if job.sweep_id or provider.shares_gpus else None),
        "secrets": state.secrets.of(job),
        "assigns": request.assigns,
        "outputs": request.outputs,
        "output_mates": request.output_mates,
        "output_paths": request.output_paths,
        "sums_values": not is_here,
        "import_paths": request.import_paths,
        "watches_ports": not is_here,
        "first_number": job.attempt << 32,
        "shows_widgets": bool(request.shows_widgets and session),
        "prompt_patience_s": state.prompt_patience_s if request.accepts_input else None,
    }
    if report and report.gpus and request.auto and imported_frameworks(request):
        spec["idle_gpu_s"] = state.idle_gpu_s
    if fetch := request.fetch:
        spec["fetch"] = {"worker": fetch.worker, "fingerprints": fetch.fingerprints}
    spec |= saving
    if files := choose_artifacts(job, state.store, state.jobs, state.saves):
        source = describe_source(job, state.saves, is_here=is_here)
        spec["named_artifacts"] = {"source": source, "files": files}
    if staged := state.staged.get(job.id):
        spec["staged"] = staged
    if (auto := request.auto) is not None:
        spec["auto"] = msgspec.to_builtins(auto) | {
            "is_trusted": auto.trust or provider.trusts_pickles,
            "is_local": is_here,
            "settings_size": state.blobs.size_of(auto.settings, job.key_id) if auto.settings else 0,
        }
    if report and not machine.rental:
        spec["gpus"] = list(GpuChoice.of(job.demand, report, request, provider).fitting)
        spec["insists_on_gpus"] = job.demand.is_choosy
    if job.files or request.variables or request.auto or spec.get("restore"):
        spool, named = state.blobs.spool(job.key_id).folder, request.files or {}
        spec["blobs"] = {"owner": spool.name, "spool": str(spool) if is_here else None}
        spec["variables"] = describe_variables(
            request, session, lambda digest: state.blobs.size_of(digest, job.key_id)
        )
        spec["files"] = [
            {
                "pattern": pattern,
                "manifest": digest,
                "size": state.blobs.size_of(digest, job.key_id),
                "is_named": pattern in named,
            }
            for pattern, digest in job.files.items()
        ]
    return spec


def _describe_saving(job: Job, machine: Machine, state: State) -> messages.RunSpec:
    if job.save_key is None:
        return {}
    if job.is_save:
        # To an older runner this is a fetch of nothing.
        nothing: messages.Fetch = {"worker": None, "fingerprints": {}}
        workspace = machine.holdings[job.save_key].workspace
        return {"is_save": True, "fetch": nothing, "workspace": workspace}
    spec: messages.RunSpec = {} if job.session_id else {"kept_bytes": MAX_LEFT_BYTES}
    if job.session_id and state.saves.get(job.save_key, job.key_id) is None:
        spec["has_no_save"] = True
    if restore := describe_restore(job, machine, state):
        save = find_due_save(job, machine, state.saves)
        state.jobs.note(job, restores=save.id if save and not restore["withheld"] else None)
        spec["restore"] = restore
    return spec
