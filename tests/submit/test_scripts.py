"""Starting jobs from a script: ``run --detach`` and ``Client.submit``."""

from pathlib import Path

import nbformat
import pytest

from jupyter_junglegrid import JungleGridError


def test_a_detached_job_is_left_running_and_attached_to_later(shared):
    gate = shared.gate()
    (shared.folder / "slow.py").write_text(
        f"{gate.wait}\nprint('done')\nopen('artifacts/late.txt', 'w').write('x')"
    )
    job_id = shared.cli("run", "--detach", "slow.py").stdout.removesuffix("\n")
    assert shared.client.job(job_id).status in ("queued", "assigned", "running")
    gate.open()
    assert shared.cli("attach", job_id).stdout == "done\n"
    assert (shared.folder / "artifacts" / "late.txt").exists()


def test_sweeps_and_notebooks_detach_too(shared):
    sweep_id = shared.cli("run", "--detach", "--grid", "A=[1,2]", "--", "true").stdout.strip()
    assert shared.client.sweep(sweep_id).wait().status == "completed"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("print(7)")])
    nbformat.write(notebook, shared.folder / "n.ipynb")
    result = shared.cli("run", "n.ipynb", "--detach")
    assert f"attach {result.stdout.strip()} --notebook n.ipynb" in result.stderr
    assert shared.client.job("last").wait().logs() == "7\n"


def test_a_detached_job_tells_its_price(renter):
    result = renter.cli("run", "--detach", "-t", "digitalocean", "--", "true")
    assert result.stdout == renter.client.job("last").id + "\n"
    assert "at $2.59/h" in result.stderr


def test_submit_takes_files_and_secrets_as_the_command_line_does(shared, monkeypatch):
    monkeypatch.chdir(shared.folder)
    monkeypatch.setenv("HIDDEN", "from-the-shell")
    Path("data.txt").write_text("rows")
    Path("helper.py").write_text("ANSWER = 42")
    Path("vars").write_text("PLAIN=filed\nOVER=filed")
    Path("main.py").write_text(
        "import os, sys, helper\n"
        "print(open('data.txt').read(), helper.ANSWER, sys.argv[1], len(os.environ['HIDDEN']))\n"
        "print(*(os.environ[name] for name in ('PLAIN', 'OVER', 'HIDDEN')))"
    )
    cargo = {"files": Path("data.txt"), "env_file": "vars", "env": {"OVER": "given"}}
    for secrets, length in ((["HIDDEN"], 14), ({"HIDDEN": "by-value"}, 8)):
        job = shared.client.submit(script="main.py", args=["x"], secrets=secrets, **cargo)
        assert job.wait().logs() == f"rows 42 x {length}\nfiled given ***\n"
    for bad, cause in [
        ({"files": "absent"}, "There is no absent"),
        ({"secrets": "UNSET"}, "no such environment variable"),
        ({"secrets": "WORD=hunter2"}, "--secret WORD=…: "),
        ({"pip": 3}, "`pip` takes"),
    ]:
        with pytest.raises(JungleGridError, match=cause):
            shared.client.submit("1", **bad)


def test_submit_screens_the_packages_that_it_is_given(shared, tmp_path):
    (tmp_path / "r.txt").write_text("pycuda")
    packages = {"requirements_file": tmp_path / "r.txt", "requirements": "numpy\ncudf"}
    with pytest.raises(JungleGridError, match=r"(?s)pycuda.*cudf.*tensorrt"):
        shared.client.submit("1", gpu_vendor="amd", pip="tensorrt", **packages)
