"""Commands that reach a machine beside its jobs: ``shell``, ``ls``, ``get`` and ``forward``."""

from __future__ import annotations

import argparse
import posixpath
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path

from .. import wire
from ..client.artifacts import save_workspace_file
from ..client.doors import Doors
from ..display.printing import print_json, print_listing, say
from ..errors import JungleGridError
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError, port
from ..text.units import format_bytes, format_count
from .declaring import JSON, command, one_of, operand, option
from .shell import run_shell

_PARALLEL_FETCHES = 8
_MAX_LISTED_FILES = 10

PLACE = (
    option("-t --target T", "default: the machine in use"),
    one_of(
        option("--session NAME", "this named session's workspace"),
        option("--job JOB", "this job's workspace"),
    ),
)


def doors_of(arguments: argparse.Namespace, frontend: Frontend) -> Doors:
    named: wire.Wish = {
        "target": arguments.target or "",
        "session": arguments.session or "",
        "job": arguments.job or "",
    }
    return Doors(frontend.client.api, frontend.wish | (named if any(named.values()) else {}))


@command(
    "shell",
    "open a terminal on the machine, or run one command there",
    *PLACE,
    operand("words", "-- COMMAND", nargs=argparse.REMAINDER),
)
def shell(arguments: argparse.Namespace, frontend: Frontend) -> int:
    words: list[str] = arguments.words
    argv = words[1:] if words[:1] == ["--"] else words
    if frontend.saves_output and not argv:
        raise UsageError(
            "A cell is no terminal. Open one from the machine's card in the side panel, run "
            "`junglegrid shell` in a terminal, or give a command: `%junglegrid shell -- rocm-smi`."
        )
    code = run_shell(doors_of(arguments, frontend), argv, has_input=not frontend.saves_output)
    if code and frontend.saves_output:
        raise JungleGridError(f"The command exited with code {code}.")
    return code


@command(
    "ls",
    "list the files of a workspace",
    *PLACE,
    operand("path", "PATH", nargs="?", default=""),
    JSON,
)
def list_files(arguments: argparse.Namespace, frontend: Frontend) -> None:
    path = _tidy(arguments.path)
    listing = doors_of(arguments, frontend).files(path)
    print_listing(
        listing["files"],
        ("PATH", "SIZE", "CHANGED"),
        lambda entry: (
            entry["path"] + "/" * entry["is_folder"],
            "" if entry["is_folder"] else format_bytes(entry["size_bytes"]),
            f"{datetime.fromtimestamp(min(max(entry['modified'], 1e5), 1e10)):%b %d %H:%M}",
        ),
        f"{path or 'The workspace'} on {listing['machine']} is empty.",
        as_json=arguments.json,
    )


@command(
    "get",
    "fetch files and folders of a workspace, to the same paths here",
    *PLACE,
    operand("paths", "PATH", nargs="+"),
)
def get(arguments: argparse.Namespace, frontend: Frontend) -> None:
    doors, root = doors_of(arguments, frontend), Path(frontend.root)
    sizes: dict[str, int] = {}
    for path in map(_tidy, arguments.paths):
        listing = doors.files(path, is_deep=True)
        if "job_id" in listing:  # Or a newer job could move us to another workspace halfway.
            doors = Doors(doors.api, {"job": listing["job_id"]})
        for entry in listing["files"]:
            # A runner must not get to write a file that was not asked for.
            if path and not f"{entry['path']}/".startswith(f"{path}/"):
                continue
            if not entry["is_folder"]:
                sizes[entry["path"]] = entry["size_bytes"]
            elif entry["is_link"]:
                say(f"{entry['path']} is a link to a folder. To fetch that too, name it.")

    def fetch(path: str) -> str | None:
        try:
            _, kept_copy = save_workspace_file(doors.api, path, root, partial(doors.copy, path))
        except JungleGridError as error:
            return error.message
        if kept_copy:
            kept.append(f"Your own {path} differed, so it is kept as {kept_copy.name}.")
        return None

    kept: list[str] = []
    pool = ThreadPoolExecutor(_PARALLEL_FETCHES)
    try:
        problems = dict(zip(sizes, pool.map(fetch, sizes), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    say(*kept, *filter(None, problems.values()))
    saved = [path for path in sizes if not problems[path]]
    if 0 < len(saved) <= _MAX_LISTED_FILES:
        for path in saved:
            frontend.report(f"Saved {path} ({format_bytes(sizes[path])})")
    else:
        total = format_bytes(sum(sizes[path] for path in saved))
        frontend.report(f"Saved {format_count(len(saved), 'file')} ({total})")
    if failed := len(sizes) - len(saved):
        raise JungleGridError(f"{format_count(failed, 'file')} could not be fetched.")


@command(
    "forward",
    "reach the machine's port from this computer; alone, list those",
    *PLACE,
    operand("ports", "[LOCAL:]REMOTE", nargs="*", type=port),
    option("--stop", "stop forwarding these"),
    JSON,
)
def forward(arguments: argparse.Namespace, frontend: Frontend) -> None:
    doors = doors_of(arguments, frontend)
    if arguments.stop:
        if not arguments.ports:
            raise UsageError(f"Name the port to stop: `{frontend.program} forward --stop 8000`.")
        for text in arguments.ports:
            doors.stop_forwarding(int(text.rpartition(":")[2]))
            print(f"Stopped forwarding {text}.")
        return
    forwards: list[wire.Forward] = [*map(doors.forward, arguments.ports)] or doors.forwards()
    if arguments.json:
        print_json(forwards)
    elif forwards:
        for each in forwards:
            print(each["message"])
        tunnels = " ".join(f"-L {f['local_port']}:127.0.0.1:{f['local_port']}" for f in forwards)
        host = "THE-ORCHESTRATOR'S-COMPUTER" if doors.api.remote else "THIS-COMPUTER"
        print(f"For a browser on another computer, first run there: ssh -N {tunnels} {host}")
    else:
        print(f"No port is forwarded. Add one with `{frontend.program} forward 8000`.")


def _tidy(path: str) -> str:
    tidied = posixpath.normpath(Path(path).as_posix())
    return "" if tidied == "." else tidied
