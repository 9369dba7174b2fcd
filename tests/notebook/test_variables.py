"""Variables go to a session by themselves, and come back when they are asked for."""

import contextlib
import os

import pytest

from tests.harness.installation import is_running
from tests.harness.kernel import Kernel
from tests.harness.old_stack import make_old_stack
from tests.waiting import wait_until

JG = "%%junglegrid"


def sent(cell):
    return next((f[5:].split(", ") for f in cell.summary.split(" · ") if f.startswith("sent ")), [])


def test_only_what_is_read_and_has_changed_is_sent(notebook):
    notebook.run("import os.path\nrate, unread, rows = 0.5, 1, [1, 2]")
    cell = notebook.run(f"{JG}\nprint(rate, rows, os.path.sep)")
    assert (cell.stdout, sorted(sent(cell))) == ("0.5 [1, 2] /\n", ["os", "rate", "rows"])
    assert sent(notebook.run(f"{JG}\nprint(rate, rows)")) == []
    notebook.run("rows.append(3)")
    cell = notebook.run(f"{JG}\nprint(rate, rows, 'unread' in dir())")
    assert (cell.stdout, sent(cell)) == ("0.5 [1, 2, 3] False\n", ["rows"])


def test_being_loaded_does_not_keep_an_array_from_being_resized(kernel):
    kernel.run("import numpy\ngrown = numpy.arange(2)")
    assert kernel.run("grown.resize(3); grown").result == "array([0, 1, 0])"


def test_functions_and_classes_bring_what_they_use_and_see_the_sessions_values(notebook):
    notebook.run(
        "import math\nscale, model = 2, 'untrained'\n"
        "class Box:\n    def area(self): return math.floor(scale * 1.5)\n"
        "def report(box): return model, box.area(), isinstance(box, Box)\nbox = Box()"
    )
    assert notebook.run(f"{JG}\nreport(box)").result == "('untrained', 3, True)"
    notebook.run(f"{JG}\nmodel = 'trained'")
    notebook.run("scale = 4")
    assert notebook.run(f"{JG}\nreport(box)").result == "('trained', 6, True)"


def test_what_the_session_assigned_yields_only_to_a_later_assignment_or_to_i(notebook):
    notebook.run("x = 1")
    notebook.run(f"{JG}\nx = 2")
    notebook.run("print(x)\nif 'x' not in globals(): y = []")
    assert notebook.run(f"{JG}\nx").result == "2"
    notebook.run("x = 1")
    assert notebook.run(f"{JG}\nx += 10; x").result == "11"
    assert notebook.run(f"{JG}\nx").result == "11"
    notebook.run(f"{JG} --no-auto\nx = 12")
    assert notebook.run(f"{JG} -i x\nx").result == "11"


def test_a_change_in_place_in_the_session_lasts(notebook):
    notebook.run("history = []")
    notebook.run(f"{JG}\nhistory.append(1)")
    notebook.run(f"{JG} -o history\nhistory.append(2); original = history")
    assert notebook.run("history").result == "[1, 2]"
    assert notebook.run(f"{JG}\nhistory is original").result == "True"
    notebook.run("history.append(3)")
    assert notebook.run(f"{JG}\nhistory").result == "[1, 2, 3]"


def test_redefining_a_class_does_not_resend_its_instances(notebook):
    definition = "class Tally:\n    def __init__(self): self.seen = []"
    notebook.run(f"{definition}\ntally = Tally()")
    notebook.run(f"{JG}\ntally.seen.append(1)")
    notebook.run(definition)
    assert notebook.run(f"{JG}\ntally.seen").result == "[1]"


def test_a_value_fetched_from_one_session_reaches_another(notebook):
    notebook.run("w = 1")
    notebook.run(f"{JG}\nw")
    notebook.run(f"{JG} --session other\nw = 2")
    assert notebook.run(f"{JG} --fresh\nw").result == "2"
    notebook.run(f"{JG} --session other -o w\npass")
    assert notebook.run(f"{JG}\nw += 1; w").result == "3"
    notebook.run(f"{JG} --grid n=[7] -o w\nw = n")
    assert notebook.run(f"{JG}\nw").result == "[7]"


def test_code_that_does_not_run_here_replaces_nothing(notebook):
    notebook.run("state, best = {'steps': 0}, None")
    notebook.run(f"{JG}\nstate['steps'], best = 100, 0.9")
    notebook.run(
        "def later():\n    global best\n    state['cache'] = best = True\n"
        "if 'best' not in globals(): best = None"
    )
    assert notebook.run(f"{JG}\nstate, best").result == "({'steps': 100}, 0.9)"


def test_a_function_of_the_session_gets_the_notebooks_newer_globals(notebook):
    notebook.run("step = 1")
    notebook.run(f"{JG}\nclass Walker:\n    def go(self): return step")
    notebook.run(f"{JG}\nwalker = Walker()")
    notebook.run("step = 2")
    assert notebook.run(f"{JG}\nwalker.go()").result == "2"


def test_changes_made_on_both_sides_are_all_kept(notebook):
    notebook.run("import argparse\nconfig, net = {'lr': 1}, argparse.Namespace(steps=[])")
    notebook.run(f"{JG}\nconfig['device'] = 'cuda'; net.steps.append(1)")
    notebook.run("config.update(lr=3); setattr(net, 'mode', 'eval')")
    cell = notebook.run(f"{JG}\nconfig['lr'], net.steps")
    assert (cell.result, cell.stderr) == ("(3, [1])", "")
    assert notebook.run(f"{JG}\nconfig, net").stderr == ""


def test_no_auto_sends_only_what_is_named(notebook):
    notebook.run("named, unnamed = 1, 2")
    cell = notebook.fail(f"{JG} --no-auto -i named\nprint(named); unnamed")
    assert (cell.stdout, cell.reply["ename"]) == ("1\n", "NameError")


def test_text_is_not_mangled(notebook):
    notebook.run(r"""s = "it's\n\"\"\"\\ é\0\ud800" """)
    notebook.run(f"{JG} -i s -o t\nt = s")
    assert notebook.run("t == s").result == "True"


def test_what_cannot_travel_is_named_and_the_others_arrive(notebook):
    notebook.run("numbers, fine = (n for n in range(3)), 7")
    cell = notebook.fail(f"{JG}\nprint(fine); numbers")
    assert cell.stdout == "7\n"
    assert "numbers could not be sent: It is or holds a generator" in cell.stderr
    cell = notebook.fail(f"{JG} -i numbers,fine\nprint('ran')")
    assert "numbers could not be sent" in cell.traceback and not cell.stdout
    cell = notebook.fail(
        f"{JG} -o opened,accuracy,typo\nopened = open('/dev/null'); accuracy = 0.9"
    )
    assert "opened did not arrive: It is or holds an open file" in cell.traceback
    assert "typo did not arrive: the session has no such variable" in cell.traceback
    assert notebook.run("accuracy").result == "0.9"
    assert notebook.run(f"{JG}\nopened.closed").result == "False"


@pytest.mark.parametrize("options", ["", "--no-auto"])
def test_variables_that_share_an_object_all_arrive_when_asked_for(notebook, options):
    notebook.run("class Part: pass\nfirst = second = None")
    made = "first, second = Part(), Part(); first.inner = second.inner = Part()"
    notebook.run(f"{JG} {options} -o first,second\n{made}")
    assert notebook.run("first.inner is second.inner").result == "True"


def test_a_large_variable_goes_only_when_named(notebook):
    notebook.run("import numpy as np\nhuge = np.broadcast_to(np.float64(1), (70_000_000,))")
    cell = notebook.fail(f"{JG}\nhuge.sum()")
    assert "goes unasked. Add -i huge." in cell.stderr
    notebook.run("del huge")


def test_a_missing_variable_starts_nothing(kernel, installation):
    assert "-i nothing: the notebook has no such" in kernel.fail(f"{JG} -i nothing\n1").traceback
    assert not installation.client.jobs()


def test_a_name_that_a_lost_session_assigned_is_not_taken_from_the_notebook(kernel):
    kernel.run("import json\nmodel, data, score = 'untrained', [1], 0")
    kernel.run(f"{JG} --no-auto -i data -o score\nimport json\nmodel, score = 'trained', len(data)")
    kernel.fail(f"{JG}\nimport os; os._exit(1)")
    for _ in range(2):
        assert "The session assigned model" in kernel.fail(f"{JG}\nmodel").traceback
        assert kernel.run(f"{JG}\njson.dumps([data, score])").result == "'[[1], 1]'"
    assert kernel.run(f"{JG} -i model\nmodel").result == "'untrained'"


def test_a_loss_between_cells_is_noticed_too(kernel):
    kernel.run("model = 'untrained'")
    pid = int(kernel.run(f"{JG}\nimport os\nmodel = bytes(2_000_000); os.getpid()").result)
    os.kill(pid, 9)
    wait_until(lambda: not is_running(pid))
    kernel.start(f"{JG}\npass").finish()
    assert "The session assigned model" in kernel.fail(f"{JG}\nmodel").traceback


def test_a_restarted_kernel_does_not_overwrite_a_named_session(kernel):
    kernel.run(f"{JG} --session keep\nmodel = 'trained'")
    kernel.restart(now=False)
    kernel.run("model = None")
    assert kernel.run(f"{JG} --session keep\nmodel").result == "'trained'"


def test_a_fresh_process_is_told_that_it_gets_the_older_value(notebook):
    notebook.run("weights = 0")
    notebook.run(f"{JG} --no-auto\nweights = 1")
    cell = notebook.run(f"{JG} --fresh\nweights")
    assert cell.result == "0" and "first fetch it there with -o weights" in cell.stderr


def test_an_optimizer_still_trains_its_model(notebook):
    pytest.importorskip("torch")
    notebook.run(
        "import torch\nnet = torch.nn.Linear(1, 1, bias=False)\n"
        "torch.nn.init.zeros_(net.weight)\noptimizer = torch.optim.SGD(net.parameters(), lr=1)"
    )
    notebook.run(f"{JG} -o w\nnet(torch.ones(1)).backward(); optimizer.step(); w = net.weight")
    assert notebook.run("w.item()").result == "-1.0"
    step = (
        "optimizer.zero_grad(); net(torch.ones(1)).backward(); optimizer.step(); net.weight.item()"
    )
    assert notebook.run(f"{JG} -o net\n{step}").result == "-2.0"
    assert notebook.run("net.eval().weight.item()").result == "-2.0"
    assert notebook.run(f"{JG}\n{step}").result == "-3.0"
    assert notebook.run(f"{JG} --fresh\n{step}").result == "-4.0"


def test_what_people_expect_to_go_along_does(shared, notebook):
    (shared.folder / "pkg").mkdir()
    (shared.folder / "pkg/__init__.py").write_text("from . import inner\nRATE = 1")
    (shared.folder / "pkg/inner.py").touch()
    notebook.run(
        "import os, pkg, pandas\npkg.RATE, os.environ['MODE'] = 2, 'x'\n"
        "table, least = pandas.DataFrame({'v': [1, 2, 3]}), 2"
    )
    cell = notebook.run(f"{JG} -o a, b\na, b = pkg.RATE, len(table.query('v > @least'))")
    assert (notebook.run("a, b").result, cell.stderr) == ("(2, 1)", "")
    assert notebook.run(f"{JG}\nos.environ['MODE']").result == "'x'"


def test_a_borrowed_machine_of_other_versions_gets_data_and_code_and_needs_trust(installation):
    installation.join("old", python=make_old_stack())
    with contextlib.closing(Kernel(installation)) as kernel:
        kernel.run(
            "%junglegrid use -t old\nimport numpy as np, pandas as pd\n"
            "frame = pd.DataFrame({'a': np.arange(3_000_000), 'b': 0.5})\ndouble = lambda x: x * 2"
        )
        cell = kernel.fail(
            f"{JG} -o twice,versions,opaque\nimport argparse, sys\n"
            "twice, opaque = double(frame), argparse.Namespace(a=1)\n"
            "versions = sys.version_info[:2], np.__version__[0]"
        )
        assert "opaque did not arrive" in cell.traceback and "--trust" in cell.traceback
        assert kernel.run("twice.equals(frame * 2), versions").result == "(True, ((3, 9), '1'))"
        kernel.run(f"{JG} -o opaque --trust\npass")
        assert kernel.run("opaque.a").result == "1"


def test_values_and_files_reach_an_orchestrator_elsewhere_in_small_requests(installation):
    key = installation.cli_json("key", "create", "ada", "--target", "local")["key"]
    (installation.folder / "big.bin").write_bytes(os.urandom(2_000_000))
    (installation.folder / "empty").touch()
    elsewhere = {
        "JUNGLEGRID_URL": installation.address.url,
        "JUNGLEGRID_TOKEN": key,
        "JUNGLEGRID_HOME": str(installation.root / "laptop"),
    }
    with contextlib.closing(Kernel(installation, elsewhere)) as kernel:
        kernel.run("import os\nblob = os.urandom(11 << 20)")
        kernel.run(f"{JG} -f big.bin -f empty -o back\nback = blob + open('big.bin', 'rb').read()")
        assert kernel.run("back == blob + open('big.bin', 'rb').read()").result == "True"
        assert kernel.run(f"{JG}\nos.path.getsize('empty'), len(back)").result == "(0, 13534336)"
    assert not (installation.home / "blobs" / "owner").exists()
    assert not list(installation.home.glob("jobs/*/artifacts/*"))


def test_a_global_that_a_function_binds_twice_comes_back(notebook):
    # Python gives each new object the place of the one that it has just freed.
    define = "def step(n):\n  global total, rows\n  total = rows = None\n  total, rows = n / 2, [n]"
    notebook.run(define)
    for n in range(1, 9):
        notebook.run(f"%%junglegrid\n{define * (n > 4)}\nstep({n})")
        assert notebook.run("total, rows").result == repr((n / 2, [n]))
    for n in range(9, 13):
        notebook.fail(f"%%junglegrid\ntotal = None\ntotal = float('{n}')\n1 / 0")
        assert notebook.run("total").result == repr(float(n))
