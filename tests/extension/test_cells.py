"""Cells keep up with their jobs in a real JupyterLab, through reloads and restarts."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.extension.pages import LOAD, open_panel, press
from tests.waiting import wait_until

LINES = "".join(f"line {n}\n" for n in range(60))
FIGURE = (
    "display({'image/svg+xml': '<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"9\"/>',"
    " 'text/plain': '<Figure>'}, raw=True)"
)


@pytest.fixture(scope="module")
def lab(shared):
    with open_panel(shared) as lab:
        yield lab


def counting_cell(gate, options=""):
    return (
        f"%%junglegrid {options}\nfor n in range(10): print('line', n)\n{gate.wait}\n"
        "for n in range(10, 60): print('line', n)\n"
        "open('artifacts/end.txt', 'w').write(str(rate))\nloss = rate * 84\nloss"
    )


def save(lab, shared):
    """Return the cells as the file has them."""
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    notebook = nbformat.read(shared.folder / "work.ipynb", 4)
    nbformat.validate(notebook)
    return notebook.cells


def run_here(lab, code):
    lab.command("notebook:insert-cell-below")
    lab.command("notebook:replace-selection", text=code)
    lab.command("notebook:run-cell")
    return lab.page.locator(".jp-Cell.jp-mod-active .jp-OutputArea")


@pytest.mark.parametrize("is_saved", [True, False], ids=["reloaded", "reopened unsaved"])
def test_cells_find_their_jobs_again(lab, shared, is_saved):
    gate = shared.gate(f"reload-{is_saved}")
    lab.set_cells(
        f"{LOAD}\nrate = 0.5",
        f"%%junglegrid -b job --fresh\nprint('<b>epoch</b>', rate)\n{FIGURE}\n{gate.wait}\n'end'",
        f"%%junglegrid --grid lr=[0, 0.1, 0.3] -o loss -b sweep\n{gate.wait}\nloss = rate / lr",
        "print('free')",
        counting_cell(gate),
    )
    save(lab, shared)
    lab.command("notebook:run-all-cells")
    _, job, sweep, local, waiting = (lab.outputs.nth(n) for n in range(5))
    expect(job.locator("pre", has_text="<b>epoch</b> 0.5")).to_be_visible()
    expect(job.get_by_role("img", name="latest figure")).to_have_js_property("naturalWidth", 9)
    expect(sweep).to_contain_text("running")
    expect(waiting).to_contain_text(re.compile("Cancel.*line 9", re.S))
    expect(local).to_have_text("free")
    if is_saved:
        text = save(lab, shared)[-1].outputs[0].data["text/plain"]
        assert re.search(r"%junglegrid attach job_\w+$", text)
        lab.page.goto(f"{lab.server.url}lab/tree/work.ipynb")
    else:
        lab.page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        lab.command("docmanager:open", path="work.ipynb")

    for output in (job, waiting):
        expect(output.get_by_role("button", name="Open")).to_be_attached()
    gate.open()
    expect(job.locator(".junglegrid-summary")).to_contain_text(re.compile("Completed.*'end'", re.S))
    expect(job.get_by_role("img")).to_have_js_property("naturalWidth", 9)
    expect(sweep.locator("tbody tr")).to_contain_text(["ZeroDivisionError", "5", "1.6667"])
    expect(waiting).to_contain_text(re.compile("Completed.*42", re.S))
    _, text, result = save(lab, shared)[-1].outputs
    assert (text.text, result.data) == (LINES, {"text/plain": "42.0"})


def test_a_job_outlives_a_restart_in_its_cell_and_its_files_come_home(lab, shared):
    gate, end = shared.gate("restart"), shared.folder / "artifacts/end.txt"
    edited = "open('artifacts/notes.txt', 'w').write('theirs')\nfor n in range(10)"
    cell = counting_cell(gate, "-o loss").replace("for n in range(10)", edited)
    lab.set_cells(f"{LOAD}\nrate = 2", cell)
    lab.command("notebook:run-all-cells")
    output = lab.outputs.last
    expect(output).to_contain_text(re.compile("Cancel.*line 9", re.S))
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(output.get_by_role("button", name="Open")).to_be_visible()
    wait_until(lambda: shared.client.job("last").artifacts())
    end.parent.mkdir(exist_ok=True)
    end.with_name("notes.txt").write_text("mine")
    gate.open()
    expect(output).to_contain_text("Saved artifacts/end.txt")
    _, text, result, notes = save(lab, shared)[-1].outputs
    assert (text.text, result.data, end.read_text()) == (LINES, {"text/plain": "168"}, "2")
    assert "For loss: %junglegrid attach job_" in notes.text
    assert "notes.txt is newer" in notes.text and end.with_name("notes.txt").read_text() == "mine"


def test_what_the_panel_runs_again_reaches_the_notebook_even_after_a_rename(lab, shared):
    flaw = shared.root / "flaw"
    flaw.touch()
    lab.set_cells(
        f"{LOAD}\nruns = 0",
        "%%junglegrid\nruns += 1\nprint('run', runs)",
        "%%junglegrid --grid n=[3,2] -o square\nsquare = n * n\n"
        f"assert n != 2 or not __import__('os').path.exists({str(flaw)!r})\n"
        "open('artifacts/n.txt', 'w').write(str(n))",
    )
    lab.command("notebook:run-all-cells")
    table = lab.outputs.nth(2)
    expect(table).to_contain_text("To run the unfinished trials again")
    flaw.unlink()
    sweep = shared.client.sweep("last")
    lab.command("junglegrid:open-sweep", id=sweep.id)
    press(lab.view, "Retry 1 trial")
    press(lab.view, "Go to work.ipynb")
    expect(table).to_contain_text(re.compile("2 completed.*Updated square", re.S))
    expect(table).not_to_contain_text("failed")
    assert (shared.folder / "artifacts" / sweep.id / "1/n.txt").read_text() == "2"

    rename = "name => jupyterapp.shell.currentWidget.context.rename(name)"
    lab.page.evaluate(rename, "new.ipynb")
    lab.open_job(next(j.id for j in shared.client.jobs() if j.info["name"] == "runs += 1"))
    expect(lab.view.get_by_role("button", name="Go to new.ipynb")).to_be_visible()
    press(lab.view, "Run again")
    press(lab.dialog, "Run")
    expect(lab.outputs.nth(1)).to_contain_text("run 2")
    expect(run_here(lab, "runs, square")).to_contain_text("(2, [9, 4])")
    lab.page.evaluate(rename, "work.ipynb")


def test_cancel_can_be_clicked_while_the_output_is_redrawn(lab, shared):
    lab.set_cells(
        LOAD,
        "%%junglegrid\nimport time\nfrom IPython.display import clear_output\n"
        "def draw(n):\n    clear_output(wait=True)\n    print('frame', n)\n    display(n)\n"
        "try:\n    for n in range(10**5): draw(n); time.sleep(0.05)\nfinally: draw(-1)",
    )
    lab.command("notebook:run-all-cells")
    output = lab.outputs.last
    expect(output).to_contain_text(re.compile(r"Cancel.*frame", re.S))
    output.get_by_role("button", name="Cancel").hover()
    lab.page.mouse.down()
    frame = output.get_by_text("frame").last
    expect(frame).not_to_have_text(frame.inner_text())
    lab.page.mouse.up()
    expect(output).to_contain_text(re.compile("Cancelled after.*KeyboardInterrupt", re.S))
    _, text, shown, _ = save(lab, shared)[-1].outputs
    assert (text.text, shown.data) == ("frame -1\n", {"text/plain": "-1"})


def test_cells_run_again_after_a_job_was_cancelled_while_it_asked(lab, shared):
    lab.set_cells(LOAD, "%%junglegrid\ninput('Name? ')")
    lab.command("notebook:run-all-cells")
    expect(lab.page.locator(".jp-Stdin")).to_contain_text("Name?")
    lab.jobs.filter(has_text="Name?").get_by_role("button", name="Cancel").click()
    expect(lab.outputs.last).to_contain_text("KeyboardInterrupt")
    lab.wait_until_idle()
    expect(run_here(lab, "6 * 7")).to_contain_text("42")


def test_the_remote_kernels_target_is_picked_in_the_toolbar_and_outlasts_a_restart(lab, shared):
    picker = lab.page.get_by_label("Where cells run")
    expect(picker).to_have_count(0)
    lab.set_cells("%junglegrid use --add --env A=1")
    session = "jupyterapp.shell.currentWidget.sessionContext"
    lab.page.evaluate(f"async () => void await {session}.changeKernel({{name: 'junglegrid'}})")
    expect(picker.get_by_role("option", name="Default target")).to_be_attached()
    picker.select_option("Hackathon runners")
    lab.command("notebook:restart-run-all")
    press(lab.dialog, "Confirm Kernel Restart")
    expect(lab.outputs).to_contain_text("--target byo")
    expect(run_here(lab, "%junglegrid use -t local")).to_contain_text("--target local")
    expect(picker).to_have_value("local")

    # A busy kernel, or one that is starting, answers an older question after the choice is made.
    gate = shared.gate("picking")
    lab.set_cells("%junglegrid use --add --env B=2", f"%%local\nprint('busy')\n{gate.wait}")
    lab.command("notebook:run-all-cells")
    expect(lab.outputs.last).to_contain_text("busy")
    picker.select_option("Hackathon runners")
    gate.open()
    expect(run_here(lab, "%%local\n6 * 7")).to_contain_text("42")
    assert picker.input_value() == "byo"
