"""One bad record, write or runner holds up nothing else."""

import contextlib
import json
import signal
import sqlite3
import subprocess

import psutil
import pytest

from jupyter_junglegrid import JungleGridError
from tests.harness.clock import install_movable_clock
from tests.harness.installation import CLI
from tests.waiting import wait_until


def query(installation, statement):
    with contextlib.closing(sqlite3.connect(installation.home / "store.sqlite", 30)) as store:
        return store.execute(statement).fetchall()


@contextlib.contextmanager
def failing_writes(installation, *tables, when="1"):
    names = {f"{verb}_{t}": f"{verb} ON {t}" for t in tables for verb in ("INSERT", "UPDATE")}
    for name, event in names.items():
        refusal = "BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
        query(installation, f"CREATE TRIGGER {name} BEFORE {event} WHEN {when} {refusal}")
    yield
    for name in names:
        query(installation, f"DROP TRIGGER {name}")


def wait_for_log(installation, words):
    wait_until(lambda: words in (installation.home / "orchestrator.log").read_text())


def test_a_job_whose_end_cannot_be_stored_ends_once_it_can_with_all_its_results(installation):
    gate = installation.gate()
    code = (
        f"print('begun')\n{gate.wait}\nprint('over', file=open('artifacts/a', 'w'))\nprint('end')"
    )
    job = installation.client.submit(code)
    wait_until(job.logs)
    with failing_writes(installation, "jobs", when=f"NEW.id = '{job.id}' AND NEW.phase = 'ended'"):
        gate.open()
        wait_for_log(installation, "the disk is full")
        assert job.status == "running"
        assert installation.client.submit("1").wait().status == "completed"
    assert job.wait().status == "completed"
    assert (job.logs(), job.artifacts()[0].read_bytes()) == ("begun\nend\n", b"over\n")
    wait_for_log(installation, f"{job.id}: collecting -> ended on local")


def test_a_journal_that_cannot_be_stored_is_read_again_with_nothing_doubled(installation):
    gate = installation.gate()
    job = installation.client.submit(f"print('begun')\n{gate.wait}\nprint('end')")
    wait_until(job.logs)
    with failing_writes(installation, "jobs"):
        gate.open()
        wait_for_log(installation, "the disk is full")
        with pytest.raises(JungleGridError, match="Make room in JUNGLEGRID_HOME"):
            installation.client.submit("1")
    assert (job.wait().status, job.logs()) == ("completed", "begun\nend\n")
    assert len(installation.client.jobs()) == 1


def test_a_full_disk_does_not_keep_a_machine_from_being_deleted(renter):
    renter.configure(Orchestrator_collect_grace_s=0.1)
    job = renter.submit(session="s")
    renter.wait_for_droplet()
    wait_until(lambda: renter.rented[0]["state"] == "starting")
    with failing_writes(renter, "jobs", "machines", "sessions"):
        renter.http("POST", f"machines/{renter.rented[0]['id']}/down").raise_for_status()
        wait_until(lambda: not renter.cloud.droplets)
    renter.wait_until_nothing_bills()
    assert job.wait().status in ("cancelled", "failed")


def test_a_machine_whose_lease_cannot_be_written_is_never_ordered(renter):
    assert not renter.rented
    (renter.home / "leases").write_text("a file in the way")
    assert "could not be stored" in renter.cli("up", "-t", "digitalocean", expect=1).stderr
    (renter.home / "leases").unlink()
    assert renter.client.submit("1").wait().status == "completed"
    assert not (renter.rented or renter.cloud.created)


def test_a_corrupt_lease_stops_neither_its_machines_release_nor_the_orphan_search(renter):
    renter.cli("up", "-t", "digitalocean", "--no-wait")
    wait_until(lambda: renter.rented[0]["state"] == "starting")
    renter.kill_orchestrator_and_parent()
    (lease,) = renter.home.glob("leases/*.json")  # The kill may have left a draft.
    lease.write_bytes(bytes(100))
    searches = len(renter.cloud.requests)
    assert "is gone" in renter.cli("down", "--all").stdout
    assert not renter.cloud.droplets
    wait_until(
        lambda: any(
            "tag_name" in str(r) or "type" in str(r) for r in renter.cloud.requests[searches:]
        )
    )


def test_a_job_that_is_refused_does_not_extend_a_warm_machine(renter):
    renter.cli("up", "-t", "digitalocean", "--no-wait")
    ends_at = wait_until(
        lambda: renter.rented[0]["state"] == "starting" and renter.rented[0]["ends_at"]
    )
    with pytest.raises(JungleGridError, match="again"):
        renter.submit(session="s", timeout="20h", files={"data": "0" * 32})
    assert renter.rented[0]["ends_at"] == ends_at


@pytest.mark.parametrize("place", [0, 1, 2])
def test_zeros_in_a_log_cost_no_more_than_the_line_that_they_are_in(installation, place):
    gates = [installation.gate(str(n)) for n in range(3)]
    code = "\n".join(f"print('line {n}')\n{gate.wait}" for n, gate in enumerate(gates))
    job = installation.client.submit(code, session="s")
    for n, gate in enumerate(gates):
        wait_until(lambda n=n: f"line {n}\n" in job.logs())
        if n < 2:
            gate.open()
    installation.kill_orchestrator_and_parent()
    path = installation.home / "jobs" / job.id / "log.jsonl"
    lines = path.read_bytes().splitlines()
    damaged = next(n for n, line in enumerate(lines) if b"line %d" % place in line)
    lines[damaged] = bytes(len(lines[damaged]))
    path.write_bytes(b"\n".join(lines) + b"\n")

    installation.cli("cancel", job.id, "--force")
    assert job.wait(60).status == "cancelled"
    assert installation.client.submit("1", session="s").wait(60).status == "completed"
    for route in ("jobs/{}/logs", "jobs/{}/runtime", "panel/jobs/{}/lines"):
        assert "damaged on disk" in installation.http("GET", route.format(job.id)).text
    shown = installation.cli("logs", job.id).stdout
    assert [shown.count(f"line {n}") for n in range(3) if n != place] == [1, 1]


def test_artifacts_1200_folders_deep_arrive_or_are_named_and_the_session_goes_on(installation):
    code = (
        "import os\nkept = 7\nhere = os.getcwd()\nos.chdir('artifacts')\n"
        "for _ in range(1200): os.mkdir('d'); os.chdir('d')\n"
        "open('deep', 'w').close()\nos.chdir(here)\nopen('artifacts/top', 'w').close()"
    )
    try:
        job = installation.client.submit(code, session="s").wait(60)
        assert job.status == "completed"
        assert [artifact.filename.split("/")[-1] for artifact in job.artifacts()] == ["deep", "top"]
        assert installation.client.submit("kept", session="s").wait(60).logs() == "7\n"
        saving = installation.cli("artifacts", job.id, expect=1)
        assert "Traceback" not in saving.stderr and (installation.folder / "artifacts/top").exists()
    finally:
        # pytest's own tidying recurses.
        subprocess.run(["rm", "-rf", *installation.home.glob("runner/workspaces/*")], check=True)


def test_a_runner_that_is_linked_and_never_confirms_a_kill_is_given_up_on(installation):
    installation.configure(Orchestrator_silent_kill_s=1)
    job = installation.client.submit(command="echo on; sleep 600")
    wait_until(job.logs)
    runner = psutil.Process(installation.local_runner_pid())
    runner.send_signal(signal.SIGSTOP)
    job.cancel(force=True)
    assert job.wait(30).status == "cancelled" and "did not confirm" in job.info["status_message"]
    runner.send_signal(signal.SIGCONT)
    assert installation.client.submit("1").wait(60).status == "completed"


def test_a_key_that_is_used_for_another_sweep_is_refused(installation):
    def submit(label):
        body = {"job": {"command": ["true"]}, "grid": {"n": [{"label": label}]}}
        return installation.http("POST", "sweeps", json=body, headers={"Idempotency-Key": "k"})

    assert submit(1).json()["id"] == submit(1).json()["id"]
    assert submit(2).status_code == 409


def test_old_machines_diagnostics_and_dead_kernels_sessions_are_pruned(installation):
    installation.configure(Orchestrator_prune_interval_s=0.1, Orchestrator_kernel_grace_s=0.1)
    move_clock = install_movable_clock(installation)
    installation.join("box")
    installation.client.submit("1", target="box", client_id="dead").wait()
    installation.client.submit("1", target="box", session="named").wait()
    installation.cli("runner", "remove", "box")
    wait_until(lambda: not installation.client.machines())
    move_clock(91 * 86_400)
    installation.client.submit("1").wait()
    move_clock(99 * 86_400)
    tables = ("jobs", "machines", "diagnostics")
    wait_until(lambda: all(len(query(installation, f"SELECT 1 FROM {t}")) == 1 for t in tables))
    wait_until(lambda: len(query(installation, "SELECT 1 FROM sessions")) == 1)
    assert json.loads(query(installation, "SELECT document FROM sessions")[0][0])["name"] == "named"


def test_odd_words_on_the_command_line_are_refused_plainly(installation):
    for command in ("logs", "attach", "sweeps", "down", "check", "diagnostics"):
        result = subprocess.run(
            [*CLI, command, b"\xff"], env=installation.env, capture_output=True, check=False
        )
        assert result.returncode in (1, 2) and b"Traceback" not in result.stderr, result.stderr
    assert (
        "Did you mean running?" in installation.cli("jobs", "--status", "runing", expect=2).stderr
    )
    (installation.folder / "task.yaml").write_text("run: " + "[" * 100_000)
    assert "nested over 100 deep" in installation.cli("run", "task.yaml", expect=1).stderr
