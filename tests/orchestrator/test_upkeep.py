"""What keeps an installation sound over time: pruning, and upgrading older runners."""

import io
import subprocess
import sys
import zipfile

import pytest

from jupyter_junglegrid import JungleGridError
from jupyter_junglegrid.providers.zipapp import build_zipapp
from jupyter_junglegrid.runner.protocol.frames import PROTOCOL_VERSION
from jupyter_junglegrid.spool import Spool, digest_of
from tests.harness.clock import install_movable_clock
from tests.waiting import wait_until


def test_old_jobs_and_unneeded_files_go_and_a_sessions_files_stay(installation):
    installation.configure(Orchestrator_prune_interval_s=0.1)
    move_clock = install_movable_clock(installation)
    (installation.folder / "data").write_text("kept")
    installation.cli("run", "--session", "s", "-f", "data", "--", "touch", "artifacts/a")
    installation.cli("run", "--grid", "n=[1]", "--", "true")
    client, spool = installation.client, Spool(installation.home)
    spool.write(digest_of([b"spare"]), 5, [b"spare"])
    running = client.submit(installation.gate().wait, timeout=None)
    move_clock(89 * 86_400)
    wait_until(lambda: spool.lacks([digest_of([b"spare"])]))
    assert len(client.jobs()) == 3
    # The clock is believed once the home has been in use by it.
    later = client.submit("1").wait()
    move_clock(97 * 86_400)
    wait_until(lambda: [job.id for job in client.jobs()] == [later.id, running.id])
    assert not list(installation.home.glob("jobs/*/artifacts"))
    assert not spool.lacks([digest_of([b"kept"])])
    with pytest.raises(JungleGridError, match="no one sweep"):
        client.sweep("last")


def start_older_runner(installation, protocol):
    """Start the local runner from another build, as an earlier version would have left it."""
    folder, older = installation.home / "runner", io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(build_zipapp())) as ours, zipfile.ZipFile(older, "w") as theirs:
        for name in ours.namelist():
            now, then = (f"PROTOCOL_VERSION = {n}".encode() for n in (PROTOCOL_VERSION, protocol))
            theirs.writestr(name, ours.read(name).replace(now, then))
    folder.mkdir()
    (folder / "older.pyz").write_bytes(older.getvalue())
    argv = [sys.executable, folder / "older.pyz", "start", folder]
    subprocess.run(argv, env=installation.env, check=True, capture_output=True)
    # The first orchestrator is of the runner's own time.
    (installation.home / "junglegrid_config.py").write_text(
        "import pathlib\nfrom jupyter_junglegrid.orchestrator.protocol import connection\n"
        f"connection.frames.PROTOCOL_VERSION = {protocol}\n"
        f"connection.build_zipapp = pathlib.Path({str(folder / 'older.pyz')!r}).read_bytes\n"
    )


def upgrade_orchestrator(installation):
    (installation.home / "junglegrid_config.py").unlink()
    installation.kill_orchestrator()


def test_a_runner_of_another_build_keeps_its_sessions_and_is_upgraded_after_them(installation):
    start_older_runner(installation, PROTOCOL_VERSION)
    client, pid = installation.client, installation.local_runner_pid()
    client.submit("import sys", session="s").wait()
    upgrade_orchestrator(installation)
    assert "older.pyz" in client.submit("print(sys.path)", session="s").wait().logs()
    installation.cli("reset", "--session", "s")
    wait_until(lambda: (installation.home / "runner/pid").read_text() not in ("", str(pid)))
    assert "runner-" in client.submit("import sys; print(sys.path)").wait().logs()


def test_an_outdated_runners_job_can_be_read_and_cancelled_and_then_it_is_upgraded(installation):
    start_older_runner(installation, PROTOCOL_VERSION - 1)
    client = installation.client
    old = client.submit("import time; print('begun'); time.sleep(600)", session="s")
    wait_until(old.logs)
    upgrade_orchestrator(installation)
    new = client.submit("import sys; print(sys.path)", session="t")
    wait_until(lambda: "upgrade" in client.job(new.id).info["status_message"])
    old.cancel()
    assert (old.wait().status, old.logs()[:6]) == ("cancelled", "begun\n")
    assert new.wait().status == "completed" and "older.pyz" not in new.logs()
