"""A machine that joins by invite and calls home."""

import contextlib
import hashlib
import json
import random
import ssl
import subprocess

import pytest
import trustme

from jupyter_junglegrid import JungleGridError
from tests.harness.installation import is_running
from tests.harness.pythons import make_bare_python
from tests.harness.relay import Relay
from tests.providers.byo.hosts import WEBSOCKETS, Nginx
from tests.waiting import wait_until


def run_shell(installation, line, **env):
    environment = installation.env | env
    return subprocess.run(
        ["sh", "-c", line], env=environment, capture_output=True, text=True, check=False
    )


@pytest.fixture
def relay(installation):
    with contextlib.closing(Relay(int(installation.address.url.rpartition(":")[2]))) as relay:
        relay.url = f"http://127.0.0.1:{relay.port}"
        yield relay


def test_a_pasted_cell_joins_and_the_target_runs_on_its_gpu(installation, gpu, kernel):
    printed = kernel.run("%junglegrid runner invite Team-GPU")
    assert "only through a tunnel" in printed.stderr
    cell = printed.stdout.split("In a notebook cell:")[1].split("Or in a shell:")[0]
    assert "Joined as Team-GPU" in kernel.run(cell).stdout
    assert (
        "on Team-GPU · AMD Instinct MI300X VF"
        in kernel.run("%%junglegrid -t byo\nkept = 1").summary
    )
    for target in ("amd_hackathon_runner", "team-gpu"):
        assert kernel.run(f"%%junglegrid -t {target}\nkept").result == "1"
    assert kernel.run("%%junglegrid\n'kept' in dir()").result == "False"
    assert installation.cli_json("diagnostics", "team-gpu")["link"]["kind"] == "call home"
    assert [m["name"] for m in installation.cli_json("runner", "list")] == ["Team-GPU"]
    assert kernel.run("%junglegrid reset -t byo").stdout == "Cleared 1 session.\n"


def test_the_shell_line_joins_a_python_with_nothing_installed(installation):
    python = make_bare_python("oldest", installation.root / "bare")
    line = installation.cli_json("runner", "invite", "box")["shell"]
    assert "\n" not in line
    path = f"{python.rpartition('/')[0]}:/usr/bin:/bin"
    assert (
        "Joined as box"
        in run_shell(installation, line, PATH=path, PIP_NO_INDEX="1", PIP_FIND_LINKS="").stdout
    )
    job = installation.client.submit(
        "import sys\n!echo hi\nsys.version_info[:2]", target="box"
    ).wait()
    assert job.logs() == "hi\n(3, 9)\n"
    assert any("only plain Python and ! lines" in event["message"] for event in job.events())

    again = run_shell(installation, line)
    assert again.returncode == 1
    assert "used or expired" in again.stderr
    assert "Traceback" not in again.stderr


def test_an_invite_expires(installation):
    invite = installation.cli_json("runner", "invite", "late", "--expires", "0.2s")
    wait_until(lambda: not installation.client.machines())
    assert "used or expired" in run_shell(installation, invite["shell"]).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["local"], "names a target"),
        (["a b"], "cannot name"),
        (["a", "--url", "ftp://x"], "https://"),
    ],
)
def test_a_bad_invite_is_refused(shared, words, complaint):
    assert complaint in shared.cli("runner", "invite", *words, expect=1).stderr


def test_a_runners_token_opens_nothing_else_and_is_stored_hashed(installation):
    config = installation.join("box") / "call-home.json"
    token = json.loads(config.read_text())["token"]
    assert config.stat().st_mode & 0o777 == 0o600
    for method, route in (("GET", "jobs"), ("POST", "invites"), ("POST", "runner/join")):
        assert installation.http(method, route, token=token).status_code == 401
    assert not any(token.encode() in path.read_bytes() for path in installation.home.glob("store*"))


def test_the_amd_target_needs_a_gpu_but_a_named_runner_does_not(installation):
    installation.join("box")
    client = installation.client
    with pytest.raises(JungleGridError, match="box has none"):
        client.submit("1", target="byo")
    assert client.submit("1", target="box").wait().info["device"] == "CPU (no AMD GPU found)"
    fallen_back = client.submit("1", target="byo,local").wait()
    assert any("Falling back to local" in event["message"] for event in fallen_back.events())


def test_a_named_session_keeps_its_machine(installation):
    installation.join("box")
    client = installation.client
    client.submit("kept = 1", session="s", target="box").wait()
    assert client.submit("kept", session="s").wait().logs() == "1\n"
    with pytest.raises(JungleGridError, match="lives on box"):
        client.submit("kept", session="s", target="local")


def test_remove_stops_the_runner_and_deletes_its_files(installation):
    folder = installation.join("box")
    runner = int((folder / "pid").read_text())
    job = installation.client.submit(command="echo $$; sleep 600", target="box")
    child = int(wait_until(job.logs))
    assert "--force" in installation.cli("runner", "remove", "box", expect=1).stderr
    installation.cli("runner", "remove", "box", "--force")
    wait_until(lambda: not (folder.exists() or is_running(runner) or is_running(child)))
    assert (job.status, job.info["status_message"]) == ("failed", "box was removed.")


def test_joining_under_the_same_name_replaces_the_machine(installation):
    old = installation.join("box")
    installation.client.submit("kept = 1", session="s", target="box").wait()
    installation.join("BOX")
    wait_until(lambda: not old.exists())
    job = installation.client.submit("'kept' in dir()", session="s", target="box").wait()
    assert job.logs() == "False\n"
    assert any("variables are gone" in event["message"] for event in job.events())


def test_cut_links_lose_and_double_nothing(installation, relay):
    installation.join("box", "--url", relay.url)
    code = """\
import random
for i in range(300_000): print(i)
display({"text/html": "x" * (11 << 20), "text/plain": "large"}, raw=True)
open("artifacts/blob", "wb").write(random.Random(1).randbytes(30 << 20));"""
    relay.cut_points = sorted(random.Random(0).sample(range(100_000, 30 << 20), 12))
    job = installation.client.submit(code, target="box").wait()
    assert relay.cut_points == []
    assert job.logs() == "".join(f"{i}\n" for i in range(300_000)) + "large\n"
    expected = hashlib.sha256(random.Random(1).randbytes(30 << 20)).digest()
    assert hashlib.sha256(job.artifacts()[0].read_bytes()).digest() == expected


def test_a_large_result_comes_again_only_where_it_has_changed(installation, relay):
    def run(code):
        before = relay.carried_bytes
        job = installation.client.submit(f"{code}\n{save}", target="box", session="s").wait()
        return job.artifacts()[0].read_bytes(), relay.carried_bytes - before

    installation.join("box", "--url", relay.url)
    save, content = "open('artifacts/a', 'wb').write(data)", random.Random(1).randbytes(4 << 20)
    run("import random; data = random.Random(1).randbytes(4 << 20)")
    relay.cut()
    arrived, carried_bytes = run("data = data[:-9] + b'different'")
    assert arrived == content[:-9] + b"different" and carried_bytes < 400_000


def test_an_offline_machine_has_deadlines_and_reports_when_it_is_back(installation, request):
    installation.configure(Orchestrator_offline_grace_s=0.1)
    relay = request.getfixturevalue("relay")
    installation.join("box", "--url", relay.url)
    job = installation.client.submit(command="echo $$; sleep 600", target="box")
    child = int(wait_until(job.logs))
    relay.go_down()
    wait_until(lambda: any("box is offline" in event["message"] for event in job.events()))

    brief = {"JUNGLEGRID_BOOT_TIMEOUT": "0.2s"}
    waited = installation.cli("run", "-t", "box", "--", "true", env=brief, expect=1)
    assert "did not reconnect within 200 ms" in waited.stderr

    job.cancel()
    assert job.wait().status == "cancelled"
    assert is_running(child)
    relay.is_up = True
    wait_until(lambda: not is_running(child))


def test_the_runner_takes_a_websocket_through_nginx_and_finds_a_silent_drop(installation, closing):
    rule = f"location /grid/ {{ proxy_pass {installation.address.url}/; {WEBSOCKETS} }}"
    gateway = closing(Nginx(installation.root / "nginx", rule))
    relay = closing(Relay(gateway.port))
    installation.join("box", "--url", f"http://127.0.0.1:{relay.port}/grid")
    assert installation.client.submit(command="echo a", target="box").wait().logs() == "a\n"
    relay.forget_connections()
    assert installation.client.submit(command="echo b", target="box").wait().logs() == "b\n"
    wait_until(lambda: "POST /grid/v1/runner/socket" in gateway.log)
    assert "runner/links" not in gateway.log


def test_the_runner_calls_through_an_http_proxy(installation, proxy):
    address, log = proxy
    installation.join("box", env={"http_proxy": address, "no_proxy": ""})
    assert installation.client.submit("6 * 7", target="box").wait().logs() == "42\n"
    assert all(route in log.read_text() for route in ("runner/zipapp", "runner/join", "/up?"))


def test_the_runner_calls_https_through_a_proxy_and_checks_the_certificate(installation, proxy):
    address, log = proxy
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := installation.root / "ca.pem")
    port = int(installation.address.url.rpartition(":")[2])
    with contextlib.closing(Relay(port, tls)) as front:
        url, env = f"https://127.0.0.1:{front.port}", {"https_proxy": address, "no_proxy": ""}
        line = installation.cli_json("runner", "invite", "box", env={"ORCH_BASE_URL": url})["shell"]
        assert "CERTIFICATE_VERIFY_FAILED" in run_shell(installation, line, **env).stderr
        assert "Joined" in run_shell(installation, line, **env, SSL_CERT_FILE=str(trusted)).stdout
        assert installation.client.submit("6 * 7", target="box").wait().logs() == "42\n"
    assert log.read_text().count(f"CONNECT 127.0.0.1:{front.port}") > 3
