"""Commands that list and retry sweeps."""

from __future__ import annotations

import argparse

from .. import wire
from ..display.printing import local_time, print_json, print_listing
from ..display.sweep_table import print_trials
from ..submit.frontend import Frontend
from ..submit.job_options import JobOptions
from .declaring import JSON, command, operand


@command(
    "sweeps",
    "list sweeps, or show one's trials",
    operand("sweep", "SWEEP", "an id, a prefix or `last`", nargs="?"),
    JSON,
)
def list_sweeps(arguments: argparse.Namespace, frontend: Frontend) -> None:
    if arguments.sweep:
        info = frontend.client.sweep(arguments.sweep).info
        print_json(info) if arguments.json else print_trials(info)
        return
    print_listing(
        frontend.client.api.sweeps()["sweeps"],
        ("SWEEP", "TRIALS", "CREATED", "COST", "NAME"),
        _row,
        "There are no sweeps to list. Start one by adding --grid NAME=[...] to a job.",
        as_json=arguments.json,
    )


@command(
    "retry",
    "run a sweep's failed trials again",
    operand("sweep", "SWEEP", "an id, a prefix or `last`"),
    operand("trials", "TRIAL", "only these", nargs="*", type=int),
)
def retry(arguments: argparse.Namespace, frontend: Frontend) -> int:
    return frontend.attach(
        frontend.client.sweep(arguments.sweep).retry(*arguments.trials), JobOptions()
    )


def _row(sweep: wire.Sweep) -> tuple[str, ...]:
    created, cost = local_time(sweep["created_at"]), f"${sweep['cost_usd']:.2f}"
    return sweep["id"], sweep["status_message"], created, cost, sweep["name"][:50]
