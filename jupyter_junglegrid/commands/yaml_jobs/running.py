"""Runs a YAML file: a pod, or a SkyPilot file's tasks one after another."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from ...display.printing import say
from ...display.results import print_estimate
from ...errors import blaming
from ...submit.frontend import Frontend
from ...submit.grid import read_grid
from ...submit.job_options import JobOptions
from ...submit.parsing import UsageError
from ...submit.submission import read_environment
from ...submit.tasks.documents import read_documents
from ...submit.tasks.pod import is_manifest, read_pod
from ...submit.tasks.task import Task, Variables, read_tasks
from .file_job import Invocation
from .pod_job import plan_pod
from .task_job import plan_task


def run_yaml(path: Path, arguments: argparse.Namespace, frontend: Frontend) -> int:
    documents = read_documents(path)
    options = frontend.defaults.overridden_by(arguments)
    is_pod, grid = is_manifest(documents), read_grid(options, {})
    fields = read_environment(options, fills_in=not is_pod)
    given = Variables(fields.get("environment") or {}, fields.get("secrets") or {}, grid.keys())
    invocation = Invocation(path, JobOptions().overridden_by(arguments), frontend)
    if is_pod:
        pod = read_pod(documents, path, given)
        with blaming(path):
            job = plan_pod(pod, invocation)
    elif (tasks := read_tasks(documents, path, given))[1:]:
        if arguments.detach or grid:
            raise UsageError(
                f"{path} has several tasks, and this command starts each as the last one ends. "
                "Leave out --detach and --grid, or give each task a file of its own."
            )
        return _run_in_order(tasks, invocation, is_dry_run=bool(options.dry_run))
    else:
        with blaming(path):
            job = plan_task(tasks[0], invocation)
    return job.launch(grid, frontend, detach=arguments.detach)


def _run_in_order(tasks: list[Task], invocation: Invocation, *, is_dry_run: bool) -> int:
    path, typed, frontend = invocation
    titles = [f"Task {n} of {len(tasks)}, {task.name}" for n, task in enumerate(tasks, start=1)]
    # The last task's fault should not show only once the others have been paid for.
    rehearsal = invocation._replace(typed=dataclasses.replace(typed, dry_run=True))
    for title, task in zip(titles, tasks, strict=True):
        with blaming(f"{path}: {title}"):
            job = plan_task(task, rehearsal)
        estimate = job.estimate(frontend)
        if is_dry_run or not estimate["can_submit"]:
            print(f"{title}:")
            say(*job.notices)
            if print_estimate(estimate):
                return 1
    if is_dry_run:
        return 0
    say("Each task is a job with its own --budget and --timeout, which this command starts.")
    for title, task in zip(titles, tasks, strict=True):
        say(f"{title}:")
        # Planned anew, since the last task may have left files for it.
        if status := plan_task(task, invocation).launch({}, frontend, detach=False):
            if task is not tasks[-1]:
                say("The tasks after it were not started.")
            return status
    return 0
