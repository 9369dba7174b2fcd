"""Commands that rent, keep and release machines."""

from __future__ import annotations

import argparse
import time
from functools import partial

from .. import wire
from ..client.api import Api
from ..display.printing import local_time, print_listing, say
from ..display.progress_bar import ProgressBar
from ..errors import JungleGridError
from ..submit.frontend import Frontend
from ..submit.job_options import add_job_options
from ..submit.parsing import UsageError, duration
from . import cluster
from .declaring import JSON, command, operand, option
from .machines import list_troubles
from .runners import describe_removal

_POLL_S = 0.25


@command(
    "up",
    "get a machine ready before any job needs it",
    partial(add_job_options, for_machine=True),
    option("--no-wait", "return while it boots"),
)
def up(arguments: argparse.Namespace, frontend: Frontend) -> None:
    api = frontend.client.api
    request = frontend.defaults.overridden_by(arguments).to_request()
    machine = api.warm_up(request)
    try:
        machine = wait_until_up(api, machine, is_patient=not arguments.no_wait)
    except KeyboardInterrupt:
        say(f"{machine['name']} is still coming up; `{frontend.program} down` stops it.")
        raise
    if "release_reason" in machine:
        raise JungleGridError(machine["release_reason"])
    print(f"{machine['name']} is {machine['state']}. {machine.get('device', '')}".strip())


@command(
    "extend",
    "keep a rented machine longer",
    operand("machine", "MACHINE"),
    operand("duration", "D", type=duration),
)
def extend(arguments: argparse.Namespace, frontend: Frontend) -> None:
    machine = frontend.client.api.extend(arguments.machine, arguments.duration)
    cost = f", and costs at most ${machine['worst_case_usd']:.2f} in all" * _is_billed(machine)
    print(f"{machine['name']} now lives until {local_time(machine['ends_at'])}{cost}.")


@command(
    "down",
    "stop a machine's jobs and release it",
    operand("machine", "MACHINE", nargs="?"),
    option("--all", "every rented machine, and the cluster"),
    option("--wait D", "for it to be gone; default: 3m", type=duration, default=180),
    option("--forget", "you have deleted it yourself; stop trying"),
    option("--no-save", "do not save its sessions first"),
)
def down(arguments: argparse.Namespace, frontend: Frontend) -> None:
    if arguments.all == bool(arguments.machine):
        raise UsageError(
            f"Name a machine, or give --all. `{frontend.program} machines` lists them."
        )
    api = frontend.client.api
    known = api.machines(search=arguments.all)
    rented = [m["id"] for m in known["machines"] if "price_per_hour_usd" in m]
    names = rented if arguments.all else [arguments.machine]
    listed = api.clusters() if arguments.all else []
    clusters = [api.take_cluster_down(c["id"], forget=arguments.forget) for c in listed]
    if arguments.all:
        say(*list_troubles(known))
    if not (names or clusters or known["orphans"] or known.get("strangers")):
        print("No machine is rented.")
    machines = [
        api.wind_down(name, forget=arguments.forget, save=not arguments.no_save) for name in names
    ]
    deadline, unconfirmed = time.monotonic() + arguments.wait, []
    losses: list[str] = []
    for asked in machines:
        machine, deadline = _follow_release(api, asked, deadline, arguments.wait)
        losses += machine.get("losses", ())
        for news in machine.get("saved", ()):
            print(news)
        if machine["provider"] == "amd_hackathon_runner" and machine["state"] == "released":
            print(describe_removal(machine))
        elif machine["state"] == "released":
            cost = f" It cost ${machine.get('cost_usd', 0):.2f}." * _is_billed(machine)
            print(f"{machine['name']} is gone.{cost}")
        else:
            risk = "may still be billing" if _is_billed(machine) else "is not confirmed gone"
            unconfirmed.append(f"{machine['name']} {risk}. {machine.get('status_message', '')}")
    unconfirmed += filter(None, [cluster.wait_until_gone(c, frontend, deadline) for c in clusters])
    if arguments.all and known["orphans"]:
        unconfirmed += [f"{orphan} may still be billing." for orphan in known["orphans"]]
    if unconfirmed:
        unconfirmed.append("The orchestrator keeps trying.")
    if losses or unconfirmed:
        raise JungleGridError(" ".join([*losses, *unconfirmed]))


@command(
    "reap", "delete expired Droplets and clusters", option("--dry-run", "only list them"), JSON
)
def reap(arguments: argparse.Namespace, frontend: Frontend) -> int:
    found = frontend.client.api.reap(dry_run=arguments.dry_run)
    print_listing(
        found,
        ("ID", "NAME", "EXPIRED", "OUTCOME", ""),
        lambda m: (
            m["id"],
            m["name"],
            local_time(m["expired_at"]),
            m["outcome"],
            m.get("problem", ""),
        ),
        "Nothing has expired.",
        as_json=arguments.json,
    )
    return int(any("problem" in machine for machine in found))


def wait_until_up(api: Api, machine: wire.Machine, *, is_patient: bool = True) -> wire.Machine:
    """Tell of a machine that was just ordered, and return it once it is ready or given up."""
    say(*machine["notices"])
    told = ""
    while is_patient and machine["state"] not in ("ready", "releasing", "released"):
        if machine.get("status_message", told) != told and (told := machine["status_message"]):
            say(told)
        time.sleep(_POLL_S)
        machine = api.machine(machine["id"])
    return machine


def wait_until_released(api: Api, machine: wire.Machine, patience_s: float) -> wire.Machine:
    return _follow_release(api, machine, time.monotonic() + patience_s, patience_s)[0]


def _follow_release(
    api: Api, machine: wire.Machine, deadline: float, patience_s: float
) -> tuple[wire.Machine, float]:
    """Return the machine, and the deadline, which starts again whenever results arrive."""
    with ProgressBar(f"Collecting results from {machine['name']}") as progress:
        while machine["state"] != "released" and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            before, machine = machine, api.machine(machine["id"])
            if (arriving := machine.get("arriving")) and arriving != before.get("arriving"):
                progress(arriving["done_bytes"], arriving["total_bytes"])
                deadline = time.monotonic() + patience_s
            news = machine.get("status_message")
            if news and news != before.get("status_message") and machine["state"] == "ready":
                say(news)
    return machine, deadline


def _is_billed(machine: wire.Machine) -> bool:
    return bool(machine.get("is_billed", True))
