"""A difference that nothing can prevent is named."""

from pathlib import Path

import pytest

from tests.harness.pythons import require_modules
from tests.notebook.auto.rule import read_cases, words_of

require_modules("torch", "sklearn")
CASES = read_cases(Path(__file__).with_name("warnings.txt").read_text())


@pytest.mark.parametrize("warning", CASES)
def test_a_difference_is_named(warning, gpu_pair):
    cells = [gpu_pair.run(code, options)[1] for code, options in CASES[warning]]
    assert warning in "\n".join(map(words_of, cells))
