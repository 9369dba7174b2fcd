"""A child process with its whole group: captured, interruptible, and never left behind."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import procfs
from .output import OutputPipe

# Kills the group when its stdin closes, which also happens if the runner is killed outright.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"; "$@"'


class Process:
    """A running child, whose output goes to a job."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_output: Callable[[str, str], None],
        pass_fds: Sequence[int] = (),
        cleanup: Sequence[str] = (),
    ) -> None:
        """``cleanup`` ends with the name of the container that ``argv`` starts, and removes it."""
        self.container = cleanup[-1] if cleanup else None
        self._loop = asyncio.get_running_loop()
        self._oom_kills_at_start = procfs.count_oom_kills()
        self._pipes = [OutputPipe(functools.partial(on_output, s)) for s in ("stdout", "stderr")]
        try:
            self._child = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._pipes[0].write_fd,
                stderr=self._pipes[1].write_fd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except BaseException:
            self._close_pipes()
            raise
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._child.pid), *cleanup],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.exited: asyncio.Future[int] = self._loop.create_future()
        threading.Thread(target=self._wait, daemon=True).start()

    @property
    def output_fds(self) -> list[int]:
        return [pipe.write_fd for pipe in self._pipes]

    def drain(self) -> None:
        for pipe in self._pipes:
            pipe.drain()

    def interrupt(self, started_after: float = 0) -> None:
        """Spare the children from before a ``boot_clock()`` reading, such as a session's server."""
        if self.container or not started_after or sys.platform != "linux":
            self._signal_group(signal.SIGINT)
        elif not self.exited.done():
            for pid in (self._child.pid, *procfs.find_children(self._child.pid, started_after)):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    if os.getpgid(pid) == self._child.pid:
                        os.kill(pid, signal.SIGINT)

    def kill(self) -> None:
        # Or a shell would see its child die, and go on to its next command.
        self._signal_group(signal.SIGSTOP)
        self.kill_children()
        self._signal_group(signal.SIGKILL)

    def kill_children(self, started_after: float = 0) -> None:
        """Kill what the process started after a ``boot_clock()`` reading. Needs Linux."""
        if self.exited.done():
            return
        for pid in procfs.find_children(self._child.pid, started_after):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    def kill_strays(self, variable: str, started_after: float) -> None:
        """Kill the daemons that it has left, which are nobody's children. Needs Linux.

        One that runs a program has inherited ``NAME=value``. A mere fork does not show what was
        set since its parent began, and so has just the parent's environment.
        """
        others = dict(procfs.read_environments())
        own = others.pop(self._child.pid, None)
        for pid, environment in others.items():
            is_fork = environment == own and not self.container and any(own)
            if variable.encode() in environment or (
                is_fork and procfs.has_started_after(pid, started_after)
            ):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)

    def cpu_seconds(self) -> float | None:
        """Return how long the process and its children have computed, where that can be seen."""
        if self.container or sys.platform != "linux":
            return None
        stats = map(procfs.read_stat, (self._child.pid, *procfs.find_children(self._child.pid)))
        return sum(stat.cpu_s + stat.reaped_children_cpu_s for stat in stats if stat)

    def explain_exit(self) -> tuple[str, int, str]:
        """Return the reason, the exit code as a shell gives it, and the end of a sentence."""
        status = self.exited.result()
        if self.container and 128 < status < 160:  # Docker reports a signal as a shell does.
            status = 128 - status
        if status >= 0:
            return "exit_code", status, f"exited with code {status}"
        number = -status
        if number == signal.SIGKILL and procfs.count_oom_kills() > self._oom_kills_at_start:
            return "out_of_memory", 128 + number, "was killed because memory ran out"
        if number == signal.SIGKILL:
            return "crashed", 128 + number, "was killed (SIGKILL), as happens when memory runs out"
        name = next((s.name for s in signal.Signals if s == number), f"signal {number}")
        return "crashed", 128 + number, f"was killed by {name} ({signal.strsignal(number)})"

    @property
    def has_exited(self) -> bool:
        """True a little before ``exited`` is done, which waits for the watchdog too."""
        return self._child.returncode is not None

    def _signal_group(self, number: int) -> None:
        if not self.exited.done():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, number)

    def _wait(self) -> None:
        status = self._child.wait()
        self._watchdog.communicate()
        with contextlib.suppress(RuntimeError):  # The runner is on its way out.
            self._loop.call_soon_threadsafe(self._finish, status)

    def _finish(self, status: int) -> None:
        self._close_pipes()
        self.exited.set_result(status)

    def _close_pipes(self) -> None:
        while self._pipes:
            self._pipes.pop(0).close()
