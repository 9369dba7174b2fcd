"""Any sequence of assigning, changing, aliasing and deleting ends as it would in one process."""

import os

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.notebook.auto.rule import JG, words_of

NAMES = "abc"
# A large value is fetched when it is read, where a small one comes back with its cell's end.
_SET_UP = """
class Box(list): pass  # Objects that share a part travel in one file, where data goes by itself.
def large(n): return [n, bytes(1_100_000)]
def read_heat(): return heat
def show(x, depth=0):
    if callable(x): return x()
    if isinstance(x, bytes): return "B"
    if not isinstance(x, list): return x
    return [show(each, depth + 1) for each in x] if depth < 4 else "..."
"""
_STATEMENTS = (
    "{x} = [{n}]",
    "{x} = large({n})",
    "{x} = Box(large({n}))",
    "{x} = Box([{y}])",
    "{x} = Box(large({n})); {y} = Box([{x}])",
    "{x} = [*large({n}), read_heat]",
    "heat = {n}",
    "{x} = {y}",
    "{x} = [{y}, {n}]",
    "{x} = list({y})",
    "{x}.append({n})",
    "{x}.append({n})",
    "{x}.append({y})",
    "{x}[0] = {n}",
    "{x} += [{n}]",
    "del {x}",
    "{x}.append({n}); del {x}",
    "print(show({x}), {x} is {y})",
    "print(show({x}), show({y}))",
)
_statement = st.builds(
    lambda text, x, y, n: text.format(x=x, y=y, n=n),
    st.sampled_from(_STATEMENTS),
    *[st.sampled_from(NAMES)] * 2,
    st.integers(0, 99),
)
_ENDINGS = ("", "", "", "", "\n1 / 0", "\nimport signal; signal.raise_signal(signal.SIGINT)")
_START = "a, b, c, heat = [0], [1], [2], 0"
_SETTINGS = settings(
    phases=[Phase.generate],  # Shrinking through real kernels takes many minutes.
    max_examples=int(os.environ.get("JUNGLEGRID_RIG_EXAMPLES", "30")),
    suppress_health_check=list(HealthCheck),
)


def cells(*places):
    cell = st.tuples(st.sampled_from(places), _statement, st.sampled_from(_ENDINGS))
    return st.lists(cell, min_size=3, max_size=9)


def run_sequence(kernel, sequence, last_places):
    """Yield each cell, with what one plain namespace prints and raises for the same code."""
    model = {}
    exec(_SET_UP + _START, model)
    kernel.run(_SET_UP + _START)
    reads = [(place, f"print(show({name}))", "") for place in last_places for name in NAMES]
    for place, statement, ending in (*sequence, *reads):
        printed, error = [], None
        model["print"] = lambda *values, to=printed: to.append(" ".join(map(str, values)) + "\n")
        try:
            exec(statement, model)
            error = {"\n1 / 0": "ZeroDivisionError", "": None}.get(ending, "KeyboardInterrupt")
        except NameError:
            error = "NameError"
        magic = "" if place is None else f"{JG} {place}\n"
        yield kernel.start(magic + statement + ending).finish(), ("".join(printed), error)


@_SETTINGS
@given(cells(None, ""))
def test_one_session_is_always_the_same(pair, sequence):
    for cell, expected in run_sequence(pair.marked, sequence, [None, ""]):
        assert (cell.stdout, cell.reply.get("ename"), words_of(cell)) == (*expected, ""), str(
            sequence
        )


@_SETTINGS
@given(cells(None, "--session one", "--session two"))
def test_two_sessions_are_the_same_or_say_so(pair, sequence):
    words = ""
    for cell, expected in run_sequence(pair.marked, sequence, ["--session one", None]):
        words += words_of(cell)
        assert (cell.stdout, cell.reply.get("ename")) == expected or words, str(sequence)
