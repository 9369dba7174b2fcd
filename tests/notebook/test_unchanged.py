"""A large value is not packed again while nothing can have changed it, and is whenever it may."""

import pytest

from tests.waiting import wait_until

JG = "%%junglegrid"
SET_UP = """
import asyncio, ipywidgets, numpy, os, pathlib, signal, threading, time
from jupyter_junglegrid.notebook.variables import NotebookVariables

def change(*_):
    big[0] = 7
    pathlib.Path("changed").touch()

def wait():
    while not os.path.exists("go"):
        time.sleep(0.01)

async def wait_and_change():
    await asyncio.sleep(0)
    await opened
    change()

def look(*_):
    change() if os.path.exists("go") else asyncio.get_running_loop().call_later(0.01, look)

def count(variables, value, real=NotebookVariables.pack):
    packed.append(value is big)
    return real(variables, value)

# An assignment would make it a setting, whose globals are fetched and packed for every cell.
type.__setattr__(NotebookVariables, "pack", count)
loop = asyncio.get_running_loop()
"""
BIG = "big = numpy.zeros(300_000); packed = []"


@pytest.fixture(scope="module", autouse=True)
def set_up(notebook):
    notebook.run(SET_UP)


@pytest.fixture(autouse=True)
def afresh(notebook, shared):
    for name in ("go", "changed"):
        (shared.folder / name).unlink(missing_ok=True)
    notebook.run(BIG)


def first(notebook, options=""):
    """The option has the notebook's value sent, whatever the session may have done to its own."""
    return notebook.run(f"{JG} -i big {options}\nfound = int(big[0]); found").result


@pytest.mark.parametrize("value", ["big", "[str(n) for n in range(400_000)]"])
def test_it_is_packed_once_for_cells_that_follow_each_other(notebook, value):
    notebook.run(f"big = {value}")
    assert [first(notebook) for _ in range(3)] == ["0"] * 3
    assert notebook.run("sum(packed)").result == "1"
    notebook.run("big[0] = 7")
    assert first(notebook) == "7"


def test_what_a_front_end_runs_counts_as_a_change(notebook):
    notebook.run("slider = ipywidgets.IntSlider(description='here'); slider.observe(change)")
    ways = (
        lambda: notebook.start("change()", silent=True).finish(),
        lambda: notebook.start("", user_expressions={"a": "change()"}).finish(),
        lambda: notebook.start(f"{JG}\npass", user_expressions={"a": "change()"}).finish(),
        lambda: notebook.run(f"{JG} --grid 'n=[change()]'\npass"),
        lambda: notebook.move(notebook.model(description="here"), value=1),
    )
    for act in ways:
        notebook.run(BIG)
        assert first(notebook) == "0"
        act()
        assert first(notebook) == "7"


def test_a_callback_here_works_on_the_newest_value_and_its_change_is_kept(notebook):
    add = "lambda change, held=big: held.__iadd__(change['new'])"
    notebook.run(f"adder = ipywidgets.IntSlider(description='adds'); adder.observe({add}, 'value')")
    assert notebook.run(f"{JG}\nint(big[0])").result == "0"
    notebook.move(notebook.model(description="adds"), value=1)
    assert notebook.run(f"{JG}\nbig += 10; int(big[0])").result == "11"
    notebook.move(notebook.model(description="adds"), value=2)
    assert notebook.run("int(big[0])").result == "13"


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: (wait(), change())).start()",
        "from IPython.lib.backgroundjobs import BackgroundJobManager as Jobs\n"
        "Jobs().new(lambda: (wait(), change()))",
        # Some versions of ipykernel run every thread inside a function of its own.
        "thread = threading.Thread(target=lambda: (wait(), change()))\n"
        "thread.run = eval('lambda: run()', {'__name__': 'ipykernel', 'run': thread.run})\n"
        "thread.start()",
        "look()",
        "opened = loop.run_in_executor(None, wait); task = loop.create_task(wait_and_change())",
    ],
    ids=["thread", "background job", "wrapped thread", "timer", "task"],
)
def test_code_that_runs_between_cells_is_allowed_for(notebook, shared, start):
    notebook.run(start)
    assert first(notebook) == "0"
    (shared.folder / "go").touch()
    wait_until((shared.folder / "changed").exists)
    assert first(notebook) == "7"
    notebook.run("await loop.shutdown_default_executor()" if "executor" in start else "pass")


def test_what_a_thread_changes_after_a_remote_cell_is_not_lost_unsaid(notebook, shared):
    notebook.run("threading.Thread(target=lambda: (wait(), change())).start()")
    read = f"{JG}\nint(big[0])"
    assert [notebook.run(read).stderr for _ in range(2)] == ["", ""]
    (shared.folder / "go").touch()
    wait_until((shared.folder / "changed").exists)
    assert "add -i big" in notebook.run(read).stderr
    here = notebook.run("int(big[0])")
    assert (here.result, "-o big" in here.stderr) == ("7", True)
    assert first(notebook) == "7"
    assert not notebook.run("big").stderr


def test_a_timer_of_a_subshell_is_allowed_for(notebook, shared):
    """JupyterLab has a widget's callbacks run in a subshell, which has a loop of its own."""
    with notebook.subshell() as run_there:
        assert [first(notebook) for _ in range(3)] == ["0"] * 3
        assert notebook.run("sum(packed)").result == "1"
        run_there("look()")
        assert first(notebook) == "0"
        (shared.folder / "go").touch()
        wait_until((shared.folder / "changed").exists)
        assert first(notebook) == "7"


def test_code_that_runs_remote_cells_may_change_it_between_them(notebook):
    cell = f"{JG} -i big\nprint(int(big[0]))"
    loop = f"for n in range(3):\n    big[0] = n\n    get_ipython().run_cell({cell!r})"
    assert notebook.run(loop).stdout.split() == ["0", "1", "2"]


def test_a_callback_that_fails_counts_as_a_change(notebook):
    opening = "import comm; line = comm.create_comm(); line.on_msg(lambda _: (change(), 1 / 0))"
    comm_id = notebook.run(f"{opening}\nprint(line.comm_id)").stdout.strip()
    assert first(notebook) == "0"
    notebook.move(comm_id)
    assert first(notebook) == "7"


def test_a_mapped_file_that_another_process_writes_is_read_again(notebook, shared):
    notebook.run("big = numpy.asarray(numpy.memmap('mapped', 'u1', 'w+', shape=3 << 20))")
    assert first(notebook) == "0"
    with (shared.folder / "mapped").open("r+b") as file:
        file.write(b"\7")
    assert first(notebook) == "7"


def test_a_part_that_comes_back_from_a_session_counts_as_a_change(notebook):
    notebook.run("part = [0]; big = [part, bytes(3 << 20)]")
    read = f"{JG} --fresh -i big\nbig[0]"
    assert notebook.run(read).result == "[0]"
    notebook.run(f"{JG}\npart[0] = 7")
    assert notebook.run(read).result == "[7]"
