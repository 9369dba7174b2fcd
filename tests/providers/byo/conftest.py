import contextlib
import subprocess

import pytest

from tests.harness.ports import free_port
from tests.providers.byo.hosts import HostedJupyter, Nginx, Sshd, find_program, pass_to
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """A hosted Jupyter with a GPU, for the tests of a module that do not harm it."""
    root = tmp_path_factory.mktemp("hosted")
    install_rocm_smi(root / "bin")
    with contextlib.closing(HostedJupyter(root)) as hosted:
        yield hosted


@pytest.fixture(scope="module")
def gateway(hosted, tmp_path_factory):
    with contextlib.closing(Nginx(tmp_path_factory.mktemp("gateway"), pass_to(hosted))) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with contextlib.closing(Sshd(tmp_path_factory.mktemp("sshd"))) as sshd:
        yield sshd


@pytest.fixture
def closing():
    """Return a function that has something closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def proxy(tmp_path):
    """A real forward proxy that asks for a password; yields its address and its log."""
    port, config, log = free_port(), tmp_path / "proxy.conf", tmp_path / "proxy.txt"
    config.write_text(
        f'Port {port}\nListen 127.0.0.1\nBasicAuth me secret\nLogFile "{log}"\nLogLevel Info\n'
    )
    with subprocess.Popen([find_program("tinyproxy"), "-d", "-c", config]) as process:
        wait_until(lambda: log.exists() and "Accepting connections" in log.read_text())
        yield f"http://me:secret@127.0.0.1:{port}", log
        process.kill()
