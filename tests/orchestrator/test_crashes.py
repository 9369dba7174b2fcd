"""Killing any of our processes in mid-job loses no line and runs nothing twice."""

import json
import sqlite3

import psutil
import pytest

from jupyter_junglegrid.home import Home
from tests.harness.installation import is_running
from tests.waiting import wait_until


def counting_cell(installation, gate):
    """Code that prints 0, 1, 2... until the gate opens, and notes each time it is started."""
    return f"""\
import os, time
with open({str(installation.root / "starts")!r}, "a") as starts: starts.write("x")
count = 0
while not os.path.exists({str(gate.path)!r}):
    print(count); count += 1; time.sleep(0.002)
print("total", count)"""


def assert_counted_once(installation, text):
    *numbers, total = text.splitlines()
    assert numbers == [str(n) for n in range(int(total.removeprefix("total ")))]
    assert (installation.root / "starts").read_text() == "x"


@pytest.mark.parametrize("target", ["local", "joined"])
def test_the_orchestrator_is_killed_again_and_again(installation, kernel, target):
    if target == "joined":
        installation.join("joined")
    gate, port = installation.gate(), installation.address.url
    cell = kernel.start(f"%%junglegrid -t {target}\n{counting_cell(installation, gate)}")
    for kill in (installation.kill_orchestrator, installation.kill_orchestrator_and_parent) * 2:
        seen = len(cell.stdout)
        cell.until(lambda cell, seen=seen: len(cell.stdout) > seen + 200)
        kill()
    gate.open()
    assert_counted_once(installation, cell.finish().stdout)
    assert installation.client.job("last").logs() == cell.stdout
    assert installation.address.url == port
    after = kernel.run(f"%%junglegrid -t {target}\ncount > 0")
    assert (after.result, after.stderr) == ("True", "")


def test_a_job_that_ends_with_no_orchestrator_is_collected_later(installation):
    gate, done = installation.gate(), installation.root / "done"
    code = f"print('a')\n{gate.wait}\nprint('b')\n!echo c > artifacts/c; touch {done}"
    job = installation.client.submit(code)
    wait_until(job.logs)
    installation.kill_orchestrator_and_parent()
    with (installation.home / "jobs" / job.id / "log.jsonl").open("a") as log:
        log.write('{"kind":"stdout","te')  # As a write that the kill cut short.
    gate.open()
    wait_until(done.exists)
    assert installation.client.job(job.id).wait().logs() == "a\nb\n"
    assert [artifact.read_bytes() for artifact in job.artifacts()] == [b"c\n"]


def test_the_runner_is_killed(installation):
    client = installation.client
    client.submit("kept = 1", session="s").wait()
    job = client.submit("import os, time; print(os.getpid()); time.sleep(600)", session="s")
    worker = int(wait_until(job.logs))
    psutil.Process(installation.local_runner_pid()).kill()
    assert job.wait().info["status_reason"] == "runner_stopped"
    assert job.logs().strip() == str(worker)
    wait_until(lambda: not is_running(worker))
    after = client.submit("'kept' in dir()", session="s").wait()
    assert after.logs() == "False\n"
    assert any("variables are gone" in event["message"] for event in after.events())


def test_a_newer_client_takes_over_from_an_older_orchestrator(installation):
    installation.client.submit("kept = 1", session="s").wait()
    old = installation.address
    Home(installation.home).write_address(old._replace(version="0.0.1"))
    installation.cli("jobs")
    assert installation.address.pid != old.pid
    assert installation.client.submit("kept", session="s").wait().logs() == "1\n"


def test_an_idle_orchestrator_exits_and_takes_its_runner_along(installation):
    installation.configure(OrchestratorApp_idle_exit_s=0.5)
    installation.cli("run", "--", "true")
    wait_until(lambda: not installation.processes())
    assert json.loads(installation.cli("jobs", "--json").stdout)[0]["status"] == "completed"


def test_a_store_from_a_newer_version_is_refused_and_left_alone(installation):
    store = sqlite3.connect(installation.home / "store.sqlite")
    store.execute("PRAGMA user_version = 999")
    assert "Upgrade this one" in installation.cli("jobs", expect=1).stderr
    assert store.execute("PRAGMA user_version").fetchone() == (999,)
    store.close()


def test_a_damaged_store_is_set_aside_whole(installation):
    (installation.home / "store.sqlite").write_text("not a database " * 100)
    assert "was damaged, and is set aside" in installation.cli("machines").stderr
    assert next(installation.home.glob("damaged/*/store.sqlite")).stat().st_size == 1500
