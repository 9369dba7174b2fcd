"""The example notebooks, each run on this computer by changing one line."""

import importlib.util
import re
from pathlib import Path

import nbformat
import pytest

from tests.notebook.test_notebooks import execute

ROOT = Path(__file__).parent.parent.parent
TOKEN = "a-token-for-no-service"
# What each needs, and what its outputs have to say.
EXAMPLES = {
    "quickstart": (
        (),
        ["image/png", "AMD Instinct MI300X VF", "The loss fell", "Saved artifacts/losses.csv"],
    ),
    "digitalocean-smoke-test": ((), ["Nothing was started", "End of ROCm SMI Log"]),
    "hackathon-runner": ((), ["seven 1[67]% of the time", "Saved artifacts/result.txt"]),
    "pytorch": (("torch",), ["Accuracy: (9.|100)%", "Training on cpu", "sent .*model"]),
    "jax-several-gpus": (("jax",), [r"\[8192, 8192, 8192, 8192\]", r"weight is \de-0[5-9]"]),
    "serve-and-chat": (("torch", "transformers", "openai"), ["Port 8311 of local", "Paris"]),
    "fine-tune-and-sweep": (
        ("torch", "transformers"),
        [r"Token: \*\*\*", "(?s)Accuracy: 0%.*Accuracy: 100%", "completed 24"],
    ),
}


def test_every_notebook_is_run():
    assert {path.stem for path in ROOT.glob("notebooks/*.ipynb")} == set(EXAMPLES)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", EXAMPLES)
def test_it_runs_on_local(installation, gpu, name):
    packages, patterns = EXAMPLES[name]
    for package in packages:
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    (choice,) = (c for c in notebook.cells if re.match("%junglegrid use|TARGET =", c.source))
    is_named = choice.source.startswith("TARGET")
    choice.source = 'TARGET = "local"' if is_named else "%junglegrid use --target local"
    installation.env["HF_TOKEN"] = TOKEN
    nbformat.validate(execute(installation, notebook))
    # One line can come in two outputs.
    shown = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    outputs = "".join(output.get("text") or str(output) for output in shown)
    assert [pattern for pattern in patterns if not re.search(pattern, outputs)] == [], outputs
    assert TOKEN not in nbformat.writes(notebook)


def test_the_quickstart_is_saved_with_its_outputs():
    notebook = nbformat.read(ROOT / "notebooks/quickstart.ipynb", 4)
    outputs = str([cell.outputs for cell in notebook.cells if cell.cell_type == "code"])
    assert "The loss fell" in outputs
    assert "image/png" in outputs
    # A widget needs its kernel, and a path would be that of whoever saved the notebook.
    assert not re.search(r"widget-view|[ '](/\w+){2}", outputs)
