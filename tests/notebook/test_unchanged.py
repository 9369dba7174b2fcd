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

def look():
    change() if os.path.exists("go") else loop.call_later(0.01, look)

def count(variables, value, real=NotebookVariables.pack):
    packed.append(value is big)
    return real(variables, value)

NotebookVariables.pack, loop = count, asyncio.get_running_loop()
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


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=lambda: (wait(), change())).start()",
        "look()",
        "opened = loop.run_in_executor(None, wait); task = loop.create_task(wait_and_change())",
    ],
    ids=["thread", "timer", "task"],
)
def test_code_that_runs_between_cells_is_allowed_for(notebook, shared, start):
    notebook.run(start)
    assert first(notebook) == "0"
    (shared.folder / "go").touch()
    wait_until((shared.folder / "changed").exists)
    assert first(notebook) == "7"
    notebook.run("await loop.shutdown_default_executor()" if "executor" in start else "pass")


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
