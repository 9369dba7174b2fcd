"""Boots Droplets: real cloud-init, systemd and sshd, each in namespaces of its own."""

import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import psutil

from tests.rigs import cache
from tests.rigs.disk import Disk
from tests.rigs.network import Switch
from tests.rigs.registry import Registry
from tests.rigs.sandbox import SYSTEM_PATH, Sandbox

NSPAWN = [
    "systemd-nspawn",
    "--boot",
    "--machine=droplet",
    "--register=no",
    "--keep-unit",
    "--resolv-conf=off",
    "--link-journal=no",
    "--console=pipe",
    # Docker needs these three.
    "--capability=CAP_NET_ADMIN",
    "--system-call-filter=@keyring",
    "--system-call-filter=bpf",
]
# With the older hierarchy, cgroups are read-only inside and Docker cannot start.
NSPAWN_ENVIRONMENT = {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}


class DropletHost:
    """The options are attributes too, and each boot takes them as they then are.

    gpu: "working", "no-smi" (device nodes alone) or "absent".
    docker: "absent", "installed" or "installable" (with apt, offline).
    cloud_init: False for a machine on which it never runs, so that sshd has no host key.
    firewall: True for ``ufw limit``, which rejects the sixth SSH connection in 30 s.
    uplink_megabits: how much a second it can be sent, if that is limited.
    """

    def __init__(
        self, gpu="working", docker="absent", cloud_init=True, firewall=False, uplink_megabits=None
    ):
        self.gpu = gpu
        self.docker = docker
        self.cloud_init = cloud_init
        self.firewall = firewall
        self.uplink_megabits = uplink_megabits
        self.machines = []
        self._exposed_ports = set()
        self._lock = threading.Lock()
        self._cleanup = ExitStack()

    def __enter__(self):
        self._switch = Switch()
        self._cleanup.callback(self._switch.close)
        return self

    def __exit__(self, *_):
        with self._lock:
            self._cleanup.close()

    @cached_property
    def pullable_image(self):
        """An image with ``sh`` and no Python, in a registry that every Droplet reaches."""
        registry = self._cleanup.enter_context(Registry())
        self.expose(registry.port)
        return registry.image

    def expose(self, port):
        """Make the test's 127.0.0.1:port answer in every Droplet, present or future."""
        with self._lock:
            self._exposed_ports.add(port)
            for machine in self.machines:
                machine.expose(port)

    def boot(self, user_data, name="droplet", public_keys=()):
        """Return the machine as soon as it is powered on, some seconds before sshd listens."""
        with self._lock:
            sandbox = Sandbox("droplet")
            machine = Machine(sandbox)
            self._cleanup.callback(machine.destroy)
            machine.address = self._switch.connect(sandbox.network, self.uplink_megabits)
            for port in self._exposed_ports:
                machine.expose(port)
            disk = Disk(sandbox.folder)
            disk.seed_cloud_init(user_data, name, public_keys, enabled=self.cloud_init)
            disk.add_gpu(self.gpu)
            disk.add_docker(self.docker)
            if self.firewall:
                disk.add_firewall()
            machine.power_on(disk)
            self.machines.append(machine)
        return machine


class Machine:
    def __init__(self, sandbox):
        self.address = None
        self.destroyed = False
        self._sandbox = sandbox
        self._lock = threading.Lock()

    @property
    def root(self):
        """The live file tree. An absolute symbolic link in it leads out to the test's own."""
        return Path(f"/proc/{self._init.pid}/root")

    def power_on(self, disk):
        command = [*NSPAWN, f"--directory={disk.mount_point}", *disk.nspawn_options]
        self._sandbox.start(command, [disk.mount_arguments()], NSPAWN_ENVIRONMENT)
        self._init = self._sandbox.wait_until(self._find_init)
        # From here on, systemctl works.
        self._sandbox.wait_until((self.root / "run/systemd/private").exists)

    def run(self, shell_command, timeout_s=120):
        """Run a command inside as root, without SSH."""
        assert self._init.is_running(), "the machine is off or destroyed"
        return subprocess.run(
            ["nsenter", f"--target={self._init.pid}", "--all", "bash", "-c", shell_command],
            env={"PATH": SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_s,
            check=False,
        )

    def wait_until_booted(self):
        """Wait until every unit of the boot, cloud-init's among them, has started or failed."""
        states = {"running", "degraded"}
        ask = "systemctl is-system-running --wait"
        self._sandbox.wait_until(lambda: self.run(ask).stdout.strip() in states)

    def expose(self, port):
        with self._lock:
            if not self.destroyed:
                self._sandbox.network.expose(port)

    def destroy(self):
        with self._lock:
            if not self.destroyed:
                self.destroyed = True
                self._sandbox.close()

    def _find_init(self):
        # Parents come before their children, so the first is the machine's process 1.
        for process in psutil.Process(self._sandbox.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == "systemd":
                    return process
        return None


def check_cloud_config(user_data):
    """Fail unless ``cloud-init schema`` accepts it. That overlooks a misspelt top-level key."""
    script = 'mount --bind "$1" "$0/mnt"; chroot "$0" cloud-init schema -c /mnt/user-data'
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "user-data").write_text(user_data)
        done = subprocess.run(
            ["unshare", "--mount", "--net", "sh", "-ec", script, cache.BASE_ROOT, folder],
            env={"PATH": SYSTEM_PATH, "PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
    assert done.returncode == 0, done.stdout + done.stderr
