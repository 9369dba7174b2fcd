"""Each way to install, outside the checkout and with no Node, runs a cell and shows the panel."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.harness.browser import Lab, open_browser, write_notebook
from tests.harness.pythons import install_packages
from tests.harness.server import Server

ROOT = Path(__file__).parents[2]
expect.set_options(timeout=90_000)
pytestmark = pytest.mark.timeout(600)

STEPS = {
    "wheel": "pip wheel -q --no-deps -w dist {source} && pip install -q dist/*.whl",
    "git URL": "pip install -q git+file://{source}",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files that are committed here, as they are now."""
    folder = tmp_path_factory.mktemp("source")
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, names.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(ROOT / name, folder / name)
    identity = "-c user.name=test -c user.email=test@localhost"
    commit = f"git init -q && git add --force . && git {identity} commit -qm copy"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory, source):
    """The programs of a new environment that has JupyterLab, as Binder's has, and git."""
    folder = tmp_path_factory.mktemp("environment") / "bin"
    subprocess.run([sys.executable, "-m", "venv", folder.parent], check=True)
    (folder / "git").symlink_to(shutil.which("git"))
    install_packages(folder / "python", "-r", source / "binder/requirements.txt")
    return folder


@contextlib.contextmanager
def installed(installation, programs, steps):
    installation.env |= {"PATH": str(programs), "PIP_COMPILE": "false"}
    script = f"pip uninstall -qy jupyter_junglegrid && {steps}"
    subprocess.run(script, shell=True, env=installation.env, cwd=installation.folder, check=True)
    installation.env["PATH"] += os.pathsep + os.defpath
    with open_browser() as page:
        lab = Lab(page, Server(installation, "/user/new/", python=programs / "python"))
        try:
            yield lab
        finally:
            lab.server.kill()


# The wheel is first, so that it has only the packages that it asks for.
@pytest.mark.parametrize("way", STEPS)
def test_an_install_runs_a_cell_and_shows_the_panel(installation, source, programs, way):
    cells = ["%load_ext jupyter_junglegrid\nhalf = 21", "%%junglegrid\nprint(2 * half)"]
    write_notebook(installation.folder / "work.ipynb", cells)
    with installed(installation, programs, STEPS[way].format(source=source)) as lab:
        lab.page.goto(f"{lab.server.url}lab/tree/work.ipynb?token={lab.server.token}")
        lab.wait_until_idle()
        lab.command("notebook:run-all-cells")
        expect(lab.page.locator(".jp-OutputArea .jp-RenderedText")).to_have_text("42")
        lab.page.evaluate("jupyterapp.shell.activateById('junglegrid-panel')")
        expect(lab.page.get_by_title("print(2 * half) · Completed.")).to_be_visible()


def test_binder_opens_on_the_quickstart_with_the_panel_working(installation, source, programs):
    shutil.copytree(source, installation.folder, dirs_exist_ok=True)
    with installed(installation, programs, "binder/postBuild") as lab:
        lab.page.goto(f"{lab.server.url}lab?token={lab.server.token}")
        expect(lab.page.get_by_role("tab", name="quickstart.ipynb")).to_be_visible()
        lab.server.http.post(lab.server.route("jobs"), json={"code": "1", "name": "on Binder"})
        expect(lab.page.get_by_title("on Binder · Completed.")).to_be_visible()
