"""Files go to a job by their content, and its artifacts come back as they appear."""

import contextlib
import os
import subprocess

import psutil
import pytest

from tests.harness.kernel import Kernel
from tests.waiting import wait_until

JG = "%%junglegrid"
LIST = "import pathlib; sorted(str(p) for p in pathlib.Path('data').rglob('*') if p.is_file())"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def notices(installation):
    return [e["message"] for e in installation.client.job("last").events() if e["type"] == "notice"]


@pytest.fixture
def borrowing_kernel(installation):
    """Its cells run behind a link, where the runner cannot read the orchestrator's disk."""
    runner = installation.join("box")
    with contextlib.closing(Kernel(installation)) as kernel:
        kernel.run("%junglegrid use -t box")
        kernel.runner = runner
        yield kernel


def test_only_changes_travel_and_deletions_follow(installation, borrowing_kernel):
    kernel, folder = borrowing_kernel, installation.folder
    names = ["data/-dash.txt", "data/deep/é 1.csv", "data/old.txt"]
    write(folder, {name: name for name in names})
    write(folder, {"data/.env": "A=1", "data/.gitignore": "*.log", "data/run.log": ""})
    assert kernel.run(f"{JG} -f data\n{LIST}").result == str(sorted([*names, "data/.gitignore"]))
    kernel.run(f"{JG} -f data\nopen('data/made.txt', 'w').close()")
    assert notices(installation) == []
    write(folder, {"data/-dash.txt": "edited"})
    (folder / "data/old.txt").unlink()
    cell = kernel.run(f"{JG} -f data\nprint(open('data/-dash.txt').read()); {LIST}")
    assert cell.stdout == "edited\n" and notices(installation) == ["Synced 1 file."]
    assert "old.txt" not in cell.result and "made.txt" in cell.result
    kernel.run(f"{JG}\n!rm -r data")
    assert "é 1.csv" in kernel.run(f"{JG} -f data\n{LIST}").result


def test_an_edited_module_takes_effect_with_the_model_still_loaded(installation, kernel):
    source = "from parts import WORD\nclass Model:\n    def say(self): return WORD + '{}'\n"
    write(installation.folder, {"helper.py": source.format("?"), "parts.py": "WORD = 'a'"})
    assert kernel.run(f"{JG}\nfrom helper import Model\nm = Model(); m.say()").result == "'a?'"
    write(installation.folder, {"helper.py": "def broken(:"})
    assert "SyntaxError" in kernel.fail(f"{JG}\nm.say()").traceback
    for word, mark in ("b!", "c."):
        edits = {"helper.py": source.format(mark), "parts.py": f"WORD = '{word}'"}
        write(installation.folder, edits)
        assert kernel.run(f"{JG}\nm.say()").result == repr(word + mark)


def test_a_module_that_the_notebook_imported_goes_with_its_function(installation, kernel):
    write(installation.folder, {"src/tools.py": "def twice(x): return 2 * x"})
    kernel.run("import sys; sys.path.append('src')\nfrom tools import twice")
    assert kernel.run(f"{JG}\ntwice(4)").result == "8"


def test_a_script_brings_its_neighbours(installation):
    files = {"scripts/train.py": "import util; print(util.N, open('n').read())", "n": "2"}
    write(installation.folder, files | {"scripts/util.py": "N = 1"})
    assert installation.cli("run", "-f", "n", "scripts/train.py").stdout == "1 2\n"


def test_a_missing_file_starts_nothing_and_a_forgotten_one_gets_a_hint(installation, kernel):
    assert "absent.csv" in kernel.fail(f"{JG} -f absent.csv\n1").traceback
    assert not installation.client.jobs()
    write(installation.folder, {"my data.csv": "1"})
    assert (
        "Add --file 'my data.csv'" in kernel.fail(f"{JG} --no-auto\nopen('my data.csv')").traceback
    )


def test_a_link_in_the_workspace_does_not_lead_a_file_out(installation, kernel):
    outside = installation.root / "outside"
    outside.mkdir()
    write(installation.folder, {"data/a": "1"})
    kernel.run(f"{JG} --no-auto\n!ln -s {outside} data")
    assert "leads out of the workspace" in kernel.fail(f"{JG} -f data\n1").traceback
    assert not list(outside.iterdir())


def test_a_checkpoint_survives_a_lost_machine(installation, borrowing_kernel):
    saved, gate = installation.folder / "artifacts", installation.gate()
    cell = borrowing_kernel.start(
        f"{JG}\nimport os, time\nopen('artifacts/1.ckpt', 'w').write('one')\n{gate.wait}\n"
        "open('artifacts/2.ckpt', 'w').write('two'); os.remove('artifacts/1.ckpt'); time.sleep(600)"
    )
    wait_until((saved / "1.ckpt").exists)
    gate.open()
    wait_until(lambda: os.listdir(saved) == ["2.ckpt"])
    psutil.Process(int((borrowing_kernel.runner / "pid").read_text())).kill()
    installation.cli("runner", "remove", "box", "--force")
    assert cell.finish().reply["status"] == "error"
    artifacts = installation.client.job("last").artifacts()
    assert [(a.filename, a.read_bytes()) for a in artifacts] == [("2.ckpt", b"two")]


def test_a_rewritten_artifact_is_kept_once_in_its_last_form(installation):
    gate = installation.gate()
    write_it = "open('artifacts/model', 'w').write({!r})"
    job = installation.client.submit(
        f"{write_it.format('a')}\n{gate.wait}\n{write_it.format('bb')}"
    )
    assert wait_until(job.artifacts)[0].read_bytes() == b"a"
    gate.open()
    assert [artifact.read_bytes() for artifact in job.wait().artifacts()] == [b"bb"]
    assert (
        job.info["artifact_count"] == len(list(installation.home.glob("jobs/*/artifacts/*"))) == 1
    )


def test_logs_that_are_held_open_and_never_stand_still_arrive_as_they_grow(shared):
    names = ["runs/events.out.tfevents.17.box.1.0", "train.log"]
    job = shared.client.submit(
        "import os, time\nos.mkdir('artifacts/runs')\n"
        f"files = [open('artifacts/' + name, 'w') for name in {[*names, 'model.pt']}]\n"
        "while not time.sleep(0.05): [print('step', file=file, flush=True) for file in files]"
    )

    def sizes():
        return {artifact.filename: artifact.size_bytes for artifact in job.artifacts()}

    first = wait_until(lambda: len(found := sizes()) == 2 and found)
    wait_until(lambda: all(sizes()[name] > first[name] for name in names))
    assert sorted(sizes()) == names
    job.cancel()
    assert len(job.wait().artifacts()) == 3


def test_a_save_that_pauses_does_not_replace_the_last_whole_checkpoint(installation):
    first, second = installation.gate("first"), installation.gate("second")
    job = installation.client.submit(
        f"open('artifacts/a', 'w').write('whole')\n{first.wait}\nfile = open('artifacts/a', 'w')\n"
        f"open('artifacts/b', 'w').close()\n{second.wait}\nfile.write('new'); file.close()"
    )
    wait_until(job.artifacts)
    first.open()
    wait_until(lambda: len(job.artifacts()) == 2)
    assert job.artifacts()[0].read_bytes() == b"whole"
    second.open()
    assert {a.filename: a.read_bytes() for a in job.wait().artifacts()} == {"a": b"new", "b": b""}


@pytest.fixture
def small_disk(installation):
    """Return a function that puts a folder on a disk of 48 MB."""
    with contextlib.ExitStack() as stack:

        def mount(folder):
            folder.mkdir(parents=True, exist_ok=True)
            argv = ["mount", "-t", "tmpfs", "-o", "size=48m,mode=700", "small", folder]
            if subprocess.run(argv, capture_output=True, check=False).returncode:
                pytest.skip("mounting a small disk needs root")
            stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)

        yield mount
        # Once its disk is unmounted, a process can no longer be told by its folder.
        installation.kill_processes()


@pytest.mark.parametrize(
    ("place", "complaint"),
    [("borrowed", "The machine has no room"), ("home/blobs", "Free some disk space")],
)
def test_a_full_disk_fails_one_job_and_harms_no_other(installation, small_disk, place, complaint):
    small_disk(installation.root / place)
    installation.join("box")
    gate = installation.gate()
    other = installation.client.submit(f"{gate.wait}\nprint('fine')", target="box")
    (installation.folder / "big").write_bytes(bytes(60 << 20))
    assert (
        complaint
        in installation.cli("run", "-t", "box", "-f", "big", "--", "true", expect=1).stderr
    )
    gate.open()
    assert other.wait().logs() == "fine\n"


def test_a_checkpoint_waits_for_room_and_the_one_before_it_stays_meanwhile(
    installation, small_disk
):
    small_disk(installation.home / "jobs")
    gate = installation.gate()
    job = installation.client.submit(
        f"import os\nopen('artifacts/1', 'w').write('one')\n{gate.wait}\n"
        "open('artifacts/2', 'wb').write(bytes(60 << 20)); os.remove('artifacts/1')"
    )
    wait_until(job.artifacts)
    gate.open()
    wait_until(lambda: "disk is full" in installation.client.job(job.id).info["status_message"])
    assert [artifact.read_bytes() for artifact in job.artifacts()] == [b"one"]
    subprocess.run(["mount", "-o", "remount,size=128m", installation.home / "jobs"], check=True)
    assert job.wait().status == "completed"
    assert [artifact.size_bytes for artifact in job.artifacts()] == [60 << 20]
