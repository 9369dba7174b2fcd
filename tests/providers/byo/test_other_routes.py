"""Calling home through a strict proxy, and working inside the hosted Jupyter."""

import hashlib
import json
import random
import subprocess
import sys
import uuid

from websockets.sync.client import connect

from tests.api.outside import open_api, upload
from tests.harness.ports import free_port
from tests.providers.byo.hosts import Nginx
from tests.waiting import wait_until


def test_a_runner_calls_home_through_nginx(shared, tmp_path, closing):
    # It also ignores the header by which we ask for no buffering.
    rule = f"proxy_pass {shared.address.url}/; proxy_ignore_headers X-Accel-Buffering;"
    front = closing(Nginx(tmp_path, f"location /grid/ {{ {rule} }}"))
    shared.join("box", "--url", f"{front.url}/grid")
    content = random.Random(1).randbytes(11 << 20)
    with open_api(shared.address.url, shared.address.token) as api:
        code = f"!cp inputs/blob artifacts/\nprint('live')\n{shared.gate().wait}\n# {'x' * 600_000}"
        request = {"input_files": [upload(api, "blob", content)], "provider_target": "box"}
        job = shared.client.job(api.post("/v1/jobs", json={**request, "code": code}).json()["id"])
    assert wait_until(job.logs) == "live\n"
    shared.gate().open()
    returned = job.wait().artifacts()[0].read_bytes()
    assert hashlib.sha256(returned).digest() == hashlib.sha256(content).digest()
    requests = [line for line in front.log.splitlines() if "GET /grid/v1/runner/socket" not in line]
    assert {line.split('"')[2].split()[0] for line in requests} == {"200"}
    shared.cli("runner", "remove", "box")


def test_a_job_survives_a_proxy_that_cuts_every_idle_request(shared, tmp_path, closing):
    rule = f"proxy_pass {shared.address.url}; proxy_read_timeout 500ms;"
    front = closing(Nginx(tmp_path, f"location / {{ {rule} }}"))
    shared.join("cut", "--url", front.url)
    gate = shared.gate("cut")
    job = shared.client.submit(f"print('a')\n{gate.wait}\nprint('b')", target="cut")
    wait_until(job.logs)
    earlier = front.log.count(" 504 ")
    wait_until(lambda: front.log.count(" 504 ") > earlier + 1)
    gate.open()
    assert job.wait().logs() == "a\nb\n"
    shared.cli("runner", "remove", "cut")


def test_an_invite_that_cannot_be_reached_points_to_the_other_routes(shared, tmp_path, closing):
    portal = closing(Nginx(tmp_path, "return 200 'Sign in';"))
    for url, cause in ((f"http://127.0.0.1:{free_port()}", "refused"), (portal.url, "login page")):
        invited = shared.cli("runner", "invite", "far", "--url", url, "--json")
        assert "runner add far URL" in invited.stderr
        program = [sys.executable, "-c", json.loads(invited.stdout)["python"]]
        said = subprocess.run(program, env=shared.env, capture_output=True, text=True, check=False)
        assert "this machine cannot reach it" in said.stderr and cause in said.stderr
        assert "runner add NAME URL" in said.stderr and "Traceback" not in said.stderr


def test_the_magic_uses_the_gpu_of_a_server_that_never_loaded_our_extension(hosted):
    spec = hosted.root / ".local/share/jupyter/kernels/ours/kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "ours", "language": "python"}))
    kernel = hosted.api("POST", "kernels", json={"name": "ours"})["id"]
    url = f"ws{hosted.url.removeprefix('http')}api/kernels/{kernel}/channels?token={hosted.token}"

    def run(code):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
        request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        socket.send(json.dumps({**request, "content": {"code": code, "silent": False}}))
        shown = []
        while not shown or shown[-1].get("execution_state") != "idle":
            message = json.loads(socket.recv(timeout=90))
            if message["parent_header"].get("msg_id") == header["msg_id"]:
                shown.append(message["content"])
        return json.dumps(shown, ensure_ascii=False)

    with connect(url, proxy=None) as socket:
        run("%load_ext jupyter_junglegrid")
        shown = run("%%junglegrid --gpu MI300X\nimport os\nprint(6 * 7, dict(os.environ))")
    assert "on local · AMD Instinct MI300X VF" in shown and "42 {" in shown
    assert hosted.token not in shown
