"""Large saved files, which go to a new machine only when something there needs them."""

import asyncio
import hashlib
import os
import signal
import sys
from pathlib import Path

import pytest

import jupyter_junglegrid
from jupyter_junglegrid.runner.disk import content_name
from jupyter_junglegrid.runner.files import waiting
from jupyter_junglegrid.runner.files.blobs import Blobs
from jupyter_junglegrid.runner.files.restoring import restore_files
from jupyter_junglegrid.runner.job import Job, Outcome
from jupyter_junglegrid.runner.protocol.pieces import Answer
from tests.harness.far_machine import far_machine
from tests.harness.pythons import find_python
from tests.harness.renter import notices
from tests.waiting import wait_until

HEADER = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
FILES = {
    "top.pt": b"top",
    "runs/a.pt": b"a",
    "runs/old/b.pt": b"b",
    "w.safetensors": len(HEADER).to_bytes(8, "little") + HEADER + b"\7",
}
TOP, A, B, W = FILES
SOURCE = {"owner": "saved", "spool": None}
START = """
import glob, os, pathlib, shutil, subprocess, sys, types
sys.path[:0] = ["", {package!r}]
from runner.worker.file_watch import FileWatch
if os.path.exists(".junglegrid/waiting.json"):
    FileWatch(os.getcwd(), types.SimpleNamespace(job_kind={kind!r})).begin_cell(has_waiting=True)
"""
# Each runs with files waiting and with all of them there. The paths are those that must come.
CASES = {
    "print(os.path.isfile('runs/a.pt'), os.path.isdir('runs'), os.path.exists('no.pt'))": [A],
    "print(pathlib.Path('alias/b.pt').is_file(), os.access(b'top.pt', os.R_OK))": [B, TOP],
    "print([*pathlib.Path().glob('runs/a.pt')], glob.glob('runs/old/b.pt'))": [A, B],
    "os.chdir('runs'); print(sorted(os.listdir()), open('../top.pt', 'a').write('+'))": [A, TOP],
    "print(sorted(glob.glob('runs/**', recursive=True)))": [A, B],
    "os.rename('runs', 'moved'); shutil.copy2('top.pt', 'copy')": [A, B, TOP],
    "open('top.pt', 'w').close(); os.remove('top.pt'); os.replace('small', 'runs/a.pt')": [],
    "os.remove('top.pt'); shutil.rmtree('runs/old')": [TOP, B],
    "try: os.rmdir('runs/old')\nexcept OSError as e: print(e.errno)": [B],
    "try: open('top.pt', 'x')\nexcept OSError as e: print(e.errno)": [TOP],
    "os.symlink('old/b.pt', 'runs/new'); print(sorted(e.is_file() for e in os.scandir('runs')))": [A, B],  # noqa: E501
    "print(os.stat('old/b.pt', dir_fd=os.open('runs', 0))[6])": [A, B],
    "os.wait() if os.fork() else print(open('top.pt').read())": [TOP],
    "import threading; threading.Thread(target=lambda: print(os.stat('top.pt')[6])).start()": [TOP],
    "subprocess.run('cat top.pt', shell=True)": [*FILES],
    "import multiprocessing as m; m.get_context('spawn').Process(target=os.stat, args=['top.pt']).start()": [*FILES],  # noqa: E501
    "import importlib.metadata as m, platform; [*m.distributions()]; platform.processor()": [],
}  # fmt: skip
NATIVE = "from safetensors import safe_open; print(safe_open('w' + '.safetensors', 'np').keys())"


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Return the output, the files that came while the code ran, and the workspace after that."""
    monkeypatch.setattr(waiting, "_LEAST_BYTES", 1)
    monkeypatch.setattr(waiting, "_LOOK_INTERVAL_S", 0.005)

    async def run(code, *, may_wait=True, python=sys.executable, kind="run", contents=FILES):
        def answer(number, offset, unless):
            loop.call_soon(job.inbox.deliver, number, offset, Answer(home[number]))

        async def cell():
            start = START.format(package=str(Path(jupyter_junglegrid.__file__).parent), kind=kind)
            process = await asyncio.create_subprocess_exec(
                python, "-c", start + code, cwd=workspace, stdout=-1, stderr=-2
            )
            return Outcome("completed", 0, (await process.communicate())[0].decode())

        loop, folder = asyncio.get_running_loop(), tmp_path / os.urandom(4).hex()
        (workspace := folder / "workspace").mkdir(parents=True)
        (workspace / "small").touch()
        (workspace / "alias").symlink_to("runs/old")
        saved = [
            {"path": path, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            for path, content in FILES.items()
        ]
        home = {content_name(file["sha256"]): contents[file["path"]] for file in saved}
        job, blobs, came = Job("job_1", folder, lambda _: None), Blobs(folder), []
        job.inbox.attach(answer, is_paced=False)
        files = waiting.WaitingFiles(workspace, blobs)
        due = files.hold_back({"source": SOURCE, "files": saved}, may_wait=may_wait)
        await restore_files(job, SOURCE, due, workspace, blobs)
        files.settle()
        if kind == "run":
            outcome = await files.serve_during(cell(), job, lambda file: came.append(file["path"]))
        else:
            outcome = await cell()
        if contents is FILES:  # As a restarted runner would.
            await waiting.WaitingFiles(workspace, blobs).bring(job, FILES, lambda _: None)
        job.journal.delete()
        found = (path for path in workspace.rglob("*") if ".junglegrid" not in path.parts)
        tree = {str(p.relative_to(workspace)): p.is_file() and p.read_bytes() for p in found}
        return outcome.message, sorted(came), tree

    return run


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_code_cannot_tell_that_a_file_waits_and_gets_only_those_that_it_touches(play, which):
    async def compare(code, needed, python):
        expected = await play(code, may_wait=False, python=python)
        assert "Traceback" not in expected[0]
        assert await play(code, python=python) == (expected[0], sorted(needed), expected[2]), code

    async def compare_all():
        await asyncio.gather(*(compare(*case, find_python(which)) for case in CASES.items()))

    asyncio.run(compare_all())


def test_safetensors_finds_a_waiting_file(play):
    pytest.importorskip("safetensors")
    assert asyncio.run(play(NATIVE))[:2] == ("['w']\n", [W])


def test_a_file_that_cannot_come_is_never_taken_for_absent(play):
    look = "print(os.path.exists('top.pt'))"
    for content, cause in ((b"", "no longer has"), (b"pot", "save --discard")):
        told = asyncio.run(play(look, contents=FILES | {TOP: content}))[0]
        assert "SavedFileError: top.pt could not be restored" in told and cause in told
    assert "SavedFileError: top.pt is saved" in asyncio.run(play(look, kind="widget"))[0]


def test_a_long_cell_gets_the_rest_before_its_computer_may_sleep(play, monkeypatch):
    monkeypatch.setattr(waiting, "_LONG_CELL_S", 0)
    unwatched = "import posix\nwhile not posix.access('w.safetensors', 0): pass"
    assert asyncio.run(play(unwatched))[1] == sorted(FILES)


WRITING = """
import os
os.makedirs("runs")
for path in ("runs/1.pt", "runs/2.pt", "runs/3.pt", "artifacts/last.pt"):
    with open(path, "w") as file:
        file.write(path)
        file.truncate(16 << 20)
loss, folder = 0.5, "runs"
"""


def test_large_files_wait_on_a_far_machine_and_stay_in_its_save(installation, kernel):
    def present():
        return sorted(path.name for path in home.glob("**/workspaces/*/*/*.pt"))

    def cell(code):
        return f"%%junglegrid -t far --session s\n{code}"

    installation.join("first")
    kernel.run(f"%%junglegrid -t first --session s{WRITING}")
    installation.cli("down", "first")
    with far_machine(installation) as home:
        first = kernel.run(cell("loss"))
        assert (first.result, present()) == ("0.5", [])
        assert "come when code needs them: " in first.stderr and "(64 MiB)" in first.stderr
        assert "runs/2.pt" in installation.cli("ls", "runs").stdout
        installation.cli("get", "runs/2.pt")
        assert (installation.folder / "runs/2.pt").read_bytes().startswith(b"runs/2.pt\0")
        (installation.folder / "runs/2.pt").unlink()  # Or the notebook would send its own.
        assert kernel.run("open('runs/3.pt').read(9)").result == "'runs/3.pt'"
        native = "import posix\nposix.stat(os.path.join(folder, '%d.pt' % 1))"
        assert "runs/1.pt is saved, and has not come" in kernel.fail(cell(native)).stderr
        assert present() == []

        resume = "last = os.path.join('artifacts', 'last' + '.pt')\nos.path.exists(last)"
        resumed = kernel.run(cell(resume))
        assert (resumed.result, present()) == ("True", ["last.pt"])
        assert "Restoring artifacts/last.pt (16 MiB)." in resumed.stderr
        assert installation.client.job("last").artifacts() == []
        kernel.run(cell("open(last, 'w').write('newer')\nopen(f'{folder}/{1}.pt', 'w').close()"))
        assert [path.name for path in (installation.folder / "artifacts").iterdir()] == ["last.pt"]
        assert len([path for path in home.glob("**/blobs/*/*") if path.stat().st_size >> 24]) == 1
        assert "Not saved" not in installation.cli("down", "far").stdout
    installation.join("third")
    installation.client.submit("1", target="third", session="s").wait()
    sizes = installation.cli("shell", "--session", "s", "--", "sh", "-c", "stat -c %s */*.pt")
    assert sizes.stdout.split() == ["5", "0", str(16 << 20), str(16 << 20)]
    assert "Restoring runs/2.pt" in sizes.stderr


def test_waiting_outlasts_a_worker_and_ends_with_a_command_or_a_discard(installation):
    def run(code=None, **fields):
        return installation.client.submit(code, target="box", session="s", **fields).wait()

    def move():
        installation.cli("down", "box")
        installation.join("box")

    installation.join("box")
    run(WRITING)
    move()
    os.kill(int(run("print(os.getpid())").logs()), signal.SIGKILL)
    wait_until(lambda: "come when code needs them" in notices(run("1")))
    assert run("import os; os.path.getsize('runs/%d.pt' % 1)").logs() == f"{16 << 20}\n"
    assert run(command="ls runs").logs().split() == ["1.pt", "2.pt", "3.pt"]
    move()
    run("1")
    installation.cli("save", "--discard")
    job = run("!ls runs")
    assert (job.logs(), "was discarded before it had come" in notices(job)) == ("", True)
