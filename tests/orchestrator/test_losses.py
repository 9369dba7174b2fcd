"""What a user is told when work or a bill is at stake."""

import contextlib
import shutil
import sqlite3
import subprocess

import psutil

from tests.waiting import wait_until


def test_a_zeroed_input_is_stored_again_from_the_users_file(installation):
    (installation.folder / "data").write_text("the rows")
    for _ in range(2):
        assert installation.cli("run", "-f", "data", "--", "cat", "data").stdout == "the rows"
        for blob in installation.home.glob("blobs/owner/*"):
            blob.write_bytes(bytes(blob.stat().st_size))


def test_a_runner_in_use_is_neither_replaced_nor_removed_unasked(installation):
    folder, client = installation.join("box"), installation.client
    spare = installation.cli_json("runner", "invite", "box")
    (installation.folder / "given").write_text("here too")
    script = "touch model.pt artifacts/sent"
    installation.cli("run", "-t", "box", "--session", "s", "-f", "given", "--", "sh", "-c", script)
    refusal = installation.cli("runner", "remove", "box", expect=1).stderr
    assert "files that exist only there: model.pt. " in refusal and "--force" in refusal

    gate = installation.gate()
    job = client.submit(f"!rm model.pt; echo on\n{gate.wait}", target="box", session="s")
    wait_until(job.logs)
    for route, body in [("invites", {}), ("runners", {"url": "http://127.0.0.1:1/?token=a"})]:
        assert job.id in installation.http("POST", route, json={"name": "BOX", **body}).text
    joining = subprocess.run(
        ["sh", "-c", spare["shell"]], env=installation.env, capture_output=True, check=False
    )
    assert joining.returncode and b"Another runner is in use" in joining.stderr
    gate.open()
    assert job.wait().status == "completed" and folder.exists()


def test_down_names_what_it_could_not_collect_and_fails(installation):
    installation.configure(Orchestrator_collect_grace_s=0.1, Orchestrator_stop_wait_s=0.1)
    folder = installation.join("box")
    job = installation.client.submit(command="echo on; sleep 600", target="box")
    wait_until(job.logs)
    runner = psutil.Process(int((folder / "pid").read_text()))
    runner.suspend()
    try:
        said = installation.cli("down", "box", expect=1).stderr
    finally:
        runner.resume()
    assert f"Lost with box, from {job.id}: its last output" in said


def test_a_lost_home_names_what_still_bills_and_deletes_none_of_it(renter):
    renter.cli("up", "-t", "digitalocean", "--no-wait")
    droplet = renter.wait_for_droplet()
    renter.cloud.add_cluster("left", tags=["junglegrid-cluster:0a"]).pools[0]["name"] = (
        "junglegrid-gpu-0a"
    )
    renter.kill_orchestrator_and_parent()
    shutil.rmtree(renter.home)
    down = renter.cli("down", "--all", env={"DIGITALOCEAN_API_TOKEN": renter.cloud.token})
    assert f"Droplet {droplet.id} ({droplet.name})" in down.stderr and "cluster left" in down.stderr
    assert "No machine" not in down.stdout and renter.cloud.droplets


def test_a_store_that_is_damaged_while_it_is_in_use_is_set_aside(renter):
    renter.cli("up", "-t", "digitalocean", "--no-wait")
    wait_until(lambda: renter.rented[0]["state"] == "starting")
    orchestrator = psutil.Process(renter.address.pid)
    # A write in the midst of the damage could leave SQLite content with its cached pages.
    with contextlib.closing(sqlite3.connect(renter.home / "store.sqlite")) as store:
        store.execute("BEGIN IMMEDIATE")
        orchestrator.suspend()
        wait_until(lambda: orchestrator.status() == psutil.STATUS_STOPPED)
    for path in renter.home.glob("store.sqlite*"):
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size)
    orchestrator.resume()
    down = renter.cli("down", "--all")
    assert "was damaged, and is set aside" in down.stderr and "is gone" in down.stdout
    renter.wait_until_nothing_bills()
