"""Links that drop, tokens that change and machines that are wiped."""

import hashlib
import random
import shutil
from pathlib import Path

import pytest

from tests.api.outside import open_api, upload
from tests.harness.installation import is_running
from tests.harness.relay import Relay
from tests.providers.byo.hosts import HostedJupyter, Nginx, kill_all_in, pass_to
from tests.stand_ins.package_index import add_wheel, serve_folder
from tests.waiting import wait_until

MB = 1_000_000


def told(job):
    return " ".join(event["message"] for event in job.events())


@pytest.fixture(scope="module", autouse=True)
def impatient(shared):
    shared.configure(Orchestrator_offline_grace_s=0.1, Orchestrator_gone_timeout_s=0.1)


@pytest.fixture(params=["jupyter", "ssh"])
def relay(request, shared, closing):
    """Add the machine `far` by way of a relay."""
    if request.param == "jupyter":
        hosted, gateway = map(request.getfixturevalue, ("hosted", "gateway"))
        relay = closing(Relay(gateway.port))
        shared.cli("runner", "add", "far", hosted.page(relay.port))
    else:
        sshd = request.getfixturevalue("sshd")
        relay = closing(Relay(sshd.port))
        sshd.configure_client(shared.bin, port=relay.port)
        shared.cli("runner", "add", "far", "ssh://box")
    yield relay
    assert "its files are deleted" in shared.cli("runner", "remove", "far").stdout
    if request.param == "jupyter":
        assert hosted.kernel_ids() == []
        assert "IOPub" not in hosted.log.read_text()


def test_cuts_at_seeded_points_lose_and_double_nothing(shared, relay):
    def cut_within(size, seed):
        points = random.Random(seed).sample(range(size), 3)
        relay.cut_points = sorted(relay.carried_bytes + point for point in points)

    cut_within(2 * MB, seed=1)  # Which these digests take up even when compressed.
    digests = "[hashlib.sha1(b'%d' % i).hexdigest() for i in range(100_000)]"
    code = f"import hashlib\nfor digest in {digests}: print(digest)"
    lines = shared.client.submit(code, target="far").wait().logs().split("\n")
    assert lines == [*(hashlib.sha1(b"%d" % i).hexdigest() for i in range(100_000)), ""]
    assert relay.cut_points == []

    content = random.Random(2).randbytes(100 * MB)
    with open_api(shared.address.url, shared.address.token) as api:
        request = {"input_files": [upload(api, "blob", content)], "provider_target": "far"}
        cut_within(100 * MB, seed=3)
        relay.cut_points += [point + 100 * MB for point in relay.cut_points[:2]]
        submitted = api.post("/v1/jobs", json={**request, "command": "cp inputs/blob artifacts/"})
    (artifact,) = shared.client.job(submitted.json()["id"]).wait().artifacts()
    assert hashlib.sha256(artifact.read_bytes()).digest() == hashlib.sha256(content).digest()
    assert relay.cut_points == []


def test_a_new_token_picks_the_running_job_up(shared, tmp_path, closing):
    old = closing(HostedJupyter(tmp_path))
    shared.cli("runner", "add", "renewed", old.page())
    gate = shared.gate("renewed")
    job = shared.client.submit(f"print('a')\n{gate.wait}\nprint('b')", target="renewed")
    wait_until(job.logs)
    old.stop_server()
    new = closing(HostedJupyter(tmp_path, port=old.port))
    assert "it is wrong or has expired" in shared.cli("check", "renewed", expect=1).stdout
    wait_until(lambda: "renewed is offline" in told(job) and "has expired" in told(job))
    gate.open()
    assert shared.cli("runner", "add", "renewed", new.page()).stderr == ""
    assert job.wait().logs() == "a\nb\n"

    new.stop_server()
    folder = Path(shared.machine("renewed")["folder"])
    runner = int((folder / "pid").read_text())
    assert f"delete {folder} there" in shared.cli("runner", "remove", "renewed").stdout
    shutil.rmtree(folder)
    wait_until(lambda: not is_running(runner))


def test_a_wiped_jupyter_fails_its_cell_and_comes_back_by_its_name(
    shared, notebook, hosted, tmp_path, closing
):
    add_wheel(tmp_path / "index", "tiny", "1.0")
    (shared.folder / "data.txt").write_text("sent")
    old = closing(HostedJupyter(tmp_path / "old", prefix="/old-pod/", token=""))
    rules = f"{pass_to(hosted)} location / {{ return 404; }}"
    front = closing(Nginx(tmp_path / "front", f"{rules} {pass_to(old)}"))
    with serve_folder(tmp_path / "index") as port:
        notebook.run(f"%env JUNGLEGRID_PIP_INDEX_URL=http://127.0.0.1:{port}")
        notebook.run(f"%junglegrid runner add pod {old.page(front.port)}")
        notebook.run("%%junglegrid -t pod --file data.txt --pip tiny\nkept = 1")
        cell = notebook.start("%%junglegrid -t pod\nprint('a')\n!sleep 600").until_printed("a")

        add_wheel(tmp_path / "index", "tiny", "2.0")
        front.close()
        old.wipe()
        closing(Nginx(front.root, rules, port=front.port))
        # Each check has the orchestrator try again at once.
        job = shared.client.job("last")
        wait_until(lambda: shared.http("GET", "providers?target=pod") and job.status == "failed")
        assert "pod was shut down or wiped" in cell.finish().traceback

        added = notebook.run(f"%junglegrid runner add pod {hosted.page(front.port)}")
        assert "Its variables are gone" in added.stderr
        code = "import tiny\n'kept' in dir(), tiny.__version__, open('data.txt').read()"
        cell = notebook.run(f"%%junglegrid -t pod\n{code}")
    assert cell.result == "(False, '1.0', 'sent')"
    assert "variables are gone. pod was wiped" in cell.stderr
    notebook.run("%junglegrid runner remove pod")


def test_a_host_that_keeps_its_address_comes_back_unasked(shared, sshd):
    sshd.configure_client(shared.bin)
    folder = Path(shared.cli_json("runner", "add", "host", "ssh://box")["folder"])

    def run(code):
        return shared.client.submit(code, target="host", session="unasked")

    run("open('note', 'w').close()").wait()
    kill_all_in(folder)
    job = run("import os\nprint(os.listdir().count('note'))\n!sleep 600")
    assert wait_until(job.logs) == "1\n"
    assert "variables are gone. host was restarted" in told(job)

    # Moved first, since a new runner may be put there while the old one's files still go.
    shutil.rmtree(folder.rename(folder.with_name("wiped")))
    assert "host was wiped" in job.wait().info["status_message"]
    after = run("import os\nos.path.exists('note')").wait()
    assert after.logs() == "False\n"
    assert "variables are gone. host was wiped" in told(after)
    shared.cli("runner", "remove", "host")
