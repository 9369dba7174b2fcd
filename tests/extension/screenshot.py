"""Takes docs/images/panel.png: ``python -m tests.extension.screenshot``, as root.

The Droplet is one of the test rig's, so its GPU readings are replayed.
"""

import contextlib
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.extension.pages import LOAD, PanelLab
from tests.harness.browser import open_lab
from tests.harness.renter import Renter
from tests.rigs.droplet import DropletHost
from tests.stand_ins.digitalocean import DigitalOcean

_HEAD = "%%junglegrid --target digitalocean --session train"
_CELL = f"""\
{_HEAD}
from time import sleep
for epoch in range(1, 21):
    sleep(8)
    print(f"epoch {{epoch}} of 20")"""


def main():
    expect.set_options(timeout=300_000)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cloud = stack.enter_context(DigitalOcean(host=stack.enter_context(DropletHost())))
        renter = stack.enter_context(contextlib.closing(Renter(root, cloud)))
        for name, code in (("Check the GPU", "!rocm-smi"), ("Load the data", "open('data.csv')")):
            renter.submit(code, name=name, session="train").wait()
        lab = stack.enter_context(open_lab(renter, [LOAD, _CELL], kind=PanelLab))
        lab.page.set_viewport_size({"width": 1200, "height": 560})
        lab.command("junglegrid:show-panel")
        lab.command("notebook:run-all-cells")
        expect(lab.page.locator(".jp-OutputArea").last).to_contain_text("epoch 4 of 20")
        lab.page.evaluate("document.activeElement.blur()")
        lab.page.screenshot(path=Path(__file__).parents[2] / "docs/images/panel.png")


if __name__ == "__main__":
    main()
