"""Binder's steps, in a new environment with no Node, as repo2docker takes them."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.harness.browser import open_browser
from tests.harness.server import Server

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(600)
def test_binder_opens_on_the_quickstart_with_the_panel_working(installation):
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, names.split("\0")):
        (installation.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(ROOT / name, installation.folder / name)
    programs = installation.root / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    installation.env |= {"PATH": str(programs), "PIP_COMPILE": "false"}
    steps = "pip install -q -r binder/requirements.txt && binder/postBuild"
    subprocess.run(steps, shell=True, env=installation.env, cwd=installation.folder, check=True)

    installation.env["PATH"] += os.pathsep + os.defpath
    server = Server(installation, "/user/binder/", python=programs / "python")
    try:
        with open_browser() as page:
            page.goto(f"{server.url}lab?token={server.token}")
            expect(page.get_by_role("tab", name="quickstart.ipynb")).to_be_visible()
            job = server.http.post(server.route("jobs"), json={"code": "1", "name": "on Binder"})
            expect(page.get_by_title(f"{job.json()['name']} · Completed.")).to_be_visible()
    finally:
        server.kill()
