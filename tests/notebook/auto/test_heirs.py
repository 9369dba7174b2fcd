"""What a session did to an object outlives the name through which it did so."""

import itertools
import re

import pytest

from tests.notebook.auto.rule import JG, words_of

_SET_UP = "class Net:\n    def __init__(self, size): self.head, self.body = [0], bytearray(size)"
# How another variable holds the value, and how that one is read.
_HEIRS = {
    "net = Net({size}); heir = {{'best': net}}": "heir['best'].head",
    "net = Net({size}); heir = net.head": "heir",
}
_CHANGE = "net.head.append(1)"
_DROPS = {
    "in the same cell": lambda drop: [(f"{_CHANGE}; {drop}", "")],
    "in a later one": lambda drop: [(_CHANGE, ""), (drop, "")],
    "in a local one": lambda drop: [(_CHANGE, ""), (drop, None)],
    "after the heir has gone along": lambda drop: [(_CHANGE, ""), ("len(heir)", ""), (drop, "")],
}


@pytest.mark.parametrize("when", _DROPS)
def test_another_variable_sees_the_change(pair, when):
    # The middle size is compared after a cell, but does not come back with its end.
    sizes, drops = (100, 500_000, 2_000_000), ("del net", "net = None")
    for number, (size, make, drop) in enumerate(itertools.product(sizes, _HEIRS, drops)):
        read = f"print({_HEIRS[make]})"
        reads = [(read, None), (read, "")][:: 1 if number % 3 else -1]
        pair.check([(f"{_SET_UP}\n{make.format(size=size)}", None), *_DROPS[when](drop), *reads])


@pytest.mark.parametrize("when", ["in the same cell", "in a later one", "in a local one"])
def test_an_heir_that_is_too_large_to_move_is_named(pair, when):
    pair.marked.run(f"{_SET_UP}\nnet = Net(70 << 20); heir = [net]")
    if when != "in the same cell":  # Binding a name to its own object drops nothing.
        assert not words_of(pair.marked.run(f"{JG}\nnet = [net][0]"))
    for code, options in _DROPS[when]("del net"):
        cell = pair.marked.run(code if options is None else f"{JG}\n{code}")
    assert "heir shares objects with the old net, and may miss changes" in words_of(cell)


@pytest.mark.parametrize("where", [None, ""])
def test_a_change_here_is_not_undone_by_a_holder_that_comes_later(pair, where):
    drops = [(_CHANGE, None), ("net = None", where)], [(f"{_CHANGE}; net = [net]", None)]
    for drop, first in itertools.product(drops, (None, "")):
        start = [(f"{_SET_UP}\nnet = Net(2_000_000); heir = [net]", None)]
        reads = [("print(heir[0].head, heir[1])", each) for each in (first, None, "")]
        pair.check([*start, ("heir.append(len(net.body))", ""), *drop, *reads])


def test_dropping_an_unchanged_value_fetches_no_holder(pair):
    pair.marked.run(f"{_SET_UP}\nnet = Net(2_000_000); heir = [net]")
    pair.marked.run(f"{JG}\nheir.append(len(net.body))")
    pair.marked.run("net.head")
    pair.marked.run("del net")
    assert re.search(r"heir +far", pair.marked.run("%junglegrid vars").stdout)
