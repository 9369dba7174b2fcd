"""Runs a job's process in a Docker container that has the machine's AMD GPUs."""

from __future__ import annotations

import contextlib
import grp
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import tools
from .job import Job, SetupError
from .steps import install_system_package, run_step, succeeds

WORKSPACE = "/workspace"
_DEVICES = (Path("/dev/kfd"), Path("/dev/dri"))


async def prepare_image(job: Job, image: str, *, may_install: bool) -> None:
    if tools.find("docker") is None:
        if not may_install:
            raise SetupError("This machine has no Docker. Install it, or run without --image.")
        await install_system_package(job, "docker.io")
        await run_step(job, "Starting Docker", ["systemctl", "start", "docker"])
    if await succeeds(
        job, "Looking for the image", ["docker", "image", "inspect", "-f", "", image]
    ):
        return
    layers: dict[str, bool] = {}

    def count_layers(line: str) -> str:
        if match := re.match(r"([0-9a-f]{12}): (.*)", line):
            layers[match[1]] = match[2] in ("Pull complete", "Already exists")
        return f"{sum(layers.values())} of {len(layers)} layers" if layers else line

    await run_step(job, f"Pulling {image}", ["docker", "pull", image], describe=count_layers)
    job.record("notice", level="info", message=f"Pulled {image}.")


def in_container(
    image: str, argv: Sequence[str], env: Mapping[str, str], mounts: Mapping[str, Path]
) -> tuple[list[str], list[str]]:
    """Return the command that runs ``argv`` in the image, and one that removes the container."""
    name = f"junglegrid-{secrets.token_hex(8)}"
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # The init process passes a cancel's SIGINT on to the whole group.
    env = {"PYTHONUNBUFFERED": "1", "TINI_KILL_PROCESS_GROUP": "1", **env}
    options = [
        *("--rm", "--init", f"--name={name}", "--label=junglegrid", "--log-driver=none"),
        *("--network=host", "--security-opt=seccomp=unconfined", f"--workdir={WORKSPACE}"),
        # Data loaders and RCCL outgrow the default of 64 MB.
        f"--shm-size={memory_bytes // 2}",
        *(f"--device={device}" for device in _DEVICES if device.exists()),
        *(f"--group-add={gid}" for gid in _gpu_group_ids()),
        *(f"--volume={outside}:{inside}" for inside, outside in mounts.items()),
        *(f"--env={variable}={value}" for variable, value in env.items()),
    ]
    if os.getuid():
        # Otherwise the workspace fills with files that only root can delete.
        options += [f"--user={os.getuid()}:{os.getgid()}", f"--env=HOME={WORKSPACE}"]
    if argv:
        options.append(f"--entrypoint={argv[0]}")
    return ["docker", "run", *options, image, *argv[1:]], ["docker", "rm", "--force", name]


def _gpu_group_ids() -> list[int]:
    """Return numbers, since names are looked up inside the image, which may lack them."""
    nodes = [_DEVICES[0], *_DEVICES[1].glob("*")]
    ids = {node.stat().st_gid for node in nodes if node.is_char_device()}
    for name in ("video", "render"):
        with contextlib.suppress(KeyError):
            ids.add(grp.getgrnam(name).gr_gid)
    return sorted(ids - {0})
