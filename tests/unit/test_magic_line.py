import contextlib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid.commands.magic_line import read_line
from jupyter_junglegrid.commands.parsing import UsageError

NAMESPACE = {"name": "my run", "config": SimpleNamespace(lr=0.1), "sly": "{name} --fresh"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-t  local\t--fresh # why not", ["-t", "local", "--fresh"]),
        ("N={name} LR={config.lr}", ["N=my run", "LR=0.1"]),
        ("P=$HOME/x Q=${HOME} C=a#b", ["P=$HOME/x", "Q=${HOME}", "C=a#b"]),
        ("""A="it's" 'B=x y' ''""", ["A=it's", "B=x y", ""]),
        ('J={"a": {"b": [1, "c d"]}} L=["x"]', ['J={"a": {"b": [1, "c d"]}}', 'L=["x"]']),
        (r"D=C:\data\new", [r"D=C:\data\new"]),
        ("A=\u201cx y\u201d", ["A=x y"]),
        ("{config.lr:.2f} '{print $1}'", ["0.10", "{print $1}"]),
        ("{{name}} {sly}", ["{name}", "{name} --fresh"]),
    ],
)
def test_a_line_is_split_first_and_filled_in_after(line, words):
    assert read_line(line, NAMESPACE) == words


@pytest.mark.parametrize("line", ["{nothing}", "{config.lr*2}", "{name[0]}", "{name:.2f}"])
def test_what_cannot_be_filled_in_is_refused(line):
    with pytest.raises(UsageError, match="variable"):
        read_line(line, NAMESPACE)


@given(st.text(alphabet="{}[]\"' #$.\\name=1"))
def test_any_line_gives_words_or_a_usage_error(line):
    with contextlib.suppress(UsageError):
        assert all(isinstance(word, str) for word in read_line(line, NAMESPACE))
