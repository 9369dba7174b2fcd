"""Windows as the laptop. Its name keeps it out of a plain run: ``pytest tests/windows/on_wine.py``.

It needs Wine and micromamba, and the last test needs the Droplet rig.
"""

import contextlib
import json
import textwrap

import pytest

from tests.providers.byo.hosts import HostedJupyter
from tests.stand_ins.gpu import install_rocm_smi
from tests.waiting import wait_until
from tests.windows.laptop import Laptop, LaptopKernel, Windows

# The first run downloads a Python and its packages.
pytestmark = pytest.mark.timeout(900)
REMOTE = "%%junglegrid -t gpu"


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    with contextlib.closing(Windows(tmp_path_factory.mktemp("wine"))) as windows:
        yield windows


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    root = tmp_path_factory.mktemp("hosted")
    install_rocm_smi(root / "bin")
    with contextlib.closing(HostedJupyter(root)) as hosted:
        yield hosted


@pytest.fixture(scope="module")
def laptop(windows):
    with contextlib.closing(Laptop(windows)) as laptop:
        yield laptop


@pytest.fixture
def other_laptop(windows):
    with contextlib.closing(Laptop(windows)) as laptop:
        yield laptop


@pytest.fixture(scope="module")
def notebook(laptop, hosted):
    with contextlib.closing(LaptopKernel(laptop)) as kernel:
        # The kernel is to start the orchestrator, as it does where there is no side panel.
        laptop.cli("stop")
        assert "gpu is ready" in kernel.run(f'%junglegrid runner add gpu "{hosted.page()}"').stdout
        yield kernel


def wait_for(gate):
    return f"while not __import__('os').path.exists({str(gate)!r}): __import__('time').sleep(0.01)"


def test_a_cell_runs_on_linux(notebook):
    here = notebook.run("import locale, sys\nsys.platform, locale.getencoding()")
    assert here.result == "('win32', 'cp1252')"
    cell = notebook.run(f"{REMOTE}\r\nprint('é 猫 🐍')\r\n!echo $0 >/dev/null\r\nsys.platform")
    assert (cell.stdout, cell.result) == ("é 猫 🐍\n", "'linux'")
    assert "ZeroDivisionError" in notebook.fail(f"{REMOTE}\n1 / 0").traceback


def test_variables_go_both_ways(notebook):
    notebook.run(
        "import datetime, zoneinfo, numpy\nfrom pathlib import Path\n"
        "text, where, grid = '猫\\r\\n', Path('data') / 'a.csv', numpy.arange(6).reshape(2, 3)\n"
        "noon = datetime.datetime(2025, 7, 1, 12, tzinfo=zoneinfo.ZoneInfo('Europe/Madrid'))\n"
        "def twice(x):\n    return 2 * x"
    )
    cell = notebook.run(
        f"{REMOTE} --pip numpy -o back\n"
        "back = twice(text), where.with_suffix('.txt'), twice(grid), noon\nstr(where)"
    )
    assert cell.result == "'data/a.csv'"
    notebook.run(
        "assert back[:2] == (text * 2, Path(r'data\\a.txt')), back\n"
        "assert (back[2] == grid * 2).all() and back[3].isoformat() == noon.isoformat()"
    )


def test_arrays_of_c_types_keep_their_items(notebook):
    notebook.run("from array import array\nlongs, wide = array('l', [1, -2]), array('u', 'a🐍')")
    cell = notebook.run(
        f"{REMOTE} -o made\nmade = array('l', [2**40]), array('L', [7]), array('u', 'b🐍')\n"
        "longs.tolist(), wide.tounicode()"
    )
    assert cell.result == "([1, -2], 'a🐍')"
    made = notebook.run("made[0].tolist(), made[1].tolist(), made[2].tounicode()")
    assert made.result == f"([{2**40}], [7], 'b🐍')"


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("from os.path import join", "join('a', 'b')"),
        ("import os.path as osp", "osp.join('a', 'b')"),
        ("from os import fspath, makedirs, path", "fspath(path.join('a', 'b'))"),
        ("from os.path import join\ndef under(x): return join('a', x)", "under('b')"),
    ],
)
def test_what_was_imported_from_os_is_the_machines_own(notebook, imports, use):
    notebook.run(imports)
    assert notebook.run(f"{REMOTE}\n{use}").result == "'a/b'"


def test_files_and_modules_go_along(notebook, laptop):
    files = {
        "data/sub/año 1.csv": b"a\r\n\x1a\xff",
        "data/Thumbs.db": b"",
        "data/skip.log": b"",
        ".gitignore": b"*.log\r\n",
        "train.sh": b"#!/bin/sh\necho trained\n",
        "tools/__init__.py": b"",
        "tools/words.py": "WORD = '猫'\r\n".encode(),
        # Python minds the case of a module's name, even where the disk does not.
        "Colorsys.py": b"raise SystemExit('not the standard one')",
    }
    for name, content in files.items():
        (laptop.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (laptop.folder / name).write_bytes(content)
    # Without --no-auto, the cell's own glob would send the ignored file.
    cell = notebook.run(
        f"{REMOTE} --no-auto --file .\\data --file train.sh\n"
        "import glob, os, subprocess\nfrom tools.words import WORD\n"
        "if not WORD: import colorsys\n"
        "print(WORD, subprocess.getoutput('./train.sh'), os.path.exists('colorsys.py'))\n"
        "{name: open(name, 'rb').read() for name in glob.glob('data/**/*.*', recursive=True)}"
    )
    assert cell.stdout == "猫 trained False\n"
    assert cell.result == repr({"data/sub/año 1.csv": b"a\r\n\x1a\xff"})


def test_a_sessions_file_comes_by_a_path_that_a_cell_works_out(notebook):
    notebook.run(
        f"{REMOTE} --trust\nimport os\nos.mkdir('runs'); open('runs/7.txt', 'w').write('ok')"
    )
    assert notebook.run("open('txt.7\\\\snur'[::-1]).read()").result == "'ok'"


def test_every_artifact_comes_back_whatever_its_name(notebook, laptop):
    saved_as = {
        "plots/pérdida 猫.txt": "plots/pérdida 猫.txt",
        "run 12:30/loss?.txt": "run 12%3A30/loss%3F.txt",
        "aux.json": "au%78.json",
        "v1.": "v1%2E",
        "Q.npy": "Q.npy",
        "q.npy": "q~2.npy",
    }
    cell = notebook.run(
        f"{REMOTE}\nimport pathlib\nfor name in {list(saved_as)}:\n"
        "    file = pathlib.Path('artifacts', name)\n"
        "    file.parent.mkdir(exist_ok=True)\n    file.write_text(name + '\\n', 'utf-8')"
    )
    assert cell.stderr == ""
    folder = laptop.folder / "artifacts"
    found = {
        path.read_bytes().decode().removesuffix("\n"): path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file()
    }
    assert found == saved_as


def test_a_checkpoint_is_replaced_while_the_last_is_being_read(notebook, laptop, tmp_path):
    gate, local = tmp_path / "gate", laptop.folder / "artifacts" / "model.pt"
    save = "__import__('pathlib').Path('artifacts/model.pt').write_text({!r})".format
    notebook.run(f"{REMOTE} -b saving\n{save('first')}\n{wait_for(gate)}\n{save('second')}")
    wait_until(local.exists)
    # As a slow download does, since Windows deletes no file that is open.
    notebook.run(
        "import glob, os\nfrom jupyter_junglegrid import Client\njob = Client().job('last')\n"
        "stored = os.path.join(os.environ['JUNGLEGRID_HOME'], 'jobs', job.id, 'artifacts', '*')\n"
        "(reader,) = map(open, glob.glob(stored))"
    )
    gate.touch()
    assert notebook.run("with reader: job.wait(60)\njob.status").result == "'completed'"
    wait_until(lambda: local.read_text() == "second")


def test_an_interrupt_cancels_the_job(notebook, laptop, tmp_path):
    cell = notebook.start(f"{REMOTE}\nprint('begun')\n{wait_for(tmp_path / 'never')}")
    cell.until_printed("begun")
    notebook.interrupt()
    assert cell.finish().reply["status"] == "error"
    assert json.loads(laptop.cli("jobs", "--json"))[0]["status"] == "cancelled"


def test_the_side_panel_reaches_the_orchestrator(notebook):
    answer = notebook.http.get("/junglegrid/v1/machines").raise_for_status()
    assert '"gpu"' in answer.text


def test_the_orchestrator_and_a_job_outlive_a_restart(notebook, laptop, tmp_path):
    pid, gate = laptop.orchestrator_pid, tmp_path / "gate"
    code = f"{REMOTE} --session kept\nkept = 42\nprint('begun')\n{wait_for(gate)}\nprint('over')"
    notebook.start(code).until_printed("begun")
    notebook.restart()
    assert laptop.orchestrator_pid == pid
    gate.touch()
    assert notebook.run("%junglegrid attach last").stdout == "begun\nover\n"
    assert notebook.run(f"{REMOTE} --session kept\nkept").result == "42"


def test_a_terminal_that_is_not_utf_8(notebook, laptop):
    (laptop.folder / "hello.py").write_bytes("print('é 猫')\r\n".encode("utf-8-sig"))
    assert "é \\u732b\n" in laptop.cli("run", "-t", "gpu", "hello.py")


def test_local_is_not_called_ready(laptop):
    assert "The local target needs Linux or macOS" in laptop.cli("check", "local", expect=1)


def test_a_tool_that_hangs_is_given_up(laptop):
    code = (
        "import sys\nfrom jupyter_junglegrid.runner import tools\n"
        "tools.run(sys.executable, '-c', 'import time; time.sleep(600)', timeout_s=0.5)"
    )
    assert "did not answer within 0.5 s" in laptop.python("-c", code, expect=1).splitlines()[-1]


def test_a_file_is_replaced_once_its_reader_is_done(laptop):
    code = """
        import sys
        from pathlib import Path
        from jupyter_junglegrid.runner.disk import write_private
        from jupyter_junglegrid.spool import Spool, digest_of

        spool, digest = Spool(Path.cwd()), digest_of([b"x"])
        assert spool.write(digest, 1, [b"x"])
        with open(spool.folder / digest):
            assert spool.write(digest, 1, [b"x"])
            spool.append(digest, 1, 0, b"x")
            assert spool.complete(digest)

        path, tries = Path("address.json"), []
        write_private(path, b"old")
        reader = path.open()

        def let_go_at_the_third_try(event, _):
            if event == "os.rename":
                tries.append(event)
                if len(tries) == 3:
                    reader.close()

        sys.addaudithook(let_go_at_the_third_try)
        write_private(path, b"new")
        print(path.read_text(), len(tries))
    """
    assert laptop.python("-c", textwrap.dedent(code)) == "new 3\n"


@pytest.mark.parametrize("may_leave", [True, False])
def test_the_orchestrator_starts_inside_a_job_object(other_laptop, may_leave):
    """Terminals and editors put what they start in one, and closing it kills all that it holds."""
    kill_on_close, breakaway_ok = 0x2000, 0x800
    code = f"""
        import ctypes, struct
        from jupyter_junglegrid import Client

        system, handle = ctypes.windll.kernel32, ctypes.c_void_p
        job = handle(system.CreateJobObjectW(None, None))
        limits = struct.pack("16xI124x", {kill_on_close | breakaway_ok * may_leave})
        assert system.SetInformationJobObject(job, 9, limits, len(limits))
        assert system.AssignProcessToJobObject(job, handle(-1))
        print(Client().transport.request("GET", "status")["pid"])
    """
    pid = int(other_laptop.python("-c", textwrap.dedent(code)))
    if may_leave:
        assert other_laptop.orchestrator_pid == pid


def test_a_droplet_is_rented_used_and_deleted(other_laptop, booting_digitalocean):
    cloud = booting_digitalocean
    other_laptop.env["DIGITALOCEAN_API_URL"] = cloud.url
    other_laptop.store_settings(
        DIGITALOCEAN_API_URL=cloud.url,
        DIGITALOCEAN_API_TOKEN=cloud.token,
        DIGITALOCEAN_ENABLE_AMD="true",
    )
    command = ("sh", "-c", "uname > artifacts/system.txt")
    assert "Completed" in other_laptop.cli("run", "-t", "digitalocean", "--", *command)
    assert (other_laptop.folder / "artifacts/system.txt").read_bytes() == b"Linux\n"
    wait_until(lambda: not cloud.droplets and not list(other_laptop.home.glob("leases/*")))
    assert len(cloud.created) == 1
