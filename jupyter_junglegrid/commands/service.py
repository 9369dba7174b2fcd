"""Commands about the orchestrator itself."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

from ..client.launcher import running_address, wait_until_stopped
from ..model.errors import UnreachableError
from .console import Console, print_json, print_table
from .parsing import Subcommands, UsageError


def add_commands(commands: Subcommands) -> None:
    parser = commands.add_parser("serve", help="run the orchestrator in the foreground")
    parser.add_argument("--ip", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="default: the last one used")
    parser.set_defaults(action=serve)

    parser = commands.add_parser("status", help="show the orchestrator's pid, url and version")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(action=status)

    parser = commands.add_parser("stop", help="stop the orchestrator and the local runner")
    parser.set_defaults(action=stop)


def serve(arguments: argparse.Namespace, console: Console) -> int:
    if console.is_notebook:
        raise UsageError("`serve` is for a terminal. A notebook starts the orchestrator by itself.")
    module = "jupyter_junglegrid.api"
    argv = [sys.executable, "-P", "-m", module, f"--ip={arguments.ip}", f"--port={arguments.port}"]
    if os.name == "posix":
        os.execv(argv[0], argv)  # noqa: S606 - so that systemd's signals reach the orchestrator
    return subprocess.call(argv)


def status(arguments: argparse.Namespace, console: Console) -> int:
    try:
        facts = console.client.transport.request("GET", "status", may_start=False)
    except UnreachableError as error:
        if error.code != "NOT_RUNNING":
            raise
        if arguments.json:
            print_json({"running": False})
        else:
            print("No orchestrator is running. One starts with the next job.")
        return int(not console.is_notebook)
    if arguments.json:
        print_json({"running": True, **facts})
    else:
        header, *rows = [(name.replace("_", " "), str(value)) for name, value in facts.items()]
        print_table(header, rows)
    return 0


def stop(_: argparse.Namespace, console: Console) -> None:
    transport = console.client.transport
    home = transport.home
    # A local runner may have outlived its orchestrator, and it takes one to stop it.
    if not (transport.remote or running_address(home) or home.has_local_runner()):
        print("No orchestrator is running.")
        return
    pid = transport.request("GET", "status")["pid"]
    transport.request("POST", "shutdown", may_start=False)
    if not transport.remote:
        wait_until_stopped(home, pid)
    print("Stopped the orchestrator and the local runner.")
