import contextlib
import os
import re

import pytest
from hypothesis import settings

from tests.harness.installation import Installation
from tests.harness.kernel import Kernel
from tests.harness.renter import Renter
from tests.stand_ins.gpu import install_rocm_smi

pytest_plugins = ["pytest_jupyter.jupyter_server", "tests.rigs.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_SLOW_FOLDERS = ("tests/providers/", "tests/rigs/", "tests/extension/", "tests/saving/")
# One pass through each layer, with no rig, browser or download.
_QUICK = re.compile(
    r"tests/(model|text|submit|client|screening|wire)/|tests/faults/test_parsers"
    r"|tests/runner/test_(frames|gpus)|tests/orchestrator/test_(store|log_pages|recipes)"
    r"|tests/notebook/test_cell_output|tests/api/test_jobs|tests/release/test_docs"
    r"|tests/providers/kubernetes/test_(advice|conflicts)"
)

# A developer's own settings must never lead a test to their machines or their account.
for _name in list(os.environ):
    if re.match(r"JUNGLEGRID_(?!REFERENCE_DATA|RIG_)|DIGITALOCEAN_|KUBE|ORCH_|JPY_", _name):
        del os.environ[_name]
# Tests run side by side on few processors, where a library's idle threads only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.addoption("--fast", action="store_true", help="run only the quick files")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        items[:] = [item for item in items if _QUICK.match(item.nodeid)]
    # The slow ones first and the quick ones last, or one worker would be left to finish alone.
    items.sort(key=lambda i: (not i.nodeid.startswith(_SLOW_FOLDERS), bool(_QUICK.match(i.nodeid))))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nFailing, because tests were skipped.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def installation(tmp_path):
    with contextlib.closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def gpu(installation):
    """Give the installation's machines an AMD GPU."""
    return install_rocm_smi(installation.bin)


@pytest.fixture
def start_kernel(installation):
    with contextlib.ExitStack() as stack:
        yield lambda **env: stack.enter_context(contextlib.closing(Kernel(installation, env)))


@pytest.fixture
def kernel(start_kernel):
    return start_kernel()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """An installation for all of a module's tests that do not harm it."""
    with contextlib.closing(Installation(tmp_path_factory.mktemp("shared"))) as installation:
        yield installation


@pytest.fixture(scope="module")
def notebook(shared):
    with contextlib.closing(Kernel(shared)) as kernel:
        yield kernel


@pytest.fixture
def renter(tmp_path, digitalocean):
    """Its Droplets turn active and never boot."""
    with contextlib.closing(Renter(tmp_path, digitalocean)) as renter:
        yield renter


@pytest.fixture
def booting(tmp_path, booting_digitalocean, droplet_host):
    """Its Droplets boot under real cloud-init, systemd and sshd."""
    with contextlib.closing(Renter(tmp_path, booting_digitalocean)) as renter:
        renter.host = droplet_host
        yield renter
