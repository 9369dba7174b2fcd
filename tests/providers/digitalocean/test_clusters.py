"""`junglegrid cluster` against the stand-in: what is ordered, and that nothing is left billing."""

import contextlib
import itertools
import shutil
import stat
import subprocess

import pytest

from tests.harness.installation import CLI
from tests.harness.renter import Renter
from tests.stand_ins.digitalocean import DigitalOcean
from tests.waiting import wait_until

CREATE = ("POST", "/kubernetes/clusters$")
ADD_POOL = ("POST", "/node_pools$")
DAY_S = 86_400


class ClusterRenter(Renter):
    def __init__(self, root, cloud):
        super().__init__(root, cloud)
        self.configure(Clusters_poll_s=0.1, Clusters_ready_poll_s=0.2)
        self.kubeconfig = self.home / "clusters" / "current.yaml"

    def order(self, **fields):
        response = self.http("POST", "clusters", json=fields)
        assert response.status_code == 202, response.text
        return response.json()

    def up(self, **fields):
        self.order(**fields)
        return self.wait_for(state="ready")

    def down(self, name="junglegrid"):
        assert self.http("DELETE", f"clusters/{name}").status_code == 202

    @property
    def clusters(self):
        return self.http("GET", "machines").json()["clusters"]

    def wait_for(self, **facts):
        found = wait_until(lambda: [c for c in self.clusters if facts.items() <= c.items()])
        return found[0]

    def wait_for_message(self, words):
        wait_until(lambda: words in self.clusters[0]["status_message"])

    def wait_until_gone(self, name="junglegrid"):
        wait_until(lambda: not self.clusters)
        assert not list(self.home.glob("clusters/*"))
        return self.http("GET", f"clusters/{name}").json()

    def stay_awake_until_gone(self):
        seconds = itertools.count(301, 15)
        wait_until(lambda: self.move_clock(next(seconds)) or not self.clusters)
        return self.wait_until_gone()

    def count(self, method, words="/kubernetes/"):
        return sum(r.method == method and words in r.path for r in self.cloud.requests)


@pytest.fixture
def renter(tmp_path, digitalocean):
    with contextlib.closing(ClusterRenter(tmp_path, digitalocean)) as renter:
        yield renter


@pytest.fixture(scope="module")
def browser_of_offers(tmp_path_factory):
    """One installation for all the tests that order nothing."""
    root = tmp_path_factory.mktemp("offers")
    with DigitalOcean() as cloud, contextlib.closing(ClusterRenter(root, cloud)) as renter:
        cloud.add_cluster("no-plugin", amd_gpu_device_plugin={"enabled": False})
        cloud.add_cluster("far", region="ams3")
        cloud.add_cluster("taken").add_pool(
            {"name": "junglegrid-gpu-0a", "size": "gpu-mi300x1-192gb", "count": 1}
        )
        yield renter
        assert renter.count("POST") == 0


def answer(renter, text):
    argv = [*CLI, "cluster", "up"]
    options = {"env": renter.env, "cwd": renter.folder, "capture_output": True, "text": True}
    return subprocess.run(argv, input=text, timeout=120, check=False, **options)


def test_a_cluster_is_priced_agreed_to_made_once_and_taken_down(renter):
    cloud = renter.cloud
    other = cloud.add_cluster("other")
    unanswered = answer(renter, "")
    assert (unanswered.returncode, renter.count("POST")) == (1, 0)
    assert "$2.64/h, or $63.29 a day" in unanswered.stdout
    assert "no idle timeout" in unanswered.stdout

    made = answer(renter, "Y\n")
    ours = cloud.clusters[1]
    assert made.returncode == 0 and ours.endpoint in made.stdout
    assert (ours.body["version"], ours.body["ha"]) == ("1.37.10-do.0", False)
    assert ours.body["amd_gpu_device_plugin"] == {"enabled": True}
    assert [(pool["size"], pool["count"]) for pool in ours.pools] == [
        ("g-1vcpu-4gb", 1),
        ("gpu-mi300x1-192gb", 1),
    ]
    assert renter.cli("cluster", "kubeconfig").stdout == f"{renter.kubeconfig}\n"
    assert {stat.S_IMODE(path.stat().st_mode) for path in renter.home.glob("clusters/*")} == {0o600}

    assert "nothing is changed" in renter.cli("cluster", "up", "--gpu", "mi300").stdout
    assert "one cluster at a time" in renter.http("POST", "clusters", json={"nodes": 2}).text
    assert renter.count("POST") == 1
    assert "1 x gpu-mi300x1-192gb" in renter.cli("machines").stdout
    assert "The cluster junglegrid may be billing" in renter.cli("stop", expect=1).stderr

    renter.move_clock(3600)
    assert "junglegrid is gone. It cost $2.6" in renter.cli("cluster", "down").stdout
    renter.wait_until_gone()
    assert cloud.clusters == [other]
    renter.kill_orchestrator()
    (charge,) = renter.client.api.spending()["charges"]
    assert 2.6 < charge["cost_usd"] < 2.7 and "cluster down" in charge["release_reason"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"size": "g-32vcpu-128gb"}, "g-32vcpu-128gb has no GPU. The AMD sizes are: gpu-mi300x1"),
        ({"size": "s-4vcpu-8gb-amd"}, "has no GPU"),
        ({"size": "gpu-h100x1-80gb"}, "has no AMD GPU"),
        ({"size": "gpu-mi325x1-256gb"}, "not offered for Kubernetes"),
        ({"size": "huge"}, "not a size that this account lists"),
        ({"gpu_count": 8}, "Raise --max-price"),
        ({"gpu_type": "MI355X"}, "Spot needs --spot"),
        ({"region": "mars1"}, "cannot have nodes in mars1"),
        ({"version": "1.3"}, "no Kubernetes 1.3. It has: 1.36.4-do.1"),
        ({"nodes": 3}, "Raise JUNGLEGRID_MAX_MACHINES"),
        ({"nodes": 0}, "`nodes` is wrong"),
        ({"name": "../account"}, "cannot name a cluster"),
        ({"name": "no-plugin"}, "device plugin switched off"),
        ({"name": "far"}, "no such AMD GPU nodes"),
        ({"name": "taken"}, "from another installation"),
        ({"agreed_price_per_hour": 2}, "risen from $2.00/h to $2.64/h"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_order(browser_of_offers, fields, words):
    response = browser_of_offers.http("POST", "clusters", json=fields)
    assert response.status_code in (400, 409)
    assert words in response.json()["message"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"spot": True}, {"size": "gpu-mi350x1-288gb-spot", "region": "ric1"}),
        ({"gpu_count": 2, "max_price_per_hour": 25}, {"size": "gpu-mi300x8-1536gb"}),
        ({"version": "1.36"}, {"version": "1.36.4-do.1"}),
        (
            {"autoscale": True, "nodes": 2},
            {"min_price_per_hour_usd": 0.047, "max_price_per_hour_usd": 5.227},
        ),
    ],
)
def test_a_preview_follows_the_options(browser_of_offers, fields, expected):
    plan = browser_of_offers.http("POST", "clusters?dry_run=true", json=fields).json()
    assert expected.items() <= plan.items()


def test_an_api_key_cannot_rent_a_cluster(browser_of_offers):
    body = {"name": "ci", "targets": ["digitalocean"]}
    key = browser_of_offers.http("POST", "keys", json=body).json()["key"]
    assert browser_of_offers.http("POST", "clusters", token=key, json={}).status_code == 403


def test_a_pool_in_an_existing_cluster_is_all_that_is_deleted(renter):
    host = renter.cloud.add_cluster("prod")
    renter.cloud.drop_reply(*ADD_POOL)
    said = renter.cli("cluster", "up", "prod", "--autoscale", "--nodes", "2", "--yes").stdout
    assert "Add to the existing cluster prod" in said and "$0.00/h to $5.18/h" in said
    _, pool = host.pools
    assert (pool["count"], pool["min_nodes"], pool["max_nodes"]) == (0, 0, 2)
    pool.update(count=2, name="renamed")
    renter.wait_for(node_count=2, price_per_hour_usd=5.18)
    assert "Our pool in prod is gone" in renter.cli("down", "--all").stdout
    assert (renter.cloud.clusters, [pool["name"] for pool in host.pools]) == ([host], ["theirs"])


def test_our_cluster_stays_for_the_pools_that_others_added(renter):
    renter.up()
    (cluster,) = renter.cloud.clusters
    cluster.add_pool({"name": "database", "size": "m-2vcpu-16gb", "count": 1})
    renter.down()
    assert "others added: database" in renter.wait_until_gone()["status_message"]
    assert [pool["name"] for pool in renter.cloud.clusters[0].pools] == ["database"]


def test_an_order_survives_a_kill_while_its_answer_is_on_the_way(renter):
    gate = renter.cloud.hold(*CREATE)
    renter.order()
    gate.wait_until_reached()
    renter.kill_orchestrator()
    gate.release()
    assert renter.wait_for(state="ready")["provider_id"] == renter.cloud.clusters[0].id
    assert renter.count("POST") == 1


@pytest.mark.parametrize("has_unique_names", [True, False])
def test_a_lost_answer_and_a_late_listing_leave_one_cluster(renter, has_unique_names):
    cloud = renter.cloud
    cloud.has_unique_cluster_names = has_unique_names
    renter.configure(DigitalOceanProvider_reorder_s=0.01)
    cloud.drop_reply(*CREATE)
    cloud.hide_from_listings(None)
    renter.order()
    wait_until(lambda: renter.count("POST") > 1)
    cloud.clear_faults()
    kept = renter.wait_for(state="ready")["provider_id"]
    wait_until(lambda: [cluster.id for cluster in cloud.clusters] == [kept])
    renter.down()
    renter.stay_awake_until_gone()
    assert not cloud.clusters


def test_an_unanswered_order_is_not_called_gone_until_it_has_had_time_to_appear(renter):
    renter.cloud.fail(*CREATE, 502, body="<html>Bad gateway</html>", times=None)
    renter.order()
    wait_until(lambda: renter.count("POST"))
    renter.down()
    renter.wait_for_message("watching for what it made")
    assert renter.clusters[0]["may_still_be_billing"]
    assert renter.stay_awake_until_gone()["cost_usd"] == 0


def test_a_faulty_listing_on_waking_does_not_close_an_unanswered_order(renter):
    renter.cloud.drop_reply(*CREATE)
    renter.cloud.hide_from_listings(None)
    renter.order()
    wait_until(lambda: renter.count("POST"))
    renter.down()
    renter.wait_for_message("watching for what it made")
    renter.move_clock(1200)
    listings = renter.count("GET")
    wait_until(lambda: not renter.clusters or renter.count("GET") > listings + 2)
    renter.cloud.clear_faults()
    renter.wait_until_gone()
    assert not renter.cloud.clusters


def test_a_cluster_that_cannot_serve_is_deleted_with_the_reason(renter):
    cloud = renter.cloud
    cloud.gpu_limit = 0
    assert "ask DigitalOcean to raise it" in renter.cli("cluster", "up", "-y", expect=1).stderr
    assert renter.wait_until_gone()["cost_usd"] == 0
    cloud.gpu_limit = None

    cloud.fail("GET", "/kubeconfig$", 403, "Missing permission kubernetes:access_cluster.")
    renter.order()
    assert "scope kubernetes:access_cluster" in renter.wait_until_gone()["release_reason"]

    cloud.stay_new()
    renter.order()
    renter.wait_for_message("provisioning")
    cloud.clusters[0].state = "error"
    assert "reports: error" in renter.wait_until_gone()["release_reason"]

    renter.order()
    renter.wait_for_message("provisioning")
    renter.move_clock(1801)
    assert "not ready within 30 min" in renter.wait_until_gone()["release_reason"]
    assert not cloud.clusters


def test_a_ready_cluster_outlasts_faults_and_idleness_and_renews_its_kubeconfig(renter):
    renter.configure(OrchestratorApp_idle_exit_s=1)
    with renter.client.transport.open("GET", "clients/until-it-is-ordered"):
        renter.up()
    first, pid = renter.kubeconfig.read_text(), renter.address.pid
    renter.cloud.fail("GET", "/kubernetes/", 403, "Forbidden", times=10)
    # A look-up that was already answered would go on to ask for the kubeconfig, and be refused.
    look_ups = renter.count("GET")
    wait_until(lambda: renter.count("GET") > look_ups + 1)
    renter.move_clock(4 * DAY_S)
    wait_until(lambda: renter.kubeconfig.read_text() != first)
    assert (renter.address.pid, renter.count("DELETE")) == (pid, 0)
    assert renter.count("GET", "/kubeconfig") == 2

    renter.cloud.destroy_cluster(renter.cloud.clusters[0])
    assert renter.wait_until_gone()["release_reason"] == "Someone else deleted it."


def test_a_deletion_is_believed_only_from_a_token_of_the_same_team(renter):
    cloud = renter.cloud
    renter.up()
    cloud.ignore_deletes(None)
    failure = renter.cli("cluster", "down", "--wait", "0.5", expect=1).stderr
    assert "junglegrid may still be billing" in failure
    cloud.revoke(cloud.token)
    renter.kill_orchestrator()
    cloud.clear_faults()
    renter.set(DIGITALOCEAN_API_TOKEN=cloud.add_token(team="theirs"))
    asked = renter.count("GET", "/account")
    wait_until(lambda: renter.count("GET", "/account") > asked + 1)
    assert "MAY STILL BE BILLING" in renter.cli("cluster", "status").stdout
    renter.set(DIGITALOCEAN_API_TOKEN=cloud.add_token())
    renter.wait_until_gone()
    assert not cloud.clusters


def test_only_a_cluster_that_is_being_deleted_can_be_forgotten(renter):
    renter.up()
    assert renter.http("DELETE", "clusters/junglegrid?forget=true").status_code == 409
    renter.cloud.revoke(renter.cloud.token)
    renter.down()
    renter.wait_for_message("answered 401")
    renter.down("junglegrid?forget=true")
    renter.wait_until_gone()


def test_reap_takes_what_is_past_its_lifetime_and_spares_other_peoples_pools(renter):
    cloud = renter.cloud
    host, shared, lasting = (cloud.add_cluster(name) for name in ("host", "shared", "lasting"))
    gpus = {"size": "gpu-mi300x1-192gb", "count": 1}
    past = "junglegrid-expires:1"
    host.add_pool(gpus | {"name": "junglegrid-gpu-0a", "tags": ["junglegrid-cluster:0a", past]})
    shared.body["tags"] = ["junglegrid-cluster:0b", past]
    shared.add_pool(gpus | {"name": "junglegrid-gpu-0b"})
    lasting.add_pool(gpus | {"name": "junglegrid-gpu-0c", "tags": ["junglegrid-cluster:0c"]})
    made = renter.cli("cluster", "up", "--lifetime", "2h", "--yes")
    assert "taken down after 2 h: at most $5.27" in made.stdout
    assert "at the latest" in renter.cli("cluster", "status").stdout
    assert [found["outcome"] for found in renter.cli_json("reap")] == ["deleted"] * 2
    assert [len(cluster.pools) for cluster in cloud.clusters] == [1, 1, 2, 2]

    # As another computer finds it, while this one sleeps.
    renter.kill_orchestrator_and_parent()
    shutil.rmtree(renter.home / "clusters")
    renter.move_clock(7300)
    assert "cluster junglegrid" in renter.cli("reap").stdout
    assert cloud.clusters == [host, shared, lasting]
