"""The panel's parts in a page, found as a screen reader would find them."""

import contextlib

from tests.harness.browser import Lab, open_lab

LOAD = "%load_ext jupyter_junglegrid"
BASE_URL = "/user/a%40b/"
_NOTEBOOK = "jupyterapp.shell.currentWidget.content"
_CELLS = f"{_NOTEBOOK}.model.sharedModel"


class PanelLab(Lab):
    def __init__(self, page, server):
        super().__init__(page, server)
        self.panel = page.locator("#junglegrid-panel")
        self.jobs = self.panel.get_by_role("list", name="Jobs").get_by_role("listitem")
        self.departures = self.panel.locator(".junglegrid-departure")
        self.outputs = page.locator(".jp-CodeCell .jp-Cell-outputArea")
        self.view = page.locator(".junglegrid-main:visible")
        self.log_lines = self.view.locator("[data-number]")
        self.dialog = page.locator(".jp-Dialog-content")
        self.status = page.locator(".junglegrid-status")

    def toast(self, text):
        return self.page.locator(".Toastify__toast", has_text=text)

    def card(self, name):
        return self.panel.get_by_role("listitem", name=name, exact=True)

    def open_job(self, job_id, tab="Log"):
        self.command("junglegrid:open-job", id=job_id)
        self.page.locator(f"#{job_id}").get_by_role("tab", name=tab).click()

    def close_jobs(self):
        self.page.evaluate(
            "[...jupyterapp.shell.widgets('main')]"
            ".filter(w => /^(job|sweep|mac)_/.test(w.id)).forEach(w => w.dispose())"
        )

    def set_cells(self, *sources):
        """Make these the notebook's cells, with the last one active."""
        self.page.get_by_role("tab", name="work.ipynb").click()
        self.wait_until_idle()
        self.page.evaluate(
            f"""sources => {{
              const notebook = {_CELLS}, count = notebook.cells.length;
              notebook.insertCells(count, sources.map(source => ({{cell_type: 'code', source}})));
              notebook.deleteCellRange(0, count);
              {_NOTEBOOK}.activeCellIndex = sources.length - 1;
              {_NOTEBOOK}.deselectAll();
            }}""",
            sources,
        )

    @property
    def cells(self):
        return self.page.evaluate(f"{_CELLS}.cells.map(cell => cell.getSource())")


@contextlib.contextmanager
def open_panel(installation):
    with open_lab(installation, [LOAD], BASE_URL, kind=PanelLab) as lab:
        lab.page.on("dialog", lambda question: question.accept())  # "Leave this page?"
        lab.command("junglegrid:show-panel")
        yield lab


def press(scope, name):
    """Use a button by the keyboard, as everything has to work that way."""
    button = scope.get_by_role("button", name=name, exact=True)
    button.and_(button.page.locator(":not([aria-busy=true])")).press("Enter")
