"""Jobs in the panel, in a real JupyterLab under a base URL, with eight GPUs."""

import re

import pytest
from playwright.sync_api import expect

from jupyter_junglegrid.home import Home
from tests.extension.history import store_jobs
from tests.extension.pages import BASE_URL, LOAD, open_panel, press
from tests.harness.server import Server
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

MARKUP = "<img src=x id=injected>"
SCRIPT = "<script>top.wasHacked = true</script>"


@pytest.fixture(scope="module")
def lab(shared):
    install_rocm_smi(shared.bin, count=8)
    store_jobs(shared.home, 10_000)
    with open_panel(shared) as lab:
        yield lab


def test_ten_thousand_jobs_are_paged_and_filtered(lab):
    search, status = lab.panel.get_by_label("Filter jobs"), lab.panel.get_by_label("Status")
    expect(lab.jobs).to_have_count(25)
    expect(lab.jobs.first).to_contain_text("old 9999")
    press(lab.panel, "Older jobs")
    expect(lab.jobs.first).to_contain_text("old 9974")
    search.fill("OLD 123")
    expect(lab.jobs).to_have_count(11)
    status.select_option("Failed")
    expect(lab.jobs).to_have_text([re.compile("old 1230")])
    search.fill("100%_'")
    expect(lab.panel).to_contain_text("No job matches")
    search.fill("")
    status.select_option("All")
    expect(lab.jobs.first).to_contain_text("old 9999")


def test_a_blocking_cell_is_watched_and_cancelled_from_the_panel(lab):
    cell = f"%%junglegrid\nprint('{MARKUP}'); __import__('time').sleep(600)"
    lab.set_cells(LOAD, cell, "pass")
    lab.command("notebook:run-all-cells")
    expect(lab.card("local")).to_contain_text(re.compile(r"1 job.*GPU use\d+%VRAM.* / 1534 GiB"))
    expect(lab.status).to_have_text("1 machine · $0.00/h")
    expect(lab.jobs.first).to_contain_text(MARKUP)
    lab.jobs.first.get_by_role("button").first.press("Enter")

    expect(lab.log_lines).to_have_text([MARKUP])
    expect(lab.view.locator(".junglegrid-phases li").last).to_contain_text("running")
    expect(lab.view.locator(".junglegrid-chart")).to_have_count(8 * 4)
    line = lab.view.locator("polyline").first
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))
    assert lab.page.locator("#injected").count() == 0
    lab.view.get_by_role("tab", name="Log").press("ArrowLeft")
    expect(lab.view.get_by_role("tabpanel", name="Code")).to_contain_text("sleep(600)")
    lab.page.keyboard.press("ArrowLeft")
    expect(lab.view.get_by_role("tabpanel")).to_contain_text("ROCm System Management Interface")

    press(lab.view, "Go to work.ipynb")
    expect(lab.page.locator(".jp-Cell.jp-mod-active")).to_contain_text("sleep(600)")
    lab.jobs.first.get_by_role("button", name=re.compile("^Cancel")).press("Enter")
    expect(lab.page.locator(".junglegrid-summary")).to_contain_text("Cancelled after")
    expect(lab.jobs.first.get_by_role("img")).to_have_attribute("aria-label", "cancelled")


def test_a_reload_in_mid_job_finds_the_log_whole(lab, shared):
    gate = shared.gate("reload")
    job = shared.client.submit(
        "print('\\x1b[31mred\\nstill\\x1b[0m plain')\n"
        "for n in range(500): print(f'\\rbar {n}', end='', flush=True)\n"
        f"{gate.wait}\nprint('\\rbar done\\nafter')"
    )
    lab.open_job(job.id)
    expect(lab.log_lines).to_have_text(["red", "still plain", "bar 499"])
    expect(lab.view.locator(".ansi-red-fg")).to_have_text(["red", "still"])
    saved = f"{lab.server.url}lab/api/workspaces/default"
    wait_until(
        lambda: f'"current": "junglegrid-open-job:{job.id}' in lab.server.http.get(saved).text
    )
    lab.page.goto(f"{lab.server.url}lab")
    expect(lab.log_lines).to_have_text(["red", "still plain", "bar 499"])
    gate.open()
    expect(lab.log_lines).to_have_text(["red", "still plain", "bar done", "after"])

    press(lab.view, "Run again")
    expect(lab.view).not_to_contain_text(job.id)
    expect(lab.log_lines.last).to_have_text("after")


def test_a_million_lines_are_followed_scrolled_and_searched(lab, shared):
    job = shared.client.submit(command=["seq", "-f", "line %.0f.", "1000000"])
    lab.open_job(job.id)
    log, follow = lab.view.get_by_role("log"), lab.view.get_by_label("Follow")
    expect(log.get_by_text("line 1000000.")).to_be_in_viewport()
    assert lab.log_lines.count() < 100
    log.press("Home")
    expect(log.get_by_text("line 1.")).to_be_in_viewport()
    expect(follow).not_to_be_checked()
    log.evaluate("node => node.scrollTo({top: (node.scrollHeight - node.clientHeight) / 2})")
    expect(log.get_by_text("line 500000.")).to_be_in_viewport()

    search = lab.view.get_by_label("Search the log")
    search.fill("E 77777")
    expect(lab.view).to_contain_text("1 of 11")
    search.press("Shift+Enter")
    found = log.locator("[aria-current=true]")
    expect(found).to_have_attribute("data-number", "777779")
    expect(found.locator("mark")).to_have_text("e 77777")
    expect(found).to_be_in_viewport()
    follow.check()
    expect(log.get_by_text("line 1000000.")).to_be_in_viewport()
    with lab.page.expect_download() as download:
        lab.view.get_by_role("link", name="Download").press("Enter")
    assert download.value.path().read_text() == "".join(f"line {n + 1}.\n" for n in range(10**6))


def test_artifacts_are_downloaded_and_previewed_without_running_scripts(lab, shared):
    files = {
        "page.html": f"<h1>Report</h1>{SCRIPT}".encode(),
        "plot.svg": f'<svg xmlns="http://www.w3.org/2000/svg" width="9">{SCRIPT}</svg>'.encode(),
        f"é {MARKUP}.csv": "a,é\r\n".encode("utf-16"),
        "weights": b"\0\1",
    }
    gate = shared.gate("artifacts")
    code = f"for name, data in {files}.items(): open('artifacts/' + name, 'wb').write(data)"
    lab.open_job(shared.client.submit(f"{gate.wait}\n{code}").id, "Artifacts")
    expect(lab.view).to_contain_text("No artifacts")
    gate.open()
    preview = lab.view.get_by_label("Preview")
    lab.view.get_by_title("page.html").click()
    expect(preview.frame_locator("iframe").get_by_role("heading")).to_have_text("Report")
    lab.view.get_by_title("plot.svg").click()
    expect(preview.get_by_role("img")).to_have_attribute("src", re.compile("^data:image/svg"))
    expect(preview.get_by_role("img")).to_have_js_property("naturalWidth", 9)
    lab.view.get_by_title("weights").click()
    expect(preview).to_contain_text("not text or an image")
    lab.view.get_by_title(f"é {MARKUP}.csv").click()
    expect(preview).to_have_text("a,é")
    assert lab.page.evaluate("window.wasHacked ?? document.getElementById('injected')") is None
    with lab.page.expect_download() as download:
        lab.view.get_by_role("link", name="Download page.html").press("Enter")
    assert download.value.suggested_filename == "page.html"
    assert download.value.path().read_bytes() == files["page.html"]


def test_a_machines_card_opens_a_shell_and_its_files(lab, shared):
    code = f"import os; os.mkdir('é #1'); open('é #1/page.html', 'w').write({SCRIPT!r})"
    shared.client.submit(code, session="visited").wait()
    press(lab.card("local"), "Open a shell")
    expect(lab.page.locator(".jp-Terminal textarea")).to_be_focused()
    lab.page.keyboard.type("touch typed; exit\n")
    wait_until(lambda: "typed" in shared.cli("ls", "--session", "visited").stdout)

    press(lab.card("local"), "Browse its files")
    expect(lab.view).to_contain_text(re.compile("the session visited.*typed"))
    press(lab.view, "Open é #1")
    with lab.page.expect_download() as download:
        lab.view.get_by_role("link", name="Download page.html").press("Enter")
    assert download.value.path().read_text() == SCRIPT
    as_a_page = lab.page.request.get(download.value.url)
    assert as_a_page.headers["content-disposition"].startswith("attachment")


def test_screening_findings_are_shown_with_their_lines(lab, shared):
    job = shared.client.submit("import torch\ntorch.float8_e4m3fn", gpu_vendor="amd")
    lab.open_job(job.id, "Screening")
    expect(lab.view.get_by_role("tabpanel")).to_contain_text(re.compile("Line 2.*FP8"))
    job.cancel()


def test_a_background_job_shows_its_tail_and_tells_of_its_end(lab, shared):
    gate = shared.gate("background")
    lab.set_cells(LOAD, f"%%junglegrid -b job\nprint('warming' + ' up')\n{gate.wait}")
    lab.command("notebook:run-all-cells")
    expect(lab.page.locator(".junglegrid-tail")).to_contain_text("warming up")
    expect(lab.page.locator(".junglegrid-tail")).to_be_visible()
    gate.open()
    lab.toast("Completed.").get_by_role("button", name="Open").click()
    expect(lab.log_lines).to_have_text(["warming up"])


def test_the_widget_draws_a_transfer(lab):
    job = {"status_message": "Sending.", "progress": {"done_bytes": 25e6, "total_bytes": 1e8}}
    lab.set_cells(f"from jupyter_junglegrid.notebook.widget import JobWidget\nJobWidget(job={job})")
    lab.command("notebook:run-all-cells")
    widget = lab.page.locator(".junglegrid-job")
    expect(widget.get_by_role("progressbar")).to_have_js_property("position", 0.25)
    expect(widget).to_contain_text("25.0 MB of 100.0 MB")


def test_a_sweep_is_one_row_and_one_table(lab, shared):
    flaw = shared.root / "flaw"
    flaw.touch()
    code = f"square = n * n\nassert n != 2 or not __import__('os').path.exists({str(flaw)!r})"
    lab.set_cells(LOAD, f"%%junglegrid --grid n=[3,2,10] -o square -b sweep\n{code}")
    lab.command("notebook:run-all-cells")
    expect(lab.jobs.first).to_contain_text("2 of 3 trials done, 1 failed")
    expect(lab.jobs.filter(has_text="sweep")).to_have_count(1)
    lab.jobs.first.get_by_role("button").first.press("Enter")
    squares = lab.view.locator("td:nth-child(3)")
    press(lab.view, "square")
    expect(squares).to_have_text(["9", "100", ""])
    expect(lab.view.get_by_role("row").last).to_contain_text("AssertionError")
    flaw.unlink()
    press(lab.view, "Retry 1 trial")
    expect(squares).to_have_text(["4", "9", "100"])
    press(lab.view, "Open trial 1")
    expect(lab.view.get_by_role("button", name="Open sweep")).to_be_visible()


def test_a_cell_is_given_a_target_and_stays_python(lab):
    lab.set_cells("import os")
    lab.page.get_by_role("button", name="Choose where this cell runs").press("Enter")
    lab.dialog.get_by_label("DigitalOcean").check()
    lab.page.keyboard.press("Enter")
    expect(lab.dialog).to_have_count(0)
    assert lab.cells == [LOAD, "%%junglegrid --target digitalocean\nimport os"]
    expect(lab.page.locator(".jp-Cell.jp-mod-active")).to_contain_text("import os")

    expect(lab.page.locator(".jp-Cell.jp-mod-active")).to_be_focused()

    def apply(label):
        lab.command("junglegrid:choose-target")
        lab.dialog.get_by_label(label).check()
        press(lab.dialog, "Apply")

    lab.set_cells(LOAD)
    apply("This computer")
    expect(lab.dialog.get_by_role("alert")).to_contain_text("only sets Jungle Grid up")
    press(lab.dialog, "Cancel")
    lab.set_cells(f"import os\n{LOAD}", "%%junglegrid -t local\n2")
    lab.command("notebook:select-all")
    apply("This computer")
    expect(lab.dialog).to_have_count(0)
    assert lab.cells == [LOAD, "%%junglegrid --target local\nimport os", "%%junglegrid -t local\n2"]
    lab.set_cells(LOAD)
    lab.command("notebook:change-cell-to-markdown")
    lab.command("notebook:insert-cell-below")
    lab.command("junglegrid:set-target", target="local")
    assert lab.cells == [LOAD, LOAD, "%%junglegrid --target local\n"]

    others = """--env 'A=x -t y' --gpu MI300X:8 -f "data/*.csv" --env B={b}"""
    for option in ("-t byo", "--target=a,b", "-tbyo", "--target 'lab 1'"):
        lab.set_cells(LOAD, f"%%junglegrid {others} {option}\nimport os")
        lab.command("junglegrid:set-target", target="local")
        assert lab.cells == [LOAD, f"%%junglegrid --target local {others}\nimport os"]
    editor = lab.page.locator(".jp-CodeCell .cm-content", has_text="import os")
    colour = "span => getComputedStyle(span).color"
    highlighted = editor.get_by_text("import", exact=True).evaluate(colour)
    lab.command("junglegrid:set-target", target=None)
    assert lab.cells == [LOAD, "import os"]
    assert highlighted == editor.get_by_text("import", exact=True).evaluate(colour)
    assert highlighted != editor.evaluate(colour)


def test_stopping_a_busy_machine_asks_first(lab, shared):
    job = shared.client.submit(command=["sleep", "600"])
    expect(lab.card("local")).to_contain_text("1 job")
    press(lab.card("local"), "Stop")
    expect(lab.dialog).to_contain_text("Its 1 job will be cancelled.")
    lab.page.keyboard.press("Enter")
    expect(lab.dialog).to_have_count(0)
    assert shared.client.job(job.id).info["phase"] not in ("stopping", "cancelled")
    press(lab.card("local"), "Stop")
    press(lab.dialog, "Stop")
    expect(lab.panel).to_contain_text("No machine is in use")
    assert job.wait().status == "cancelled"


def test_errors_and_absences_are_told_and_recovered_from(lab, shared):
    problem = lab.panel.get_by_role("alert")
    lab.page.route("**/panel/jobs?*", lambda route: route.fulfill(status=502, body="<h1>No</h1>"))
    shared.client.submit(command=["true"], name="while it errs").wait()
    expect(problem).to_contain_text("answered with status 502")
    lab.page.unroute("**/panel/jobs?*")
    expect(lab.jobs.first).to_contain_text("while it errs")

    shared.cli("stop")
    expect(problem).to_contain_text("No orchestrator is running")
    assert not Home(shared.home).is_served()
    press(problem, "Reconnect")
    expect(problem).to_have_count(0)

    old = lab.server
    old.kill()
    expect(problem).to_contain_text("Check that the server is running")
    expect(lab.status).to_contain_text("not connected")
    shared.client.submit(command=["true"], name="while it is away").wait()
    lab.server = Server(shared, BASE_URL, port=old.port, token=old.token)
    expect(lab.jobs.first).to_contain_text("while it is away")
    expect(problem).to_have_count(0)
    lab.errors.clear()  # JupyterLab's own requests failed meanwhile.
