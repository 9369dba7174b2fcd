"""Writes the bash program that prepares a machine as SkyPilot would, and runs a task on it."""

from __future__ import annotations

import importlib.resources
import re
import shlex

from ...runner.gpus.variables import SELECTORS
from .files import TaskFiles
from .mounts import WORKDIR
from .task import Repository, Task

_COMMAND_START = r"(?:^|[;&|(!]|\b(?:if|then|else|do)\b)[ \t]*"
_CONDA = re.compile(rf"(?m){_COMMAND_START}(?:conda|mamba|source activate)\s")
_OWN_CONDA = re.compile(r"(?i)(?:miniconda|miniforge|mambaforge|anaconda)\S*\.sh\b(?<!/conda\.sh)")
_UV = re.compile(rf"(?m){_COMMAND_START}uvx?\s")
_OWN_UV = re.compile(r"astral\.sh/uv|\binstall\b.*\suv\b")
_SETUP_VARIABLES = " ".join(
    f'SKYPILOT_SETUP_{name}="$SKYPILOT_{name}"'
    for name in ("NODE_RANK", "NODE_IPS", "NUM_GPUS_PER_NODE")
)


def needs_conda(task: Task) -> bool:
    return bool(_CONDA.search(task.commands)) and not _OWN_CONDA.search(task.commands)


def write_script(task: Task, files: TaskFiles) -> str:
    """Only the parts that a task uses go along, since each is stored and screened with its job."""
    variables, commands = task.variables, task.commands
    names = (*variables.environment, *variables.secrets, *variables.swept)
    names += (*SELECTORS, "ROCR_VISIBLE_DEVICES")
    fixed = " ".join(dict.fromkeys(n for n in names if n.isascii() and n.isidentifier()))
    lines = [f"fixed_variables='{fixed}'", _read_part("start"), "read_bashrc"]
    reload = ["read_bashrc after_setup"]
    if re.search(r"\bsudo\b", commands):
        lines.append(_read_part("sudo"))
    needs_uv = _UV.search(commands) and not _OWN_UV.search(commands)
    if needs_uv or any(mount.url for mount in task.mounts):
        lines.append(_read_part("tools"))
    if needs_uv:
        lines.append("supply uv uv")
    lines += _lay_out(task, files)
    if _CONDA.search(commands):
        lines += [_read_part("conda"), *["supply_conda"] * needs_conda(task), "load_conda"]
        reload.append("load_conda")
    if task.setup:
        # As in SkyPilot, the two have a shell each, and `run` starts only if `setup` succeeds.
        setup = f"{_SETUP_VARIABLES} bash -c {shlex.quote(task.setup)} setup"
        lines += [f"{setup} || fail 'setup failed, so run is skipped.' $?", *reload]
    # With nothing to tidy up, the runner is left to see how `run` itself ends.
    is_last = not _links(task)
    return "\n".join([*lines, f"{'exec ' * is_last}bash -c {shlex.quote(task.run)} run"])


def _lay_out(task: Task, files: TaskFiles) -> list[str]:
    def quote(text: str) -> str:
        return _quote(text, task.variables.secrets)

    lines = []
    if isinstance(task.workdir, Repository):
        lines += [_read_part("clone"), f"clone {quote(task.workdir.url)} {quote(task.workdir.ref)}"]
    if files.empty_folders:
        folders = " ".join(map(quote, files.empty_folders))
        lines.append(f"printf '%s\\0' {folders} | xargs -0 mkdir -p -- || exit")
    lines += [f"chmod -R go-rwx ./{quote(path)}" for path in files.private]
    if links := _links(task):
        lines.append(_read_part("mounts"))
    if buckets := [mount for mount in task.mounts if mount.url]:
        lines.append(_read_part("buckets"))
    for mount in buckets:
        lines.append(f"download {quote(mount.url)} {mount.store}{' kept' * mount.is_kept}")
    for store, place, is_kept in links:
        # Bash fills in only a `~` that is not quoted.
        spelled = f"~/{quote(place[2:])}" if f"{place}/".startswith("~/") else quote(place)
        lines.append(f"mount_at {spelled} {quote(store)}{' kept' * is_kept}")
    return lines


def _links(task: Task) -> list[tuple[str, str, bool]]:
    links = [(m.store, m.place, m.is_kept) for m in task.mounts if m.store != m.place]
    if "sky_workdir" in "\n".join([task.commands, *task.variables.environment.values()]):
        links.insert(0, (".", WORKDIR, True))
    return links


def _quote(text: str, secrets: dict[str, str]) -> str:
    """A job's command is stored, so a secret that was filled in is named there instead."""
    for name, value in secrets.items():
        if value in text:
            return f'"${name}"'.join(_quote(part, secrets) for part in text.split(value))
    return shlex.quote(text)


def _read_part(name: str) -> str:
    text = importlib.resources.files(__package__).joinpath(f"shell/{name}.sh").read_text("utf-8")
    return re.sub(r"(?m)^\s*#.*\n", "", text).strip()
