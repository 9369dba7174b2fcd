"""Notebooks on warm Droplets, with the frameworks and containers that they ask for."""

import contextlib
import shlex
import time
from datetime import datetime

import pytest

from jupyter_junglegrid.orchestrator.planning.recipes import IMAGE_ONLY
from tests.doors.visits import ECHO_SERVER, echoes
from tests.harness.kernel import Kernel
from tests.harness.ports import free_port
from tests.harness.renter import notices
from tests.rigs.docker import LOCAL_IMAGE
from tests.stand_ins.package_index import (
    add_jax,
    add_onnx_runtime,
)
from tests.waiting import wait_until

pytestmark = pytest.mark.usefixtures("index")

TRAINING = """
import os, time
class Model:
    loss, weights = 1.0, None
def train():
    model.loss /= 2
    return model.loss
model = Model()
model.weights = os.urandom(1 << 20)
print(train(), flush=True)
while not os.path.exists("/go"):
    time.sleep(0.05)
print(train())
open("artifacts/loss", "w").write(str(model.loss) * 100_000)
_ = open("notes", "w").write("only there")
"""


@pytest.fixture
def renting_kernel(booting):
    with contextlib.closing(Kernel(booting)) as kernel:
        yield kernel


def test_cells_share_one_droplet_and_the_first_import_of_torch_works(booting, renting_kernel):
    kernel = renting_kernel
    kernel.run("%junglegrid use --target digitalocean --gpu MI300X")
    first = kernel.run("%%junglegrid\n%time kept = 1")
    assert "Wall time" in first.stdout
    assert "at $2.59/h" in first.stderr
    assert "the machine stays for 10 min idle at $2.59/h" in first.summary
    second = kernel.run("%%junglegrid\nimport os, torch\nkept, torch.version.hip")
    assert second.result == "(1, '7.2')"
    assert any(
        "Installing PyTorch for ROCm 7.2" in entry["message"]
        for entry in second.widget["platform_log"]
    )
    assert kernel.run("%%junglegrid\nfrom jax import __version__\n__version__").result == "'1.0'"
    assert "reset" in kernel.fail("%%junglegrid --gpu MI325X\n1").traceback
    assert "Line 2" in kernel.fail("%%junglegrid\n!nvidia-smi").traceback
    assert "Line 3" in kernel.fail("%%junglegrid\n%%bash\nnvidia-smi").traceback
    assert "MI300X" in kernel.run("%%junglegrid --dry-run --fresh\n1").stdout
    assert len(booting.cloud.created) == 1
    assert booting.wait_for_droplet().machine.run("python3 -c 'import torch'").returncode == 1

    # Traffic to a port and a busy GPU each start the idle time afresh.
    def puts_off_the_release(seconds, act):
        before = booting.rented[0]["idle_until"]
        booting.move_clock(seconds)

        def has_moved():
            with contextlib.suppress(
                OSError
            ):  # A jump of the clock cuts the link, as a sleep does.
                act()
            return booting.rented[0]["idle_until"][:16] > before[:16]

        wait_until(has_moved)

    remote = free_port() % 10_000 + 20_000
    serve = (
        f"threading.Thread(target=exec, args=({ECHO_SERVER.format(port=remote)!r}, {{}})).start()"
    )
    wait = f"while socket.socket().connect_ex(('127.0.0.1', {remote})): pass"
    offer = kernel.run(f"%%junglegrid\nimport socket, threading\n{serve}\n{wait}").displays
    assert f"is at http://127.0.0.1:{remote}/" in offer[0]["text/plain"]
    puts_off_the_release(200, lambda: echoes(remote, 10))
    spin = "timeout 60 sh -c 'while :; do :; done'"
    kernel.run(f"%%junglegrid\nimport subprocess\nbusy = subprocess.Popen({shlex.split(spin)})")
    puts_off_the_release(400, lambda: None)
    kernel.run("%%junglegrid\nbusy.terminate()\nbusy.wait()")

    # Not far enough to end the lifetime. A last reading of the busy GPU may still be on its way.
    def pass_the_idle_time():
        for machine in booting.rented:
            if until := machine.get("idle_until"):
                booting.move_clock(datetime.fromisoformat(until).timestamp() + 1 - time.time())
        return not booting.cloud.droplets

    wait_until(pass_the_idle_time)
    booting.wait_until_nothing_bills()
    later = kernel.run("%%junglegrid\nkept, torch.version.hip")
    assert later.result == "(1, '7.2')"
    assert "goes on from what was saved" in later.stderr and "after 10 min idle" in later.stderr


def test_variables_files_and_packages_outlast_an_idle_droplet(booting, renting_kernel):
    kernel = renting_kernel
    (booting.folder / "helper.py").write_text("import torch\nVERSION = torch.__version__")
    (booting.folder / "data").write_text("rows")
    kernel.run("%junglegrid use -t digitalocean\nmodel = 'untrained'")
    kernel.run(
        "%%junglegrid -f data --pip jax-rocm7-plugin\n"
        "import helper\nmodel, loss = 'trained' * 1_000_000, 0.25\n"
        "batches = (n for n in range(9))\nopen('notes', 'w').write('only there')"
    )
    booting.move_clock(601)
    booting.wait_until_nothing_bills()
    assert kernel.run("len(model), open('notes').read()").result == "(7000000, 'only there')"
    assert not booting.rented
    assert "Not saved: batches (it is or holds a generator)" in kernel.run("%%junglegrid\n1").stderr
    cell = kernel.run(
        "%%junglegrid\nimport helper, jax_rocm7_plugin\nhelper.VERSION, open('data').read(), loss"
    )
    assert cell.result == "('2.9+rocm7.2', 'rows', 0.25)"


@pytest.mark.timeout(400)  # Two Droplets boot and install, one after the other.
def test_training_goes_on_after_a_droplet_has_deleted_itself(booting, garage):
    booting.host.expose(garage.port)
    token = booting.cloud.add_token(["droplet:delete"])
    booting.set(
        **garage.settings, DIGITALOCEAN_SELF_DELETE_TOKEN=token, JUNGLEGRID_IDLE_TIMEOUT="2s"
    )
    (booting.folder / "data").write_bytes(bytes(range(256)) * 8000)
    with contextlib.closing(Kernel(booting)) as kernel:
        kernel.run(f"%%junglegrid -t digitalocean --session s -f data -b job{TRAINING}")
    job, droplet = booting.client.job("last"), booting.wait_for_droplet()
    wait_until(job.logs, 180)
    inputs = garage.objects()
    assert any("/inputs/owner/" in key for key in inputs)
    booting.kill_orchestrator_and_parent()
    droplet.machine.run("touch /go")
    wait_until(lambda: not booting.cloud.droplets, 120)
    assert any(r.method == "DELETE" and r.token == token for r in booting.cloud.requests)

    # This cell starts the orchestrator again.
    cell = "print(train(), open('notes').read(), os.path.getsize('data'))"
    after = booting.submit(cell, session="s").wait()
    assert after.logs() == "0.125 only there 2048000\n", after.events()
    assert "did not give" not in notices(after)
    assert (job.wait().status, job.logs()) == ("completed", "0.5\n0.25\n")
    assert job.artifacts()[0].read_bytes() == b"0.25" * 100_000
    assert garage.objects().items() >= inputs.items(), "an input went up again"
    booting.cli("down", "--all")
    booting.wait_until_nothing_bills()
    wait_until(
        lambda: not any("/parcels/" in key for key in garage.objects().keys() - inputs.keys())
    )


def test_a_framework_that_would_use_the_cpu_is_never_passed_off_or_swapped_in(booting, index):
    add_jax(booting.root / "index/simple", "cpu")
    job = booting.submit("import jax", session="s").wait()
    assert "JAX finds no GPU" in job.info["status_message"]
    # The rig's apt has neither.
    assert "could not install python3-dev and g++" in notices(job)

    code, right = "import torch; print(torch.__version__)", index + "/rocm{rocm}"
    booting.set(JUNGLEGRID_TORCH_INDEX_URL=f"{index}/simple")
    assert "not a working build" in booting.submit(code, session="s").wait().info["status_message"]
    booting.set(JUNGLEGRID_TORCH_INDEX_URL=right)
    assert booting.submit(code, session="s").wait().logs() == "2.9+rocm7.2\n"
    swap = booting.submit(code, session="s", requirements=["needs-new-torch"]).wait()
    assert swap.info["status_reason"] == "setup_failed"
    assert (
        booting.submit(command=["python", "-c", code], session="s").wait().logs() == "2.9+rocm7.2\n"
    )


def test_a_warm_machines_deadlines_budgets_and_down(booting):
    assert "is ready. AMD Instinct" in booting.cli("up", "-t", "digitalocean").stdout
    name = booting.rented[0]["name"]
    booting.cli("extend", name, "6h")
    booting.move_clock(3600)
    assert booting.submit().wait().info["machine"] == name

    spender = booting.submit(command="echo on; sleep 600", budget_usd=1, session="s")
    wait_until(spender.logs)
    booting.move_clock(11.75 * 3600)
    survivor = booting.submit(command="echo kept > artifacts/a; echo on; sleep 600", session="s")
    assert spender.wait().info["status_reason"] == "budget"
    assert f"junglegrid extend {name}" in notices(survivor)
    longer = booting.submit(timeout="2h", session="other")
    assert "lives long enough for this timeout" in notices(longer)

    wait_until(survivor.logs)
    booting.cli("down", name)
    assert (survivor.status, survivor.artifacts()[0].read_bytes()) == ("cancelled", b"kept\n")
    booting.wait_until_nothing_bills()


def test_docker_is_installed_and_an_image_pulled_for_a_container_job(booting):
    booting.host.docker = "installable"
    image = booting.host.pullable_image
    booting.cli("up", "-t", "digitalocean")
    # What a dpkg that was killed leaves behind.
    machine = booting.wait_for_droplet().machine
    machine.run("touch /var/lib/dpkg/updates/0000")
    assert "dpkg was interrupted" in machine.run("apt-get install --yes docker.io").stderr
    script = "ls /dev/kfd /dev/dri/renderD128; echo made > /workspace/artifacts/a"
    run = booting.cli("run", "-t", "digitalocean", "--image", image, "--", "sh", "-c", script)
    assert run.stdout.split() == ["/dev/dri/renderD128", "/dev/kfd"]
    assert "Installing docker.io" in run.stderr and f"Pulled {image}" in run.stderr
    assert (booting.folder / "artifacts/a").read_text() == "made\n"
    booting.cli("down", booting.rented[0]["name"])
    booting.wait_until_nothing_bills()


def test_a_framework_that_needs_an_image_gets_one_and_says_so(booting):
    booting.host.docker = "installed"
    booting.cli("up", "-t", "digitalocean")
    machine = booting.wait_for_droplet().machine
    for image in IMAGE_ONLY.values():
        machine.run(f"docker tag {LOCAL_IMAGE} {image}")
    job = booting.submit("%pwd", framework="vllm-rocm", session="s").wait()
    assert job.logs() == "'/workspace'\n"
    assert "runs in vllm/vllm-openai-rocm:latest" in notices(job)

    def infer(loads):
        add_onnx_runtime(booting.root / "index/simple", loads)
        return booting.submit("import onnxruntime", framework="onnx-rocm", session="o").wait()

    assert "cannot load MIGraphX" in infer(loads=False).info["status_message"]
    assert infer(loads=True).status == "completed"
