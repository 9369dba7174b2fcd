"""Where and how a job runs: the options of the cell magic, ``run``, ``use`` and ``up``."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from typing import Any, NamedTuple, cast

from .. import wire
from ..model.limits import FRAMEWORKS
from .parsing import (
    Parser,
    assignment,
    dollars,
    duration,
    gpus,
    port,
    positive_number,
    project_path,
    read_spelling,
    secret_names,
    variable_name,
    variable_names,
)

_WHERE, _LIMITS, _HOW = "where", "limits", "how"
_CARGO = "what goes along; repeat any of these"
_VARIABLES = "a cell's variables"
_MANY = "without waiting, and many at once"


class Option(NamedTuple):
    """All that there is to one option, besides its name and its type."""

    group: str
    flags: list[str]
    # The request's field that takes the value as it is, if there is one.
    field: str | None
    # It makes sense for one cell only, and so cannot be a notebook's default.
    is_one_off: bool
    parsing: dict[str, Any]

    @property
    def is_list(self) -> bool:
        """A list adds to the notebook's default, where any other value replaces it."""
        return self.parsing.get("action") in ("append", "extend")


def _option(
    group: str, spelling: str, summary: str, field: str | None = None, **parsing: Any
) -> Any:
    flags, value = read_spelling(spelling)
    is_one_off = parsing.pop("is_one_off", False)
    parsing = {"help": summary, "default": None, **value, **parsing}
    option = Option(group, flags, field, is_one_off, parsing)
    return dataclasses.field(default=None, metadata={"option": option})


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class JobOptions:
    """The table of options, and the values that were given. None means not given."""

    target: str | None = _option(
        _WHERE,
        "-t --target T",
        "local, digitalocean, kubernetes, byo or a machine's name; a list falls back in order",
        "provider_target",
    )
    gpu: tuple[str | None, int | None] | None = _option(
        _WHERE, "--gpu MODEL[:N]|N", "the AMD GPU's model, and how many", type=gpus
    )
    region: str | None = _option(
        _WHERE, "--region R", "rent only in this region", "region_preference"
    )
    size: str | None = _option(_WHERE, "--size SLUG", "rent only this size", "size")
    spot: bool | None = _option(_WHERE, "--spot", "allow a machine that can be taken back", "spot")

    timeout: float | None = _option(
        _LIMITS,
        "--timeout D",
        "stop the job after 90s, 10m, 1h30m...",
        "timeout_seconds",
        type=duration,
    )
    max_price: float | None = _option(
        _LIMITS,
        "--max-price USD",
        "the most that a machine may cost an hour",
        "max_price_per_hour",
        type=dollars,
    )
    budget: float | None = _option(
        _LIMITS,
        "--budget USD",
        "the most to spend, boot and idle time included",
        "budget_usd",
        type=dollars,
    )

    session: str | None = _option(
        _HOW, "--session NAME", "a named session, which outlives the kernel", "session"
    )
    fresh: bool | None = _option(_HOW, "--fresh", "a clean process, in no session")
    nodes: int | None = _option(
        _HOW, "--nodes N", "run on this many, as ranks 0 to N-1", "nodes", type=positive_number
    )
    env: list[tuple[str, str]] | None = _option(
        _HOW,
        "--env K=V",
        "set an environment variable; repeatable",
        action="append",
        type=assignment,
    )
    ports: list[str] | None = _option(
        _HOW,
        "--port [LOCAL:]REMOTE",
        "reach this port of the machine from this computer; repeatable",
        "ports",
        action="append",
        type=port,
    )
    image: str | None = _option(_HOW, "--image I", "run in a container of this image", "image")
    mode: str | None = _option(
        _HOW,
        "--mode MODE",
        "vm_script or container",
        "execution_mode",
        type=str.lower,
        choices=("vm_script", "container"),
    )
    framework: str | None = _option(
        _HOW,
        "--framework F",
        ", ".join(FRAMEWORKS),
        "framework",
        type=str.lower,
        choices=FRAMEWORKS,
    )
    keepalive: bool | None = _option(
        _HOW, "--keepalive", "keep a failed job's machine", "keepalive"
    )
    recover: int | None = _option(
        _HOW,
        "--recover N",
        "start again, up to N times, if the machine is taken away",
        "recover",
        type=positive_number,
    )
    assume_rocm: bool | None = _option(
        _HOW, "--assume-rocm", "run it whatever screening finds", "assume_rocm"
    )
    dry_run: bool | None = _option(_HOW, "--dry-run", "screen, route and price it; start nothing")

    file: list[str] | None = _option(
        _CARGO,
        "-f --file PATH",
        "a file, a folder, a glob or s3://…; SRC:DEST for one outside the project",
        action="append",
    )
    output: list[str] | None = _option(
        _CARGO,
        "--output PATH",
        "bring this file, folder or glob back to the same place here",
        "output_paths",
        action="append",
        type=project_path,
    )
    pip: list[str] | None = _option(_CARGO, "--pip SPEC", "a package to install", action="append")
    requirement: list[str] | None = _option(
        _CARGO, "-r FILE", "a requirements file", action="append"
    )
    env_file: list[str] | None = _option(
        _CARGO, "--env-file F", "a file of NAME=value lines", action="append"
    )
    secret: list[str] | None = _option(
        _CARGO,
        "--secret NAME",
        "pass on this environment variable, and mask its value",
        action="extend",
        type=secret_names,
    )

    send: list[str] | None = _option(
        _VARIABLES,
        "-i a,b",
        "send these anyway",
        is_one_off=True,
        action="extend",
        type=variable_names,
    )
    fetch: list[str] | None = _option(
        _VARIABLES, "-o c,d", "fetch these", is_one_off=True, action="extend", type=variable_names
    )
    no_auto: bool | None = _option(_VARIABLES, "--no-auto", "move only what -i, -o and --file name")
    trust: bool | None = _option(
        _VARIABLES, "--trust", "take a borrowed machine's pickles", "trust"
    )

    background: str | None = _option(
        _MANY, "-b --background NAME", "NAME becomes the job", is_one_off=True, type=variable_name
    )
    grid: list[tuple[str, str]] | None = _option(
        _MANY,
        "--grid NAME=EXPR",
        "one trial for each combination of values; repeatable",
        is_one_off=True,
        action="append",
        type=assignment,
    )
    parallel: int | None = _option(
        _MANY, "--parallel N", "at most this many trials at once", type=positive_number
    )

    def __str__(self) -> str:
        def spell(name: str, value: Any) -> str:
            option = spell_option(name)
            if name == "env":  # Only the names, since this ends up in the notebook's output.
                return f"{option} {','.join(dict(value))}"
            if OPTIONS[name].is_list:
                return " ".join(f"{option} {item}" for item in value)
            if name == "gpu":
                value = ":".join(map(str, filter(None, value)))
            elif OPTIONS[name].parsing.get("type") is duration:
                value = f"{value:g}s"
            return option + ("" if value is True else f" {value}")

        return " ".join(spell(name, value) for name, value in self.given.items())

    @functools.cached_property
    def given(self) -> dict[str, Any]:
        return {name: value for name in OPTIONS if (value := getattr(self, name)) is not None}

    def overridden_by(self, arguments: argparse.Namespace | JobOptions) -> JobOptions:
        new = {k: v for k in OPTIONS if (v := getattr(arguments, k, None)) is not None}
        if not new:
            return self
        old = self.given
        if new.keys() & _PROCESS:
            old = {name: value for name, value in old.items() if name not in _PROCESS}
        for name in (name for name in new if OPTIONS[name].is_list and name != "grid"):
            items = [*old.get(name, ()), *new[name]]
            new[name] = list(dict(items).items() if name == "env" else dict.fromkeys(items))
        return JobOptions(**old | new)

    def to_request(self) -> wire.Request:
        fields = ((OPTIONS[name].field, value) for name, value in self.given.items())
        request = {field: value for field, value in fields if field}
        if self.env:
            request["environment"] = dict(self.env)
        if self.gpu:
            request |= {"gpu_type": self.gpu[0], "gpu_count": self.gpu[1], "gpu_vendor": "amd"}
        if self.region is not None:
            request["region_mode"] = "strict"
        if self.image is not None:
            request.setdefault("execution_mode", "container")
        return cast("wire.Request", request)


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(JobOptions)}
# Either of these rules the other out.
_PROCESS = ("session", "fresh")


def add_job_options(parser: Parser, *, for_machine: bool = False) -> None:
    """``for_machine`` leaves out all but those that choose a machine."""
    titles = (
        (_WHERE, _LIMITS) if for_machine else (_WHERE, _LIMITS, _HOW, _CARGO, _VARIABLES, _MANY)
    )
    for title in titles:
        group = parser.add_argument_group(title)
        process = group.add_mutually_exclusive_group() if title == _HOW else group
        for name, option in OPTIONS.items():
            if option.group == title:
                place = process if name in _PROCESS else group
                place.add_argument(*option.flags, dest=name, **option.parsing)


def spell_option(name: str) -> str:
    return OPTIONS[name].flags[-1]
