"""A stock Jupyter server, added by its address."""

import contextlib
import ssl
import subprocess
from pathlib import Path

import pytest
import trustme

from jupyter_junglegrid.links import jupyter_server
from jupyter_junglegrid.model.access import Access
from tests.api.outside import create_key, open_api, run, stdout_of
from tests.harness.installation import CLI, is_running
from tests.harness.relay import Relay
from tests.harness.server import Server
from tests.providers.byo.hosts import Nginx, pass_to, stock_python
from tests.waiting import wait_until


def add(installation, url, name="gpu", **fields):
    return installation.http("POST", "runners", json={"name": name, "url": url, **fields})


def refusal(answer):
    assert answer.status_code == 424, answer.text
    return answer.json()["code"]


@pytest.fixture(autouse=True)
def nothing_is_left_behind(shared, hosted):
    yield
    for machine in shared.client.machines():
        shared.http("DELETE", f"machines/{machine['id']}?force=true")
    wait_until(lambda: not shared.client.machines())
    assert (hosted.kernel_ids(), list(hosted.runners.glob("*"))) == ([], [])


def test_a_pasted_address_runs_cells_there_and_its_token_stays_secret(
    shared, notebook, hosted, gateway
):
    has_ours = [stock_python(), "-I", "-c", "import jupyter_junglegrid"]
    assert subprocess.run(has_ours, capture_output=True, check=False).returncode == 1
    (hosted.root / "base64.py").write_text("raise SystemExit('a file of the user')")

    cells = [notebook.run(f'%junglegrid runner add gpu "{hosted.page(gateway.port)}"')]
    assert "gpu is ready. AMD Instinct MI300X VF" in cells[0].stdout
    assert "A token typed in a cell is saved with it" in cells[0].stderr
    (hosted.root / "base64.py").unlink()
    cells += [notebook.run("%%junglegrid -t byo\n!env\nimport sys\nsys.version_info[:2]")]
    assert cells[1].result == "(3, 9)"
    assert f"HOME={hosted.root}" in cells[1].stdout
    commands = ("runner list --json", "check gpu", "diagnostics gpu --json")
    cells += [notebook.run(f"%junglegrid {command}") for command in commands]
    assert "Jupyter kernel" in cells[-1].stdout

    assert not any(hosted.token in str(cell.outputs) for cell in cells)
    assert hosted.token not in gateway.log
    assert not any(hosted.token in " ".join(process.cmdline()) for process in shared.processes())
    files = [path for path in shared.home.rglob("*") if path.is_file()]
    (holder,) = (path for path in files if hosted.token.encode() in path.read_bytes())
    assert holder.stat().st_mode & 0o777 == 0o600
    assert "its files are deleted" in notebook.run("%junglegrid runner remove gpu").stdout
    assert not holder.exists()


def test_the_address_and_the_token_are_asked_for(shared, hosted):
    def answer(text):
        argv = [*CLI, "runner", "add", "gpu"]
        return subprocess.run(
            argv, input=text, env=shared.env, capture_output=True, text=True, check=False
        )

    assert "needs a token" in answer(f"{hosted.url}tree\n").stderr
    assert "gpu is ready" in answer(f"{hosted.url}tree\n{hosted.token}\n").stdout
    swapped = shared.cli("runner", "add", hosted.page(), expect=2).stderr
    assert "Give a name first" in swapped and hosted.token not in swapped


def test_one_kernel_serves_through_restarts_and_its_own_death(shared, hosted):
    add(shared, hosted.page()).raise_for_status()
    gate, kernels = shared.gate(), hosted.kernel_ids()
    job = shared.client.submit(
        f"kept = 1\nprint('a')\n{gate.wait}\nprint('b')", target="gpu", session="s"
    )
    wait_until(job.logs)
    shared.kill_orchestrator()
    wait_until(lambda: shared.machine("gpu")["state"] == "ready")
    assert add(shared, hosted.url, token=hosted.token).json()["notices"] == []
    assert hosted.kernel_ids() == kernels

    (kernel,) = (p for p in hosted.processes() if kernels[0] in " ".join(p.cmdline()))
    kernel.kill()
    gate.open()
    assert job.wait().logs() == "a\nb\n"
    assert shared.client.submit("kept", session="s").wait().logs() == "1\n"
    assert len(hosted.kernel_ids()) == 1


def test_a_job_outlives_its_kernel_being_culled(shared, hosted):
    add(shared, hosted.page()).raise_for_status()
    gate = shared.gate("culled")
    job = shared.client.submit(f"print('a')\n{gate.wait}\nprint('b')", target="gpu")
    wait_until(job.logs)
    (culled,) = hosted.kernel_ids()
    hosted.api("DELETE", f"kernels/{culled}")  # The call that the server's own culler makes.
    gate.open()
    assert job.wait().logs() == "a\nb\n"
    assert len(hosted.kernel_ids()) == 1


def test_the_newest_server_and_kernel_serve_as_well(shared, installation):
    server = Server(installation)
    try:
        add(shared, f"{server.url}lab", token=server.token).raise_for_status()
        assert shared.client.submit("6 * 7", target="gpu").wait().logs() == "42\n"
        assert "its files are deleted" in shared.cli("runner", "remove", "gpu").stdout
        assert server.http.get(f"{server.url}api/kernels").json() == []
    finally:
        server.kill()


async def test_the_proxy_of_whoever_adds_carries_requests_and_websockets(
    hosted, proxy, monkeypatch
):
    address, log = proxy
    # A proxy is never used for loopback, which is all that a test has.
    monkeypatch.setattr(jupyter_server, "is_loopback", lambda url: False)
    access = Access(url=hosted.url, token=hosted.token, environment={"http_proxy": address})
    async with contextlib.aclosing(jupyter_server.JupyterServer(access)) as server:
        link = await server.open_link("proxied", ["-c", "import os; os.write(1, b'hi')"])
        assert (await link.receive(), await link.receive()) == (b"hi", b"")
        await server.stop_kernel("proxied")
    assert f"CONNECT 127.0.0.1:{hosted.port}" in log.read_text()
    assert "api/sessions" in log.read_text()


def test_teammates_with_keys_have_their_own_variables_and_files(shared, hosted):
    add(shared, hosted.page()).raise_for_status()
    code = "import os\nprint('x' in dir(), os.path.exists('x'))\nx = open('x', 'w')"
    ann, bob = (create_key(shared, ["gpu"])["key"] for _ in range(2))
    for key, seen in ((ann, "False False"), (bob, "False False"), (ann, "True True")):
        with open_api(shared.address.url, key) as api:
            assert stdout_of(api, run(api, code=code, session="team")) == seen
    request = {"name": "other", "url": hosted.page()}
    assert shared.http("POST", "runners", token=ann, json=request).status_code == 403


def test_teammates_on_one_machine_remove_only_their_own(shared, hosted, installation):
    theirs = hosted.api("POST", "kernels")["id"]
    (note := hosted.root / "note.txt").write_text("the user's")
    jobs = {}
    for member in (shared, installation):
        add(member, hosted.page()).raise_for_status()
        fresh = "import os\nprint('x' in dir(), os.path.exists('x'))\nx = open('x', 'w')"
        first = member.client.submit(fresh, target="gpu", session="team").wait()
        assert first.logs() == "False False\n"
        is_told = any("GPU is shared with" in event["message"] for event in first.events())
        assert is_told == (member is installation)
        jobs[member] = member.client.submit(command="echo $$; sleep 600", target="gpu")
    pids = {member: int(wait_until(job.logs)) for member, job in jobs.items()}
    folders = {member: Path(member.machine("gpu")["folder"]) for member in jobs}

    assert "its files are deleted" in installation.cli("down", "gpu").stdout
    assert jobs[installation].status == "cancelled"
    assert [is_running(pid) for pid in pids.values()] == [True, False]
    assert [folder.exists() for folder in folders.values()] == [True, False]
    assert shared.client.submit("x.name", session="team").wait().logs() == "'x'\n"

    shared.cli("runner", "remove", "gpu", "--force")
    assert not is_running(pids[shared])
    assert (hosted.kernel_ids(), note.exists()) == ([theirs], True)
    hosted.api("DELETE", f"kernels/{theirs}")


@pytest.mark.parametrize(
    ("rule", "code", "explanation"),
    [
        ("default_type text/html; return 200 '<form>Sign in';", "LOGIN_PAGE", "login page"),
        ("return 302 /sign-in;", "LOGIN_PAGE", "login page"),
        ("return 403;", "LOGIN_PAGE", "login page"),
        ("return 404;", "GONE", "no Jupyter server"),
        ("return 502;", "BAD_ANSWER", "502"),
        ("return 200 '[1]';", "BAD_ANSWER", "does not answer as Jupyter"),
        ("return 444;", "NO_ANSWER", "Cannot reach"),
        (None, "WEBSOCKETS_BLOCKED", "websockets to it are blocked"),
    ],
)
def test_a_gateway_in_the_way_is_named(shared, hosted, tmp_path, closing, rule, code, explanation):
    front = closing(Nginx(tmp_path, rule or pass_to(hosted, "")))
    answer = add(shared, hosted.page(front.port))
    assert refusal(answer) == code
    assert explanation in answer.text and hosted.token not in answer.text
    assert shared.client.machines() == []


def test_check_names_what_came_between_later(shared, hosted, tmp_path):
    with contextlib.closing(Nginx(tmp_path, pass_to(hosted))) as front:
        add(shared, hosted.page(front.port)).raise_for_status()
        assert "Connected: gpu" in shared.cli("check", "byo").stdout
    for rules, explanation in (
        ("return 302 /sign-in;", "login page"),
        (pass_to(hosted, ""), "websockets to it are blocked"),
    ):
        with contextlib.closing(Nginx(tmp_path, rules, port=front.port)):
            assert explanation in shared.cli("check", "gpu", expect=1).stdout
    with contextlib.closing(Nginx(tmp_path, pass_to(hosted), port=front.port)):
        assert shared.cli("check", "gpu").stdout.startswith("gpu: ready")
        shared.cli("runner", "remove", "gpu")


def test_what_stops_the_runner_from_starting_is_named(shared, hosted):
    assert refusal(add(shared, hosted.url, token="wrong")) == "TOKEN_REFUSED"
    for fields, cause in (
        ({"python": "/no/python"}, "/no/python"),
        ({"folder": "/dev/null/x"}, "cannot write to /dev/null/x"),
    ):
        answer = add(shared, hosted.page(), **fields)
        assert refusal(answer) == "NO_RUNNER" and cause in answer.text


def test_https_is_checked_against_the_certificates_of_whoever_adds(shared, hosted, closing):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := shared.root / "ca.pem")
    url = hosted.page(closing(Relay(hosted.port, tls)).port).replace("http:", "https:")
    assert "SSL_CERT_FILE" in shared.cli("runner", "add", "gpu", url, expect=1).stderr
    shared.cli("runner", "add", "gpu", url, env={"SSL_CERT_FILE": str(trusted)})
    assert shared.client.submit(command="echo hi", target="gpu").wait().logs() == "hi\n"
    shared.cli("runner", "remove", "gpu")
