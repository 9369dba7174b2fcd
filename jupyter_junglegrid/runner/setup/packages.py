"""Sees to it that a job's environment has what the job asks for, and what its session had."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Awaitable, Sequence
from pathlib import Path

from ..environments.layout import Order, digest
from ..job import Job, SetupError
from ..protocol import messages
from ..protocol.messages import RunSpec
from .hosts import Host
from .steps import watch_step


async def restore_packages(job: Job, host: Host, spec: RunSpec, inputs: Awaitable[None]) -> None:
    """Install what the session had on its last machine. The job runs whether or not this works."""
    pins = (spec.get("setup") or {}).get("pins") or ()
    if set(pins) <= set(host.environment.read_pins().values()):
        _report_pins(job, host)
        return
    await inputs
    try:
        await _order(job, host, spec, "Restoring the session's packages", {"pins": pins})
    except SetupError as error:
        job.raise_if_stopped()
        job.record("notice", level="warning", message=f"{error}\nInstall them again.")
    else:
        job.record("notice", level="info", message="Restored the session's packages.")
        _report_pins(job, host)


async def install_packages(job: Job, host: Host, spec: RunSpec, inputs: Awaitable[None]) -> None:
    for install in spec["setup"]["installs"]:
        receipt = host.environment.receipts / digest(install)
        if receipt.exists():
            continue
        lines, title = install["requirements"], f"Installing {install['name']}"
        # What is built from the job's own files may have changed since the last time.
        is_repeatable = not _reads_files(lines)
        if install.get("is_framework"):
            await _order(job, host, spec, title, {"is_framework": True}, recipe=install)
        else:
            await inputs
            # Jobs with no session, such as a sweep's trials, share one install.
            is_shared = is_repeatable and spec.get("session") is None
            layer = digest(install, _pip_settings(spec)) if is_shared else None
            await _order(job, host, spec, title, {"requirements": lines, "layer": layer})
        if is_repeatable:
            receipt.parent.mkdir(exist_ok=True)
            receipt.touch()
        job.record("notice", level="info", message=f"Ready: {install['name']}.")
        if spec.get("session"):
            _report_pins(job, host)


async def _order(
    job: Job,
    host: Host,
    spec: RunSpec,
    title: str,
    order: Order,
    recipe: messages.Install | None = None,
) -> None:
    # pip fills in ${NAME}, which is how a requirement gets at a secret.
    env = {} if recipe else {**spec["env"], **(spec.get("secrets") or {})}
    folder = host.environment.folder.parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="order-") as file:
        json.dump(order, file)
        file.flush()
        await watch_step(
            job, title, lambda output: host.start_installer(Path(file.name), recipe, env, output)
        )


def _report_pins(job: Job, host: Host) -> None:
    if pins := host.environment.read_pins():
        job.record("packages", pins=list(pins.values()))


def _reads_files(lines: Sequence[str]) -> bool:
    return any(line.startswith((".", "-e", "--editable", "-r", "--requirement")) for line in lines)


def _pip_settings(spec: RunSpec) -> dict[str, str]:
    return {name: value for name, value in spec["env"].items() if name.startswith("PIP_")}
