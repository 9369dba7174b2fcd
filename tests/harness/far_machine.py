"""A borrowed Jupyter server that shares no ports with the notebook, and cannot see its files."""

import contextlib
import os
import secrets
import shlex
import socket
import subprocess
import sys

import pytest

from tests.rigs.network import NetworkNamespace
from tests.waiting import wait_until

_PORT = 8888


@contextlib.contextmanager
def far_machine(installation, name="far", through=lambda port: port):
    """Add it as a runner, and yield its home. The installation ends its processes.

    ``through`` returns the port of a relay to put in front of it.
    """
    if os.geteuid():
        pytest.skip("hiding the notebook's disk needs root")
    home, token = installation.root / name, secrets.token_hex(16)
    home.mkdir()
    hidden = (installation.folder, installation.home, outside_of(installation))
    mounts = "".join(f"mount -t tmpfs hidden {shlex.quote(str(path))}; " for path in hidden)
    argv = [sys.executable, "-m", "jupyter_server", "--allow-root", f"--port={_PORT}"]
    env = {"HOME": str(home), "PATH": installation.env["PATH"], "JUPYTER_TOKEN": token}
    env |= {"JUNGLEGRID_GPU_LOCKS": str(home / "gpu-locks"), "HF_HUB_OFFLINE": "1"}
    # Or the two would round differently.
    env |= {k: v for k, v in os.environ.items() if k.startswith(("OPENBLAS_", "OMP_"))}
    with contextlib.closing(NetworkNamespace()) as network, (home / "jupyter.log").open("w") as log:
        command = ["unshare", "--mount", "sh", "-ec", f'{mounts}exec "$@"', "sh", *argv]
        network.call(subprocess.Popen, command, env=env, cwd=home, stdout=log, stderr=log)
        wait_until(lambda: network.call(_is_listening))
        url = f"http://127.0.0.1:{through(network.publish(_PORT).port)}/?token={token}"
        installation.cli("runner", "add", name, url)
        yield home


def outside_of(installation):
    """Return a folder of the notebook's computer that is outside its project."""
    (installation.root / "outside").mkdir(exist_ok=True)
    return installation.root / "outside"


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", _PORT)) == 0
