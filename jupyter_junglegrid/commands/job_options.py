"""Where and how a job runs: the options of the cell magic, ``run``, ``use`` and ``up``."""

from __future__ import annotations

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..model.frameworks import FRAMEWORKS
from .parsing import Parser, dollars, duration

# Each option that is sent as it is, with its field in the request.
_FIELDS = {
    "target": "provider_target",
    "session": "session",
    "timeout": "timeout_seconds",
    "region": "region_preference",
    "size": "size",
    "spot": "spot",
    "image": "image",
    "mode": "execution_mode",
    "framework": "framework",
    "max_price": "max_price_per_hour",
    "budget": "budget_usd",
    "keepalive": "keepalive",
    "assume_rocm": "assume_rocm",
}
_NAMES = (*_FIELDS, "gpu", "fresh", "env", "dry_run")


def add_machine_options(parser: Parser) -> None:
    add = parser.add_argument_group("where").add_argument
    add(
        "-t",
        "--target",
        metavar="T",
        help="local, digitalocean, byo or a machine's name; a list falls back in order",
    )
    add("--gpu", metavar="MODEL[:N]|N", type=gpus, help="the AMD GPU's model, and how many")
    add("--region", metavar="R", help="rent only in this region")
    add("--size", metavar="SLUG", help="rent only this size")
    add("--spot", action="store_true", default=None, help="allow a machine that can be taken back")
    add = parser.add_argument_group("limits").add_argument
    add("--timeout", metavar="D", type=duration, help="stop the job after 90s, 10m, 1h30m...")
    add("--max-price", metavar="USD", type=dollars, help="the most that a machine may cost an hour")
    add(
        "--budget",
        metavar="USD",
        type=dollars,
        help="the most to spend, boot and idle time included",
    )


def add_job_options(parser: Parser) -> None:
    add_machine_options(parser)
    group = parser.add_argument_group("how")
    process = group.add_mutually_exclusive_group()
    process.add_argument(
        "--session", metavar="NAME", help="a named session, which outlives the kernel"
    )
    process.add_argument(
        "--fresh", action="store_true", default=None, help="a clean process, in no session"
    )
    add = group.add_argument
    add(
        "--env",
        metavar="K=V",
        action="append",
        type=_assignment,
        help="set an environment variable; repeatable",
    )
    add("--image", metavar="I", help="run in a container of this image")
    add("--mode", type=str.lower, choices=("vm_script", "container"))
    add("--framework", metavar="F", type=str.lower, choices=FRAMEWORKS, help=", ".join(FRAMEWORKS))
    add("--keepalive", action="store_true", default=None, help="keep a failed job's machine")
    add("--assume-rocm", action="store_true", default=None, help="run it whatever screening finds")
    add(
        "--dry-run",
        action="store_true",
        default=None,
        help="screen, route and price it; start nothing",
    )


@dataclass(frozen=True)
class JobOptions:
    """The options that were given, by their names in the parser."""

    given: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        def spell(name: str, value: Any) -> str:
            if name == "env":  # Only the names, since this ends up in the notebook's output.
                value = ",".join(value)
            elif name == "gpu":
                value = ":".join(map(str, filter(None, value)))
            elif name == "timeout":
                value = f"{value:g}s"
            return f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")

        return " ".join(spell(name, value) for name, value in self.given.items())

    def get(self, name: str) -> Any:
        return self.given.get(name)

    def overridden_by(self, arguments: argparse.Namespace) -> JobOptions:
        new = {
            name: value for name in _NAMES if (value := getattr(arguments, name, None)) is not None
        }
        old = dict(self.given)
        if "fresh" in new or "session" in new:
            old = {name: value for name, value in old.items() if name not in ("fresh", "session")}
        if "env" in new:
            new["env"] = old.get("env", {}) | dict(new["env"])
        return JobOptions(old | new)

    def to_request(self) -> dict[str, Any]:
        request = {_FIELDS[name]: value for name, value in self.given.items() if name in _FIELDS}
        if "env" in self.given:
            request["environment"] = self.given["env"]
        if "gpu" in self.given:
            request["gpu_type"], request["gpu_count"] = self.given["gpu"]
            request["gpu_vendor"] = "amd"
        if "region" in self.given:
            request["region_mode"] = "strict"
        if "image" in self.given:
            request.setdefault("execution_mode", "container")
        return request


def gpus(text: str) -> tuple[str | None, int | None]:
    match = re.fullmatch(
        r"([1-9][0-9]{0,2})|([^:]*[A-Za-z][^:]*)(?::([1-9][0-9]{0,2}))?", text.strip()
    )
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like MI300X, MI300X:8 or 8")
    count = match[1] or match[3]
    return match[2], int(count) if count else None


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=value")
    return name, value
