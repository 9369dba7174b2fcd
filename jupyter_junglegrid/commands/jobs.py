"""Commands that start, list, watch and cancel jobs."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import get_args

from .. import wire
from ..client.artifact_sync import ArtifactSync
from ..client.job import Job
from ..client.sweep import Sweep
from ..display.printing import local_time, print_json, print_listing, print_table, say, write
from ..display.results import deliver_artifacts
from ..errors import JungleGridError
from ..submit.frontend import Frontend
from ..submit.grid import read_grid
from ..submit.job_options import OPTIONS, JobOptions, add_job_options, spell_option
from ..submit.parsing import UsageError, positive_number, variable_name
from ..submit.source import read_script
from ..submit.submission import build_request
from ..text.units import format_bytes, format_duration
from .declaring import JSON, command, one_of, operand, option
from .launch import launch

_STATUSES = (*get_args(wire.Status), "pending", "provisioning", "starting", "canceled", "rejected")
_RECENT_JOBS = 1000

_JOB = operand("job", "JOB", "an id, a unique prefix of one, or `last`")
_SAVE_AS = option(
    "--save-as FILE", "a notebook's executed copy; default: NAME.executed.ipynb", type=Path
)


@command(
    "run",
    "run a script, a notebook, a task, a pod or a command",
    add_job_options,
    _SAVE_AS,
    option("--detach", "print the job's id, and return"),
    operand("words", "FILE.py | FILE.ipynb | FILE.yaml | -- COMMAND", nargs=argparse.REMAINDER),
)
def run(arguments: argparse.Namespace, frontend: Frontend) -> int:
    words: list[str] = arguments.words
    suffix = Path(words[0]).suffix.lower() if words else ""
    if takes_no_arguments := suffix in (".ipynb", ".yaml", ".yml"):
        arguments.parser.parse_args([*words[1:], words[0]], arguments)
        if arguments.words != words[:1]:
            raise UsageError(f"{words[0]} takes no arguments. Pass values with --env NAME=VALUE.")
    if arguments.save_as and suffix != ".ipynb":
        raise UsageError("--save-as is for a notebook. Leave it out here.")
    if arguments.save_as and arguments.detach:
        raise UsageError("With --detach, `attach` writes the copy. Give --save-as to that.")
    options = frontend.defaults.overridden_by(arguments)
    for name in options.given.keys() & {"send", "fetch", "background"}:
        raise UsageError(f"{spell_option(name)} is for %%junglegrid cells. Leave it out here.")
    if takes_no_arguments:
        return _run_document(Path(words[0]), arguments, frontend)
    grid = read_grid(options, {})
    if words[:1] == ["--"] and words[1:]:
        request = build_request(options, frontend, command=words[1:])
    elif words and words[0].lower().endswith(".py"):
        path = Path(words[0])
        script, folder = read_script(path), path.absolute().parent
        request = build_request(options, frontend, script=script, script_folder=folder)
        request["args"] = words[1:]
        for word in {"--target", "--dry-run", "--budget", "--max-price", "--detach"}.intersection(
            words
        ):
            say(f"{word} comes after the file, so it goes to the script. Ours go before it.")
    else:
        raise UsageError(
            "Give a Python file, a notebook, a task's or a pod's YAML, or a command after `--`: "
            f"`{frontend.program} run -- rocm-smi`."
        )
    return launch(request, grid, options, frontend, detach=arguments.detach)


def _run_document(path: Path, arguments: argparse.Namespace, frontend: Frontend) -> int:
    # Imported late, to keep %load_ext quick.
    if path.suffix.lower() == ".ipynb":
        from .notebook_file import NotebookFile  # noqa: PLC0415

        return NotebookFile(path, arguments.save_as).run(arguments, frontend)
    from .yaml_jobs.running import run_yaml  # noqa: PLC0415

    return run_yaml(path, arguments, frontend)


@command(
    "use",
    "set the defaults for this notebook's cells",
    add_job_options,
    option(
        "--all",
        "run every cell there, as if it had %%%%junglegrid; %%%%local keeps one here",
        action=argparse.BooleanOptionalAction,
    ),
    option("--add", "keep the defaults that are not named"),
)
def use(arguments: argparse.Namespace, frontend: Frontend) -> None:
    # `use --all` by itself says which cells go, and leaves how they go alone.
    adds = arguments.add or (
        arguments.all is not None and not JobOptions().overridden_by(arguments).given
    )
    options = (frontend.defaults if adds else JobOptions()).overridden_by(arguments)
    for name in (name for name in options.given if OPTIONS[name].is_one_off):
        raise UsageError(f"{spell_option(name)} is for one cell. Put it on that cell's line.")
    frontend.set_defaults(options, every_cell=arguments.all)
    if arguments.all is not None:
        print(
            "Every cell runs as a job, except with %%local."
            if arguments.all
            else "Only %%junglegrid cells run as jobs."
        )
    print(f"%%junglegrid cells now default to: {str(options) or 'no options'}")


@command(
    "jobs",
    "list jobs, newest first",
    option("--limit N", type=positive_number, default=20),
    option("--status S", "such as running", type=str.lower, choices=_STATUSES),
    JSON,
)
def list_jobs(arguments: argparse.Namespace, frontend: Frontend) -> None:
    jobs = [
        job.info for job in frontend.client.jobs(limit=arguments.limit, status=arguments.status)
    ]
    print_listing(
        jobs,
        ("JOB", "STATUS", "MACHINE", "CREATED", "RAN", "COST", "NAME"),
        _row,
        "There are no jobs to list. Start one with a %%junglegrid cell or `junglegrid run`.",
        as_json=arguments.json,
    )


@command(
    "logs",
    "print a job's whole output",
    _JOB,
    one_of(
        option("-f --follow", "go on until the job ends"),
        option("--tail N", "only the last N lines", type=positive_number),
    ),
)
def logs(arguments: argparse.Namespace, frontend: Frontend) -> None:
    job = _find_job(arguments.job, frontend)
    if not arguments.tail:
        frontend.print_log(job, follow=arguments.follow)
        return
    lines = frontend.client.api.last_lines(job.id, arguments.tail)["items"]
    write("stdout", "".join(line["message"] + "\n" for line in lines))


@command(
    "attach",
    "show a job or a sweep as if it had been started here",
    _JOB,
    option("-b --background NAME", type=variable_name),
    option("--trust", "take a borrowed machine's pickles"),
    option("--notebook FILE", "write its executed copy", type=Path),
    _SAVE_AS,
)
def attach(arguments: argparse.Namespace, frontend: Frontend) -> int:
    options = JobOptions().overridden_by(arguments)
    handle = _find(arguments.job, frontend)
    if arguments.notebook:
        from .notebook_file import NotebookFile  # noqa: PLC0415 - keeps %load_ext quick

        return NotebookFile(arguments.notebook, arguments.save_as).attach(handle, frontend)
    return frontend.attach(handle, options)


@command(
    "cancel",
    "interrupt a job, and kill it if it does not obey",
    _JOB,
    option("--force", "kill it at once"),
)
def cancel(arguments: argparse.Namespace, frontend: Frontend) -> None:
    job = _find(arguments.job, frontend)
    was_cancelled = job.cancel(force=arguments.force)
    print(f"Cancelling {job.id}." if was_cancelled else f"{job.id} had already ended.")


@command(
    "artifacts",
    "save a job's artifacts",
    _JOB,
    option("--to FOLDER", "default: artifacts", type=Path),
    option("--list", "list them, and save nothing"),
    option("--json", "the same, as JSON"),
)
def artifacts(arguments: argparse.Namespace, frontend: Frontend) -> None:
    job = _find_job(arguments.job, frontend)
    found = job.artifacts()
    if arguments.json:
        print_json([artifact.info for artifact in found])
    elif not found:
        print(f"{job.id} has no artifacts. They are the files that a job writes under artifacts/.")
    elif arguments.list:
        rows = [(artifact.filename, format_bytes(artifact.size_bytes)) for artifact in found]
        print_table(("FILE", "SIZE"), rows)
    else:
        folder, project = arguments.to or frontend.folder / "artifacts", arguments.to or Path.cwd()
        sync = ArtifactSync(frontend.client.api, folder, project)
        if not deliver_artifacts(job, sync, frontend.program, frontend.report):
            raise JungleGridError("Not every artifact was saved.")


def _find(reference: str, frontend: Frontend) -> Job | Sweep:
    """For `last`, a trial stands for its sweep, which is what was started."""
    client = frontend.client
    if reference.startswith("sweep_"):
        return client.sweep(reference)
    job = _find_job(reference, frontend)
    is_trial = reference == "last" and "sweep_id" in job.info
    return client.sweep(job.info["sweep_id"]) if is_trial else job


def _find_job(reference: str, frontend: Frontend) -> Job:
    """In a notebook, `last` is its own last job, and another's only with a word."""
    client, notebook = frontend.client, frontend.wish.get("notebook")
    newest = client.job(reference)
    if reference != "last" or notebook in (None, newest.info.get("notebook", "")):
        return newest
    recent = client.jobs(limit=_RECENT_JOBS)
    if own := next((job for job in recent if job.info.get("notebook") == notebook), None):
        return own
    owner = newest.info.get("notebook") or "no notebook"
    say(f"This notebook has no recent job, so this is {newest.id}, which came from {owner}.")
    return newest


def _row(job: wire.Job) -> tuple[str, ...]:
    created, cost = local_time(job["created_at"]), f"${job['actual_cost_usd']:.2f}"
    ran = format_duration(job["run_seconds"]) if "run_seconds" in job else ""
    return job["id"], job["status"], job["machine"], created, ran, cost, job["name"][:50]
