"""Commands about the orchestrator itself."""

from __future__ import annotations

import argparse
import sys

from ..client.launcher import running_address, wait_until_stopped
from ..display.printing import print_json, print_table
from ..errors import UnreachableError
from ..submit.frontend import Frontend
from ..submit.parsing import Subcommands


def add_commands(commands: Subcommands) -> None:
    parser = commands.add_parser(
        "serve", help="run the orchestrator in the foreground", action=serve
    )
    parser.add_argument("--ip", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="default: the last one used")

    parser = commands.add_parser(
        "status", help="show the orchestrator's pid, url and version", action=status
    )
    parser.add_argument("--json", action="store_true")

    commands.add_parser("stop", help="stop the orchestrator and the local runner", action=stop)


def serve(arguments: argparse.Namespace, frontend: Frontend) -> int:
    module = "jupyter_junglegrid.api"
    argv = [sys.executable, "-P", "-m", module, f"--ip={arguments.ip}", f"--port={arguments.port}"]
    return frontend.run_server(argv)


def status(arguments: argparse.Namespace, frontend: Frontend) -> int:
    try:
        facts = frontend.client.api.status(may_start=False)
    except UnreachableError as error:
        if error.code != "NOT_RUNNING":
            raise
        if arguments.json:
            print_json({"running": False})
        else:
            print("No orchestrator is running. One starts with the next job.")
        return 1
    if arguments.json:
        print_json({"running": True, **facts})
    else:
        header, *rows = [(name.replace("_", " "), str(value)) for name, value in facts.items()]
        print_table(header, rows)
    return 0


def stop(_: argparse.Namespace, frontend: Frontend) -> None:
    api = frontend.client.api
    home = api.home
    # A local runner may have outlived its orchestrator, and it takes one to stop it.
    if not (api.remote or running_address(home) or home.has_local_runner()):
        print("No orchestrator is running.")
        return
    pid = api.status()["pid"]
    api.shut_down()
    if not api.remote:
        wait_until_stopped(home, pid)
    print("Stopped the orchestrator and the local runner.")
