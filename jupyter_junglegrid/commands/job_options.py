"""Where and how a job runs: the options of the cell magic, ``run``, ``use`` and ``up``."""

from __future__ import annotations

import argparse
import keyword
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..model.frameworks import FRAMEWORKS
from .parsing import Parser, dollars, duration, positive_number

# Each option that is sent as it is, with its field in the request.
_FIELDS = {
    "target": "provider_target",
    "session": "session",
    "timeout": "timeout_seconds",
    "region": "region_preference",
    "size": "size",
    "nodes": "nodes",
    "spot": "spot",
    "image": "image",
    "mode": "execution_mode",
    "framework": "framework",
    "max_price": "max_price_per_hour",
    "budget": "budget_usd",
    "keepalive": "keepalive",
    "assume_rocm": "assume_rocm",
}
# Those that add to the notebook's defaults, where the others replace them.
_LISTS = ("file", "pip", "requirement", "env_file", "secret", "send", "fetch")
# Those that make sense for one cell only.
ONE_OFF = ("background", "grid", "send", "fetch")
_SWITCHES = ("fresh", "dry_run", "no_auto", "trust")
_NAMES = (*_FIELDS, *_LISTS, *_SWITCHES, "gpu", "env", "background", "grid", "parallel")
_SPELLINGS = {"send": "-i", "fetch": "-o", "requirement": "-r"}


def add_machine_options(parser: Parser) -> None:
    add = parser.add_argument_group("where").add_argument
    add(
        "-t",
        "--target",
        metavar="T",
        help="local, digitalocean, kubernetes, byo or a machine's name; a list falls back in order",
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
    add("--nodes", metavar="N", type=positive_number, help="run on this many, as ranks 0 to N-1")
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

    _add_cargo_options(parser)


def _add_cargo_options(parser: Parser) -> None:
    add = parser.add_argument_group("what goes along; repeat any of these").add_argument
    add("-f", "--file", metavar="PATH", action="append", help="a file, a folder or a glob")
    add("--pip", metavar="SPEC", action="append", help="a package to install")
    add("-r", dest="requirement", metavar="FILE", action="append", help="a requirements file")
    add("--env-file", metavar="F", action="append", help="a file of NAME=value lines")
    add(
        "--secret",
        metavar="NAME",
        action="extend",
        type=_secret_names,
        help="pass on this environment variable, and mask its value",
    )
    add = parser.add_argument_group("a cell's variables").add_argument
    add("-i", dest="send", metavar="a,b", action="extend", type=_names, help="send these anyway")
    add("-o", dest="fetch", metavar="c,d", action="extend", type=_names, help="fetch these")
    add("--no-auto", action="store_true", default=None, help="send none but those of -i")
    add("--trust", action="store_true", default=None, help="take a borrowed machine's pickles")
    add = parser.add_argument_group("without waiting, and many at once").add_argument
    add("-b", "--background", metavar="NAME", type=variable_name, help="NAME becomes the job")
    add(
        "--grid",
        metavar="NAME=EXPR",
        action="append",
        type=_assignment,
        help="one trial for each combination of values; repeatable",
    )
    add("--parallel", metavar="N", type=positive_number, help="at most this many trials at once")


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
            option = spell_option(name)
            if name in _LISTS:
                return " ".join(f"{option} {item}" for item in value)
            return option + ("" if value is True else f" {value}")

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
        for name in new.keys() & _LISTS:
            new[name] = list(dict.fromkeys([*old.get(name, ()), *new[name]]))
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


def spell_option(name: str) -> str:
    return _SPELLINGS.get(name, f"--{name.replace('_', '-')}")


def variable_name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text) or len(text) > 200:
        raise argparse.ArgumentTypeError(f"{text[:200]!r} is not a variable's name")
    return unicodedata.normalize("NFKC", text)  # As Python reads a name.


def _names(text: str) -> list[str]:
    return [variable_name(name.strip()) for name in text.split(",") if name.strip()]


def _secret_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in names):
        # Not quoted, since it may be the secret itself.
        raise argparse.ArgumentTypeError("give an environment variable's name, not its value")
    return names


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=value")
    return name, value
