"""The rigs and the stand-in for DigitalOcean, as pytest fixtures.

Each imports what it needs, because every test run loads this module, on any platform.
"""

# ruff: noqa: PLC0415

import pytest

from tests.rigs import cache


@pytest.fixture
def prepared_rigs():
    if reason := cache.why_unavailable():
        pytest.skip(reason)


@pytest.fixture
def digitalocean():
    """The API alone: its Droplets turn active, with nothing behind their addresses."""
    from tests.stand_ins.digitalocean import DigitalOcean

    with DigitalOcean() as api:
        yield api


@pytest.fixture
def droplet_host(prepared_rigs):
    from tests.rigs.droplet import DropletHost

    with DropletHost() as host:
        yield host


@pytest.fixture
def booting_digitalocean(droplet_host):
    """The API, with Droplets that boot and can reach it at the same URL."""
    from tests.stand_ins.digitalocean import DigitalOcean

    with DigitalOcean(host=droplet_host) as api:
        yield api


@pytest.fixture
def docker_engine(prepared_rigs):
    from tests.rigs.docker import DockerEngine

    with DockerEngine() as engine:
        yield engine


@pytest.fixture(scope="module")
def kubernetes_cluster():
    """One node with GPUs. It takes a while to boot, so a module's tests share it."""
    if reason := cache.why_no_cluster():
        pytest.skip(reason)
    from tests.rigs.kubernetes import KubernetesCluster

    with KubernetesCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def garage(tmp_path_factory):
    """An S3 server. Each installation has a folder of its own in its bucket."""
    if not cache.GARAGE.exists():
        pytest.skip("no Garage: with micromamba on the path, run `python -m tests.rigs.prepare`")
    from tests.rigs.garage import Garage

    with Garage(tmp_path_factory.mktemp("garage")) as server:
        yield server
