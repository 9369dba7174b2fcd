"""A real Docker engine, in namespaces of its own, that sees a stand-in GPU."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from functools import cached_property

from tests.rigs import cache
from tests.rigs.devices import make_gpu_nodes
from tests.rigs.registry import Registry
from tests.rigs.sandbox import Sandbox, mount_commands

LOCAL_IMAGE = "localhost/rig:1"
# As on real machines, the images have no group of this number.
RENDER_GID = 993
# Containers get the engine's own network (--network=host) or none.
DAEMON_SETTINGS = {
    "bridge": "none",
    "ip-forward": False,
    "ip-masq": False,
    "iptables": False,
    "storage-driver": "overlay2",
}
ORDINARY_NODES = (
    "null",
    "zero",
    "full",
    "random",
    "urandom",
    "tty",
    "fd",
    "stdin",
    "stdout",
    "stderr",
)


class DockerEngine:
    image = LOCAL_IMAGE

    def __init__(self, with_images=True):
        self._with_images = with_images

    def __enter__(self):
        with ExitStack() as cleanup:
            self._sandbox = Sandbox("docker")
            cleanup.callback(self._sandbox.close)
            self._start(self._sandbox.folder)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @cached_property
    def pullable_image(self):
        """An image with ``sh`` and no Python, which is in a registry and not yet in the engine."""
        registry = self._cleanup.enter_context(Registry())
        self.expose(registry.port)
        return registry.image

    def expose(self, port):
        """Make a loopback port of the test reachable from ``--network=host`` containers."""
        self._sandbox.network.expose(port)

    def docker(self, *arguments, check=True):
        done = subprocess.run(
            ["docker", *arguments],
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def seeing_the_gpu(self, command):
        """Wrap a command so that it sees the engine's device nodes, which the test does not."""
        script = "; ".join([*mount_commands(self._dev_mounts), 'exec "$@"'])
        return ["unshare", "--mount", "sh", "-ec", script, "sh", *command]

    def _start(self, folder):
        self.data_root = folder / "data"
        self.env = {"DOCKER_HOST": f"unix://{folder}/docker.sock"}
        if self._with_images:
            copy_images(cache.DOCKER_DATA, self.data_root)
        settings = DAEMON_SETTINGS | {
            "data-root": str(self.data_root),
            "deprecated-key-path": str(folder / "key.json"),
            "hosts": [self.env["DOCKER_HOST"]],
        }
        (folder / "daemon.json").write_text(json.dumps(settings))
        self._dev_mounts = _make_dev(folder / "dev")
        self._sandbox.start(
            ["dockerd", "--config-file", folder / "daemon.json"],
            # containerd makes a folder in /opt.
            mounts=[*self._dev_mounts, ["-t", "tmpfs", "opt", "/opt"]],
        )
        self._sandbox.wait_until(lambda: self.docker("version", check=False).returncode == 0)


def copy_images(source, target):
    """Copy one engine's images to another's data folder. Layers never change, so are linked."""
    target.mkdir()
    shutil.copytree(source / "image", target / "image")
    subprocess.run(["cp", "--archive", "--link", source / "overlay2", target], check=True)


def _make_dev(dev):
    """Return the mounts that put a /dev with a GPU in place of the host's."""
    make_gpu_nodes(dev, RENDER_GID)
    subprocess.run(["cp", "--archive", *ORDINARY_NODES, dev], cwd="/dev", check=True)
    (dev / "ptmx").symlink_to("pts/ptmx")
    return [
        ["--mkdir", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", dev / "pts"],
        ["--mkdir", "--bind", "/dev/shm", dev / "shm"],
        ["--rbind", dev, "/dev"],
    ]
