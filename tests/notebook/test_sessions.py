"""Sessions, options and artifacts, through real kernels."""

from pathlib import Path

import pytest
from jupyter_client import BlockingKernelClient

from jupyter_junglegrid.text.plain_text import strip_ansi
from tests.harness.installation import is_running
from tests.harness.kernel import Cell
from tests.harness.server import Server
from tests.waiting import wait_until

WORKER_PID = "import os; os.getpid()"


def test_env_is_filled_in_from_the_notebook_and_lasts_one_cell(notebook):
    notebook.run("lr, name = 0.01, 'my run'")
    options = """--env LR={lr} --env P=$HOME/x --env N={name} --env J={"a": [1, "b c"]}"""
    cell = notebook.run(
        f"%%junglegrid {options}\nimport os\nfor k in 'LR P N J'.split(): print(os.environ[k])"
    )
    assert cell.stdout.splitlines() == ["0.01", "$HOME/x", "my run", '{"a": [1, "b c"]}']
    assert notebook.run("%%junglegrid\n'LR' in os.environ").result == "False"


def test_the_kernels_environment_is_not_forwarded(start_kernel):
    kernel = start_kernel(HF_TOKEN="hush")
    assert (
        kernel.run("%%junglegrid\nimport os; os.getenv('HF_TOKEN', 'absent')").result == "'absent'"
    )


def test_each_kernel_keeps_its_own_choice_of_gpus(start_kernel):
    code = "%%junglegrid\nimport os; os.getenv('HIP_VISIBLE_DEVICES', 'all')"
    assert start_kernel(HIP_VISIBLE_DEVICES="3").run(code).result == "'3'"
    assert start_kernel().run(code).result == "'all'"


def test_artifacts_written_in_another_folder_are_pointed_out(notebook):
    code = "!mkdir -p repo/artifacts; touch repo/artifacts/a\n%cd repo"
    assert "do not come back" in notebook.run(f"%%junglegrid --fresh\n{code}").stderr


def test_fresh_is_a_clean_process_that_ends_with_its_cell(notebook):
    notebook.run("%%junglegrid\nkept = 1")
    cell = notebook.run(f"%%junglegrid --fresh\nprint('kept' in dir())\n{WORKER_PID}")
    assert cell.stdout == "False\n"
    assert not is_running(int(cell.result))


def test_use_sets_defaults_that_a_cell_can_override(notebook):
    notebook.run("%junglegrid use --target LOCAL --session chosen --env A=1 --env B=1")
    try:
        notebook.run("%%junglegrid --env B=2\nimport os\nseen = os.environ['A'] + os.environ['B']")
        assert notebook.run("%%junglegrid --fresh\n'seen' in dir()").result == "False"
    finally:
        notebook.run("%junglegrid use")
    assert notebook.run("%%junglegrid --session chosen\nseen").result == "'12'"


def test_the_target_variable_takes_effect_without_a_restart(notebook):
    notebook.run("%env JUNGLEGRID_TARGET=nowhere")
    try:
        assert "no target 'nowhere'" in notebook.fail("%%junglegrid\n1").traceback
        assert notebook.run("%%junglegrid -t local\n1").result == "1"
    finally:
        notebook.run("%env JUNGLEGRID_TARGET=")


def test_reset_clears_variables_and_keeps_files(notebook):
    pid = notebook.run(f"%%junglegrid\nkept = 1; open('data', 'w').close()\n{WORKER_PID}").result
    assert notebook.run("%junglegrid reset").stdout == "Cleared 1 session.\n"
    wait_until(lambda: not is_running(int(pid)))
    cell = notebook.run("%%junglegrid\nimport os; 'kept' in dir(), os.path.exists('data')")
    assert (cell.result, cell.stderr) == ("(False, True)", "")


def test_help_is_printed(notebook):
    for cell, words in (
        ("%%junglegrid --help\n1", "usage: %%junglegrid [options]"),
        ("%junglegrid", "attach"),
        ("%junglegrid use --help", "usage: %junglegrid use"),
    ):
        assert words in strip_ansi(notebook.run(cell).stdout)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_default_session_ends_with_its_kernel_and_a_named_one_does_not(
    installation, start_kernel, is_killed
):
    installation.configure(Orchestrator_kernel_grace_s=0.2 if is_killed else 3600)
    kernel = start_kernel()
    pid = kernel.run(f"%%junglegrid\nkept = 1; {WORKER_PID}").result
    kernel.run("%%junglegrid --session long\nkept = 2")
    kernel.restart(now=is_killed)
    wait_until(lambda: not is_running(int(pid)))
    cell = kernel.run("%%junglegrid\n'kept' in dir()")
    assert (cell.result, cell.stderr) == ("False", "")
    assert kernel.run("%%junglegrid --session long\nkept").result == "2"


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_job_outlives_its_kernel_and_attach_shows_all_of_it(installation, kernel, is_killed):
    gate = installation.gate()
    code = f"for i in range(15): print(i)\n{gate.wait}\nfor i in range(15, 30): print(i)"
    kernel.start(f"%%junglegrid\n{code}").until_printed("14")
    kernel.restart(now=is_killed)
    job = installation.client.job("last")
    notice = kernel.run("%%junglegrid\npass").stderr
    assert f"`%junglegrid attach {job.id}`" in notice and f"cancel {job.id}" in notice
    assert not kernel.run("%%junglegrid\npass").stderr
    cell = kernel.start(f"%junglegrid attach {job.id}").until_printed("14")
    gate.open()
    assert cell.finish().stdout.split() == [str(i) for i in range(30)]


def test_a_sweep_outlives_its_kernel_and_a_living_kernels_job_is_not_mentioned(
    installation, start_kernel
):
    gate, kernel, neighbour = installation.gate(), start_kernel(), start_kernel()
    neighbour.start(f"%%junglegrid --fresh\nprint('begun')\n{gate.wait}").until_printed("begun")
    cell = kernel.start(f"%%junglegrid --grid x=range(3)\n{gate.wait}")
    cell.until(lambda cell: cell.outputs and "1 running" in cell.summary)
    kernel.restart(now=False)
    sweep = installation.client.sweep("last")
    (notice,) = kernel.run("%%junglegrid\npass").stderr.splitlines()
    assert f"attach {sweep.id}" in notice
    gate.open()
    assert sweep.wait().info["counts"] == {"completed": 3}


def test_a_job_outlives_jupyters_shutdown(installation):
    gate, server = installation.gate(), Server(installation)
    kernel_id = server.http.post(f"{server.url}api/kernels").json()["id"]
    runtime = Path(installation.env["JUPYTER_RUNTIME_DIR"])
    client = BlockingKernelClient(connection_file=str(runtime / f"kernel-{kernel_id}.json"))
    client.load_connection_file()
    client.start_channels()
    client.kernel_info(reply=True, timeout=60)
    # Output is dropped until the subscription is through.
    wait_until(lambda: client.kernel_info() and client.iopub_channel.msg_ready())
    Cell(client, client.execute("%load_ext jupyter_junglegrid")).finish()
    Cell(client, client.execute(f"%%junglegrid\nprint('begun')\n{gate.wait}")).until_printed(
        "begun"
    )
    client.stop_channels()
    server.process.terminate()
    server.process.wait()
    server.kill()
    gate.open()
    assert installation.client.job("last").wait().status == "completed"


def test_two_notebooks_starting_at_once_share_one_orchestrator(installation, start_kernel):
    kernels = [start_kernel(), start_kernel()]
    cells = [kernel.start(f"%%junglegrid\n{WORKER_PID}") for kernel in kernels]
    assert len({cell.finish().result for cell in cells}) == 2
    assert len(installation.client.jobs()) == 2
    commands = [process.cmdline() for process in installation.processes()]
    assert sum("jupyter_junglegrid.api" in command for command in commands) == 1


def test_a_session_runs_one_job_at_a_time_and_says_so(shared):
    gate = shared.gate("turn")
    first = shared.client.submit(f"{gate.wait}\norder = [1]", session="turns")
    second = shared.client.submit("order + [2]", session="turns")
    never = shared.client.submit("order.clear()", session="turns")
    wait_until(lambda: first.id in shared.client.job(second.id).info["status_message"])
    assert never.cancel()
    assert "still uses this session" in shared.cli("reset", "--session", "turns", expect=1).stderr
    gate.open()
    assert second.wait().logs() == "[1, 2]\n"
    assert (never.status, never.logs()) == ("cancelled", "")


def test_artifacts_appear_beside_the_notebook_once(notebook, shared):
    code = (
        "!mkdir -p artifacts/sub; echo 1 > 'artifacts/sub/é 1.csv'; "
        "ln -s /etc/passwd artifacts/link"
    )
    cell = notebook.run(f"%%junglegrid\n{code}")
    assert cell.stdout == "Saved artifacts/sub/é 1.csv (2 B)\n"
    assert (shared.folder / "artifacts/sub/é 1.csv").read_text() == "1\n"
    assert "Links are not sent back: artifacts/link." in cell.stderr
    assert not (shared.folder / "artifacts/link").exists()
    after = notebook.run("%%junglegrid\nx = 1")
    assert (after.stdout, after.stderr) == ("", "")


def test_a_failed_cell_still_delivers_its_artifacts(notebook, shared):
    notebook.fail("%%junglegrid\n!echo partial > artifacts/checkpoint\n1 / 0")
    assert (shared.folder / "artifacts/checkpoint").read_text() == "partial\n"


def test_only_a_file_that_the_job_started_from_is_replaced_without_a_copy(notebook, shared):
    def write(text, options=""):
        return notebook.run(f"%%junglegrid {options}\n!echo {text} > artifacts/notes.txt").stderr

    folder = shared.folder / "artifacts"
    folder.mkdir(exist_ok=True)
    (folder / "notes.txt").write_text("mine")
    assert "kept as notes.local-1.txt" in write("first")
    assert write("second") == ""
    (folder / "notes.txt").write_text("edited")
    assert "kept as notes.local-2.txt" in write("third")
    assert "kept as notes.local-3.txt" in write("from zero", "--fresh")
    assert "kept as notes.local-4.txt" in write("from the third")
    contents = [path.read_text() for path in sorted(folder.glob("notes*"))]
    assert contents == ["mine", "edited", "third\n", "from zero\n", "from the third\n"]


def test_an_artifact_does_not_follow_a_local_link_out_of_the_folder(notebook, shared):
    (shared.folder / "artifacts").mkdir(exist_ok=True)
    (shared.folder / "artifacts/out").symlink_to(shared.root)
    cell = notebook.run("%%junglegrid\n!mkdir artifacts/out; echo x > artifacts/out/escaped")
    assert "would land outside" in cell.stderr
    assert not (shared.root / "escaped").exists()
