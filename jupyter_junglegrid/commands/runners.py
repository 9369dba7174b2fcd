"""Commands that add, invite, list and remove borrowed machines."""

from __future__ import annotations

import argparse
import os
import sys
import time

from .. import wire
from ..display.printing import agrees, local_time, print_json, say
from ..errors import ConflictError, JungleGridError
from ..settings.values import is_loopback
from ..submit.frontend import Frontend
from ..submit.parsing import Subcommands, UsageError, duration
from .machines import list_machines

_POLL_S = 0.05


def add_commands(commands: Subcommands) -> None:
    runner = commands.add_parser("runner", help="add, list and remove borrowed machines")
    runner_commands = runner.add_subparsers(metavar="add|invite|list|remove", required=True)

    parser = runner_commands.add_parser(
        "add", help="use a Jupyter server or an SSH host", action=add
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "url",
        metavar="URL",
        nargs="*",
        help="a Jupyter server's address, or ssh://user@host:port; asked for if left out",
    )
    parser.add_argument("--token", help="the server's token; asked for if it is needed")
    parser.add_argument("--python", metavar="PATH", help="default: the kernel's, or python3")
    parser.add_argument("--folder", metavar="PATH", help="default: ~/.junglegrid-runner")
    parser.add_argument("--json", action="store_true")

    parser = runner_commands.add_parser(
        "invite", help="print what makes a machine call home", action=invite
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--url", help="the address at which it reaches the orchestrator")
    parser.add_argument("--expires", metavar="D", type=duration, default=1800, help="default: 30m")
    parser.add_argument("--json", action="store_true")

    parser = runner_commands.add_parser(
        "list", help="list borrowed and invited machines", action=list_machines
    )
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(only_runners=True)

    parser = runner_commands.add_parser(
        "remove", help="stop our runner and delete its files", action=remove
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--force", action="store_true", help="even with jobs, or files only there")


def add(arguments: argparse.Namespace, frontend: Frontend) -> None:
    from ..model.access import CLIENT_VARIABLE  # noqa: PLC0415 - keeps %load_ext quick

    api, typed = frontend.client.api, " ".join(arguments.url)
    if any(sign in arguments.name for sign in "/?@"):
        raise UsageError(f"Give a name first: `{frontend.program} runner add gpu URL`.")
    request = {
        "name": arguments.name,
        "url": typed or frontend.ask_secret("Its address: "),
        **{name: getattr(arguments, name) for name in ("token", "python", "folder")},
    }
    if not api.remote:  # Paths on this computer mean nothing on another.
        request["environment"] = {
            k: v for k, v in os.environ.items() if CLIENT_VARIABLE.fullmatch(k)
        }
    try:
        machine = api.add_runner(**request)
    except JungleGridError as error:
        if error.code != "TOKEN_NEEDED" or not (token := frontend.ask_secret("Its token: ")):
            raise
        machine = api.add_runner(**request | {"token": token})
    for notice in machine["notices"]:
        say(notice)
    if frontend.saves_output and (arguments.token or "token=" in typed):
        say("A token typed in a cell is saved with it. Leave the URL out to be asked for it.")
    if arguments.json:
        print_json(machine)
        return
    print(f"{machine['name']} is {machine['state']}. {machine.get('device', '')}".strip())
    print(f"Start a cell with: %%junglegrid --target {machine['name']}")


def invite(arguments: argparse.Namespace, frontend: Frontend) -> None:
    request = {"name": arguments.name, "url": arguments.url, "lifetime_seconds": arguments.expires}
    answer = frontend.client.api.invite(**request)
    if arguments.json:
        print_json(answer)
    else:
        expiry = local_time(answer["expires_at"])
        print(
            f"Run one of these on the machine. It works once, until {expiry}.\n\n"
            f"In a notebook cell:\n\n{answer['python']}\n\n"
            f"Or in a shell:\n\n{answer['shell']}\n\n"
            f"Then start a cell here with: %%junglegrid --target {answer['name']}",
            flush=True,
        )
    if is_loopback(answer["url"]):
        say(
            f"The invite calls {answer['url']}, which another machine reaches only through a "
            "tunnel. Give an address that it can reach with --url or ORCH_BASE_URL. If you have "
            f"none, use `{frontend.program} runner add {answer['name']} URL` with its Jupyter's "
            "address or ssh://user@host, or install jupyter_junglegrid there and work on it."
        )


def remove(arguments: argparse.Namespace, frontend: Frontend) -> None:
    api = frontend.client.api
    machine = api.machine(arguments.name)
    if machine["provider"] != "amd_hackathon_runner":
        raise ConflictError(f"{arguments.name} is no joined runner. Use `{frontend.program} down`.")
    try:
        api.remove_machine(arguments.name, force=arguments.force)
    except ConflictError as error:
        if error.code != "IN_USE" or not (sys.stdin and sys.stdin.isatty()):
            raise
        say(error.message)
        if not agrees(f"Remove {machine['name']} all the same, and lose that?"):
            raise JungleGridError("Nothing was removed.") from None
        api.remove_machine(arguments.name, force=True)
    while "url" in machine and machine["state"] != "released":
        time.sleep(_POLL_S)
        machine = api.machine(machine["id"])
    print(describe_removal(machine))


def describe_removal(machine: wire.Machine) -> str:
    removed = f"Removed {machine['name']}."
    if "url" not in machine:
        return f"{removed} Its runner stops and deletes its files when it next calls."
    if "problem" not in machine:
        return f"{removed} Our runner there is stopped, and its files are deleted."
    return (
        f"{removed} {machine['problem']['message']} If the machine still exists, delete "
        f"{machine['folder']} there, which also stops our runner."
    )
