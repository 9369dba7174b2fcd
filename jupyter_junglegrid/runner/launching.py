"""Starts a job's process where its spec says: on the machine itself, or in a container."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .containers import WORKSPACE, in_container, prepare_image
from .gpus.variables import is_gpu_variable
from .job import Job
from .packages import prepare_python
from .processes import Process

_ZIPAPP = Path(__file__).parent.parent
_WORKSPACE_PATH = re.compile(rf"(?<![\w./-]){WORKSPACE}(?=/(?:inputs|scripts|artifacts)\b)")
OnOutput = Callable[[str, str], None]


class Host:
    def __init__(self, python: str, workspace: Path, home: Path, spec: dict[str, Any]) -> None:
        self.python = python
        self._workspace = workspace
        self._home = home
        self._is_scratch = spec.get("session") is None
        self._gpu_variables: dict[str, str] | None = spec.get("gpu_variables")
        index_url = (spec.get("setup") or {}).get("index_url")
        self._pip_env = {"PIP_INDEX_URL": index_url} if index_url else {}

    def start_command(
        self, argv: Sequence[str], env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        # Clients of the jobs API name their files under /workspace, which may not be ours to use.
        def relocate(text: str) -> str:
            return _WORKSPACE_PATH.sub(lambda _: str(self._workspace), text)

        if self._is_scratch:
            argv, env = list(map(relocate, argv)), {k: relocate(v) for k, v in env.items()}
        return Process(argv, cwd=self._workspace, env=self._environment(env), on_output=on_output)

    def start_worker(
        self, control: socket.socket, env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        """Start a worker that talks over ``control``, which is then this method's to close."""
        with control:
            return Process(
                [self.python, str(_ZIPAPP), "worker", str(self._home), str(control.fileno())],
                cwd=self._workspace,
                env=self._environment(env),
                on_output=on_output,
                pass_fds=[control.fileno()],
            )

    def _environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        folders = [
            os.path.dirname(self.python),
            os.environ.get("PATH", os.defpath),
            "/opt/rocm/bin",
        ]
        path = os.pathsep.join(filter(None, folders))
        inherited = dict(os.environ)
        if self._gpu_variables is not None:
            # Ours are those of whichever client happened to start us.
            inherited = {k: v for k, v in inherited.items() if not is_gpu_variable(k)}
            inherited.update(self._gpu_variables)
        # Unbuffered, a print is out of the process before a crash or a long C call can hold it up.
        return {**inherited, "PATH": path, "PYTHONUNBUFFERED": "1", **self._pip_env, **extra}


class Container(Host):
    def __init__(self, image: str, workspace: Path, home: Path, spec: dict[str, Any]) -> None:
        # Each image's Python gets its own private IPython.
        home = home / "containers" / hashlib.sha256(image.encode()).hexdigest()[:16]
        super().__init__("python3", workspace, home, spec)
        self._image = image

    def start_command(
        self, argv: Sequence[str], env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        return self._start(argv, env, on_output, {})

    def start_worker(
        self, control: socket.socket, env: Mapping[str, str], on_output: OnOutput
    ) -> Process:
        """Hand the worker our pipes over a socket; through Docker, output would trail behind."""
        self._home.mkdir(parents=True, exist_ok=True)
        door = Path(tempfile.mkdtemp(prefix="junglegrid-", dir="/tmp"))
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(door / "socket"))
        listener.listen()
        mounts = {
            "/junglegrid/runner.pyz": _ZIPAPP,
            "/junglegrid/home": self._home,
            "/junglegrid/door": door,
        }
        argv = [
            self.python,
            "/junglegrid/runner.pyz",
            "worker",
            "/junglegrid/home",
            "/junglegrid/door/socket",
        ]
        process = self._start(argv, env, on_output, mounts)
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

    def _start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        on_output: OnOutput,
        mounts: dict[str, Path],
    ) -> Process:
        run, remove = in_container(
            self._image, argv, {**self._pip_env, **env}, {WORKSPACE: self._workspace, **mounts}
        )
        return Process(
            run, cwd=self._workspace, env=os.environ, on_output=on_output, cleanup=remove
        )


class Launcher:
    """Does a job's set-up, one job at a time, since apt and pip do not share."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._turn: asyncio.Lock = asyncio.Lock()
        self._ready_images: set[str] = set()

    async def prepare(self, job: Job, spec: dict[str, Any], workspace: Path) -> Host:
        setup = spec.get("setup") or {}
        image, is_rented = setup.get("image"), setup.get("is_rented")
        python = spec.get("python") or sys.executable
        if image:
            if image not in self._ready_images:
                async with job.holding(self._turn):
                    await prepare_image(job, image, may_install=bool(is_rented))
                self._ready_images.add(image)
            return Container(image, workspace, self._home, spec)
        if is_rented and workspace == job.scratch:
            _link_workspace(workspace)
        # A rented image has no pip, and a session may ask for packages in any later cell.
        if setup.get("installs") or (is_rented and spec.get("code") is not None):
            async with job.holding(self._turn):
                python = await prepare_python(job, python, self._home, setup)
        return Host(python, workspace, self._home, spec)


def _link_workspace(workspace: Path) -> None:
    link = Path(WORKSPACE)
    with contextlib.suppress(OSError):
        if link.is_symlink() and not link.exists():
            link.unlink()
        link.symlink_to(workspace)
