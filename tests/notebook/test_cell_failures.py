"""How a cell fails, is stopped, or is refused before it starts."""

import os
import signal
from pathlib import Path

import pytest

from tests.harness.installation import is_running
from tests.waiting import wait_until

DEAF = (
    "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
    "print('deaf')\ntime.sleep(600)"
)


@pytest.mark.parametrize("indent", ["", "    "])
def test_an_exception_fails_the_cell_at_the_users_own_line(notebook, indent):
    cell = notebook.fail(f"%%junglegrid\n{indent}print('before')\n{indent}1 / 0")
    assert (cell.reply["ename"], cell.reply["evalue"]) == ("ZeroDivisionError", "division by zero")
    assert f"Cell In[{cell.reply['execution_count']}], line 3" in cell.traceback
    assert "junglegrid_runner" not in cell.traceback
    assert "jupyter_junglegrid" not in cell.traceback
    assert (cell.stdout, cell.stderr, cell.summary[:8]) == ("before\n", "", "✗ Failed")


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        ("input('name? ')", "StdinNotImplementedError", "nobody to answer"),
        ("import getpass; getpass.getpass()", "StdinNotImplementedError", "--secret"),
        ("import sys; sys.exit(3)", "SystemExit", "3"),
        ("exit(4)", "SystemExit", "4"),
        ("%nonsense", "UsageError", "%nonsense"),
        ("%%bash\nexit 4", "CalledProcessError", "4"),
    ],
)
def test_other_failures_keep_the_session(notebook, code, name, words):
    notebook.run("%%junglegrid\nkept = 1")
    cell = notebook.fail(f"%%junglegrid\n{code}")
    assert cell.reply["ename"] == name
    assert words in cell.traceback
    assert "junglegrid_runner" not in cell.traceback and "Ctrl-D" not in cell.stderr
    assert notebook.run("%%junglegrid\nkept").result == "1"


def test_a_child_that_reads_stdin_does_not_hang(notebook):
    assert notebook.run("%%junglegrid\n!cat; echo over").stdout == "over\n"


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%junglegrid --taget local\n1", "There is no option --taget. Did you mean --target?"),
        ("%%junglegrid --timeout soon\n1", "Write it like 90s"),
        ("%%junglegrid --env A\n1", "NAME=value"),
        ("%%junglegrid --env A={nothing}\n1", "{nothing} is not a variable"),
        ("%%junglegrid --env 'A=b\n1", "never closed"),
        ("%%junglegrid --fresh --session a\n1", "not allowed with"),
        ("%%junglegrid local\n1", "'local' is not expected here"),
        ("%%junglegrid --target lokal\n1", "Did you mean 'local'?"),
        ("%%junglegrid --target byo\n1", "junglegrid runner invite"),
        ("%%junglegrid\nx = 1\nif x\n    pass", "line 3"),
        ("%junglegrid jbos", "Did you mean jobs?"),
    ],
)
def test_a_mistake_gets_one_message_and_starts_nothing(notebook, shared, cell, words):
    jobs_before = [job.id for job in shared.client.jobs(limit=1)]
    failed = notebook.fail(cell)
    assert words in failed.traceback
    assert "Traceback" not in failed.traceback
    assert [
        output["type"] for output in failed.outputs if output.get("data") != {"text/plain": ""}
    ] == ["error"]
    assert [job.id for job in shared.client.jobs(limit=1)] == jobs_before


@pytest.mark.parametrize(
    "waiting",
    [
        "import time; print('go'); time.sleep(600)",
        "print('go')\nwhile True: pass",
        "import asyncio; print('go'); await asyncio.sleep(600)",
        "!echo go; sleep 600",
        "print('go')\nwhile True: handle.update(1)",
    ],
)
def test_an_interrupt_cancels_the_job_and_keeps_the_variables(notebook, shared, waiting):
    notebook.run("%%junglegrid\nkept = 'still here'; handle = display(0, display_id=True)")
    cell = notebook.start(f"%%junglegrid\n{waiting}").until_printed("go")
    notebook.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    assert shared.client.job("last").status == "cancelled"
    after = notebook.run("%%junglegrid\nimport asyncio; await asyncio.sleep(0, kept)")
    assert (after.result, after.stderr) == ("'still here'", "")


@pytest.mark.parametrize(
    "script",
    [
        "trap '' INT; sleep 600 & echo $!; wait",
        "(setsid sh -c 'echo $$; exec sleep 600' &); sleep 600",
    ],
    ids=["deaf", "daemon"],
)
def test_an_interrupt_leaves_no_child_that_ignores_it(notebook, script):
    code = f"import subprocess\nsubprocess.run(['sh', '-c', {script!r}])"
    cell = notebook.start(f"%%junglegrid\n{code}").until_printed("\n")
    notebook.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    wait_until(lambda: not is_running(int(cell.stdout)))


def test_an_interrupt_ends_the_cells_forked_daemon_and_spares_an_earlier_one(notebook):
    fork = (
        "%%junglegrid\nimport os, time\nreader, writer = os.pipe()\n"
        "if not os.fork():\n    os.setsid()\n    if not os.fork():\n"
        "        os.write(writer, b'%d' % os.getpid()); time.sleep(600)\n    os._exit(0)\n"
        "os.wait(); print(int(os.read(reader, 20)))\n"
    )
    earlier = int(notebook.run(fork).stdout)
    notebook.run("%%junglegrid\ntime.sleep(0.02)")  # Linux dates processes to 10 ms.
    cell = notebook.start(f"{fork}time.sleep(600)").until_printed("\n")
    notebook.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    wait_until(lambda: not is_running(int(cell.stdout)))
    assert is_running(earlier)
    os.kill(earlier, signal.SIGKILL)


@pytest.mark.parametrize("interrupts", [1, 2])
def test_a_cell_that_ignores_an_interrupt_is_killed(notebook, shared, interrupts):
    cell = notebook.start(f"%%junglegrid\n{DEAF}").until_printed("deaf")
    notebook.interrupt()
    if interrupts == 2:
        wait_until(lambda: shared.client.job("last").info["phase"] != "running")
        notebook.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    assert "had to be killed, so the variables" in cell.stderr
    assert "killed to stop a cell" in notebook.run("%%junglegrid\n1").stderr


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("sys.stdout.close()", "sys.stdout was closed"),
        ("with open(os.devnull, 'w') as sys.stderr: pass", "sys.stderr was closed"),
        ("os.close(1)", "sys.stdout was closed"),
        ("shutil.rmtree(os.getcwd())", "working folder was deleted"),
        ("os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')", "working folder was deleted"),
    ],
)
def test_a_cell_cannot_break_the_next_ones_output_or_folder(notebook, code, told):
    assert told in notebook.run(f"%%junglegrid -o n\nimport os, shutil, sys\nn = 1\n{code}").stderr
    after = notebook.run(
        "%%junglegrid\nprint(open('a', 'w').write('é')); print(n, file=sys.stderr)"
    )
    assert (after.stdout, after.stderr) == ("1\n", "1\n")


def test_a_timeout_stops_the_cell_and_keeps_the_variables(notebook):
    cell = notebook.fail("%%junglegrid --timeout 0.5s\nimport time\nkept = 5\ntime.sleep(600)")
    assert cell.reply["ename"] == "TimeoutError"
    assert "time limit of 500 ms" in cell.traceback
    assert notebook.run("%%junglegrid\nkept").result == "5"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("import os; os.kill(os.getpid(), 9)", "SIGKILL"),
        ("import os; os._exit(1)", "exited with code 1"),
    ],
)
def test_a_dead_worker_fails_its_job_and_the_next_cell_is_told(notebook, code, reason):
    notebook.run("%%junglegrid\nkept = 1")
    cell = notebook.fail(f"%%junglegrid\nprint('last words', end='')\n{code}")
    assert reason in cell.traceback
    assert cell.stdout == "last words"
    after = notebook.run("%%junglegrid\n'kept' in dir()")
    assert after.result == "False"
    assert "variables are gone" in after.stderr
    assert reason in after.stderr
    assert notebook.run("%%junglegrid\n1").stderr == ""


@pytest.fixture
def small_cgroup():
    """A real memory limit of 100 MB, for a process that writes its id into the file yielded."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path for _, controllers, path in lines}
    parent = f"/sys/fs/cgroup/memory{own['memory']}" if "memory" in own else "/sys/fs/cgroup"
    group = Path(parent, f"junglegrid-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"a memory cgroup needs root: {error}")
    limits = {"memory.limit_in_bytes": 10**8, "memory.swappiness": 0}
    limits |= {"memory.max": 10**8, "memory.swap.max": 0}
    for name, value in limits.items():
        if (group / name).exists():
            (group / name).write_text(str(value))
    yield group / "cgroup.procs"
    wait_until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


def test_running_out_of_memory_is_named(notebook, small_cgroup):
    code = f"import os, pathlib\npathlib.Path({str(small_cgroup)!r}).write_text(str(os.getpid()))"
    cell = notebook.fail(f"%%junglegrid --fresh\n{code}\nblock = b'x' * 10**9")
    assert cell.reply["ename"] == "MemoryError"
    assert "memory ran out" in cell.traceback
