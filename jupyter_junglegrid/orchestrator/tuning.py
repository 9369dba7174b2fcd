"""The orchestrator's timeouts and limits, set as ``c.Orchestrator.NAME`` in its configuration."""

from __future__ import annotations

from traitlets import Int
from traitlets.config import LoggingConfigurable

from ..settings import Duration


class Tuning(LoggingConfigurable):
    """The configurable part of the orchestrator."""

    kernel_grace_s = Duration(
        15, help="How long a default session is kept once its kernel is out of reach."
    ).tag(config=True)
    offline_timeout_s = Duration(
        6 * 3600, help="How long a running job's machine may be offline before the job fails."
    ).tag(config=True)
    offline_grace_s = Duration(
        10, help="How long a machine may be offline before a cell is told, or a cancel gives up."
    ).tag(config=True)
    silent_kill_s = Duration(
        60, help="How long a linked runner may take to confirm a kill; ten times that for a cancel."
    ).tag(config=True)
    silent_start_s = Duration(
        7200, help="How long a job's set-up may report no progress before the job fails."
    ).tag(config=True)
    idle_gpu_s = Duration(
        60, help="How long a torch or JAX cell may compute with its GPUs at 0 % before it is told."
    ).tag(config=True)
    prompt_patience_s = Duration(
        60, help="How long a cell's input() waits once its kernel is out of reach."
    ).tag(config=True)
    gone_timeout_s = Duration(
        60, help="How long a borrowed Jupyter's address may say 'not found' before its jobs fail."
    ).tag(config=True)
    collect_grace_s = Duration(
        120, help="How long a rented machine's release waits, while nothing arrives."
    ).tag(config=True)
    stop_wait_s = Duration(
        25, help="How long the release of any other machine waits, while nothing arrives."
    ).tag(config=True)
    orphan_interval_s = Duration(
        600, help="How often providers are searched for machines that we have lost track of."
    ).tag(config=True)
    job_retention_s = Duration(
        90 * 86_400, help="How long an ended job is kept, with its log and its artifacts."
    ).tag(config=True)
    prune_interval_s = Duration(
        600, help="How often old jobs, and files that no job needs, are deleted."
    ).tag(config=True)
    max_unfinished_jobs = Int(
        10_000, help="How many jobs may be queued or running before more are refused."
    ).tag(config=True)
