"""Whole notebooks in the shapes that tutorials use, with the magic on the training cell only."""

from pathlib import Path

import pytest

from tests.harness.pythons import require_modules
from tests.notebook.auto.rule import JG, read_cases

require_modules("torch", "peft", "datasets", "sklearn")
TUTORIALS = read_cases(Path(__file__).with_name("tutorials.txt").read_text())


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial(pair, name):
    pair.check(TUTORIALS[name])


def test_what_chose_its_own_device_chooses_again_or_says_that_it_cannot(pair):
    kernel = pair.marked
    kernel.run(
        "import accelerate, transformers\naccelerator = accelerate.Accelerator()\n"
        "options = transformers.TrainingArguments('unused')"
    )
    assert "Create it in this cell" in kernel.fail(f"{JG}\naccelerator.device").stderr
    # Accelerate's own way to name a device stands in for a GPU.
    cell = kernel.run(f"{JG} --env ACCELERATE_TORCH_DEVICE=meta\nprint(options.device)")
    assert (cell.stdout, kernel.run("print(options.device)").stdout) == ("meta\n", "cpu\n")
