"""What is ordered, at what price, and what the user is told beforehand."""

import json
import re
import stat

import pytest

from jupyter_junglegrid import JungleGridError
from tests.harness.renter import SMOKE, notices
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until


def test_a_droplet_is_tagged_placed_and_holds_no_secret(renter):
    cloud = renter.cloud
    cloud.max_page_size = 20
    key, project, firewall = cloud.add_ssh_key(), cloud.add_project(), cloud.add_firewall()
    vpc, snapshot = cloud.add_vpc("atl1"), cloud.add_snapshot()
    self_delete = cloud.add_token(["droplet:delete"])
    renter.set(
        JUNGLEGRID_ORGANIZATION="Équipe d'été v1.0",
        JUNGLEGRID_ENVIRONMENT="研究",
        DIGITALOCEAN_TAGS="team a, cost.center",
        DIGITALOCEAN_SSH_KEY_IDS=str(key["id"]),
        DIGITALOCEAN_PROJECT_ID=project,
        DIGITALOCEAN_FIREWALL_ID=firewall,
        DIGITALOCEAN_VPC_UUID=vpc,
        DIGITALOCEAN_SNAPSHOT_ID=str(snapshot),
        DIGITALOCEAN_SELF_DELETE_TOKEN=self_delete,
        ORCH_BASE_URL="https://example.invalid/junglegrid",
    )
    job = renter.submit(env={"HF_TOKEN": "hush-hush"})
    droplet = renter.wait_for_droplet()
    wait_until(lambda: renter.rented[0]["state"] == "starting")

    expected = {
        "junglegrid",
        "managed",
        "gpu",
        "amd",
        "team-a",
        "cost-center",
        f"junglegrid-job:{job.id}",
    }
    assert expected | {"junglegrid-org:equipe-d-ete-v1-0"} < set(droplet.tags)
    assert {"junglegrid-env", "junglegrid-owner", "junglegrid-expires"} < {
        t.split(":")[0] for t in droplet.tags
    }
    assert (droplet.body["image"], droplet.body["vpc_uuid"], droplet.body["ssh_keys"]) == (
        snapshot,
        vpc,
        [key["id"]],
    )
    assert len(cloud.ssh_keys) == 1
    assert str(droplet.id) in str(cloud.project_resources) and str(droplet.id) in str(
        cloud.firewalls
    )
    assert droplet.user_data.isascii() and len(droplet.user_data) < 64 << 10
    assert not any(
        secret in droplet.user_data for secret in (cloud.token, self_delete, "hush-hush")
    )
    (lease,) = renter.home.glob("leases/*.json")
    assert stat.S_IMODE(lease.stat().st_mode) == 0o600
    assert not any(cloud.token.encode() in path.read_bytes() for path in renter.home.glob("store*"))

    job.cancel()
    renter.wait_until_nothing_bills()
    assert not [tag for tag in cloud.tags if re.match("junglegrid-(job|machine|expires)", tag)]


def test_the_price_and_worst_case_come_first_and_the_sleep_risk_once(renter):
    renter.cloud.set_price("gpu-mi300x1-192gb", 2.0)
    first, second = renter.submit(), renter.submit(budget_usd=1)
    assert "1 x MI300X in atl1 at $2.00/h" in notices(first)
    assert "at most $12.00" in notices(first) and "$48.00 a day" in notices(first)
    assert "30 min (the budget) at the latest: at most $1.00" in notices(second)
    assert "a day" not in notices(second)
    wait_until(lambda: len(renter.cloud.droplets) == 2)
    assert len(renter.cloud.ssh_keys) == 1
    assert "down --all" in renter.cli("stop", expect=1).stderr
    assert renter.cli("down", "--all").stdout.count("is gone. It cost $0.17.") == 2
    renter.wait_until_nothing_bills()
    assert renter.client.job(first.id).info["billing"]["final_cost_usd"] == pytest.approx(
        2 / 12, abs=1e-3
    )


def test_routing_by_model_count_memory_price_region_and_goal(renter):
    def choice(**fields):
        answer = renter.estimate(**fields)
        return (
            answer["likely_gpu_type"],
            answer["selected_region"],
            answer["estimated_hourly_rate_usd"],
        )

    assert choice() == choice(gpu_type="mi300") == ("MI300X", "atl1", 2.59)
    assert choice(gpu_count=2, max_price_per_hour=25) == ("MI300X", "atl1", 20.72)
    assert choice(min_vram_gb=200)[0] == choice(optimize_for="speed")[0] == "MI325X"
    assert choice(region_preference="TOR1") == ("MI325X", "tor1", 3.8)
    assert choice(spot=True, optimize_for="cost") == ("MI350X", "ric1", 2.46)
    assert choice(size="gpu-mi325x1-256gb-contracted", max_price_per_hour=1.5) == (
        "MI325X",
        "atl1",
        1.5,
    )
    for fields, words in (
        ({"gpu_count": 8}, "over the limit of $5.00/h. Raise --max-price"),
        ({"gpu_type": "MI355X"}, "--spot"),
        (
            {"gpu_type": "MI325X", "region_preference": "atl1", "region_mode": "strict"},
            "no MI325X in atl1",
        ),
        ({"gpu_vendor": "nvidia"}, "only AMD"),
        ({"budget_usd": 0.05}, "can cost is $0.22"),
    ):
        answer = renter.estimate(**fields)
        assert (answer["can_submit"], answer["screening"]["can_submit"]) == (False, True)
        assert words in answer["unavailable_reason"]
    assert "not an AMD GPU size" in renter.estimate(size="g-32vcpu-128gb")["message"]
    assert renter.estimate(budget_usd=2.59)["estimated_cost_usd"] == {"min": 0.22, "max": 2.59}
    assert not renter.cloud.created and not renter.client.jobs()


def test_an_empty_default_region_falls_back_and_says_so(renter):
    renter.cloud.set_regions("gpu-mi300x1-192gb", [])
    renter.cloud.fail("POST", "/droplets$", 422, "Size is not available in this region.")
    job = renter.submit()
    assert renter.wait_for_droplet().region == "tor1"
    assert "atl1 has nothing that fits, so nyc2 is used" in notices(job)
    assert "in nyc2. Renting 1 x MI325X in tor1 at $3.80/h" in notices(job)


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_sold_out_provider_falls_back_to_a_joined_runner(renter, is_listed):
    install_rocm_smi(renter.bin)
    renter.join("box")
    if is_listed:
        renter.cloud.fail("POST", "/droplets$", 422, "This size is unavailable.", times=None)
    else:
        renter.set(DIGITALOCEAN_ENABLE_AMD="FALSE")
        with pytest.raises(JungleGridError, match=r"could take the job, with --target: box"):
            renter.submit()
    job = renter.submit("6 * 7", target="digitalocean,byo", session="s").wait()
    assert (job.logs(), job.info["machine"], job.info["actual_cost_usd"]) == ("42\n", "box", 0)
    assert "Falling back to b" in notices(job)
    renter.wait_until_nothing_bills()


def test_a_keys_job_falls_back_too_and_stays_its_own(renter):
    install_rocm_smi(renter.bin)
    renter.join("box")
    renter.cloud.fail("POST", "/droplets$", 422, "This size is unavailable.", times=None)
    key = renter.cli_json("key", "create", "tool", "--target", "digitalocean", "--target", "box")

    def run(code, target):
        request = {"code": code, "provider_target": target, "session": "s"}
        answer = renter.http("POST", "jobs", token=key["key"], json=request).json()
        return renter.client.job(answer["job_id"]).wait()

    assert run("kept = 42", "digitalocean,box").info["machine"] == "box"
    assert run("kept", "box").logs() == "42\n"
    assert "NameError" in renter.submit("kept", target="box", session="s").wait().logs()
    renter.wait_until_nothing_bills()


def test_cuda_code_is_blocked_before_anything_is_asked_of_the_provider(renter):
    answer = renter.http("POST", "jobs", json={**SMOKE, "args": ["-c", "nvidia-smi"]})
    assert (answer.status_code, answer.json()["code"]) == (422, "SCREENING_BLOCKED")
    assert "amd-smi" in answer.json()["screening"]["findings"][0]["fix"]
    assert not [r for r in renter.cloud.requests if "sizes" in r.path]
    dry = renter.cli(
        "run", "-t", "digitalocean", "--dry-run", "--", "nvcc", "a.cu", expect=1
    ).stdout
    assert all(
        words in dry for words in ("Screening: blocked", "hipcc", "MI300X", "$0.22 to $15.54")
    )
    renter.cli("run", "-t", "digitalocean", "--dry-run", "--assume-rocm", "--", "nvcc", "a.cu")
    assert not renter.cloud.created


def test_jobs_beyond_the_machine_limit_wait_for_a_confirmed_release(renter):
    renter.set(JUNGLEGRID_MAX_MACHINES="1")
    first, second = renter.submit(), renter.submit()
    droplet = renter.wait_for_droplet()
    renter.cloud.ignore_deletes(None)
    first.cancel()
    wait_until(lambda: renter.rented[0]["may_still_be_billing"])
    assert "limit of 1 machines" in renter.client.job(second.id).info["status_message"]
    assert renter.cloud.created == [droplet]
    renter.cloud.clear_faults()
    wait_until(lambda: len(renter.cloud.created) == 2)
    assert droplet.id not in renter.cloud.droplets


def test_a_failed_project_assignment_warns_and_a_failed_firewall_stops(renter):
    renter.set(DIGITALOCEAN_PROJECT_ID="4e1bfbc3-dc3e-41f2-a18f-1b4d7ba71679")
    job = renter.submit()
    wait_until(lambda: "stays in the default project" in notices(job))
    assert renter.cloud.droplets
    job.cancel()
    renter.set(DIGITALOCEAN_FIREWALL_ID="4e1bfbc3-dc3e-41f2-a18f-1b4d7ba71679")
    assert "DIGITALOCEAN_FIREWALL_ID" in renter.submit().wait().info["status_message"]
    renter.wait_until_nothing_bills()


def test_check_names_each_state_with_its_fix(renter):
    def check(expect=1, **env):
        (report,) = renter.cli_json("check", "DigitalOcean", env=env, expect=expect)
        assert report["fix"] or report["status"] == "ready"
        return report

    cloud = renter.cloud
    assert "1 x MI300X in atl1 at $2.59/h" in check(expect=0)["message"]
    assert check(DIGITALOCEAN_ENABLE_AMD="no")["status"] == "disabled"
    assert "401" in check(DIGITALOCEAN_ACCESS_TOKEN="dop_v1_wrong")["message"]
    cloud.redirect("GET", "/sizes")
    assert "DIGITALOCEAN_API_URL" in check()["fix"]
    assert re.search(
        r"8 x MI325X +256 GB +30.40 +gpu-mi325x8-2048gb +nyc2, tor1", renter.cli("gpus").stdout
    )

    renter.submit()
    wait_until(lambda: "active, but the runner has not registered" in renter.cli("check").stdout)
    for offer in renter.cli_json("gpus")["offers"]:
        cloud.set_regions(offer["size"], [])
    assert "No entitlement or no capacity" in check()["message"]
    renter.cli("configure", "DIGITALOCEAN_API_TOKEN=")
    assert check()["status"] == "missing_token"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configure_reads_an_env_file_as_people_save_it(renter, encoding):
    renter.set(DIGITALOCEAN_API_TOKEN="", DIGITALOCEAN_ENABLE_AMD="")
    text = f'export DIGITALOCEAN_TOKEN="{renter.cloud.token}" # mine\n'
    text += "\nOTHER=1\nJUNGLEGRID_MAX_PRICE = $3\n"
    (renter.folder / "my.env").write_text(text, encoding=encoding, newline="\r\n")
    shown = renter.cli("configure", "digitalocean", "--env-file", "my.env").stdout
    assert "(set)" in shown and renter.cloud.token not in shown
    assert "limit of $3.00/h" in renter.estimate(gpu_type="MI325X")["unavailable_reason"]
    assert stat.S_IMODE((renter.home / "settings.json").stat().st_mode) == 0o600


def test_a_pasted_token_works_and_a_bad_setting_changes_nothing(renter):
    renter.cli("check", "digitalocean", env={"DIGITALOCEAN_API_TOKEN": f"'{renter.cloud.token}'\n"})
    before = json.loads((renter.home / "settings.json").read_text())
    for setting, words in (
        ("DIGITALOCEAN_API_URL=http://example.org", "Use https"),
        ("DIGITALOCEAN_SSH_KEY_IDS=laptop", "not their names"),
        (f"DIGITALOCEAN_SELF_DELETE_TOKEN={renter.cloud.token}", "never goes to a machine"),
        ("JUNGLEGRID_MAX_PRIZE=1", "There is no setting"),
    ):
        assert words in renter.cli("configure", "JUNGLEGRID_TARGET=byo", setting, expect=1).stderr
    assert json.loads((renter.home / "settings.json").read_text()) == before


def test_an_api_key_cannot_raise_a_limit_or_change_the_provider(renter):
    key = renter.cli_json("key", "create", "tool", "--target", "digitalocean")["key"]
    headers = {"JungleGrid-Settings": json.dumps({"JUNGLEGRID_MAX_PRICE": "100"})}

    def estimate(**fields):
        return renter.http("POST", "jobs/estimate", token=key, headers=headers, json=fields).json()

    assert "limit of $5.00/h" in estimate(gpu_count=8, max_price_per_hour=100)["unavailable_reason"]
    assert estimate(timeout_seconds=86_400)["estimated_cost_max_usd"] == 15.54
    assert "limit of $1.00/h" in estimate(max_price_per_hour=1)["unavailable_reason"]
    renter.submit()
    for fields in (
        {"provider_target": "digitalocean,local"},
        {"provider_target": renter.rented[0]["name"]},
        {"size": "gpu-mi325x8-2048gb-contracted", "max_price_per_hour": 0.01},
    ):
        answer = renter.http("POST", "jobs", token=key, json={"command": "true", **fields})
        assert answer.status_code == 403


@pytest.mark.parametrize("price", [2.8, 3.5])
def test_a_machine_that_waited_is_rented_only_at_todays_price(renter, price):
    renter.set(JUNGLEGRID_MAX_MACHINES="1")
    first, second = renter.submit(), renter.submit(max_price_per_hour=3)
    renter.wait_for_droplet()
    renter.cloud.set_price("gpu-mi300x1-192gb", price)
    first.cancel()
    if price > 3:
        assert "The price rose" in second.wait().info["status_message"]
        assert len(renter.cloud.created) == 1
    else:
        wait_until(lambda: "at $2.80/h" in notices(second))


def test_an_order_over_the_accounts_quota_waits_for_our_other_droplet_to_go(renter):
    renter.cloud.gpu_limit = 1
    first = renter.submit()
    renter.wait_for_droplet()
    second = renter.submit()
    wait_until(lambda: "account's limit" in renter.client.job(second.id).info["status_message"])
    first.cancel()
    wait_until(lambda: len(renter.cloud.created) == 2)
