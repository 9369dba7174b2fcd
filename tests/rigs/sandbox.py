"""A process tree with namespaces and control groups of its own, which one kill ends."""

import fcntl
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.rigs import cache, cgroups
from tests.rigs.network import NetworkNamespace
from tests.waiting import wait_until

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]
UNSHARE = "unshare --mount --cgroup --pid --uts --ipc --fork --kill-child --mount-proc"


class Sandbox:
    def __init__(self, kind):
        self.folder = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=cache.RUNNING))
        self.network = NetworkNamespace()
        self.process = None
        # The lock tells remove_abandoned that this sandbox has an owner.
        self._claim = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._claim, fcntl.LOCK_EX)

    def start(self, command, mounts, environment=None):
        """Run the command after ``mount`` has been called with each list of arguments."""
        groups = cgroups.create(f"junglegrid-{self.folder.name}")
        (self.folder / "cgroups").write_text("\n".join(map(str, groups)))
        script = self.folder / "start.sh"
        script.write_text(_start_script(command, mounts))
        joining = "".join(f"echo $$ > {group}/cgroup.procs; " for group in groups)
        with (self.folder / "log").open("w") as log:
            self.process = self.network.call(
                subprocess.Popen,
                [*DIE_WITH_PARENT, "sh", "-ec", f'{joining}exec {UNSHARE} sh -e "$0"', script],
                env={"PATH": SYSTEM_PATH, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until(self, condition):
        """Like any other wait, but it fails at once, with the log, if the command has ended."""

        def checked():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-4000:]
            return condition()

        return wait_until(checked)

    def close(self):
        if self.process and self.process.poll() is None:
            # The namespace dies with its process 1, which unshare is left alive to collect.
            with suppress(psutil.NoSuchProcess):
                for process in psutil.Process(self.process.pid).children() or [self.process]:
                    process.kill()
            self.process.wait()
        self.network.close()
        _remove(self.folder)
        os.close(self._claim)


def remove_abandoned():
    """Remove the folders and empty cgroups that a killed test run leaves."""
    for record in cache.RUNNING.glob("*/cgroups"):
        with suppress(BlockingIOError, FileNotFoundError), ExitStack() as cleanup:
            claim = os.open(record.parent, os.O_RDONLY)
            cleanup.callback(os.close, claim)
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(record.parent)


def mount_commands(mounts):
    return [shlex.join(["mount", *map(str, arguments)]) for arguments in mounts]


def _remove(folder):
    record = folder / "cgroups"
    groups = [Path(line) for line in record.read_text().splitlines()] if record.exists() else []
    wait_until(lambda: all(map(cgroups.try_to_remove, groups)))
    shutil.rmtree(folder)


def _start_script(command, mounts):
    private = [["-t", "sysfs", "sysfs", "/sys"], *cgroups.mounts(), ["-t", "tmpfs", "run", "/run"]]
    lines = [
        "umount --lazy /sys",
        *mount_commands([*private, *mounts, ["--make-rshared", "/"]]),
        shlex.join(["exec", "catatonit", "--", *map(str, command)]),
    ]
    return "\n".join(lines)
