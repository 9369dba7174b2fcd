"""`junglegrid run TASK.yaml`, and the example tasks."""

import importlib.util
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.doors.visits import ECHO_SERVER, echoes
from tests.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def write_task(installation, text):
    (installation.folder / "task.yaml").write_text(textwrap.dedent(text))
    return "task.yaml"


def test_the_smoke_example_reports_the_gpu(installation, gpu):
    result = installation.cli("run", EXAMPLES / "rocm-smoke.yaml")
    assert "Node 0 of 1 has 1 GPU." in result.stdout
    assert "ROCm System" in (installation.folder / "artifacts" / "gpus.txt").read_text()


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_cartpole_example_learns(shared):
    result = shared.cli("run", "--env", "UPDATES=20", EXAMPLES / "cartpole.yaml")
    first, _, last = map(int, re.findall(r"stays up for (\d+) steps", result.stdout))
    assert first < 40 and last > 120
    assert (shared.folder / "artifacts" / "policy.pt").exists()


def test_a_task_gets_its_folder_variables_and_secrets(shared):
    (shared.folder / "code").mkdir()
    (shared.folder / "code" / "it's.txt").write_text("synced\n")
    task = write_task(
        shared,
        """
        name: demo
        workdir: code
        resources: {infra: aws/us-east-1, disk_tier: best}
        envs: {KEPT: 1.10, GIVEN: old, ASKED: }
        secrets: {TOKEN: , IN_FILE: hush-hush}
        setup: |
          echo "$SKYPILOT_SETUP_NODE_RANK" > rank
          export LEAK=1; cd /
        run: |
          cat "it's.txt" rank
          cat <<END
          $KEPT $GIVEN $ASKED ${LEAK:-no} ${#TOKEN} $TOKEN $IN_FILE
          $SKYPILOT_NODE_RANK $SKYPILOT_NUM_NODES $SKYPILOT_NODE_IPS $SKYPILOT_NUM_GPUS_PER_NODE
          $SKYPILOT_TASK_ID
          END
          exit 3
        """,
    )
    words, env = ["run", task, "--env", "GIVEN=new"], {"TOKEN": "very-secret", "ASKED": "shell's"}
    for more, refusal in [
        (["--env", "ASKED=yes"], "Give --env ASKED=VALUE"),
        (["--secret", "TOKEN"], "give --secret TOKEN"),
        (["--target", "local"], "is for aws"),
    ]:
        assert refusal in shared.cli(*words, env=env, expect=1).stderr
        words += more
    result = shared.cli(*words, env=env, expect=3)
    job = shared.client.job("last")
    synced, rank, variables, place, task_id = result.stdout.splitlines()
    assert (synced, rank, place, task_id) == ("synced", "0", "0 1 127.0.0.1 0", job.id)
    assert variables.startswith("1.10 new yes no 11 ")
    assert "very-secret" not in variables and "hush-hush" not in variables
    assert "left out: resources.disk_tier" in result.stderr and job.info["name"] == "demo"


def test_a_failed_setup_keeps_the_task_from_running(shared):
    task = write_task(shared, "setup: |\n  set -e\n  (exit 5)\n  echo on\nrun: echo ran")
    result = shared.cli("run", task, expect=5)
    assert (result.stdout, "setup failed" in result.stderr) == ("", True)


def test_a_machine_with_only_python3_gets_a_python(shared, tmp_path):
    (tmp_path / "python3").symlink_to(sys.executable)
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    task = write_task(shared, f"envs: {{PATH: '{tmp_path}'}}\nrun: python -c 'print(6 * 7)'")
    assert shared.cli("run", task).stdout == "42\n"


def test_a_task_is_screened_and_priced_before_anything_is_rented(renter):
    def dry_run(text, *options, expect=0):
        result = renter.cli("run", "--dry-run", write_task(renter, text), *options, expect=expect)
        return result.stdout + result.stderr

    offer = dry_run("resources: {infra: do/tor1, accelerators: [H100, MI325X]}\nrun: ls")
    assert "1 x MI325X in tor1" in offer
    choices = "[{infra: aws}, {gpus: MI355X}, {gpus: MI325X}, {gpus: MI300X}]"
    assert "1 x MI325X" in dry_run(f"resources: {{infra: do, ordered: {choices}}}\nrun: ls")
    assert "1 x MI300X" in dry_run(f"resources: {{infra: do, any_of: {choices}}}\nrun: ls")
    assert "MI300X" in dry_run("resources: {infra: do/atl1, memory: 240, cpus: 20+}\nrun: ls")
    assert "Raise --max-price" in dry_run("resources: {infra: do, memory: 241}\nrun: ls", expect=1)
    nvidia = "resources: {cloud: do, accelerators: A100-80GB:8}\nsetup: pip install cupy-cuda12x"
    assert "--gpu MI300X:8" in dry_run(nvidia, expect=1)
    assert "Screening: blocked" in dry_run(nvidia, "--gpu", "MI300X", expect=1)
    assert "pycuda" in dry_run("run: python -c 'import pycuda'", "-t", "digitalocean", expect=1)
    assert "no folder gone" in dry_run("workdir: gone\nrun: ls", expect=1)
    pipeline = write_task(renter, "run: ls\n---\nrun: nvcc a.cu")
    assert "Task 2 of 2" in renter.cli("run", pipeline, "-t", "digitalocean", expect=1).stdout
    assert not renter.cloud.created


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_workdir_arrives_as_skypilot_would_send_it(shared, tmp_path):
    code = tmp_path / "code"
    ignores = {".gitignore": "*.csv", ".skyignore": "*.bin\nraw/big\n!kept.bin"}
    write_files(code, dict.fromkeys(("a.csv", "kept.bin", "logs/b.bin", "x/raw/big"), "") | ignores)
    (code / "empty" / "inner").mkdir(parents=True)
    git = ["git", "-C", code, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (
        ["init", "--quiet"],
        ["commit", "--quiet", "--allow-empty", "--message=first"],
        ["remote", "add", "origin", "https://me:hunter2@example.org/a"],
    ):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    (tmp_path / "vars").write_text("ROOT=${FROM_SHELL}\nCODE=${ROOT}/${UNSET:-code}")
    task = write_task(
        shared,
        """
        workdir: $CODE
        run: git rev-parse HEAD; grep -r hunter2 .; find * -empty | sort
        ---
        workdir: {url: $CODE}
        run: git rev-parse HEAD
        """,
    )
    env = {"FROM_SHELL": str(tmp_path)}
    assert shared.cli("run", task, "--env-file", tmp_path / "vars", env=env).stdout.split() == [
        *(commit, "a.csv", "artifacts", "empty/inner", "logs", "x/raw", commit)
    ]


def test_run_gets_what_setup_adds_to_bashrc(shared, tmp_path):
    stock = "case $- in *i*) ;; *) return;; esac\necho noise; cd /\n"
    theirs = "export PATH=~/theirs:$PATH OWN=theirs\n"
    write_files(tmp_path, {".bashrc": stock + theirs, "theirs/python": "#!/bin/sh\necho wrong"})
    (tmp_path / "theirs" / "python").chmod(0o755)
    task = write_task(
        shared,
        f"""
        envs: {{HOME: '{tmp_path}', OWN: ours}}
        setup: |
          mkdir ~/bin; echo 'echo tool' > ~/bin/ls; chmod +x ~/bin/ls
          echo 'export PATH=~/bin:$PATH ADDED="a b"' >> ~/.bashrc
        run: ls; echo "$ADDED" $OWN; python -c 'print(1)'; test -d artifacts
        """,
    )
    assert shared.cli("run", task).stdout == "tool\na b ours\n1\n"


def test_mounts_leave_a_borrowed_machine_as_it_was(shared, tmp_path):
    home = tmp_path / "home"
    write_files(home, {"theirs.txt": "theirs"})
    write_files(shared.folder, {"data/artifacts/a": "A", "one.txt": "B", "kaggle.json": "C"})
    task = write_task(
        shared,
        f"""
        envs: {{HOME: '{home}', PLACE: ~/one.txt}}
        file_mounts:
          {tmp_path}/the data: ./data
          {tmp_path}/the data/inner: one.txt
          $PLACE: one.txt
          near/by: {{source: [data, one.txt], mode: COPY}}
          ~/key: kaggle.json
        run: |
          cat '{tmp_path}/the data'/{{artifacts/a,inner}} ~/one.txt ~/key
          cat ~/sky_workdir/near/by/{{data/artifacts/a,one.txt}}; stat -Lc %a ~/key
        """,
    )
    assert "may hold secrets" in shared.cli("run", task, expect=1).stderr
    words = ["run", task, "--file", "kaggle.json"]
    (home / "key").symlink_to("/killed/job/.junglegrid/../x")
    assert shared.cli(*words).stdout == "ABBCAB600\n"
    refusal = shared.cli(*words, "--env", "PLACE=~/theirs.txt", expect=1).stderr
    assert "theirs.txt exists on this machine" in refusal
    assert [(path.name, path.read_text()) for path in home.iterdir()] == [("theirs.txt", "theirs")]
    assert list(tmp_path.iterdir()) == [home]


def test_tasks_run_in_order_and_share_a_named_bucket(shared, tmp_path):
    mount = f"file_mounts: {{'{tmp_path}/out': {{name: shared-out}}}}"
    steps = ("echo 1 > {}/a; echo 2 > {}/b", "cat {}/a; echo 3 > {}/b; exit 4", "echo never")
    tasks = (f"{mount}\nrun: {step.replace('{}', f'{tmp_path}/out')}" for step in steps)
    task = write_task(shared, "\n---\n".join(["name: three", *tasks]))
    assert "Leave out --detach" in shared.cli("run", "--detach", task, expect=2).stderr
    assert shared.cli("run", task, expect=4).stdout == "1\n"
    assert [each.filename for each in shared.client.job("last").artifacts()] == ["shared-out/b"]
    assert (shared.folder / "artifacts" / "shared-out" / "b").read_text() == "3\n"


def test_a_secret_that_is_filled_in_stays_out_of_the_store(shared, tmp_path):
    (shared.folder / "one.txt").write_text("B")
    text = f"file_mounts: {{'{tmp_path}/$WHERE': one.txt}}\nrun: cat {tmp_path}/*"
    (shared.folder / "vars").write_text("WHERE=in-${A_TOKEN}")
    words = ("run", write_task(shared, text), "--env-file", "vars")
    assert shared.cli(*words, env={"A_TOKEN": "very hidden"}).stdout == "B"
    assert not any(b"very hidden" in path.read_bytes() for path in shared.home.glob("store*"))


def test_a_service_runs_once_with_its_port_forwarded(shared):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        local, remote = a.getsockname()[1], b.getsockname()[1]
    (shared.folder / "echo.py").write_text(ECHO_SERVER.format(port=remote))
    text = f"service: {{replicas: 2}}\nresources: {{ports: {remote}}}\nrun: python echo.py"
    words = ("run", "--detach", write_task(shared, text), "--file", "echo.py")
    for options, port in (((), remote), (("--port", f"{local}:{remote}"), local)):
        result = shared.cli(*words, *options)
        job = shared.client.job(result.stdout.strip())
        wait_until(job.logs)
        assert "one replica" in result.stderr and echoes(port, size=10)
        assert any(f":{port}" in event["message"] for event in job.events())
        job.cancel()
        job.wait()
