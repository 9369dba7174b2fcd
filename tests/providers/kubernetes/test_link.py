"""The links' contract, through a real API server and kubelet to the runner's bridge in a pod."""

import asyncio
import contextlib
import socket
import tempfile
from pathlib import Path

import pytest

from jupyter_junglegrid.providers.kubernetes import boot
from jupyter_junglegrid.providers.kubernetes.kubeconfig import Place
from jupyter_junglegrid.providers.zipapp import build_zipapp
from jupyter_junglegrid.runner.protocol.frames import ADDRESS_FILE
from tests.links.test_contract import (  # noqa: F401 - run here, on the fixture below
    test_bytes_arrive_whole_and_in_order_both_ways_at_once,
    test_closing_ends_both_ends_and_may_be_repeated,
    test_the_link_ends_when_the_runner_hangs_up,
)
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def runner_socket(kubernetes_cluster):
    """Start a pod in which this socket stands where the runner's would."""
    pods = "/api/v1/namespaces/default/pods"
    with (
        tempfile.TemporaryDirectory() as home,
        socket.create_server(f"{home}/socket", family=socket.AF_UNIX) as listener,
    ):
        Path(home, ADDRESS_FILE).write_text(f"{boot.HOME}/socket")
        container = {
            "name": "far",
            "image": kubernetes_cluster.image,
            "command": ["sleep", "infinity"],
            "volumeMounts": [{"name": "home", "mountPath": boot.HOME}],
        }
        spec = {
            "containers": [container],
            "volumes": [{"name": "home", "hostPath": {"path": home}}],
            "tolerations": [{"operator": "Exists"}],
        }
        api = kubernetes_cluster.api
        api.post(pods, json={"metadata": {"name": "far"}, "spec": spec}).raise_for_status()
        wait_until(lambda: api.get(f"{pods}/far").json()["status"]["phase"] == "Running")
        listener.settimeout(60)
        yield listener


@pytest.fixture
def open_link(kubernetes_cluster, runner_socket, tmp_path):
    from jupyter_junglegrid.providers.kubernetes.api import Api  # noqa: PLC0415 - needs the extra

    @contextlib.asynccontextmanager
    async def open_link():
        place = Place(str(kubernetes_cluster.kubeconfig), "rig", "default", kubernetes_cluster.url)
        async with contextlib.AsyncExitStack() as cleanup:
            api, zipapp = Api(place, tmp_path), build_zipapp()
            cleanup.push_async_callback(api.close)
            link = await api.execute("far", "far", boot.attach_command(zipapp))
            cleanup.callback(link.close)
            link.send(zipapp)
            assert await link.expect(boot.ATTACHED), link.complaint
            far, _ = await asyncio.to_thread(runner_socket.accept)
            reader, writer = await asyncio.open_unix_connection(sock=far)
            cleanup.callback(writer.close)
            yield link, reader, writer

    return open_link
