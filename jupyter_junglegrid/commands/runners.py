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
from ..submit.parsing import UsageError, duration
from .declaring import JSON, Command, command, operand, option
from .machines import print_machines

_POLL_S = 0.05

GROUP = Command("runner", "add, list and remove borrowed machines")


@command(
    "runner add",
    "use a Jupyter server or an SSH host",
    operand("name", "NAME"),
    operand(
        "url",
        "URL",
        "a Jupyter server's address, or ssh://user@host:port; asked for if left out",
        nargs="*",
    ),
    option("--token TOKEN", "the server's token; asked for if it is needed"),
    option("--python PATH", "default: the kernel's, or python3"),
    option("--folder PATH", "default: ~/.junglegrid-runner"),
    JSON,
)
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
    say(*machine["notices"])
    if frontend.saves_output and (arguments.token or "token=" in typed):
        say("A token typed in a cell is saved with it. Leave the URL out to be asked for it.")
    if arguments.json:
        print_json(machine)
        return
    print(f"{machine['name']} is {machine['state']}. {machine.get('device', '')}".strip())
    print(f"Start a cell with: %%junglegrid --target {machine['name']}")


@command(
    "runner invite",
    "print what makes a machine call home",
    operand("name", "NAME"),
    option("--url URL", "the address at which it reaches the orchestrator"),
    option("--expires D", "default: 30m", type=duration, default=1800),
    JSON,
)
def invite(arguments: argparse.Namespace, frontend: Frontend) -> None:
    answer = frontend.client.api.invite(
        name=arguments.name, url=arguments.url, lifetime_seconds=arguments.expires
    )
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


@command("runner list", "list borrowed and invited machines", JSON)
def list_runners(arguments: argparse.Namespace, frontend: Frontend) -> None:
    answer = frontend.client.api.machines(search=False)
    runners = [m for m in answer["machines"] if m["provider"] == "amd_hackathon_runner"]
    print_machines(answer | {"machines": runners, "clusters": []}, frontend, as_json=arguments.json)


@command(
    "runner remove",
    "stop our runner and delete its files",
    operand("name", "NAME"),
    option("--force", "even with jobs, or files only there"),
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
