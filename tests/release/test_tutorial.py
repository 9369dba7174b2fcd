"""The tutorial's code, taken from its page."""

import contextlib
import re

import pytest

from tests.harness.kernel import Kernel
from tests.release.test_docs import blocks


def test_the_tutorial_trains_a_model(renter):
    """As a reader with no GPU follows it. screenshots.py follows it on a Droplet."""
    pytest.importorskip("torch")
    printed = ""
    # Threads that spin would starve on a busy computer.
    on_the_cpu = "%junglegrid use --env OMP_NUM_THREADS=1"
    with contextlib.closing(Kernel(renter, plain_in=renter.folder)) as kernel:
        for code in blocks("docs/tutorial.md", "python")[1:]:
            if "configure" in code:
                cell = kernel.start(code, allow_stdin=True).answer(renter.cloud.token).finish()
                assert cell.reply["status"] == "ok"
            else:
                printed += kernel.run(code).stdout
            if "junglegrid use" in code:
                assert "$2.00" in kernel.run("%%junglegrid --dry-run\n1").stdout
                kernel.run(on_the_cpu)
    assert "Hello from Python" in printed
    assert re.search(r"Accuracy: (9.|100)%", printed), printed
    assert (renter.folder / "artifacts/spirals.pt").stat().st_size
    assert not renter.cloud.created
