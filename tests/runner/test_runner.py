"""The zipapp alone, driven by frames, under the oldest and the newest Python."""

import ast
import json
import os
import socket
import subprocess
import sys
import zipfile
from io import BytesIO

import pytest

from jupyter_junglegrid.providers.zipapp import build_zipapp
from jupyter_junglegrid.runner.protocol import frames
from tests.harness.pythons import make_bare_python
from tests.stand_ins.gpu import install_rocm_smi


class Driver:
    def __init__(self, root, python, **env):
        self.home, self.python = root / "runner", python
        self._zipapp = root / "runner.pyz"
        self._zipapp.write_bytes(build_zipapp())
        install_rocm_smi(root / "bin")
        self._env = os.environ | {"PATH": f"{root / 'bin'}:{os.defpath}", **env}
        self._socket, self._count = None, 0
        self.connect()

    def connect(self):
        if self._socket:
            self._socket.close()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(170)
        self._socket.connect(self.command("start").strip())
        self._decoder, self._inbox = frames.Decoder(), []
        self.hello = self.receive("hello").fields

    def command(self, name):
        argv = [self.python, self._zipapp, name, self.home]
        return subprocess.check_output(argv, env=self._env, text=True)

    def send(self, kind, **fields):
        self._socket.sendall(frames.encode(kind, **fields))

    def receive(self, *kinds):
        while True:
            while self._inbox:
                if (frame := self._inbox.pop(0)).kind in kinds:
                    return frame
            data = self._socket.recv(1 << 20)
            assert data, "the runner hung up"
            self._inbox += self._decoder.feed(data)

    def start(self, job=None, **spec):
        self._count += 1
        job = job or f"job_{self._count}"
        self.send("run", job=job, spec={"env": {}, "session": "s", "workspace": "w", **spec})
        return job

    def records(self, job):
        """Yield the job's records up to its end."""
        buffer = b""
        while True:
            frame = self.receive("records")
            if frame.fields["job"] == job:
                self.send("ack", job=job, offset=frame.fields["offset"] + len(frame.body))
                *lines, buffer = (buffer + frame.body).split(b"\n")
                for record in map(json.loads, lines):
                    yield record
                    if record["kind"] == "ended":
                        return

    def run(self, **spec):
        """Return the job's last record of each kind, and all of its stdout."""
        records = list(self.records(self.start(**spec)))
        printed = "".join(record["text"] for record in records if record["kind"] == "stdout")
        return {record["kind"]: record for record in records}, printed

    def close(self):
        self._socket.close()
        self.command("stop")
        assert "Traceback" not in (self.home / "runner.log").read_text()


@pytest.fixture(scope="module", params=["oldest", "newest", "oldest, offline", "newest, offline"])
def runner(request, tmp_path_factory):
    """A runner under a Python with no packages. Offline, it cannot get IPython."""
    root = tmp_path_factory.mktemp("runner")
    which, _, offline = request.param.partition(", ")
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""} if offline else {}
    driver = Driver(root, make_bare_python(which, root / "python"), **env)
    driver.has_ipython = not offline
    driver.first_notice = driver.run(code="pass")[0]["notice"]["message"]
    yield driver
    driver.close()


def test_ipython_is_supplied_privately_or_its_absence_is_told(runner):
    records, _ = runner.run(code="%time 1")
    if runner.has_ipython:
        assert "private copy of IPython" in runner.first_notice
        assert records["ended"]["reason"] == "completed"
    else:
        assert "only plain Python and ! lines" in runner.first_notice
        assert "magics need IPython" in records["error"]["evalue"]
    host = subprocess.run([runner.python, "-c", "import IPython"], capture_output=True, check=False)
    assert host.returncode == 1


def test_cells_print_await_shell_out_and_keep_their_variables(runner):
    code = (
        'import asyncio\nword = await asyncio.sleep(0, "é")\nif True:\n    !echo hi\n'
        'print("""\n!text""")'
    )
    assert runner.run(code=code)[1] == "hi\n\n!text\n"
    assert runner.run(code="word * 2")[0]["result"]["data"]["text/plain"] == "'éé'"
    assert "result" not in runner.run(code="word;")[0]


def test_an_exception_is_reported_at_its_line(runner):
    records, _ = runner.run(code="x = 1\ninput()")
    assert records["error"]["ename"] == "StdinNotImplementedError"
    assert "line 2" in "".join(records["error"]["traceback"])
    assert (records["ended"]["reason"], records["ended"]["exit_code"]) == ("exception", 1)


def test_readings_flow_and_a_cancel_keeps_the_worker(runner):
    job = runner.start(code="import time; kept = 3; print('go'); time.sleep(600)")
    records = runner.records(job)
    next(record for record in records if "\n" in record.get("text", ""))
    assert runner.receive("readings").fields["gpus"][0]["power_cap_w"] == 750
    runner.send("cancel", job=job, force=False)
    assert list(records)[-1]["reason"] == "cancelled"
    assert runner.run(code="print(kept)")[1] == "3\n"


def test_a_command_leaves_an_artifact_and_times_out(runner):
    command = ["sh", "-c", "printf abc > artifacts/a; sleep 600"]
    records, _ = runner.run(job="job_files", command=command, session=None, timeout_s=2)
    assert (records["ended"]["reason"], records["artifact"]["path"]) == ("timed_out", "a")
    runner.send("read", job="job_files", number=0, offset=1)
    assert runner.receive("piece").body == b"bc"


def test_a_job_id_runs_once_however_often_it_is_sent(runner):
    spec = {"job": "job_once", "command": ["sh", "-c", "echo x >> runs"]}
    runner.run(**spec)
    runner.connect()
    assert "job_once" in runner.hello["jobs"]
    runner.run(**spec)
    runner.send("forget", jobs=["job_once"])
    runner.start(**spec)
    runner.receive("missing")
    runner.command("stop")
    runner.connect()
    runner.start(**spec)
    runner.receive("missing")
    assert runner.run(command=["cat", "runs"])[1] == "x\n"


def test_a_reader_that_never_acknowledges_does_not_pause_the_job(runner):
    slow = runner.start(command=["seq", "2000000"])
    runner.start(job="job_next", command=["true"])
    received = 0
    while (frame := runner.receive("records")).fields["job"] != "job_next":
        received += len(frame.body) * (frame.fields["job"] == slow)
    assert frames.WINDOW_BYTES <= received <= frames.WINDOW_BYTES + frames.PIECE_BYTES


def test_the_runner_imports_only_the_standard_library():
    archive = zipfile.ZipFile(BytesIO(build_zipapp()))
    for name in archive.namelist():
        nodes = list(ast.walk(ast.parse(archive.read(name), feature_version=(3, 9))))
        modules = [
            alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
        ]
        modules += [
            node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
        ]
        outside = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
        allowed = {"IPython", "traitlets"} if name.endswith("ipython_shell.py") else set()
        assert outside <= allowed | {"junglegrid_runner"}, name
