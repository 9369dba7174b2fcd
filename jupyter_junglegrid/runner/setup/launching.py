"""Sets a job up: its image, its system packages and its Python packages."""

from __future__ import annotations

import asyncio
import contextlib
import re
import shutil
import sys
import sysconfig
from collections.abc import Awaitable, Callable
from pathlib import Path

from ..job import Job, SetupError
from ..processes import Process
from ..protocol.messages import RunSpec
from .containers import WORKSPACE, prepare_image, read_image_variables
from .hosts import Container, Host
from .packages import install_packages, restore_packages
from .steps import install_system_packages

_PIP = re.compile(r"\bpip3?\b")
_DOCKER = re.compile(r"\bdocker +(?:run|pull|build|create|load|login|ps|images|info|-*version)\b")


class Launcher:
    """Does a job's set-up. Jobs take turns with apt and Docker, and not with their own packages."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._turn: asyncio.Lock = asyncio.Lock()
        self._ready_images: set[str] = set()
        self._sought_packages: set[str] = set()
        self._restored_sessions: set[str] = set()
        self._ipython_install: Process | None = None

    async def prepare(
        self, job: Job, spec: RunSpec, workspace: Path, inputs: Awaitable[None]
    ) -> Host:
        """Only the steps that may read the job's files wait for ``inputs``."""
        setup = spec.get("setup") or {}
        image, is_rented = setup.get("image"), setup.get("is_rented")
        is_cell, session = spec.get("code") is not None, spec.get("session")
        uses_packages = bool(setup.get("installs") or setup.get("pins"))
        scratch = job.outbox / "packages"
        for warning in setup.get("warnings", ()):
            job.record("notice", level="warning", message=warning)
        host: Host
        if image:
            if image not in self._ready_images:
                async with job.holding(self._turn):
                    await prepare_image(job, image, may_install=bool(is_rented))
                self._ready_images.add(image)
            host = Container(image, workspace, self._home, spec, scratch)
            if setup.get("program_folders"):
                host.image_variables = await read_image_variables(image)
        else:
            host = Host(spec.get("python") or sys.executable, workspace, self._home, spec, scratch)
            uses_packages = uses_packages or (not is_cell and _mentions(_PIP, spec))
            if (is_rented or setup.get("is_pod")) and workspace == job.scratch:
                _link_workspace(workspace)
            if is_rented:
                await self._equip(job, spec, host, uses_packages=uses_packages)
        if session and session not in self._restored_sessions:
            # Only once: the pins of a job that has queued may be older than what is installed.
            await restore_packages(job, host, spec, inputs)
            self._restored_sessions.add(session)
        if setup.get("installs"):
            await install_packages(job, host, spec, inputs)
        if not is_cell and (uses_packages or host.environment.read_pins()):
            host.use_environment()
        return host

    async def _equip(self, job: Job, spec: RunSpec, host: Host, *, uses_packages: bool) -> None:
        """Install what a rented machine's bare image lacks."""
        is_cell = spec.get("code") is not None
        if is_cell or uses_packages:
            await self._seek_pip(job)
        if is_cell:  # Beside the steps that follow, and the upload.
            self._ipython_install = self._ipython_install or host.start_installing_ipython()
        if spec["setup"].get("installs"):
            await self._seek_compiler(job)
        if _mentions(_DOCKER, spec):
            await self._seek(job, "docker.io", is_there=lambda: bool(shutil.which("docker")))

    async def _seek_pip(self, job: Job) -> None:
        """A rented image has no pip. Should apt fail too, one is fetched from the package index."""
        from ..environments.real_pip import has_pip  # noqa: PLC0415 - other runners start sooner

        await self._seek(job, "python3-venv", is_there=has_pip)

    async def _seek_compiler(self, job: Job) -> None:
        """Triton compiles against Python.h as a job runs, and MIOpen against C++'s headers."""
        header = Path(sysconfig.get_path("include"), "Python.h")

        def is_there() -> bool:
            return header.exists() and bool(shutil.which("g++"))

        if not await self._seek(job, "python3-dev g++", is_there=is_there):
            message = (
                "apt could not install python3-dev and g++, so torch.compile, Triton and "
                "convolutions may fail. To try again, run `!apt-get install -y python3-dev g++`."
            )
            job.record("notice", level="warning", message=message)

    async def _seek(self, job: Job, packages: str, is_there: Callable[[], bool]) -> bool:
        """Install what is missing, once for the machine. Return False if that has just failed."""
        if packages in self._sought_packages:
            return True
        async with job.holding(self._turn):
            try:
                if not (packages in self._sought_packages or is_there()):
                    await install_system_packages(job, *packages.split())
            except SetupError:
                job.raise_if_stopped()
                self._sought_packages.add(packages)
                return False
            self._sought_packages.add(packages)
            return True


def _mentions(program: re.Pattern[str], spec: RunSpec) -> bool:
    script = spec.get("script") or {}
    words = [spec.get("code") or "", *(spec.get("command") or ()), script.get("text", "")]
    return bool(program.search(" ".join(words)))


def _link_workspace(workspace: Path) -> None:
    link = Path(WORKSPACE)
    with contextlib.suppress(OSError):
        if link.is_symlink() and not link.exists():
            link.unlink()
        link.symlink_to(workspace)
