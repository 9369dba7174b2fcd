"""The released code itself, taken from git, gives way to today's with a job running."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jupyter_junglegrid import __version__
from jupyter_junglegrid.home import Home
from jupyter_junglegrid.providers.zipapp import build_zipapp
from tests.waiting import wait_until

RELEASES = ["33b616f"]
KNOWS_MESSAGES = (
    "import importlib.util; print(bool(importlib.util.find_spec('junglegrid_runner.protocol')))"
)


@pytest.fixture(params=RELEASES)
def released(request, installation):
    """Return the variables under which a process runs that release."""
    git = ["git", "-C", Path(__file__).parents[2], "archive", request.param, "jupyter_junglegrid"]
    (folder := installation.root / "released").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=subprocess.check_output(git), check=True)
    return {"PYTHONPATH": str(folder)}


def test_its_orchestrator_hands_over_and_its_runner_is_upgraded(installation, released):
    gate = installation.gate()
    cell = f"kept = 7\nprint('begun')\n{gate.wait}\nopen('artifacts/a', 'w').write('saved')"
    program = (
        "from jupyter_junglegrid import Client\n"
        f"assert Client().submit({KNOWS_MESSAGES!r}).wait().logs() == 'False\\n'\n"
        f"job = Client().submit({cell!r}, session='s')\n"
        "next(job.output(follow=True))"
    )
    options = {"env": installation.env | released, "cwd": installation.folder}
    subprocess.run([sys.executable, "-c", program], **options, check=True)
    assert installation.cli_json("status", env=released)["version"] == "0.1.0"

    assert [job["status"] for job in installation.cli_json("jobs")] == ["running", "completed"]
    assert installation.cli_json("status")["version"] == __version__
    gate.open()
    job = installation.client.job("last").wait()
    assert (job.logs(), job.artifacts()[0].read_bytes()) == ("begun\n5\n", b"saved")
    assert installation.client.submit("kept", session="s").wait().logs() == "7\n"
    # A kernel that has not been restarted still has the released client.
    assert installation.cli("run", "--", "echo", "old", env=released).stdout == "old\n"

    installation.cli("reset", "--session", "s")
    wait_until(lambda: _runner_has_been_replaced(installation))
    assert installation.client.submit(KNOWS_MESSAGES).wait().logs() == "True\n"


def test_todays_client_sends_its_settings_to_a_released_orchestrator_elsewhere(
    installation, released
):
    installation.cli("jobs", env=released)
    address = Home(installation.home).read_address()
    remote = {"JUNGLEGRID_URL": address.url, "JUNGLEGRID_TOKEN": address.token}
    assert installation.cli("run", "--", "echo", "new", env=remote).stdout == "new\n"
    wrong = remote | {"JUNGLEGRID_TARGET": "nowhere"}
    assert (
        "no target 'nowhere'" in installation.cli("run", "--", "true", env=wrong, expect=2).stderr
    )
    assert (
        "JUNGLEGRID_MAX_PRICE"
        in installation.cli("configure", "local", "JUNGLEGRID_MAX_PRICE=3", env=remote).stdout
    )


def _runner_has_been_replaced(installation):
    arguments = psutil.Process(installation.local_runner_pid()).cmdline()
    archives = [Path(word) for word in arguments if word.endswith(".pyz")]
    return any(path.read_bytes() == build_zipapp() for path in archives)
