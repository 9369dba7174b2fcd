"""Starts a job's process where its spec says: on the machine itself, or in a container."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..environments.layout import SETTINGS_VARIABLE, Environment, digest
from ..gpus.variables import is_gpu_variable, pick_for_container
from ..long_arguments import shorten
from ..processes import Process
from ..protocol import messages
from ..protocol.messages import RunSpec
from .containers import WORKSPACE, start_container

_ZIPAPP = Path(__file__).parents[2]
_WORKSPACE_PATH = re.compile(rf"(?<![\w./-]){WORKSPACE}(?=/(?:inputs|scripts|artifacts)\b)")
# What Docker gives an image that sets none.
_DOCKER_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OnOutput = Callable[[str, str], None]
# A program's arguments and its variables.
Visit = tuple[list[str], dict[str, str]]


class Host:
    """Starts processes on the machine itself."""

    def __init__(
        self, python: str, workspace: Path, home: Path, spec: RunSpec, scratch: Path
    ) -> None:
        """``scratch`` is for the packages of a job that has no session, and goes with the job."""
        self._scratch = scratch
        self.python = self._base_python = python
        self._workspace = workspace
        self._home = home
        self._is_scratch = spec.get("session") is None
        self._gpu_variables: dict[str, str] | None = spec.get("gpu_variables")
        self._setup: messages.Setup = spec.get("setup") or {}
        index_url = self._setup.get("index_url")
        self._pip_env = {"PIP_INDEX_URL": index_url} if index_url else {}
        self._commands_use_environment = False
        self._is_for_cells = spec.get("code") is not None

    @property
    def _is_disposable(self) -> bool:
        """Whether a command may write anywhere without harming what is someone else's."""
        return any(map(self._setup.get, ("image", "is_rented", "is_pod")))

    @functools.cached_property
    def environment(self) -> Environment:
        """Packages go with the workspace, so they too outlast a reset or a kernel's restart."""
        if self._is_scratch:
            return Environment(self._scratch / "environment")
        name = f"session-{digest(self._base_python, self._workspace.name)}"
        return Environment(self._home / "environments" / name)

    def use_environment(self) -> None:
        """Run commands in the environment too, as workers always are. It slows their start."""
        self._commands_use_environment = True
        self.python = f"{self._as_seen(self.environment.folder)}/bin/python"

    def start_installer(
        self,
        order: Path,
        recipe: messages.Install | None,
        env: Mapping[str, str],
        on_output: OnOutput,
    ) -> Process:
        argv = self._runner_argv("environment", "install", self._as_seen(order))
        return self._start(argv, {**env, **self._package_settings(recipe=recipe)}, on_output)

    def start_installing_ipython(self) -> Process:
        argv = self._runner_argv("ipython", str(self._home))
        return Process(argv, cwd=Path("/"), env=self._variables({}), on_output=lambda *_: None)

    def start_command(
        self, argv: Sequence[str], env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        # Clients of the jobs API name their files under /workspace, which may not be ours to use.
        def relocate(text: str) -> str:
            return _WORKSPACE_PATH.sub(lambda _: str(self._workspace), text)

        if self._is_scratch and self._as_seen(self._workspace) != WORKSPACE:
            argv, env = list(map(relocate, argv)), {k: relocate(v) for k, v in env.items()}
        argv = shorten(argv, self._workspace)
        env = {**env, "JUNGLEGRID_DISPOSABLE": "1" if self._is_disposable else "0"}
        if self._commands_use_environment and argv:
            argv = self._runner_argv("environment", "exec", *argv)
            env = {**env, **self._package_settings()}
        return self._start(argv, env, on_output)

    def start_worker(
        self, control: socket.socket, env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        """Start a worker that talks over ``control``, which is then this method's to close."""
        with control:
            return Process(
                self._runner_argv("worker", str(self._home), str(control.fileno())),
                cwd=self._workspace,
                env=self._variables({**env, **self._package_settings()}),
                on_output=on_output,
                pass_fds=[control.fileno()],
            )

    def describe_visit(
        self, argv: Sequence[str], env: Mapping[str, str], beside: Process | None, has_tty: bool
    ) -> Visit:
        """Return how to run a program among the packages that the job's own process has."""
        variables = self._variables({**env, **self._package_settings()})
        return self._runner_argv("environment", "exec", *argv), variables

    def _start(self, argv: Sequence[str], env: Mapping[str, str], on_output: OnOutput) -> Process:
        return Process(argv, cwd=self._workspace, env=self._variables(env), on_output=on_output)

    def _runner_argv(self, *arguments: str) -> list[str]:
        return [self._base_python, self._as_seen(_ZIPAPP), *arguments]

    def _as_seen(self, path: Path) -> str:
        """Return one of our paths as the job's processes know it."""
        return os.path.realpath(path)

    def _package_settings(self, **extra: object) -> dict[str, str]:
        settings = {
            "folder": self._as_seen(self.environment.folder),
            "shared": self._as_seen(self._home / "environments"),
            "workspace": self._as_seen(self._workspace),
            "on_demand": _frameworks_on_demand(self._setup),
        }
        return {SETTINGS_VARIABLE: json.dumps({**settings, **extra})}

    def _variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        folders = [
            os.path.dirname(self._base_python),
            os.environ.get("PATH", os.defpath),
            "/opt/rocm/bin",
        ]
        path = os.pathsep.join(filter(None, folders))
        inherited = dict(os.environ)
        inherited.pop(SETTINGS_VARIABLE, None)  # A job may itself have started this runner.
        if self._gpu_variables is not None:
            # Ours are those of whichever client happened to start us.
            inherited = {k: v for k, v in inherited.items() if not is_gpu_variable(k)}
            inherited.update(self._gpu_variables)
        # Unbuffered, a print is out of the process before a crash or a long C call can hold it up.
        ours = {**inherited, "PATH": path, "PYTHONUNBUFFERED": "1", **self._pip_env}
        return {**ours, **self._search_paths(ours), **extra}

    def _search_paths(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Extend them for an image that keeps programs and their libraries off its own."""
        folders = self._setup.get("program_folders")
        return {
            name: os.pathsep.join(filter(None, [variables.get(name), *folders]))
            for name in ("PATH", "LD_LIBRARY_PATH")
            if folders
        }


class Container(Host):
    """Starts processes in a Docker container."""

    def __init__(
        self, image: str, workspace: Path, home: Path, spec: RunSpec, scratch: Path
    ) -> None:
        # Each image's Python gets its own private IPython and environments.
        home = home / "containers" / hashlib.sha256(image.encode()).hexdigest()[:16]
        super().__init__("python3", workspace, home, spec, scratch)
        self._image = image
        self.image_variables: Mapping[str, str] = {}
        self._mounts = {
            WORKSPACE: workspace,
            "/junglegrid/runner.pyz": _ZIPAPP,
            "/junglegrid/home": home,
            **({"/junglegrid/scratch": scratch} if self._is_scratch else {}),
        }

    def start_worker(
        self, control: socket.socket, env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        """Hand the worker our pipes over a socket; through Docker, output would trail behind."""
        door = Path(tempfile.mkdtemp(prefix="junglegrid-", dir="/tmp"))
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(door / "socket"))
        listener.listen()
        argv = self._runner_argv("worker", "/junglegrid/home", "/junglegrid/door/socket")
        env = {**env, **self._package_settings()}
        process = self._start(argv, env, on_output, {"/junglegrid/door": door})
        loop = asyncio.get_running_loop()

        def hand_over() -> None:
            with contextlib.suppress(OSError), listener.accept()[0] as worker:
                socket.send_fds(worker, [b"!"], [control.fileno(), *process.output_fds])
            close_door()

        def close_door(_: object = None) -> None:
            if listener.fileno() >= 0:
                loop.remove_reader(listener)
                listener.close()
                control.close()
                shutil.rmtree(door, ignore_errors=True)

        loop.add_reader(listener, hand_over)
        process.exited.add_done_callback(close_door)
        return process

    def describe_visit(
        self, argv: Sequence[str], env: Mapping[str, str], beside: Process | None, has_tty: bool
    ) -> Visit:
        if not (beside and beside.container):
            raise ValueError("The container has ended. Run a cell or a job in it first.")
        if self._is_for_cells or self._commands_use_environment:
            argv = self._runner_argv("environment", "exec", *argv)
        # Docker takes the values from its own variables, where these would mislead it.
        env = {k: v for k, v in env.items() if not re.match("(PATH|HOME)$|DOCKER_|LD_", k)}
        options = ["--interactive", *["--tty"] * has_tty, *(f"--env={name}" for name in env)]
        return ["docker", "exec", *options, beside.container, *argv], {**os.environ, **env}

    def _start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        on_output: OnOutput,
        more_mounts: Mapping[str, Path] | None = None,
    ) -> Process:
        mounts = {WORKSPACE: self._workspace}
        if SETTINGS_VARIABLE in env:
            # Docker would make them for root.
            for folder in (self._home, self.environment.folder.parent):
                folder.mkdir(parents=True, exist_ok=True)
            mounts = {**self._mounts, **(more_mounts or {})}
        owners = os.environ if self._gpu_variables is None else self._gpu_variables
        paths = self._search_paths({"PATH": _DOCKER_PATH, **self.image_variables})
        env = {**pick_for_container(owners), **paths, **self._pip_env, **env}
        return start_container(self._image, argv, env, mounts, on_output)

    def _as_seen(self, path: Path) -> str:
        inside, outside = next(
            pair for pair in self._mounts.items() if path.is_relative_to(pair[1])
        )
        return str(inside / path.relative_to(outside))


def _frameworks_on_demand(setup: messages.Setup) -> dict[str, messages.Install]:
    """Return the recipes for what must be a ROCm build here, should anything come to need it."""
    has_amd_alone = os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl")
    return setup.get("on_demand", {}) if setup.get("has_rocm") or has_amd_alone else {}
