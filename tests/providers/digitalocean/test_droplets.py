"""Jobs on Droplets that boot our real user_data under cloud-init, systemd and sshd."""

import errno
import json
import shlex
import socket
import subprocess

import psutil
import pytest

from tests.harness.renter import SMOKE, notices
from tests.harness.server import Server
from tests.rigs.droplet import check_cloud_config
from tests.waiting import wait_until

HELLO = "Hello from Jungle Grid on DigitalOcean AMD\n"
TERMS = "var/lib/junglegrid/self-delete.json"
# Writes a checkpoint, then waits for the file /go.
WAITING = (
    "echo kept > artifacts/checkpoint; echo begun; until [ -e /go ]; do sleep 0.05; done; echo over"
)


def call_home(booting):
    booting.host.expose(int(booting.address.url.rpartition(":")[2]))
    booting.set(ORCH_BASE_URL=booting.address.url)


def start_waiting_job(booting, **fields):
    job = booting.submit(command=WAITING, **fields)
    wait_until(job.logs)
    return job, booting.wait_for_droplet().machine


@pytest.mark.parametrize("link", ["SSH", "call home"])
def test_the_smoke_request(booting, link):
    if link == "call home":
        call_home(booting)
    job = booting.client.job(booting.http("POST", "jobs", json=SMOKE).json()["job_id"]).wait()
    assert (job.status, job.logs(), job.diagnostics()["link"]["kind"]) == ("completed", HELLO, link)
    assert b"ROCm System Management Interface" in job.artifacts()[0].read_bytes()
    assert "python:3.12 is not used" in notices(job)
    booting.wait_until_nothing_bills()
    check_cloud_config(booting.cloud.created[0].user_data)


def test_a_firewall_that_limits_ssh_lets_us_in(booting):
    booting.as_on_the_first_day()
    _, machine = start_waiting_job(booting)
    assert "LIMIT" in machine.run("ufw status").stdout
    for _ in range(6):
        with socket.socket() as knock:
            refusal = knock.connect_ex((machine.address, 22))
    assert refusal == errno.ECONNREFUSED


def test_an_upgraded_library_restarts_other_services_and_not_the_runner(booting):
    job, machine = start_waiting_job(booting)
    ask = "systemctl show --value -p MainPID"
    before = {unit: machine.run(f"{ask} {unit}").stdout for unit in ("ssh", "junglegrid-runner")}
    upgrade = "cd /usr/lib/*-linux-gnu && cp libc.so.6 new && mv new libc.so.6 && needrestart"
    assert machine.run(upgrade).returncode == 0
    assert [u for u, pid in before.items() if machine.run(f"{ask} {u}").stdout != pid] == ["ssh"]
    assert machine.run("systemctl is-active apt-daily-upgrade.timer").stdout == "inactive\n"
    machine.run("touch /go")
    assert job.wait().logs() == "begun\nover\n"


def test_a_droplets_tokens_open_little_and_die_with_it(booting):
    call_home(booting)
    job, machine = start_waiting_job(booting)
    invite = "jg_invite_" + booting.wait_for_droplet().user_data.split("jg_invite_")[1][:48]
    token = json.loads(machine.run("cat /var/lib/junglegrid/call-home.json").stdout)["token"]
    assert booting.http("POST", "runner/join", token=invite).status_code == 401
    assert booting.http("GET", "jobs", token=token).status_code == 401
    job.cancel()
    booting.wait_until_nothing_bills()
    assert job.artifacts()[0].read_bytes() == b"kept\n"
    assert booting.http("POST", "runner/links", token=token).status_code == 410


def test_ssh_takes_over_when_the_call_never_comes(booting):
    booting.configure(DigitalOceanProvider_call_home_wait_s=1)
    booting.set(ORCH_BASE_URL="http://127.0.0.1:9")
    job = booting.submit().wait()
    assert job.status == "completed"
    assert "so SSH is used" in notices(job)


def test_a_machine_on_which_cloud_init_never_runs_is_released(booting):
    booting.host.cloud_init = False
    booting.configure(Orchestrator_collect_grace_s=0.1)
    job = booting.submit()
    wait_until(lambda: booting.wait_for_droplet().machine).wait_until_booted()
    booting.run_out_the_boot_time()
    assert "runner has not registered" in job.wait().info["status_message"]
    booting.wait_until_nothing_bills()


def test_a_host_with_another_key_gets_nothing(booting):
    boot = booting.host.boot

    def boot_an_impostor(user_data, *arguments, **options):
        config = json.loads(user_data.partition("\n")[2])
        del config["ssh_keys"]
        return boot(f"#cloud-config\n{json.dumps(config)}", *arguments, **options)

    booting.host.boot = boot_an_impostor
    job = booting.submit()
    wait_until(
        lambda: "not the one that we gave it" in booting.client.job(job.id).info["status_message"]
    )
    assert not (booting.wait_for_droplet().machine.root / "var/lib/junglegrid/runner.pyz").exists()


def test_no_working_gpu_fails_the_job_and_a_missing_tool_only_warns(booting):
    booting.host.gpu = "absent"
    failed = booting.submit(session="warm").wait()
    assert "no working AMD GPU" in failed.info["status_message"]
    assert "rocm-smi is not installed" in failed.diagnostics()["rocm_smi"]
    booting.wait_until_nothing_bills()
    booting.host.gpu = "no-smi"
    warned = booting.submit().wait()
    assert warned.status == "completed"
    assert "gpu-amd-base" in notices(warned)


def test_keepalive_holds_only_a_failed_jobs_machine_and_its_commands_work(booting):
    assert booting.submit(keepalive=True).wait().status == "completed"
    booting.wait_until_nothing_bills()
    job = booting.submit(command="exit 3", keepalive=True).wait()
    journal = shlex.split(notices(job).splitlines()[-1])
    assert journal[-3:] == ["journalctl", "-u", "junglegrid-runner"]
    argv = [journal[0], "-F", "none", "-o", "BatchMode=yes", *journal[1:]]
    assert "The runner is starting" in subprocess.check_output(argv, text=True)
    booting.move_clock(5 * 3600)
    assert booting.submit(target=booting.rented[0]["name"]).wait().status == "completed"
    booting.move_clock(6 * 3600)
    booting.wait_until_nothing_bills()


@pytest.mark.parametrize(
    ("fields", "seconds_later", "reason"),
    [
        ({"timeout": 2}, 0, "timed_out"),
        ({"budget_usd": 2.59}, 3600, "budget"),
        ({}, 6 * 3600, "lifetime"),
    ],
)
def test_a_limit_stops_the_job_and_its_artifacts_come_back_first(
    booting, fields, seconds_later, reason
):
    job, _ = start_waiting_job(booting, **fields)
    booting.move_clock(seconds_later)
    assert (job.wait().status, job.info["status_reason"]) == ("failed", reason)
    assert job.artifacts()[0].read_bytes() == b"kept\n"
    booting.wait_until_nothing_bills()


def test_after_a_suspend_results_are_collected_before_deadlines_apply(booting):
    job, machine = start_waiting_job(booting)
    orchestrator = psutil.Process(booting.address.pid)
    orchestrator.suspend()
    machine.run("touch /go")
    wait_until(lambda: '"ended"' in machine.run("cat /var/lib/junglegrid/jobs/*.jsonl").stdout)
    booting.move_clock(12 * 3600)
    orchestrator.resume()
    assert (job.wait().status, job.logs()) == ("completed", "begun\nover\n")
    assert job.artifacts()[0].read_bytes() == b"kept\n"
    booting.wait_until_nothing_bills()


def test_waking_without_a_network_costs_no_result(booting):
    booting.configure(Orchestrator_collect_grace_s=10)
    job, machine = start_waiting_job(booting)
    booting.cloud.fail("*", "", 503, times=None)
    machine.run("systemctl stop ssh; systemctl kill ssh; touch /go")
    booting.kill_orchestrator()
    wait_until(lambda: booting.rented[0]["state"] == "offline")
    booting.move_clock(12 * 3600)
    machine.run("sleep 13")  # The outage outlasts the wait for results.
    booting.cloud.clear_faults()
    machine.run("systemctl start ssh")
    booting.cli("down", "--all")
    assert (job.wait().status, job.logs()) == ("completed", "begun\nover\n")


def test_a_token_revoked_in_mid_job_costs_no_result(booting):
    job, machine = start_waiting_job(booting)
    booting.cloud.revoke(booting.cloud.token)
    booting.kill_orchestrator()
    machine.run("touch /go")
    assert job.wait().logs() == "begun\nover\n"
    wait_until(lambda: booting.rented[0]["may_still_be_billing"])
    booting.cloud.restore(booting.cloud.token)
    booting.wait_until_nothing_bills()


def test_a_job_that_may_recover_goes_on_from_its_checkpoint_until_its_tries_are_spent(booting):
    count = "n=$(($(cat artifacts/step 2>/dev/null || echo 0) + 1)); echo $n | tee artifacts/step"
    job = booting.submit(command=f"{count}; sleep 600", spot=True, recover=1)
    for step in (b"1\n", b"2\n"):
        wait_until(lambda: [a.read_bytes() for a in ready(job)] == [step], timeout_s=120)  # noqa: B023
        booting.cloud.reclaim(booting.wait_for_droplet().id)
    assert "reclaimed the spot Droplet" in job.wait().info["status_message"]
    assert (job.logs(), "Starting again (1 of 1)" in notices(job)) == ("1\n2\n", True)
    booting.wait_until_nothing_bills()


def ready(job):
    return [artifact for artifact in job.artifacts() if artifact.info["status"] == "ready"]


def test_a_reclaimed_spot_machine_fails_its_job_with_that_reason(booting):
    job, _ = start_waiting_job(booting, spot=True)
    booting.cloud.reclaim(booting.wait_for_droplet().id)
    assert "reclaimed the spot Droplet" in job.wait().info["status_message"]
    assert job.logs() == "begun\n"
    booting.wait_until_nothing_bills()


def test_jupyter_and_the_orchestrator_are_killed_in_each_phase(booting):
    cloud, server = booting.cloud, Server(booting)
    ordering, deleting = cloud.hold("POST", "/droplets$"), cloud.hold("DELETE", r"/droplets/\d+$")
    cloud.stay_new()
    cloud.ignore_deletes()
    command = (
        f"echo run >> /runs; head -c 50000000 /dev/zero > artifacts/large; {WAITING}; cat /runs"
    )
    request = {"command": command, "provider_target": "digitalocean"}
    job = booting.client.job(server.http.post(server.route("jobs"), json=request).json()["id"])
    ordering.wait_until_reached()
    server.kill()
    booting.kill_orchestrator()  # Ordering.
    ordering.release()
    wait_until(lambda: booting.rented[0]["state"] == "starting")
    booting.kill_orchestrator()  # New.
    cloud.activate(booting.wait_for_droplet().id)
    booting.kill_orchestrator()  # Booting.
    wait_until(job.logs)
    booting.kill_orchestrator()  # Running.
    booting.wait_for_droplet().machine.run("touch /go")
    wait_until(lambda: list(booting.home.glob("jobs/*/artifacts/1")))
    booting.kill_orchestrator()  # Collecting.
    deleting.wait_until_reached()
    booting.kill_orchestrator()  # Releasing.
    deleting.release()
    wait_until(lambda: not cloud.droplets)
    assert (job.wait().logs(), len(job.artifacts()), len(cloud.created)) == (
        "begun\nover\nrun\n",
        2,
        1,
    )


def allow_self_delete(booting, **variables):
    token = booting.cloud.add_token(["droplet:delete"])
    booting.set(DIGITALOCEAN_SELF_DELETE_TOKEN=token, **variables)
    return token


def test_a_droplet_keeps_its_results_and_then_deletes_itself_where_we_cannot(booting):
    token = allow_self_delete(booting, JUNGLEGRID_IDLE_TIMEOUT="0.1s")
    job, machine = start_waiting_job(booting)
    assert machine.run(f"stat -c %U:%a /{TERMS}").stdout == "root:600\n"
    booting.kill_orchestrator_and_parent()
    # The job outlasts some of the runner's checks, and so do the results that it leaves.
    machine.run("sleep 2; touch /go; sleep 2")
    assert booting.cloud.droplets
    booting.cloud.revoke(booting.cloud.token)
    assert booting.client.job(job.id).wait().logs() == "begun\nover\n"
    wait_until(lambda: not booting.cloud.droplets)
    assert any(r.method == "DELETE" and r.token == token for r in booting.cloud.requests)


@pytest.mark.parametrize("lapsed", [{"ends_at": 1}, {"idle_timeout_s": 0, "kept_until": 0}])
def test_an_abandoned_droplet_deletes_itself_by_terms_that_extend_moves(booting, lapsed):
    allow_self_delete(booting)
    booting.cli("up", "-t", "digitalocean")
    machine = booting.wait_for_droplet().machine
    path = machine.root / TERMS
    wait_until(path.exists)
    before = json.loads(path.read_text())["ends_at"]
    (rented,) = booting.rented
    booting.cli("extend", rented["name"], "10m")
    moved = pytest.approx(before + 600, abs=30)
    wait_until(lambda: json.loads(path.read_text())["ends_at"] == moved)
    booting.kill_orchestrator_and_parent()
    # A container's clock cannot be moved, so the terms are, and read again as after a reboot.
    path.write_text(json.dumps(json.loads(path.read_text()) | lapsed))
    machine.run("systemctl restart --no-block junglegrid-runner")
    wait_until(lambda: not booting.cloud.droplets)
    booting.move_clock(60 * 3600)
    booting.wait_until_nothing_bills()
    gone = booting.http("GET", f"machines/{rented['id']}").json()
    assert gone["cost_usd"] == pytest.approx(gone["worst_case_usd"], abs=0.01)
