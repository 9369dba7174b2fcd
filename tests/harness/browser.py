"""JupyterLab in Chromium."""

import contextlib
import shutil

import nbformat
import pytest
from playwright.sync_api import sync_playwright

from tests.harness.server import Server

_OFFLINE = "background-networking component-update sync quic"
# Raised after two seconds on a busy page, and for a widget that closed before its script loaded.
# A script that is at fault raises its own error as well.
_ANYWIDGETS_TIMER = "[anywidget] Failed to initialize model."
_IS_IDLE = (
    "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
)


class Lab:
    def __init__(self, page, server):
        self.page = page
        self.server = server
        self.errors = []
        page.on("pageerror", self._note_error)
        page.set_default_timeout(60_000)

    def command(self, name, **arguments):
        """Start one of JupyterLab's commands, without waiting for it to finish."""
        self.page.evaluate("([n, a]) => { jupyterapp.commands.execute(n, a) }", [name, arguments])

    def _note_error(self, error):
        if error.message != _ANYWIDGETS_TIMER:
            self.errors.append(error)

    def wait_until_idle(self):
        self.page.wait_for_function(_IS_IDLE)


def write_notebook(path, cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


@contextlib.contextmanager
def open_browser():
    """Yield a page in Chromium, which calls nobody by itself."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in _OFFLINE.split())]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page(viewport={"width": 1200, "height": 800})


@contextlib.contextmanager
def open_lab(installation, cells, base_url="/", *options, kind=Lab):
    write_notebook(installation.folder / "work.ipynb", cells)
    with open_browser() as page:
        lab = kind(page, Server(installation, base_url, *options))
        try:
            page.goto(f"{lab.server.url}lab/tree/work.ipynb?token={lab.server.token}")
            lab.wait_until_idle()
            yield lab
        finally:
            lab.server.kill()
