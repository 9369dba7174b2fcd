"""What every provider promises, seen from the orchestrator's API."""

from importlib.metadata import entry_points

import pytest

from tests.doors.visits import visit_a_running_job
from tests.providers import outside
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

PROVIDERS = sorted(point.name for point in entry_points(group="jupyter_junglegrid.providers"))


@pytest.fixture(params=[*PROVIDERS, *outside.ENTRY_POINTS])
def provider(request):
    """Return a provider's name, and an installation that can use it."""
    is_rented = request.param == "digitalocean_amd"
    installation = request.getfixturevalue("booting" if is_rented else "installation")
    if request.param == "kubernetes":
        cluster = request.getfixturevalue("kubernetes_cluster")
        installation.store_settings(KUBECONFIG=str(cluster.kubeconfig))
    if target := outside.ENTRY_POINTS.get(request.param):
        outside.install(installation, **{request.param: target})
        installation.store_settings(PLAIN_TOKEN="secret")
    install_rocm_smi(installation.bin)
    if request.param == "amd_hackathon_runner":
        installation.join("box")
    return request.param, installation


def test_a_machine_is_got_found_again_after_a_crash_visited_and_released(provider):
    name, installation = provider
    assert installation.cli_json("check", name)[0]["status"] == "ready"

    def run(command):
        job = installation.client.submit(command=command, target=name, session="s", runtime="rocm")
        assert job.wait().status == "completed"
        return job

    first = run("echo kept > note")
    installation.kill_orchestrator()
    second = run("cat note")
    machine_id = first.info["assigned_node_id"]
    assert (second.logs(), second.info["assigned_node_id"]) == ("kept\n", machine_id)
    visit_a_running_job(installation, target=name, session="s", runtime="rocm")

    # A borrowed machine's files would be lost, so it goes only by force.
    force = name == "amd_hackathon_runner"
    installation.http("DELETE", f"machines/{machine_id}?force={force}").raise_for_status()
    installation.kill_orchestrator()
    wait_until(
        lambda: installation.http("GET", f"machines/{machine_id}").json()["state"] == "released"
    )
    assert installation.client.machines() == []
