"""Container mode on a real Docker engine, through a borrowed machine's runner."""

import contextlib
import functools
import json
import subprocess
import sys

import psutil
import pytest

from jupyter_junglegrid import JungleGridError
from jupyter_junglegrid.client.doors import Doors
from tests.doors.visits import run_in_terminal
from tests.harness.installation import Installation
from tests.rigs import cache
from tests.rigs.docker import LOCAL_IMAGE, RENDER_GID, DockerEngine
from tests.stand_ins.package_index import add_wheel, serve_folder
from tests.waiting import wait_until

OWNERS_VARIABLES = {
    "ROCR_VISIBLE_DEVICES": "0",
    "HSA_OVERRIDE_GFX_VERSION": "11.0.0",
    "HSA_TOOLS_LIB": "/opt/rocm/lib/tools.so",
    "ROCM_PATH": "/opt/rocm-7.2",
}


@pytest.fixture(scope="module")
def engine():
    if reason := cache.why_unavailable():
        pytest.skip(reason)
    with DockerEngine() as engine:
        yield engine


@pytest.fixture(scope="module")
def submit(engine, tmp_path_factory):
    with contextlib.closing(Installation(tmp_path_factory.mktemp("docker"))) as installation:
        program = installation.cli_json("runner", "invite", "box")["python"]
        join = engine.seeing_the_gpu([sys.executable, "-c", program])
        subprocess.run(join, env=installation.env | engine.env | OWNERS_VARIABLES, check=True)

        def submit(code=None, image=LOCAL_IMAGE, **fields):
            mode = "container" if image else None
            return installation.client.submit(
                code, target="box", image=image, execution_mode=mode, **fields
            )

        submit.installation = installation
        yield submit


def containers(engine):
    return engine.docker("ps", "--all", "--quiet").stdout.split()


def test_a_container_takes_an_inline_program_of_200_kb(submit):
    job = submit(command=["sh", "-c", f"text={'x' * 200_000}; echo ${{#text}}"])
    assert job.wait().logs() == "200000\n"


def test_a_pod_runs_as_a_container_and_names_what_needs_kubernetes(submit):
    secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    container = {
        "image": LOCAL_IMAGE,
        "command": ["sh", "-c", "pwd; echo $(A) $TOKEN"],
        "workingDir": "/new",
        "env": [{"name": "A", "value": "a"}, secret],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"hostIPC": True, "containers": [container]}}
    (submit.installation.folder / "pod.yaml").write_text(json.dumps(pod))
    run = functools.partial(submit.installation.cli, "run", "pod.yaml", "-t", "box")
    assert "Give --secret TOKEN" in run(expect=1).stderr
    result = run("--secret", "TOKEN", env={"TOKEN": "hush-hush"})
    assert (result.stdout, "left out: hostIPC." in result.stderr) == ("/new\na ***\n", True)


def test_a_tasks_mounts_go_anywhere_in_a_container(submit):
    folder = submit.installation.folder
    (folder / "conf").mkdir()
    (folder / "conf" / "group").write_text("replaced")
    (folder / "task.yaml").write_text(
        f"resources: {{image_id: 'docker:{LOCAL_IMAGE}'}}\n"
        "file_mounts: {/etc: conf, ~/a/b: conf/group, /out: {name: kept}}\n"
        "run: sudo -E cat /etc/group ~/a/b > /out/both"
    )
    submit.installation.cli("run", "task.yaml", "-t", "box")
    assert (folder / "artifacts" / "kept" / "both").read_text() == "replaced" * 2


def test_a_container_has_the_gpu_and_a_cancel_removes_it(engine, submit):
    job = submit(command=["sh", "-c", 'trap "" INT; echo "$A"; id -G; sleep 600'], env={"A": "a b"})
    wait_until(lambda: job.logs().count("\n") == 2)
    (container,) = containers(engine)
    host = json.loads(engine.docker("inspect", container).stdout)[0]["HostConfig"]
    assert {device["PathOnHost"] for device in host["Devices"]} == {"/dev/kfd", "/dev/dri"}
    assert "seccomp=unconfined" in host["SecurityOpt"] and not host["Privileged"]
    assert host["ShmSize"] > 1 << 29
    assert job.logs().startswith("a b\n") and str(RENDER_GID) in job.logs().split()
    job.cancel(force=True)
    assert job.wait().status == "cancelled"
    wait_until(lambda: not containers(engine))


def test_a_container_keeps_to_the_owners_gpus_but_gets_none_of_their_paths(submit):
    lines = submit(command=["env"]).wait().logs().splitlines()
    given = {line.partition("=")[0] for line in lines} & set(OWNERS_VARIABLES)
    assert given == {"ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"}
    assert "HSA_OVERRIDE_GFX_VERSION=11.0.0" in lines


def test_llama_cpps_programs_are_found_where_its_image_keeps_them(engine, submit):
    image = "ghcr.io/ggml-org/llama.cpp:full-rocm"
    make = "mkdir /app; ln -s $(which printenv) /app/llama-cli"
    engine.docker("run", "--name=llama", "--network=none", LOCAL_IMAGE, "sh", "-c", make)
    engine.docker("commit", "--change=ENV LD_LIBRARY_PATH=/opt/rocm/lib", "llama", image)
    engine.docker("rm", "llama")
    job = submit(command=["llama-cli", "LD_LIBRARY_PATH"], image=image).wait()
    assert job.logs() == "/opt/rocm/lib:/app\n"


def test_a_session_stays_warm_in_its_container_through_a_cancel(engine, submit):
    assert (
        submit("kept = 7\nfor i in range(3000): print(i)\nkept", session="s")
        .wait()
        .logs()
        .endswith("2999\n7\n")
    )
    job = submit("import time; print('go'); time.sleep(600)", session="s", image=None)
    wait_until(job.logs)
    job.cancel()
    assert job.wait().status == "cancelled"
    assert (
        submit("import os; kept, os.getcwd()", session="s").wait().logs() == "(7, '/workspace')\n"
    )
    with pytest.raises(JungleGridError, match="keeps to that"):
        submit("1", session="s", image="localhost/other:1")
    crashed = submit("import ctypes; ctypes.string_at(0)", session="s").wait()
    assert "SIGSEGV" in crashed.info["status_message"]
    wait_until(lambda: not containers(engine))


def test_a_shell_and_an_answer_reach_into_a_sessions_container(engine, submit):
    job = submit("input('Well? ') * 2", session="doors", env={"COLOUR": "teal"}, accepts_input=True)
    wait_until(job.logs)
    doors = Doors(submit.installation.client.api, {"job": job.id})
    line = "test -t 0 && echo $PWD $COLOUR ${VIRTUAL_ENV:+ours}; exit 5"
    shown, code = run_in_terminal(doors, line)
    submit.installation.http("POST", f"jobs/{job.id}/input", json={"number": 0, "text": "ab"})
    answered = job.wait().logs()
    submit.installation.cli("reset", "--session", "doors")
    wait_until(lambda: not containers(engine))
    assert ("/workspace teal ours" in shown, code) == (True, 5), shown
    assert answered == "Well? \n'abab'\n"


def test_variables_reach_a_container_and_show_in_no_arguments_or_files(engine, submit):
    env = {"PLAIN": ' "s3cret" é #', "LINES": "s3cret\nmore", "DOCKER_HOST": "s3cret", "EMPTY": ""}
    show = f"import os, time; print([os.environ[n] for n in {list(env)}]); time.sleep(600)"
    job = submit(command=["python3", "-c", show], env=env)
    assert wait_until(lambda: job.logs().endswith("\n")) and job.logs() == f"{list(env.values())}\n"
    arguments = []
    for process in submit.installation.processes():
        with contextlib.suppress(psutil.Error):
            arguments += process.cmdline()
    assert "--env=LINES" in arguments and "s3cret" not in " ".join(arguments)
    job.cancel(force=True)
    job.wait()
    wait_until(lambda: not containers(engine))
    files = [path for path in submit.installation.runner_home.rglob("*") if path.is_file()]
    assert not [p for p in files if p.suffix != ".jsonl" and b"s3cret" in p.read_bytes()]


def test_packages_are_installed_for_a_containers_python(engine, submit, tmp_path, monkeypatch):
    for name in ("alpha", "beta"):
        add_wheel(tmp_path, name, "1.0")
    with serve_folder(tmp_path) as port:
        engine.expose(port)
        monkeypatch.setenv("JUNGLEGRID_PIP_INDEX_URL", f"http://127.0.0.1:{port}")
        code = "!pip install beta\nimport alpha, beta, os; print('both'); os._exit(1)"
        assert submit(code, session="p", requirements=["alpha"]).wait().logs().endswith("both\n")
        command = ["sh", "-c", "python -c 'import alpha; print(1)'"]
        assert submit(command=command, requirements=["alpha"]).wait().logs() == "1\n"
    # The container has gone, and so has the index.
    command = ["python3", "-c", "import alpha, beta; print(2)"]
    assert submit(command=command, session="p").wait().logs() == "2\n"


def test_a_pull_that_fails_and_an_image_without_python_are_explained(engine, submit):
    absent = engine.pullable_image.rpartition(":")[0] + ":absent"
    assert (
        "manifest unknown" in submit(command=["true"], image=absent).wait().info["status_message"]
    )
    job = submit("1", image=engine.pullable_image).wait()
    assert job.status == "failed" and "python3" in job.logs()


def test_a_borrowed_machine_without_docker_is_left_as_it_is(installation):
    installation.join("box", env={"PATH": str(installation.bin)})
    job = installation.client.submit("1", target="box", image="rocm/pytorch").wait()
    assert "has no Docker" in job.info["status_message"]
