"""Ports, the shell and the workspace's files, on a machine that shares neither ports nor disk."""

import os
import re
import socket

import httpx
import pexpect
import pytest

from jupyter_junglegrid.api.application import ROUTES
from tests.api.outside import create_key
from tests.doors.visits import ECHO_SERVER, echoes, visit_a_running_job
from tests.harness.installation import CLI
from tests.harness.ports import free_port, is_listening
from tests.waiting import wait_until

# JupyterLab gives its first terminal a size only once it has loaded the code that draws it.
RESIZED_WHILE_CONNECTING = """
import os, runpy
from jupyter_junglegrid.client.doors import Doors
connect = Doors.connect
Doors.connect = lambda *a, **k: os.system("stty rows 30 cols 91") or connect(*a, **k)
runpy.run_module("jupyter_junglegrid", run_name="__main__")
"""
WEB_SERVER = """
import http.server, threading
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"cookies: {self.headers['Cookie']}".encode())
    def log_message(self, *_):
        pass
_server = http.server.ThreadingHTTPServer(("127.0.0.1", %d), Page)
threading.Thread(target=_server.serve_forever, daemon=True).start()
"""


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options).text


def test_the_cell_that_starts_a_server_offers_its_link_and_no_cookie_of_jupyters_follows(far):
    cell = far.run("%%junglegrid\n" + WEB_SERVER % 8123)
    (offer,) = cell.displays
    url = re.search(r'href="(.*?)"', offer["text/html"])[1]
    assert f"Port 8123 of far is at {url}" in offer["text/plain"]
    assert "ssh -N -L" in offer["text/html"]
    # A borrowed machine does not choose which of this computer's ports it answers on.
    assert ":8123" not in url
    cookies = 'username-127-0-0-1-8888="login"; theme=dark; _xsrf=2|a'
    assert get(url, headers={"Cookie": cookies}) == "cookies: theme=dark"

    far.run("%%junglegrid\n_server.shutdown(); _server.server_close()")
    wait_until(lambda: not is_listening(httpx.URL(url).port))


def test_a_frame_that_names_the_machines_loopback_leads_to_the_machine(far):
    frame = """'<iframe src="http://localhost:8124/app"></iframe>'"""
    code = f"{WEB_SERVER % 8124}\nfrom IPython.display import HTML\ndisplay(HTML({frame}))"
    pages = [data["text/html"] for data in far.run(f"%%junglegrid\n{code}").displays]
    url = re.search(r'<iframe src="(.*?)"', "".join(pages))[1]
    assert url.endswith("/app")
    assert get(url) == "cookies: None"


def test_a_server_in_the_background_outlives_its_prints_an_interrupt_and_the_orchestrator(
    far, shared
):
    port = free_port()
    talkative = ECHO_SERVER.replace("while data", "print('a visit')\n        while data")
    # As uvicorn does, it handles the interrupt that a shell's background jobs would ignore.
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    far.run(f"%%junglegrid\n%%writefile echo.py\n{handler}{talkative.format(port=8125)}")
    far.run(f"%%junglegrid --port {port}:8125\n!python echo.py &")
    wait_for_port = "while os.system('python -c \"import socket; socket.create_connection((None, 8125))\" 2>/dev/null'): pass"  # noqa: E501
    far.run(f"%%junglegrid\nimport os\n{wait_for_port}")
    assert echoes(port)

    cell = far.start("%%junglegrid\nimport time\nprint('asleep')\ntime.sleep(600)")
    cell.until_printed("asleep")
    far.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    shared.kill_orchestrator()
    wait_until(lambda: is_listening(port))
    assert echoes(port)
    assert f"127.0.0.1:{port}" in far.run("%junglegrid forward").stdout

    far.run(f"%junglegrid forward --stop {port}")
    wait_until(lambda: not is_listening(port))


def test_a_port_that_is_taken_here_fails_the_cell_before_it_runs(far):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cell = far.fail(f"%%junglegrid --port {taken.getsockname()[1]}:80\nprint('ran')")
    assert "cannot be opened on this computer" in cell.traceback
    assert not cell.stdout


@pytest.mark.parametrize("text", ["0", "65536", "http", "1:2:3", "8000:", "٨٠"])
def test_what_is_no_port_is_refused(far, text):
    assert "is not a port" in far.fail(f"%junglegrid forward {text}").traceback


def test_a_terminal_opens_in_the_sessions_workspace_while_a_cell_runs(far, shared):
    code = "import os, time\nopen('mine', 'w')\nprint('waiting')\n"
    code += "while not os.path.exists('go'): time.sleep(0.01)"
    cell = far.start(f"%%junglegrid --env COLOUR=teal\n{code}").until_printed("waiting")
    terminal = pexpect.spawn(CLI[0], ["-c", RESIZED_WHILE_CONNECTING, "shell"], env=shared.env)
    terminal.timeout = 60
    terminal.sendline("echo $(ls mi*) $COLOUR $(stty size)")
    terminal.expect("mine teal 30 91")
    terminal.sendline("echo $((6 * 7)); cat")
    terminal.expect("42")
    terminal.sendline("typed")
    terminal.expect(r"typed\s+typed")
    terminal.sendintr()
    terminal.expect(r"[#$] ")
    terminal.sendline("touch go; exit 7")
    terminal.expect(pexpect.EOF)
    terminal.close()
    assert terminal.exitstatus == 7
    assert cell.finish().reply["status"] == "ok"


def test_get_brings_files_to_the_same_place_and_keeps_ones_own(far, shared):
    far.run("%junglegrid shell -- sh -c 'mkdir -p run/é; echo far > run/é/a\\ b; : > run/empty'")
    (shared.folder / "run").mkdir()
    (shared.folder / "run/empty").write_text("mine")
    assert "run/é/" in far.run("%junglegrid ls run").stdout
    cell = far.run("%junglegrid get ./run/")
    assert (shared.folder / "run/é/a b").read_text() == "far\n"
    assert os.path.getsize(shared.folder / "run/empty") == 0
    assert (shared.folder / "run/empty.local-1").read_text() == "mine"
    assert "kept as empty.local-1" in cell.stderr
    assert "There is no nothing" in far.fail("%junglegrid get nothing").traceback
    assert "not a path inside" in far.fail("%junglegrid ls ../..").traceback


def test_a_key_needs_a_scope_of_its_own(far, shared):
    def statuses(token):
        answers = [
            shared.http(method, f"{route}?job=none", token=token)
            for route, handler in ROUTES.items()
            if route.startswith(("forwards", "workspace/"))
            for method in handler.methods()
        ]
        job = {"command": "true", "ports": ["0:80"]}
        return [
            a.status_code for a in (*answers, shared.http("POST", "jobs", token=token, json=job))
        ]

    assert set(statuses(create_key(shared, ["far"])["key"])) == {403}
    scopes = "machines:access,jobs:submit"
    token = shared.cli("key", "create", "wide", "-t", "far", "--scope", scopes).stdout.strip()
    assert 403 not in statuses(token)


def test_a_job_with_no_session_has_doors_too(far, shared):
    visit_a_running_job(shared, target="far")
