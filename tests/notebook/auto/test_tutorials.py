"""Whole notebooks in the shapes that tutorials use, with the magic on the training cell only."""

from pathlib import Path

import pytest

from tests.harness.pythons import require_modules
from tests.notebook.auto.rule import JG, read_cases

require_modules("torch", "peft", "datasets", "sklearn", "flax", "keras")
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


def test_keras_models_that_share_layers_are_said_to_be_parted(pair):
    kernel = pair.marked
    kernel.run(
        "import os; os.environ['KERAS_BACKEND'] = 'torch'\nimport keras\n"
        "given = keras.Input((2,)); code = keras.layers.Dense(1)(given)\n"
        "autoencoder = keras.Model(given, keras.layers.Dense(2)(code)); models = [autoencoder]"
    )
    assert kernel.run(f"{JG}\nautoencoder.count_params()").stderr == ""
    kernel.run("encoder = keras.Model(given, code)")
    assert "encoder share weights" in kernel.run(f"{JG}\nencoder.count_params()").stderr


@pytest.mark.parametrize("part", ["tuned.optimizer", "tuned.weights[0]", "tuned.outputs[0]"])
def test_a_part_of_a_keras_model_is_said_to_be_parted_where_it_is_used(pair, part):
    kernel, name = pair.marked, part[6:12]
    kernel.run(
        "import os; os.environ['KERAS_BACKEND'] = 'torch'\nimport keras\n"
        "tuned = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])\n"
        f"tuned.compile('sgd', 'mse'); {name} = {part}"
    )
    assert kernel.run(f"{JG}\ntuned.count_params()").stderr == ""
    assert f"{name} was part of tuned" in kernel.run(name).stderr
