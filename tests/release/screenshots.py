"""Takes the pictures in docs/images/: ``pytest tests/release/screenshots.py``, as root.

It follows the tutorial in JupyterLab, with no edit. The Droplet is one of the test rig's, so its
GPU's readings are replayed and its PyTorch computes on the CPU.
"""

import importlib.metadata
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.extension.pages import PanelLab
from tests.harness.browser import open_lab
from tests.providers.digitalocean.conftest import index, real_wheels  # noqa: F401 - fixtures
from tests.release.test_docs import ROOT, blocks

IMAGES = ROOT / "docs/images"
TORCH = "torch numpy sympy mpmath networkx jinja2 markupsafe filelock fsspec typing_extensions"
# So that the charts have something to show, however fast this computer is.
SLOW_STEPS = """
import time
from torch.optim.optimizer import register_optimizer_step_post_hook
register_optimizer_step_post_hook(lambda *_: time.sleep(0.06))
set_num_threads(1)
"""
COUNT = re.compile(r"\d")
NO_TOOLBAR = ".jp-cell-toolbar { display: none !important }"


def lend_torch(machine):
    """Give the Droplet our own torch as if it were a ROCm build, since the index's cannot train."""
    packages = machine.root / "usr/local/lib/python3.11/dist-packages"
    for name in TORCH.split():
        for file in importlib.metadata.files(name):
            if file.parts[0] != ".." and file.locate().exists():
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), packages / file)
    version = packages / "torch/version.py"
    version.write_text(
        version.read_text().replace("hip: Optional[str] = None", "hip: Optional[str] = '7.2'")
    )
    with (packages / "torch/__init__.py").open("a") as source:
        source.write(SLOW_STEPS)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("index")
def test_take_the_tutorials_pictures(booting):
    expect.set_options(timeout=300_000)
    _, *sources = (source.strip() for source in blocks("docs/tutorial.md", "python"))
    with open_lab(booting, sources, kind=PanelLab) as lab:
        page = lab.page
        page.set_viewport_size({"width": 1000, "height": 900})
        lab.command("application:toggle-left-area")

        def start(text):
            (number,) = (n for n, source in enumerate(sources) if text in source)
            page.evaluate(f"jupyterapp.shell.currentWidget.content.activeCellIndex = {number}")
            lab.command("notebook:run-cell")
            return page.locator(f".jp-CodeCell[data-windowed-list-index='{number}']")

        def finish(cell, picture=None):
            expect(cell.locator(".jp-InputPrompt")).to_contain_text(COUNT)
            lab.wait_until_idle()
            expect(cell.locator("[data-mime-type$='error']")).to_have_count(0)
            if picture:
                page.evaluate("document.activeElement.blur()")
                cell.screenshot(path=IMAGES / picture, style=NO_TOOLBAR)

        finish(start("%load_ext"))
        finish(start("Hello"), "first-job.png")
        cell = start("configure")
        cell.locator(".jp-Stdin-input").fill(booting.cloud.token)
        cell.locator(".jp-Stdin-input").press("Enter")
        finish(cell)
        finish(start("--budget"))
        finish(start("rocm-smi"), "renting.png")
        lend_torch(booting.wait_for_droplet().machine)
        finish(start("import math"))
        finish(start("import torch"))
        # The rig has no compiler to install, and that cell says so.
        lab.command("notebook:clear-cell-output")

        page.set_viewport_size({"width": 1200, "height": 640})
        lab.command("junglegrid:show-panel")
        expect(lab.panel).to_be_visible()
        cell = start("optimizer.step")
        expect(cell.locator(".jp-OutputArea")).to_contain_text("Step 200")
        expect(cell).to_contain_text(re.compile(r"GPU use\s*96%"))
        cell.evaluate("cell => cell.scrollIntoView({block: 'end'})")
        page.screenshot(path=IMAGES / "panel.png", style=NO_TOOLBAR)
        finish(cell)
        page.set_viewport_size({"width": 1000, "height": 900})
        lab.command("application:toggle-left-area")

        finish(start("torch.save"))
        finish(start("plt.plot"), "results.png")
        finish(start("down --all"), "released.png")
    assert (booting.folder / "artifacts/spirals.pt").exists()
    booting.wait_until_nothing_bills()
