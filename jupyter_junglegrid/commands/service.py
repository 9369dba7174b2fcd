"""Commands about the orchestrator itself."""

from __future__ import annotations

import argparse
import sys

from ..client.launcher import running_address, wait_until_stopped
from ..display.printing import print_json, print_table
from ..errors import UnreachableError
from ..submit.frontend import Frontend
from .declaring import JSON, command, option


@command(
    "serve",
    "run the orchestrator in the foreground",
    option("--ip IP", "default: 127.0.0.1", default="127.0.0.1"),
    option("--port PORT", "default: the last one used", type=int, default=0),
)
def serve(arguments: argparse.Namespace, frontend: Frontend) -> int:
    module = "jupyter_junglegrid.api"
    argv = [sys.executable, "-P", "-m", module, f"--ip={arguments.ip}", f"--port={arguments.port}"]
    return frontend.run_server(argv)


@command("status", "show the orchestrator's pid, url and version", JSON)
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


@command("stop", "stop the orchestrator and the local runner")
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
