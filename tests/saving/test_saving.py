"""Sessions that outlive their machines, and what jobs outside sessions leave behind."""

import importlib.util
import json
import os
import signal
import time
import types

import msgspec
import psutil
import pytest
from IPython.core.formatters import DisplayFormatter

from jupyter_junglegrid.model.save import MAX_LEFT_BYTES, Entry, Save
from jupyter_junglegrid.model.session import Session
from jupyter_junglegrid.orchestrator.state.saves import Saves
from jupyter_junglegrid.runner.library_settings import LibrarySettings
from tests.harness.renter import notices
from tests.waiting import wait_until

TRAINING = """
import numpy as np, os, pathlib
class Model:
    def __init__(self):
        self.weights = np.zeros(300_000)
class Optimizer:
    def __init__(self, model):
        self.weights = model.weights
    def step(self):
        self.weights += rate
def train():
    optimizer.step()
    return float(model.weights[0])
rate, model = 0.5, Model()
optimizer, unused, batches = Optimizer(model), "x" * 2_000_000, (n for n in range(9))
for folder in ("runs/empty", "runs/.cache", "env"):
    os.makedirs(folder)
pathlib.Path("model").write_text("a namesake")
for path in ("notes", "runs/log", "runs/.cache/big", "env/pyvenv.cfg", "artifacts/last.ckpt"):
    pathlib.Path(path).write_text("step 1")
os.chmod("runs/log", 0o755); os.utime("runs/log", (1e9, 1e9)); os.symlink("log", "runs/latest")
os.utime("runs/latest", (2e8, 2e8), follow_symlinks=False)
with open("config", "a") as file:
    file.write(" and the job's")
train()
"""
LOOK = """
import glob
found = sorted(glob.glob("[are]*/**", recursive=True, include_hidden=True))
print(found, os.readlink("runs/latest"), os.stat("runs/log").st_mtime, open("config").read())
print(os.access("runs/log", os.X_OK), train(), os.stat("runs").st_mtime)
"""


def test_a_session_goes_on_where_it_stopped_on_another_machine(installation, kernel):
    installation.join("first")
    (installation.folder / "config").write_text("the user's")
    assert kernel.run(f"%%junglegrid -t first --session s --trust{TRAINING}").result == "0.5"
    told = installation.cli("down", "first")
    assert "Not saved: batches (it is or holds a generator)" in told.stdout + told.stderr

    # With no machine at all.
    assert kernel.run("%junglegrid use --trust\n").reply["status"] == "ok"
    assert kernel.run("len(unused), open('notes').read()").result == "(2000000, 'step 1')"
    assert "runs/empty/" in installation.cli("ls", "runs").stdout
    kernel.run("del unused")

    installation.join("second")
    cell = kernel.run(f"%%junglegrid -t second --session s{LOOK}")
    files = ["artifacts/", "artifacts/last.ckpt", "runs/", "runs/empty", "runs/latest", "runs/log"]
    assert cell.stdout == f"{files} log 1000000000.0 the user's and the job's\nTrue 1.0 {1e9}\n"
    assert "goes on from what was saved" in cell.stderr
    assert "lost" not in cell.stderr
    assert "unused" not in installation.client.job("last").info["restored"]
    assert kernel.run("float(model.weights[0])").result == "1.0"
    assert kernel.run("open('model').read()").result == "'a namesake'"
    assert kernel.fail("%%junglegrid -t second --session s\nunused").reply["ename"] == "NameError"
    assert (
        "batches was not saved" in kernel.fail("%%junglegrid -t second --session s\nbatches").stderr
    )


def test_what_a_borrowed_machine_saved_stays_untrusted(installation, kernel):
    installation.join("box")
    code = "number = 7\nopen('sitecustomize.py', 'w')\nclass Own: pass\nown = Own()"
    assert installation.client.submit(code, target="box", session="s").wait().status == "completed"
    installation.cli("down", "box")
    cell = kernel.fail("%%junglegrid --session s\nimport os\nprint(number, os.listdir('.'))\nown")
    assert cell.stdout.startswith("7 ")
    assert ("sitecustomize" in cell.stdout, cell.reply["ename"]) == (False, "NameError")
    assert "restored only with --trust" in cell.stderr
    trusting = (
        "%%junglegrid --session s --trust\ntype(own).__name__, os.path.exists('sitecustomize.py')"
    )
    assert kernel.run(trusting).result == "('Own', True)"


SETTING = """
import decimal, json, os, random, numpy as np
random.seed(1); np.random.seed(1); np.seterr(all="raise"); decimal.getcontext().prec = 3
os.makedirs("sub"); os.chdir("sub")
json.mine = 4
from textwrap import TextWrapper
TextWrapper.mine, other = 0.5, 1
!true
os.environ["MODE"], os.environ["HUB_TOKEN"] = "fast", "long" * 3
"""
DRAWING = """
print(random.random(), np.random.rand(), np.geterr()["over"], decimal.getcontext().prec)
print(os.path.basename(os.getcwd()), json.mine, os.environ["MODE"], TextWrapper.mine)
"""


def test_settings_and_generators_go_on_as_if_the_machine_had_stayed(installation, kernel):
    def run(code, session):
        return installation.client.submit(code, target="box", session=session).wait().logs()

    installation.join("box")
    run(SETTING, "stays")
    expected = [run(DRAWING, "stays") for _ in range(2)]
    assert run(SETTING + DRAWING, "moves") == expected[0]
    # Without --trust the notebook does not follow, so its own settings are the older ones.
    kernel.run("import decimal, json, numpy")
    assert kernel.run(f"%%junglegrid -t box{SETTING}{DRAWING}").stdout == expected[0]
    told = installation.cli("down", "box").stdout
    assert "Not saved: $HUB_TOKEN (it may hold a secret)" in told
    assert not any(b"longlong" in path.read_bytes() for path in installation.home.glob("saves/*/*"))
    installation.join("box")
    assert kernel.run(f"%%junglegrid -t box{DRAWING}").stdout == expected[1]
    # This process never imports NumPy, and has to pass its settings on.
    assert run("'numpy' in __import__('sys').modules", "moves") == "False\n"
    installation.cli("down", "box")
    installation.join("box")
    assert run(DRAWING, "moves") == expected[1]


CONFIG = """
class Config:
    lr, decay = 1, 0
cfg, options = Config(), {"depth": 1}
def show(early=cfg):
    return cfg.lr, cfg.decay, options["depth"], early.lr
def tune():
    cfg.decay += 1
"""
TUNING = "from config import cfg, options, show, tune\ncfg.lr = 0.25; options['depth'] = 2; tune()"


def test_a_variable_goes_on_being_its_modules_global(installation):
    def run(code):
        return installation.client.submit(code, target="box", session="s").wait()

    def move():
        installation.cli("down", "box")
        installation.join("box")

    installation.join("box")
    run(f"open('config.py', 'w').write({CONFIG!r})")
    run(f"{TUNING}\nholder = [cfg]")
    move()
    assert run("show()").logs() == "(0.25, 1, 2, 0.25)\n"
    assert run("holder[0].lr = 3; tune(); show()[:2], cfg.decay").logs() == "((3, 2), 2)\n"
    move()
    assert run("show()[:2]").logs() == "(3, 2)\n"
    move()
    installation.client.submit(
        command="echo cfg.lr = 9 >> config.py", target="box", session="s"
    ).wait()
    job = run("show()[0], cfg.lr")
    assert job.logs() == "(9, 3)\n" and "config has been edited" in notices(job)


@pytest.mark.parametrize("first", ["", "%%junglegrid\n"], ids=["here", "there"])
def test_a_notebooks_variable_goes_on_being_its_modules_global(installation, kernel, first):
    def move():
        installation.cli("down", "box")
        installation.join("box")

    installation.join("box")
    (installation.folder / "config.py").write_text(CONFIG)
    kernel.run("%junglegrid use -t box --trust")
    kernel.run(first + TUNING.partition("\n")[0])
    kernel.run(f"%%junglegrid\n{TUNING}")
    move()
    assert kernel.run("%%junglegrid\nshow()[:3]").result == "(0.25, 1, 2)"
    assert (
        kernel.run("%%junglegrid\ncfg.lr = 3; tune(); show()[:2], cfg.decay").result
        == "((3, 2), 2)"
    )
    move()
    kernel.run("import config\nconfig.cfg.lr = 4")
    assert kernel.run("%%junglegrid\nshow()[:2], cfg.lr").result == "((4, 2), 4)"


def test_settings_that_were_stored_as_a_variable_are_still_found():
    holding = {"kernel": None, "at": 0, "saved": {"sha256": "a" * 64, "size": 1}}
    stored = {
        "id": "s",
        "machine_name": "m",
        "workspace": "w",
        "variables": {"the settings": holding},
    }
    session = msgspec.json.decode(json.dumps(stored), type=Session)
    assert (session.variables, session.saved_settings.sha256) == ({}, "a" * 64)


def test_a_setting_that_was_saved_under_its_former_name_is_restored(monkeypatch):
    shell = types.SimpleNamespace(display_formatter=DisplayFormatter())
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    saved = LibrarySettings({}, "").save({"%precision": {"float_precision": "3"}})
    LibrarySettings({}, "").restore(saved, pytest.fail, is_trusted=True)
    assert shell.display_formatter.formatters["text/plain"].float_precision == "3"


def test_a_gpus_generator_is_not_set_back_to_the_notebooks_seed(monkeypatch):
    torch = pytest.importorskip("torch")
    gpu = torch.Generator()  # The stand-in for a GPU's.
    for name, function in {
        "is_initialized": lambda: True,
        "init": lambda: None,
        "device_count": lambda: 1,
        "initial_seed": gpu.initial_seed,
        "manual_seed_all": gpu.manual_seed,
        "get_rng_state_all": lambda: [gpu.get_state()],
        "set_rng_state": lambda state, index: gpu.set_state(state),
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    first, second = LibrarySettings({}, ""), LibrarySettings({}, "")
    first.agreed, second.agreed = {}, {}
    first.take(seed := first.dump({"the GPU's seed": {"seed": (1, 7)}}), is_trusted=True)
    torch.rand(5, generator=gpu)
    saved = first.save({k: v for k, v in first.read_for_save([], []).items() if "GPU" in k})
    expected = torch.rand(5, generator=gpu)
    gpu.manual_seed(99)
    second.restore(saved, pytest.fail, is_trusted=True)
    second.take(seed, is_trusted=True)
    assert torch.rand(5, generator=gpu).equal(expected)


def test_a_session_that_comes_back_to_a_machine_gets_its_newer_files(installation):
    def run(*words):
        return installation.cli("run", "--session", "s", *words)

    write = ("--", "sh", "-c", "for f; do echo $0 > $f; done")
    run(*write, "10", "artifacts/ckpt", "both")
    installation.cli("save", "--session", "s")
    run(*write, "unsaved", "both")
    installation.cli("down", "local")
    installation.join("box")
    run("-t", "box", *write, "99", "artifacts/ckpt")
    installation.cli("down", "box")
    told = run(
        "--trust", "--", "cat", "artifacts/ckpt", "both", ".junglegrid/replaced/artifacts/ckpt"
    )
    assert told.stdout.split() == ["99", "unsaved", "10"]
    assert "saved a newer artifacts/ckpt." in told.stderr


def test_a_cell_is_told_what_its_functions_lack_and_down_names_odd_files(installation, kernel):
    installation.join("box")
    kernel.run("rows = bytes(2 << 20)\ndef count(): return len(rows)")
    files = r"open('a\\b', 'w'); open(b'caf\xe9', 'w')"
    kernel.run(f"%%junglegrid -t box --session s\n{files}\ncount()")
    told = installation.cli("down", "box", expect=1).stderr
    assert "a\\b (0 B: its name cannot" in told and "caf? (0 B: its name is not UTF-8)" in told
    installation.join("box")
    installation.client.submit(command="true", target="box", session="s").wait()
    job = installation.client.submit("count()", target="box", session="s").wait()
    assert "rows was not saved" in notices(job) and "after that is lost" not in notices(job)
    assert "rows was" not in kernel.run("%%junglegrid -t box --session s\ncount()").stderr


def test_a_second_down_waits_for_the_save_and_no_cell_runs_after_it(installation):
    gate, packing = installation.gate(), installation.gate("packing")
    code = f"""
class Slow:
    def __reduce__(self):
        open({str(packing.path)!r}, "w")
        {gate.wait}
        return int, (7,)
slow = Slow()
"""
    installation.join("box")
    installation.client.submit(code, target="box", session="s").wait()
    with installation.spawn_cli("down", "box") as first:
        wait_until(packing.path.exists)
        installation.http("POST", "machines/box/down").raise_for_status()
        late = installation.client.submit("lost = 1", target="box", session="other")
        wait_until(
            lambda: "being released" in installation.client.job(late.id).info["status_message"]
        )
        gate.open()
        assert first.wait() == 0
    assert late.wait().status == "failed"
    installation.join("box")
    assert installation.client.submit("slow", target="box", session="s").wait().logs() == "7\n"


def test_down_says_that_an_offline_machine_was_not_saved(installation):
    installation.configure(Orchestrator_stop_wait_s=0.1, Orchestrator_offline_grace_s=0.1)
    folder = installation.join("box")
    installation.client.submit(command="touch model", target="box", session="s").wait()
    os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
    wait_until(lambda: installation.machine("box")["state"] == "offline")
    assert "No session on box was saved" in installation.cli("down", "box", expect=1).stderr


def test_save_is_a_checkpoint_that_says_when_it_is_older_than_the_session(installation, kernel):
    kernel.run("%%junglegrid\nimport os\nkept, changed = ['a'] * 200_000, ['b'] * 200_000")
    assert "Saved 3 variables and 0 files" in kernel.run("%junglegrid save").stdout
    pid = kernel.run("%%junglegrid\nchanged[0] = 'later'\nos.getpid()").result
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: not psutil.pid_exists(int(pid)))
    cell = kernel.run("%%junglegrid\nlen(kept)")
    assert (cell.result, "What cells did after that is lost" in cell.stderr) == ("200000", True)
    assert "cannot come" in kernel.fail("changed[0]").traceback

    kernel.run("%junglegrid reset")
    assert kernel.fail("%%junglegrid\nkept").reply["ename"] == "NameError"


@pytest.mark.parametrize("harm", ["content", "absent", "list", "newer"])
def test_a_damaged_or_newer_save_is_refused_with_a_way_out(installation, harm):
    def run(machine, command):
        return installation.client.submit(command=command, target=machine, session="s").wait()

    installation.join("first")
    run("first", "echo precious > file")
    installation.cli("down", "first")
    installation.cli("stop")
    (document,) = installation.home.glob("saves/owner/*.json")
    content = next(path for path in document.parent.iterdir() if path != document)
    if harm == "content":
        content.write_text("worthles\n")
    elif harm == "absent":
        content.unlink()
    else:
        newer = json.dumps(json.loads(document.read_text()) | {"format": 2})
        document.write_text(newer if harm == "newer" else "{")
    installation.join("second")
    job = run("second", "cat file")
    assert (job.status, job.logs()) == ("failed", "")
    assert ("Upgrade" if harm == "newer" else "save --discard") in job.info["status_message"]
    installation.cli("save", "--discard")
    assert run("second", "test ! -e file").status == "completed"


def test_down_without_saving_keeps_only_the_artifacts(installation):
    def run(machine, command):
        return installation.client.submit(command=command, target=machine, session="s").wait()

    installation.join("first")
    run("first", "echo 5 > artifacts/last.ckpt; echo other > file")
    installation.cli("down", "first", "--no-save")
    installation.join("second")
    job = run("second", "cat artifacts/last.ckpt; ls")
    assert (job.logs(), job.artifacts()) == ("5\nartifacts\n", [])


def test_what_a_run_leaves_is_kept_named_and_fetched(shared):
    (shared.folder / "given.txt").write_text("input")
    (shared.folder / "train.py").write_text(
        "import os\nos.mkdir('checkpoints')\nopen('checkpoints/a b.pt', 'w').write('weights')\n"
        f"open('huge', 'w').truncate({MAX_LEFT_BYTES})\nopen('artifacts/result', 'w')\nexit(3)"
    )
    told = shared.cli("run", "--file", "given.txt", "train.py", expect=3).stderr
    job = shared.client.job("last")
    assert "Not kept: huge (1" in told
    assert f"left checkpoints/ (7 B), which `junglegrid get --job {job.id} .`" in told
    wait_until(lambda: not list(shared.home.glob("runner/jobs/*.workspace")))
    shared.cli("get", "checkpoints")
    assert (shared.folder / "checkpoints/a b.pt").read_text() == "weights"
    assert "no given.txt was kept" in shared.cli("get", "given.txt", expect=1).stderr
    assert "left" not in shared.cli("run", "--", "true").stderr


def test_when_time_runs_out_the_small_things_are_here_and_the_rest_is_named(installation):
    slow = """
import time
class Slow:
    packings = 0
    def __reduce__(self):
        Slow.packings += 1
        time.sleep(600 * (Slow.packings > 3))
        return bytes, (bytes(100_000),)
large, small = Slow(), 5
"""
    installation.join("box")
    installation.client.submit(slow, target="box", session="s").wait()
    installation.cli("save", "--session", "s")
    installation.client.submit("small += 1", target="box", session="s").wait()
    told = installation.cli("down", "box", env={"JUNGLEGRID_SAVE_TIMEOUT": "15s"}, expect=1).stderr
    assert "Lost with box: large (" in told
    installation.join("next")
    job = installation.client.submit("small, len(large)", target="next", session="s").wait()
    assert (job.logs(), "the large of an earlier save" in notices(job)) == ("(6, 100000)\n", True)


def test_old_saves_are_pruned_with_the_contents_that_only_they_name(tmp_path, monkeypatch):
    saves, now = Saves(tmp_path), time.time()
    own, shared, variable = (Entry(size=1, sha256=letter * 64) for letter in "abc")
    (source := tmp_path / "source").write_text("x")
    for entry in (own, shared, variable):
        saves.keep(entry, None, source)
    for key, files in (("job_left", {"a": own, "b": shared}), ("workspace", {"b": shared})):
        saves.put(key, None, Save(id=key, machine="box", saved_at=now, files=files))
    monkeypatch.setattr(time, "time", lambda: now + 8 * 86_400)
    saves.delete(saves.find_spare([variable.sha256], files_s=90 * 86_400, left_s=7 * 86_400))
    assert (saves.get("job_left", None), saves.get("workspace", None).id) == (None, "workspace")
    assert [saves.has(entry, None) for entry in (own, shared, variable)] == [False, True, True]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")
def test_the_loss_goes_on_exactly_as_if_the_machine_had_stayed(installation, kernel):
    setup = """
import torch
torch.manual_seed(0)
model, x, y = torch.nn.Linear(600, 600), torch.randn(8, 600), torch.randn(8, 600)
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
def train():
    optimizer.zero_grad()
    loss = ((model(x) - y) ** 2).mean()
    loss.backward()
    optimizer.step()
    return round(loss.item(), 5)
"""
    expected = kernel.run(f"{setup}print(train(), train(), train())").stdout.split()
    kernel.run(f"%junglegrid use -t box --trust{setup}")
    losses = []
    for _ in range(2):
        installation.join("box")
        losses.append(kernel.run("%%junglegrid\ntrain()").result)
        installation.cli("down", "box")
    assert [*losses, kernel.run("train()").result] == expected
