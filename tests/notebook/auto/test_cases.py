"""Small notebooks in everyday shapes print the same with the magic as without it."""

import contextlib
from pathlib import Path

import pytest

from tests.harness.pythons import require_modules
from tests.notebook.auto.rule import Pair, read_cases
from tests.reference_data import reference_path

require_modules("torch", "sklearn")
CASES = read_cases(Path(__file__).with_name("cases.txt").read_text())


@pytest.mark.parametrize("kind", ["values", "settings", "files", "device"])
def test_the_reference_cases(kind, request):
    cases = read_cases(reference_path("one-notebook-cases.txt").read_text())
    pair = request.getfixturevalue("gpu_pair" if kind == "device" else "pair")
    chosen = [cells for name, cells in cases.items() if name.startswith(kind)]
    assert len(chosen) >= 3
    for cells in chosen:
        pair.check(cells)


@pytest.mark.parametrize("name", CASES)
def test_a_case(name, request):
    request.getfixturevalue("gpu_pair" if name.startswith("device") else "pair").check(CASES[name])


def test_a_block_that_was_left_unfinished_fails_with_the_same_error(pair):
    plain, marked = pair.run('with open("unfinished", "w") as file:', "")
    assert marked.reply["ename"] == plain.reply["ename"] == "SyntaxError"


def test_a_figure_from_a_session_shows_in_a_notebook_that_has_drawn_none(shared, far):
    with contextlib.closing(Pair(shared)) as pair:
        draws = "import matplotlib.pyplot as plt\nfigure, axes = plt.subplots()\nplt.close()"
        pair.check([(draws, ""), ("figure", None)])


def test_figures_go_on_showing_after_a_session_drew_its_first_inside_an_rc_context(shared, far):
    with contextlib.closing(Pair(shared)) as pair:
        first, inside = "import matplotlib.pyplot as plt\nplt.plot([1]);", "with plt.rc_context():"
        pair.check([(first, None), (f"{inside} plt.plot([2]);", ""), ("plt.plot([3]);", "")])
        # The loop's variable holds a part of the figure, which is nothing to warn of.
        bars = "axes = plt.gca(); axes.bar('a', 1)\nfor bar in axes.patches: axes.text(0, 0, 'x')"
        pair.check([(bars, None), ("print(len(axes.texts))", "")])
