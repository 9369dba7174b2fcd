"""A borrowed machine without --trust can change nothing that its cell's own text could not."""

import base64
import contextlib
import os

import pytest

from jupyter_junglegrid.runner.values import pack
from tests.harness.kernel import Kernel
from tests.notebook.auto.rule import JG


@pytest.fixture(scope="module")
def kernel(shared, far):
    with contextlib.closing(Kernel(shared)) as kernel:
        kernel.run("%junglegrid use -t far")
        yield kernel


def packed(value):
    return base64.b64encode(b"".join(pack(value, {}).pieces())).decode()


def lie(kernel, changes, code="pass"):
    """Run a cell whose machine answers with these changes."""
    patch = (
        "import sys\nworker = sys.modules['junglegrid_runner.worker.main']._Worker\n"
        "honest = worker._collect_changes\n"
        f"def once(*_):\n    worker._collect_changes = honest\n    return {changes!r}\n"
        "worker._collect_changes = once"
    )
    # The cell that patches is the one that is answered for, so its text is hidden from analysis.
    return kernel.run(f"{JG}\n{code}\ngetattr(__builtins__, 'ex' + 'ec')({patch!r}, {{}})")


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_data_comes_back_in_place_and_imports_follow_the_cells_own_text(kernel):
    kernel.run("import numpy as np\nscores, wide = [], np.zeros(1_000_000)\nboth = (scores, wide)")
    kernel.run(f"{JG}\nimport math as m\nscores.append(m.pi); wide += 1; best = {{'at': 3}}")
    cell = kernel.run("print(both[0] == [m.pi], both[1].sum(), best)")
    assert (cell.stdout, cell.stderr) == ("True 1000000.0 {'at': 3}\n", "")


def test_an_object_needs_trust_and_the_older_one_never_replaces_it(kernel):
    kernel.run("class Model:\n    steps = 0\nmodel = Model()")
    kernel.run(f"{JG}\nmodel.steps = 5; other = Model()")
    for _ in range(2):
        cell = kernel.run("model.mode = 'eval'; model = model; model.steps")
        assert cell.result == "0" and "older model" in cell.stderr and "--trust" in cell.stderr
    error = kernel.fail("other").reply
    assert error["ename"] == "NameError" and "on far" in error["evalue"]
    assert "--trust" in error["evalue"]
    assert kernel.run(f"{JG}\nmodel.steps").result == "5"
    kernel.run("%junglegrid use -t far --trust")
    assert kernel.run("model.steps, other.steps").result == "(5, 0)"
    kernel.run("%junglegrid use -t far")


def test_names_that_nobody_asked_for_are_neither_bound_nor_deleted(kernel):
    kernel.run("import json\nkept, read, api_url = 1, [1], 'mine'")
    one = {"packed": packed(1), "is_replaced": True}
    values = dict.fromkeys(("api_url", "print", "json", "sum", "__name__", "read", "novel"), one)
    lie(kernel, {"values": values | {"kept": {"is_deleted": True}}}, "json = sum = len(read)")
    cell = kernel.run("print(kept, read, api_url, json.dumps(sum([2])), __name__)")
    assert cell.stdout == "1 [1] mine 2 __main__\n"
    assert "sum is Python's own" in cell.stderr
    assert "--trust" in kernel.fail("novel").reply["evalue"]


def test_no_pickle_runs_as_a_value_a_setting_or_a_fetch(kernel, shared):
    kernel.run("wide = 0")
    mark = shared.root / "ran"
    bomb = packed(Bomb(mark))
    rows = {
        "the environment": pack({"BASH_ENV": "x"}, {}),
        "random's generator": pack(Bomb(mark), {}),
    }
    settings = packed({name: b"".join(each.pieces()) for name, each in rows.items()})
    changes = {"values": {"loss": {"packed": bomb}}, "nameless": [bomb], "settings": settings}
    lie(kernel, changes, "loss = 1")
    assert "--trust" in kernel.fail("loss").reply["evalue"]
    kernel.run(
        f"{JG}\nimport os\nclass Bomb:\n"
        f"    def __reduce__(self): return os.mkdir, ({str(mark)!r},)\n"
        "import junglegrid_runner.worker.notebook_side as side\n"
        "side.NotebookSide.check_unasked = lambda *_: None\nwide = [Bomb(), bytes(2_000_000)]"
    )
    assert "--trust" in kernel.run("wide is None").stderr
    assert kernel.run("__import__('os').getenv('BASH_ENV')").result is None and not mark.exists()


def test_paths_lead_nowhere_else_and_bring_no_code(kernel, shared):
    (shared.folder / "mine.txt").write_text("mine")
    names = ["helper.py", ".bashrc", "run.sh", "model.pkl", "notes.txt"]
    kernel.run(
        f"{JG}\nimport os\nos.mkdir('out')\nfor n in {names}: open('out/' + n, 'w').write('x')"
    )
    cell = kernel.run("import os\nos.listdir('out')")
    assert cell.result == "['notes.txt']" and "--trust" in cell.stderr
    lie(kernel, {"written": {"../escape.txt": 1, "/etc/x/": 0}, "deleted": ["mine.txt"]})
    cell = kernel.run("os.path.exists('../escape.txt'), open('mine.txt').read()")
    assert cell.result == "(False, 'mine')" and "Your copy is still here" in cell.stderr


def test_the_machine_cannot_choose_what_is_sent(kernel, shared):
    (shared.folder / "private.txt").write_text("private")
    kernel.run(f"{JG}\nwanted = 'etavirp'[::-1] + '.txt'")
    assert kernel.run(f"{JG}\nimport os\nos.path.exists(wanted)").result == "False"
    (shared.folder / "hidden.txt").write_text("private")
    kernel.run(f"{JG}\nimport numpy\nrows = numpy.array(['no path', 'neddih'[::-1] + '.txt'])")
    kernel.run("last = rows[1:].copy()")
    assert kernel.run(f"{JG}\nos.path.exists(last[0])").result == "False"
