"""Programs and stored homes from earlier versions keep working, and so do other systems."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.release.interface import PINNED, describe
from tests.release.make_home import HOMES

# What Windows lacks. Our side of the orchestrator's process must load and work without it.
WITHOUT_POSIX = """\
import importlib, os, pkgutil, signal, socket, sys, types
import IPython, anywidget, asyncssh, filelock, jupyter_server.serverapp, tornado.web
for name, module in list(sys.modules.items()):
    if name.startswith("filelock"):  # It has another way to lock on Windows.
        module.os = types.SimpleNamespace(**vars(os))
for name in ("fcntl", "termios", "grp", "pwd", "pty", "resource", "tty"):
    sys.modules[name] = None
for name in "fork setsid killpg getuid geteuid getgid sysconf statvfs pread openpty fchmod".split():
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP, socket.AF_UNIX, os.O_NOFOLLOW, os.O_NONBLOCK
import jupyter_junglegrid
for module in pkgutil.walk_packages(jupyter_junglegrid.__path__, "jupyter_junglegrid."):
    if ".runner." not in module.name and not module.name.endswith("__main__"):
        importlib.import_module(module.name)
shell = IPython.InteractiveShell.instance()
shell.run_line_magic("load_ext", "jupyter_junglegrid")
shell.user_ns["rate"] = 2
cell = "twice = open('data').read() * rate; open('artifacts/a', 'w').close()"
shell.run_cell_magic("junglegrid", "-f data -o twice", cell)
print(shell.user_ns["twice"], os.listdir("artifacts"))
"""


def test_no_public_name_option_or_route_has_gone():
    """New ones may come. To pin them too, run `python -m tests.release.interface`."""
    now = describe()
    for part, pinned in json.loads(PINNED.read_text()).items():
        for name, members in pinned.items():
            assert name in now[part], f"{part}: {name}"
            # In their order, since arguments may be given by position.
            assert [m for m in now[part][name] if m in members] == members, f"{part}: {name}"


@pytest.mark.parametrize("stored", sorted(HOMES.iterdir()), ids=lambda path: path.name)
def test_a_stored_home_opens_whole(installation, stored):
    shutil.copytree(stored, installation.home, dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(installation.home / "store.sqlite")) as store:
        store.executescript((stored / "store.sql").read_text())
    installation.configure(Orchestrator_job_retention_s=1e10)
    client = installation.client
    command, _, _, cell = client.jobs()
    assert (command.status, command.exit_code, command.logs("stderr")) == ("failed", 3, "oops\n")
    assert cell.logs().startswith("é rows\n") and cell.result() == {"loss": [0.5]}
    assert [(a.filename, a.read_bytes()) for a in cell.artifacts()] == [("out.txt", b"saved")]
    rows = client.sweep("last").retry().wait().results()
    assert [(row["n"], row["share"]) for row in rows] == [(0, None), (2, 0.5)]
    assert "ZeroDivisionError" in rows[0]["error"]
    assert [key["name"] for key in installation.cli_json("key", "list")] == ["tool"]
    assert "7" in installation.cli("configure").stdout
    again = client.submit("print(open('data.txt').read())", session="kept").wait()
    assert again.logs() == "rows\n" and "variables are gone" in str(again.events())


def test_the_notebook_side_needs_nothing_that_only_posix_has(installation):
    (installation.folder / "data").write_text("ab")
    assert installation.client
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_POSIX],
        env=installation.env,
        cwd=installation.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout.endswith("abab ['a']\n"), result.stderr
