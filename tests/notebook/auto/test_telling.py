"""Where a notebook cannot be the same with the magic, the cell that it matters in says why."""

import contextlib
import os
import re
import signal
import sqlite3

import pytest

from tests.harness.far_machine import outside_of
from tests.harness.kernel import Kernel
from tests.harness.pythons import require_modules
from tests.notebook.auto.rule import JG, PRETEND_GPU
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until

LARGE = "[0, bytes(2_000_000)]"


@pytest.fixture(scope="module")
def remote(shared, far):
    with contextlib.closing(Kernel(shared)) as kernel:
        kernel.run("%junglegrid use -t far --trust")
        yield kernel


def job_count(installation):
    with contextlib.closing(sqlite3.connect(installation.home / "store.sqlite")) as store:
        return store.execute("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'").fetchone()[0]


def lines_shown(cell):
    return [each["data"]["text/plain"] for each in cell.outputs if each["type"] == "display_data"]


def test_only_what_is_read_and_differs_is_fetched_and_only_once(shared, remote):
    remote.run(f"same, unread = {LARGE}, {LARGE}")
    remote.run(f"{JG}\nsmall, made = len(same) + len(unread), {LARGE}")
    before, listed = job_count(shared), len(shared.client.jobs())
    assert remote.run("small").result == "4" and job_count(shared) == before
    table = remote.run("%junglegrid vars").stdout
    assert re.search(r"made +far +\S+ M\w+ +when read", table) and "far, possibly" in table
    assert re.search(r"small +notebook", table)
    (line,) = lines_shown(remote.run("same[0], made[0]"))
    assert re.fullmatch(r"Fetched made \(.*\) from far\.", line)
    remote.run("same[0], made[0]")
    assert (job_count(shared), len(shared.client.jobs())) == (before + 1, listed)
    assert "sent" not in remote.run(f"{JG}\nsame[0], made[0]").summary


def test_a_running_job_holds_no_cell_up_and_its_results_come_later(installation, kernel):
    gate = installation.gate()
    kernel.run(f"{JG}\nearlier = {LARGE}")
    kernel.run("steps = []")
    kernel.run(f"{JG} -b job\n{gate.wait}\nsteps.append(1); later = {LARGE}")
    assert "is still running, and may change steps" in kernel.run("steps").stderr
    assert "Its session is busy" in kernel.fail("earlier").reply["evalue"]
    gate.open()
    kernel.run("job.wait();")
    cell = kernel.run("steps, earlier[0], later[0]")
    assert (cell.result, cell.stderr) == ("([1], 0, 0)", "")


def test_after_a_loss_small_values_live_on_and_large_ones_are_named(kernel):
    kernel.run(f"assigned, changed = {LARGE}, {LARGE}")
    kernel.run(f"{JG}\nscore = changed[0] = 9; assigned = {LARGE}; changed.reverse()")
    kernel.run(f"mutated = {LARGE}")
    kernel.run(f"{JG}\nmutated.reverse()")
    kernel.fail(f"{JG}\nimport os; os._exit(1)")
    for _ in range(2):
        cell = kernel.run("score, changed[0]")
        assert cell.result == "(9, 0)" and "older changed" in cell.stderr
    assert "The session assigned assigned" in kernel.fail(f"{JG}\nassigned").traceback
    assert "This uses the notebook's mutated" in kernel.run(f"{JG}\nscore, mutated[0]").stderr


def test_a_machine_that_is_silent_holds_a_cell_up_only_briefly_and_an_interrupt_stops_it(
    installation, kernel
):
    kernel.run(f"older = {LARGE}")
    kernel.run(f"{JG}\nolder.reverse()")
    before, runner = job_count(installation), installation.local_runner_pid()
    os.kill(runner, signal.SIGSTOP)
    cell = kernel.start("print('ran', older[0])")
    wait_until(lambda: job_count(installation) > before)
    kernel.interrupt()
    assert (cell.finish().reply["status"], cell.stdout) == ("error", "")
    assert "did not answer within 10 s" in kernel.run("len(older)").stderr
    os.kill(runner, signal.SIGCONT)
    cell = kernel.run("older[1]")
    assert (cell.result, cell.stderr) == ("0", "")


def test_a_value_too_large_or_secret_does_not_come_unasked(shared, remote):
    remote.run("import os\nos.environ['MY_TOKEN'] = 'hush-hush-123'")
    cell = remote.run(
        f"{JG} --secret MY_TOKEN\nimport numpy as np\nheaders = [os.environ['MY_TOKEN']]\n"
        "vast = np.broadcast_to(np.uint8(1), (3 << 30,))"
    )
    assert cell.stderr == ""
    assert "-o vast" in remote.fail("vast").reply["evalue"]
    assert "holds a secret" in remote.fail("headers").reply["evalue"]
    stored = b"".join(path.read_bytes() for path in shared.home.rglob("*") if path.is_file())
    assert b"hush-hush" not in stored


def test_what_came_back_never_replaces_what_another_session_assigned(remote):
    remote.run(f"{JG} --session one\nrate = 1")
    remote.run(f"{JG} --session two\nrate = 2")
    cell = remote.run(f"{JG} --session one\nrate")
    assert cell.result == "1" and "add -i rate" in cell.stderr
    remote.run(f"{JG} --session one\nweights = [1]")
    remote.run(f"{JG} --session two\nweights = {LARGE}")
    cell = remote.run(f"{JG} --session one\nweights")
    assert cell.result == "[1]" and "add -i weights" in cell.stderr
    remote.run("lent = 1")
    remote.run(f"{JG} --session one\nlent")
    remote.run(f"{JG} --session two\ndel weights, lent")
    cell = remote.run(f"{JG} --session one\nweights, 'lent' in dir()")
    assert cell.result == "([1], False)" and "has deleted weights" in cell.stderr
    remote.run(f"{JG} --fresh\nrate = 3")
    assert remote.run("rate").result == "2"


def test_trials_get_the_settings_and_draw_their_own_numbers(remote):
    remote.run("import os, random\nrandom.seed(0); os.environ['MOOD'] = 'calm'")
    remote.run(f"{JG} --grid n=[1,2] -o drawn\ndrawn = os.environ['MOOD'], random.random()")
    assert remote.run("drawn[0][0], drawn[0] == drawn[1]").result == "('calm', False)"


def test_variables_that_stay_home_are_named(shared, far):
    names = ["HF_TOKEN", "HIP_VISIBLE_DEVICES", "HF_HOME", "INHERITED", "EARLY"]
    with contextlib.closing(Kernel(shared, {"INHERITED": "1"}, plain_in=shared.folder)) as kernel:
        kernel.run("import os\nos.environ['EARLY'] = 'yes'\n# os.environ['INHERITED'] = '2'")
        kernel.run("%load_ext jupyter_junglegrid")
        kernel.run("os.environ.update(HF_TOKEN='abc', HIP_VISIBLE_DEVICES='3', HF_HOME='/tmp/hf')")
        cell = kernel.run(f"{JG} -t far\n[os.getenv(name) for name in {names}]")
    assert cell.result == "[None, None, None, None, 'yes']"
    assert "Add --secret HF_TOKEN" in cell.stderr and "HF_HOME is a path" in cell.stderr


def test_what_never_goes_and_what_is_held_back(shared, remote):
    for name in (".env", "id_rsa", "set/a.txt", "set/b.log", "set/.env", "train/big"):
        (shared.folder / name).parent.mkdir(exist_ok=True)
        (shared.folder / name).write_text("1")
    (shared.folder / ".gitignore").write_text("*.log")
    os.truncate(shared.folder / "train/big", 2 << 30)
    paths = [".env", "id_rsa", "set/a.txt"]
    cell = remote.run(
        f"{JG}\nimport os\nsplit = 'train'\nos.listdir('set'), os.path.join('.', ''), "
        f"[os.path.exists(p) for p in {paths}], os.path.exists(split)"
    )
    assert cell.result == "(['a.txt'], './', [False, False, True], False)"
    assert ".gitignore lists it; --file sends it: set/b.log" in cell.stderr
    before = job_count(shared)
    assert "add --file train" in remote.fail(f"{JG}\nos.listdir('train')").traceback
    assert job_count(shared) == before


def test_a_file_never_overwrites_an_edit(shared, remote):
    remote.run(f"{JG}\nopen('edited.txt', 'w').write('there');")
    (shared.folder / "edited.txt").write_text("mine")
    cell = remote.run("open('edited.txt').read()")
    assert cell.result == "'mine'" and "You have changed yours since" in cell.stderr
    assert remote.run(f"{JG}\nopen('edited.txt').read()").result == "'mine'"
    remote.run(f"{JG}\nopen('edited.txt', 'w').write('again');")
    assert remote.run("open('edited.txt').read()").result == "'again'"
    assert (shared.folder / "edited.local-1.txt").read_text() == "mine"


def test_a_folder_outside_the_project_is_named_and_then_works(shared, remote):
    outside = outside_of(shared)
    (outside / "far_tools.py").write_text("WORD = 'out'")
    (outside / "table.csv").write_text("1,2")
    remote.run(f"import sys\nsys.path.append({str(outside)!r})")
    code = f"import far_tools\nfar_tools.WORD, open({str(outside / 'table.csv')!r}).read()"
    assert "--file SRC:DEST" in remote.fail(f"{JG}\n{code}").stderr
    assert remote.run(f"{JG} --file {outside}:vendor\n{code}").result == "('out', '1,2')"
    cell = remote.run(f"{JG} -f {outside}/table.csv:in/\n!cat in/table.csv")
    assert cell.stdout == "1,2"
    assert "Give a relative path" in remote.fail(f"{JG} -f {outside}:../up\n1").traceback


def test_output_brings_files_back_to_the_same_place(shared, remote):
    write = "import os\nos.makedirs('runs/a', exist_ok=True)\n"
    write += "for n in ('runs/a/1.pt', 'runs/a/1.log', 'top.json'): open(n, 'w').write(n)"
    cell = remote.run(f"{JG} --fresh --output runs/**/*.pt --output top.json --output no\n{write}")
    assert os.listdir(shared.folder / "runs/a") == ["1.pt"] and "--output no:" in cell.stderr
    assert (shared.folder / "top.json").read_text() == "top.json"
    shared.cli("run", "-t", "far", "--output", "runs", "--", "python", "-c", write)
    assert (shared.folder / "runs/a/1.log").exists()
    assert "not inside" in shared.cli("run", "--output", "../x", "--", "true", expect=2).stderr


def test_no_auto_moves_only_what_is_named(shared, remote):
    (shared.folder / "unsent.txt").touch()
    remote.run("import os\nos.environ['UNSENT'] = '1'")
    cell = remote.run(
        f"{JG} --no-auto --session bare -o asked\nimport os\nasked = unasked = 1\n"
        "os.path.exists('unsent.txt'), os.getenv('UNSENT')"
    )
    assert cell.result == "(False, None)"
    assert remote.run("asked, 'unasked' in globals()").result == "(1, False)"


def test_the_device_means_what_it_would_on_each_side_or_its_line_is_named(remote):
    pytest.importorskip("torch")
    there = f"{JG} --session gpu"
    remote.run(f"{there} --no-auto\n{PRETEND_GPU}")
    remote.run(f"{there}\nimport torch\nplace = 'cuda' if torch.cuda.is_available() else 'cpu'")
    assert (remote.run("place").result, remote.run(f"{there}\nplace").result) == ("'cpu'", "'cuda'")
    remote.run(
        "calls = []\ndef choose():\n    calls.append(1)\n    return torch.cuda.device_count()\n"
        "count = choose()"
    )
    cell = remote.run(f"{there}\ncount")
    assert cell.result == "0" and "`count = choose()`" in cell.stderr


def test_a_seed_reaches_the_gpus_generator_each_time_that_it_is_set(remote):
    pytest.importorskip("torch")
    there = f"{JG} --session seeds"
    remote.run(
        f"{there} --no-auto\nimport torch\nseeds = []\ntorch.cuda.manual_seed_all = seeds.append"
    )
    for _ in range(2):
        remote.run("import torch\ntorch.manual_seed(7)")
        remote.run(f"{there}\ntorch.rand(1)")
        remote.run(f"{there}\ntorch.rand(1)")
    assert remote.run(f"{there} --no-auto\nseeds").result == "[7, 7]"


def test_a_cell_that_computes_beside_an_idle_gpu_is_told_while_it_runs(installation):
    install_rocm_smi(installation.bin, loads=[0])
    installation.configure(Orchestrator_idle_gpu_s=1)
    gate = installation.gate()
    spin = f"import os\nif False: import torch\nwhile not os.path.exists({str(gate.path)!r}): pass"
    with contextlib.closing(Kernel(installation)) as kernel:
        cell = kernel.start(f"{JG}\n{spin}").until(lambda cell: "stayed at 0 %" in cell.stderr)
        gate.open()
        assert cell.finish().stderr.count("probably on the CPU") == 1


@pytest.mark.parametrize(("library", "write"), [("numpy", "part += 1"), ("torch", "part[0] = 1")])
@pytest.mark.parametrize(("made", "used"), [("", f"{JG}\n"), (f"{JG}\n", "")])
def test_a_write_to_a_view_that_came_as_a_copy_is_told_of(kernel, made, used, library, write):
    kernel.run(f"{made}import {library} as library\nbig = library.zeros(400_000); part = big[:9]")
    assert not kernel.run(f"{used}big.sum(), part.sum()").stderr
    assert not kernel.run(f"{used}{write}").stderr
    assert "part and big share memory" in kernel.run(f"{used}big.sum()").stderr


def test_a_write_to_a_view_of_a_data_sets_array_is_told_of(remote):
    remote.run(f"{JG}\nimport numpy\nsets = dict(x=numpy.zeros(400_000)); head = sets['x'][:9]")
    assert "head and sets share memory" in remote.run("head[0] = 1; sets['x'].sum()").stderr


@pytest.mark.parametrize("reading", ["", f"{JG}\n"])
def test_a_write_to_a_table_that_was_built_on_an_array_is_told_of(remote, reading):
    raw = f"raw_{len(reading)}"
    remote.run(f"import numpy, pandas\n{raw} = numpy.zeros((2, 2))")
    remote.run(f"built = pandas.DataFrame({raw}, copy=False)")
    assert not remote.run(f"{JG}\nbuilt['sum'] = {raw}.sum()").stderr
    remote.run(f"built = pandas.DataFrame({raw}, copy=False)")
    assert not remote.run(f"{JG}\nbuilt.iloc[0, 0] = 1").stderr
    assert f"built and {raw} share memory" in remote.run(f"{reading}{raw}.sum()").stderr


def test_a_set_that_both_sides_number_is_warned_of_on_the_second(remote):
    assert not remote.run("tags = {'a', 'b'}; ids = dict(enumerate(tags))").stderr
    assert not remote.run(f"{JG}\nsorted(tags), list(set('xy'))").stderr
    assert "Use sorted(tags) in both" in remote.run(f"{JG}\nlist(tags)").stderr
    assert "Use sorted(set('xy')) in both" in remote.run("list(set('xy'))").stderr


def test_a_log_file_that_remote_cells_do_not_reach_is_named(remote):
    remote.run("import logging; log = logging.getLogger('run')")
    remote.run("log.addHandler(logging.FileHandler('run.log'))")
    assert "run.log does not get what remote cells log" in remote.run(f"{JG}\n1").stderr
    remote.run("log.handlers.pop().close()")


def test_deleting_an_older_copy_here_does_not_delete_what_a_session_wrote_since(shared, remote):
    remote.run("open('last.pt', 'w').write('old')")
    remote.run(f"{JG}\nopen('last.pt', 'w').write('new')")
    (shared.folder / "last.pt").unlink()
    assert remote.run(f"{JG}\nopen('last.pt').read()").result == "'new'"


def test_an_artifact_that_was_deleted_here_is_named_when_a_cell_uses_it(shared, remote):
    remote.run(f"{JG}\nopen('artifacts/best.pt', 'w').close()")
    (shared.folder / "artifacts/best.pt").unlink()
    assert not remote.run(f"{JG}\n'other.pt'").stderr
    cell = remote.run(f"{JG}\nimport os; os.path.exists('artifacts/best.pt')")
    assert cell.result == "True" and "best.pt is gone here, but this cell still sees" in cell.stderr


def test_a_class_that_only_a_pickle_names_is_asked_for(remote):
    remote.run("import pickle\nclass Unnamed: pass\nsaved = pickle.dumps(Unnamed())")
    assert "Add -i Unnamed" in remote.fail(f"{JG}\npickle.loads(saved)").traceback
    assert "__main__.Unnamed" in remote.run(f"{JG} -i Unnamed\npickle.loads(saved)").result


def test_an_iterator_that_two_variables_share_is_named(remote):
    remote.run("alone = twice = iter([1, 2]); stream = iter([3, 4]); pairs = zip(stream, 'ab')")
    assert remote.run(f"{JG}\nnext(alone)").stderr == ""
    assert "stream and pairs share an iterator" in remote.run(f"{JG}\nnext(pairs)").stderr


def test_an_array_that_writes_to_a_file_is_said_to_be_copied(remote):
    remote.run("import numpy\nmapped = numpy.memmap('mapped.dat', mode='w+', shape=4)")
    remote.run("read_only = numpy.memmap('mapped.dat', mode='r')")
    assert remote.run(f"{JG}\nread_only.sum()").stderr == ""
    assert "mapped is mapped to a file" in remote.run(f"{JG}\nmapped[0] = 1").stderr


def test_absolute_paths_in_an_array_are_said_to_stay_as_they_are(remote):
    remote.run("import numpy, os\nwhere = numpy.array([os.path.abspath('a.png')])")
    assert "where has absolute paths" in remote.run(f"{JG}\nwhere").stderr


def test_the_folder_of_the_files_that_a_table_lists_is_named(shared, remote):
    (shared.folder / "scans").mkdir()
    (shared.folder / "scans" / "1.png").touch()
    (shared.folder / "scans.csv").write_text("file,label\nscans/1.png,cat\n")
    assert "add --file scans." in remote.run(f"{JG}\nopen('scans.csv').close()").stderr


def test_a_figure_that_is_open_in_the_notebook_is_said_to_stay(remote):
    remote.run("import matplotlib.pyplot as plt; plt.plot([1])")
    assert remote.run(f"{JG}\nplt.plot([2]);").stderr == ""
    remote.run("with plt.ioff(): plt.plot([1])")
    assert "The notebook has a figure open" in remote.run(f"{JG}\nplt.plot([2]);").stderr
    remote.run("plt.close()")


def test_hooks_on_a_gradient_are_said_to_stay(remote):
    require_modules("torch")
    remote.run("import torch\nclipped = torch.ones(1, requires_grad=True)")
    assert not remote.run(f"{JG}\nclipped").stderr
    remote.run("clipped.register_hook(lambda grad: grad.clamp(0, 0.5))")
    assert "A tensor in clipped has hooks" in remote.run(f"{JG}\nclipped").stderr


def test_attributes_that_a_loop_sets_on_an_imported_class_are_said_to_stay(remote):
    remote.run("from string import Template\nfor name in 'ab':\n    setattr(Template, name, 1)")
    assert "string.Template.* cannot go along" in remote.run(f"{JG}\npass").stderr


def test_a_large_value_that_an_own_module_keeps_is_said_to_stay(shared, remote):
    (shared.folder / "keeper.py").write_text("def load():\n  global kept\n  kept = bytes(10**6)")
    remote.run("import keeper\nkeeper.load()")
    assert "keeper.kept cannot go along" in remote.run(f"{JG}\npass").stderr


def test_a_missing_file_is_named_by_its_place_in_the_project(shared, remote):
    (shared.folder / "words.txt").touch()
    cell = remote.fail(f"{JG}\nimport os; open(os.path.abspath('txt.sdrow'[::-1]))")
    assert "Add --file words.txt" in cell.traceback


def test_a_call_that_sets_a_library_up_is_named_until_it_is_repeated(kernel):
    kernel.run("import csv, random, warnings\nrandom.seed(1); warnings.simplefilter('default')")
    kernel.run("csv.field_size_limit(7)\ncsv.register_dialect('semi', delimiter=';')")
    cell = kernel.run(f"{JG}\ncsv.field_size_limit(7)\nimport time\ntime.tzset()")
    assert re.findall("`(.*)` ran only in the notebook", cell.stderr) == ["csv.register_dialect()"]
    assert kernel.run("csv.list_dialects();").stderr == ""
    assert "`time.tzset()` ran only on the machine" in kernel.run("time.time()").stderr


@pytest.mark.parametrize(
    "start", ["threading.Thread(target=work).start()", "ThreadPoolExecutor().submit(work)"]
)
def test_a_thread_that_outlasts_its_cell_is_named_with_what_it_may_change(remote, start):
    name = f"done_{len(start)}"
    remote.run("import threading\nfrom concurrent.futures import ThreadPoolExecutor")
    code = f"{name}, go = [], threading.Event()\ndef work(go=go): go.wait(); {name}.append(1)"
    assert f"may change {name}. " in remote.run(f"{JG}\n{code}\n{start};").stderr
    assert remote.run(f"{JG} -o {name}\ngo.set()\nwhile not {name}: pass").stderr == ""
    assert remote.run(name).result == "[1]"


def test_a_variable_that_a_function_set_is_named(remote):
    remote.run("import io, os, dotenv\ndotenv.load_dotenv(stream=io.StringIO('RATE=3\\nOTHER=4'))")
    cell = remote.run(f"{JG} --env OTHER=4\nos.getenv('RATE'), os.getenv('OTHER')")
    assert re.findall(r"(\w+) stays here", cell.stderr) == ["RATE"]


def test_a_glob_outside_the_project_is_named_and_then_works(shared, remote):
    (folder := outside_of(shared) / "pictures").mkdir()
    (folder / "a.png").touch()
    code = f"import glob\nlen(glob.glob('{folder}/*.png'))"
    assert f"--file {folder}:pictures" in remote.run(f"{JG} --session glob\n{code}").stderr
    cell = remote.run(f"{JG} --session glob --file {folder}:pictures\n{code}")
    assert (cell.result, cell.stderr) == ("1", "")


def test_what_a_copy_of_a_file_lacks_is_named(remote):
    remote.run("import os, sqlite3\ntable = sqlite3.connect('table.db')\ntable.execute('vacuum');")
    cell = remote.run(
        f"{JG}\nsqlite3.connect('table.db').execute('create table t(a)')\n"
        "os.symlink('table.db', 'newest.db')"
    )
    assert "table.db, which the notebook has open" in cell.stderr
    assert "It is a link" in remote.run("os.path.exists('newest.db')").stderr
    assert "newest by time" in remote.run("os.path.getmtime('table.db')").stderr


def test_what_a_program_writes_between_cells_comes_after_the_next(installation, kernel):
    start, end = installation.root / "start", installation.root / "end"
    script = f"until [ -e {start} ]; do sleep 0.01; done; echo done > late.log; touch {end}"
    kernel.run(f"{JG}\n!({script}) &")
    start.touch()
    wait_until(end.exists)
    assert "may still be writing late.log" in kernel.run("!cat late.log").stderr
    (installation.folder / "sent.txt").touch()
    kernel.run(f"{JG}\nopen('sent.txt').close()")
    assert kernel.run("open('late.log').read()").result == "'done\\n'"


@pytest.mark.parametrize(("first", "second"), [(JG, ""), ("", f"{JG} --no-auto -i table")])
def test_a_library_that_a_value_imports_knows_that_it_is_in_a_notebook(kernel, first, second):
    pytest.importorskip("pandas")
    kernel.run(f"{first}\ntable = __import__('pandas').DataFrame({{'a': [1]}})")
    code = "table, __import__('pandas').get_option('display.max_columns')"
    assert kernel.run(f"{second}\n({code})[1]").result == "20"


@pytest.mark.parametrize(("first", "second"), [(JG, ""), ("", JG)])
@pytest.mark.parametrize("use", ["import drawing", "drawing"])
def test_a_library_that_draws_as_it_is_imported_does_so_once(installation, first, second, use):
    (library := installation.root / "site-packages").mkdir()
    (library / "drawing.py").write_text("import random\nrandom.random()")
    installation.env["PYTHONPATH"] = str(library)
    with contextlib.closing(Kernel(installation)) as kernel:
        kernel.run(f"{first}\nimport drawing, random\nrandom.seed(0)")
        assert kernel.run(f"{second}\n{use}\nround(random.random(), 4)").result == "0.8444"


def test_a_figure_inside_a_value_is_shown_as_a_picture(kernel):
    pytest.importorskip("matplotlib")
    kernel.run(f"{JG}\ndrawn = [__import__('matplotlib.pyplot').pyplot.subplots()[0]]")
    assert "image/png" in kernel.run("drawn[0]").outputs[-1]["data"]


def test_postponed_annotations_go_along(kernel):
    kernel.run("from __future__ import annotations")
    assert kernel.run(f"{JG}\ndef f(x: Later): pass\nf.__annotations__").result == "{'x': 'Later'}"


def test_a_folder_that_only_a_configuration_names_is_named(shared, remote):
    for folder in ("photos", "labels", "val"):
        (shared.folder / folder).mkdir()
        (shared.folder / folder / "a").touch()
    (shared.folder / "data.yaml").write_bytes(b"train: photos  # all\r\nval: './labels'\r\n")
    cell = remote.run(f"{JG} --file labels\nopen('data.yaml').close()")
    assert re.findall(r"data.yaml names (\S+),", cell.stderr) == ["photos"]


def test_a_name_that_dir_lacks_there_is_named(kernel):
    kernel.run("never_sent = 1")
    cell = kernel.run(f"{JG}\nif 'never_sent' not in dir(): print('lacks it')")
    assert "The notebook has never_sent" in cell.stderr
    assert kernel.run(f"{JG}\n'never_sent' in globals()").result == "True"


def test_a_filter_for_logging_is_named_on_the_side_that_lacks_it(remote):
    remote.run("import logging\nlogging.getLogger('quiet').addFilter(lambda record: False)")
    cell = remote.run(f"{JG}\nloud = logging.getLogger('loud')\nloud.addFilter(bool)")
    assert "`logging.getLogger().addFilter()` ran only in the notebook" in cell.stderr
    assert "`loud.addFilter()` ran only on the machine" in remote.run("loud.debug('')").stderr


def test_a_list_of_subclasses_is_said_to_be_one_sides(remote):
    remote.run("class Shape: pass\nclass Square(Shape): pass")
    assert "lists only the classes" in remote.run(f"{JG}\nShape.__subclasses__()").stderr


@pytest.mark.parametrize(
    ("here", "there"), [("", "Path.home() / 'data'"), ("data = Path.home() / 'data'", "data")]
)
def test_the_home_folder_is_said_to_be_the_machines(kernel, here, there):
    kernel.run(f"from pathlib import Path\n{here}")
    assert kernel.run(f"{JG}\nPath('data')").stderr == ""
    assert "its own home folder" in kernel.run(f"{JG}\n{there}").stderr


def test_a_folder_outside_the_project_that_no_cell_spells_out_is_named(shared, remote):
    made = remote.run(f"import tempfile\nmade = tempfile.mkdtemp(dir='{outside_of(shared)}'); made")
    assert f"--file {made.result[1:-1]}:" in remote.run(f"{JG}\nmade").stderr


def test_a_task_that_outlasts_its_cell_is_named_once(remote):
    remote.run("import asyncio\nasync def tick(): return await asyncio.sleep(0, 7)")
    assert "left tick running" in remote.run(f"{JG}\nticking = asyncio.create_task(tick())").stderr
    cell = remote.run(f"{JG}\nawait ticking")
    assert (cell.result, cell.stderr) == ("7", "")


def test_a_local_cell_in_a_deleted_folder_has_nothing_to_tell(kernel):
    kernel.run(f"{JG}\nrate = 1")
    cell = kernel.run("import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')")
    assert (cell.outputs, kernel.run("rate").result) == ([], "1")
