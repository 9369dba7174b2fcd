"""Reads the tasks of a SkyPilot file."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import InvalidRequestError, blaming
from . import resources
from .documents import Fields, fields_at, match_at, sort_out, text_at
from .mounts import Mount, read_mounts
from .resources import Resources

# Linux allows one argument 128 KiB, and quoting adds to it.
MAX_SCRIPT_CHARS = 64_000

_FIELDS = (
    *("name", "resources", "num_nodes", "workdir", "envs", "secrets", "setup", "run"),
    *("file_mounts", "service", *(f"resources.{name}" for name in resources.FIELDS)),
)
# The task does the same work without these, so they get a warning. All others are refused.
_IGNORED = (
    *("config", "event_callback", "inputs", "outputs"),
    *(f"resources.{name}" for name in resources.IGNORED),
)
_INSTEAD = {
    "volumes": "use `file_mounts`",
    "pool": "keep a machine warm with `junglegrid up`",
    "resources.max_hourly_cost": "use --max-price",
}
# As SkyPilot finds them.
_VARIABLE = re.compile(r"\$\{?\b([A-Za-z_]\w*)\b\}?", re.ASCII)


class Variables(NamedTuple):
    """A job's variables, and the names of those that each trial of a sweep has its own of."""

    environment: dict[str, str]
    secrets: dict[str, str]
    swept: Collection[str] = ()


class Repository(NamedTuple):
    """A ``workdir`` that the machine clones."""

    url: str
    ref: str


@dataclass
class Task:
    """The fields of a task that we act on."""

    name: str
    setup: str
    run: str
    workdir: str | Repository
    mounts: list[Mount]
    variables: Variables
    nodes: int
    choices: list[Resources]
    is_ordered: bool
    is_service: bool
    service_ports: tuple[int, ...]
    ignored: list[str]

    @property
    def commands(self) -> str:
        """``setup`` and ``run`` without their comments, to look for what they use."""
        return re.sub(r"(?m)(^|\s)#.*", "", f"{self.setup}\n{self.run}")


def read_tasks(documents: list[Fields], path: Path, given: Variables) -> list[Task]:
    """Return the tasks in the order in which they run. ``given`` beats their own variables."""
    header = documents[0] if documents[1:] and "name" in documents[0] else {}
    with blaming(path):
        if text_at(header, "execution") not in ("", "serial"):
            raise InvalidRequestError(
                "It is a group of tasks that run side by side, which is not supported. "
                "Give each a file of its own."
            )
        is_header = bool(header) and header.keys() <= {"name", "execution"}
        name = (is_header and text_at(header, "name")) or path.name
    tasks, documents = [], documents[is_header:] or [{}]
    for number, fields in enumerate(documents, start=1):
        with blaming(f"{path}, task {number}" if documents[1:] else path):
            tasks.append(_read_task(fields, name, given))
    return tasks


def _read_task(fields: Fields, default_name: str, given: Variables) -> Task:
    spelled_out = resources.spell_out(fields_at(fields, "resources"))
    inner = {f"resources.{k}": v for choice in spelled_out for k, v in choice.items() if v}
    ignored = sort_out(fields | inner, _FIELDS, _IGNORED, _INSTEAD)
    setup, run = text_at(fields, "setup"), text_at(fields, "run")
    if not (setup or run):
        raise InvalidRequestError("It has no `run`. Add one, as in `run: rocm-smi`.")
    if len(setup) + len(run) > MAX_SCRIPT_CHARS:
        raise InvalidRequestError(
            f"`setup` and `run` are over the limit of {MAX_SCRIPT_CHARS:,} characters. "
            "Move them to a script in `workdir`."
        )
    variables = _settle_variables(fields, given)
    filled = {name: _fill_in(fields.get(name), variables) for name in ("workdir", "file_mounts")}
    service = {"ports": _fill_in(fields_at(fields, "service").get("ports"), variables)}
    name = (text_at(fields, "name") or default_name)[:200]
    mounts = read_mounts(fields_at(filled, "file_mounts"), name)
    if "AWS_ENDPOINT_URL" not in variables.environment | variables.secrets:
        for mount in (mount for mount in mounts if mount.needs_endpoint):
            raise InvalidRequestError(
                f"The bucket for {mount.place} needs the address of its service's S3 API. "
                "Give --env AWS_ENDPOINT_URL=https://..."
            )
    return Task(
        name=name,
        setup=setup,
        run=run,
        workdir=_read_workdir(filled),
        mounts=mounts,
        variables=variables,
        nodes=int(match_at(fields, "num_nodes", r"([1-9][0-9]{0,3})", "2", default="1")[1]),
        choices=resources.read_choices(spelled_out),
        is_ordered=resources.is_ordered(fields_at(fields, "resources")),
        is_service=bool(fields.get("service")),
        service_ports=resources.read_ports(service),
        ignored=ignored,
    )


def _read_workdir(fields: Fields) -> str | Repository:
    if not isinstance(fields.get("workdir"), dict):
        return text_at(fields, "workdir")
    workdir = fields_at(fields, "workdir")
    sort_out(workdir, ("url", "ref"))
    return Repository(
        match_at(workdir, "url", r"[^\s-]\S*", "https://github.com/ROCm/rocm-examples")[0],
        match_at(workdir, "ref", r"[^\s-]\S*", "main", default="HEAD")[0],
    )


def _settle_variables(fields: Fields, given: Variables) -> Variables:
    environment, secrets = dict(given.environment), dict(given.secrets)
    for name, value in _read_variables(fields, "envs").items():
        if name in environment or name in secrets or name in given.swept:
            continue
        if value is None:
            raise InvalidRequestError(
                f"It leaves {name} for you to set. Give --env {name}=VALUE, or --secret {name}."
            )
        environment[name] = value
    for name, own in _read_variables(fields, "secrets").items():
        if name in secrets:
            continue
        # A file must not be able to read the user's environment unasked.
        if (value := environment.pop(name, own)) is None:
            raise InvalidRequestError(
                f"It needs the secret {name}. Set it in your shell, and give --secret {name}."
            )
        (secrets if value else environment)[name] = value
    return Variables(environment, secrets, given.swept)


def _read_variables(fields: Fields, name: str) -> Mapping[str, str | None]:
    variables = {}
    for variable, value in fields_at(fields, name).items():
        if not isinstance(value, str | None):
            raise InvalidRequestError(f"`{name}.{variable}` must be text. Put it in quotes.")
        variables[variable] = value
    return variables


def _fill_in(value: object, variables: Variables, depth: int = 3) -> object:
    """No field that is filled in goes deeper, and YAML's aliases can go round in a circle."""

    def look_up(found: re.Match[str]) -> str:
        if found[1] in variables.swept:
            raise InvalidRequestError(
                f"{found[0]} chooses files or a port, which all trials share. Give it one value."
            )
        return (variables.environment | variables.secrets).get(found[1], found[0])

    if isinstance(value, dict) and depth:
        return {_fill_in(k, variables): _fill_in(v, variables, depth - 1) for k, v in value.items()}
    if isinstance(value, list) and depth:
        return [_fill_in(each, variables, depth - 1) for each in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
