"""Choosing among this computer and joined runners, and what a job finds when it gets there."""

import pytest

from jupyter_junglegrid import JungleGridError
from tests.stand_ins.gpu import install_program, install_rocm_smi
from tests.stand_ins.package_index import add_wheel, serve_folder


@pytest.fixture(scope="module")
def client(shared):
    """No GPU here; one AMD GPU on "small", four on "large", and an NVIDIA one on "green"."""
    install_rocm_smi(shared.root / "small")
    install_rocm_smi(shared.root / "large", count=4)
    install_program(shared.root / "green", "nvidia-smi", "echo 'GPU 0: NVIDIA L4 (UUID: GPU-0)'")
    for name in ("small", "large", "green"):
        shared.join(name, env={"PATH": f"{shared.root / name}:/usr/bin:/bin"})
    return shared.client


@pytest.mark.parametrize(
    ("fields", "machines"),
    [
        ({}, {"local"}),
        ({"runtime": "rocm"}, {"small", "large"}),
        ({"gpu_type": "mi300", "gpu_count": 2}, {"large"}),
        ({"target": "byo", "gpu_count": 4, "min_vram_gb": 192}, {"large"}),
        ({"gpu_vendor": "nvidia"}, {"green"}),
        ({"target": "digitalocean,small"}, {"small"}),
    ],
)
def test_a_job_goes_where_its_gpu_is(client, fields, machines):
    job = client.submit(command=["true"], **fields).wait()
    assert job.status == "completed"
    assert job.info["machine"] in machines and job.info["route_reason"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gpu_type": "MI355X"}, "asks for: MI355X"),
        ({"target": "byo", "min_vram_gb": 300}, "300 GB"),
        ({"target": "small", "gpu_vendor": "nvidia"}, "NVIDIA.*--target: green"),
        ({"target": "local", "gpu_count": 2, "gpu_vendor": "amd"}, "--target: large"),
    ],
)
def test_a_gpu_that_nobody_has_is_refused_with_what_there_is(client, fields, words):
    with pytest.raises(JungleGridError, match=words):
        client.submit(command=["true"], **fields)


def test_only_a_request_for_amd_is_screened(client):
    assert client.submit("!nvidia-smi -L", target="green").wait().logs().startswith("GPU 0")
    with pytest.raises(JungleGridError, match="--assume-rocm") as refusal:
        client.submit("!nvidia-smi -L", target="byo")
    assert refusal.value.code == "SCREENING_BLOCKED"


def test_a_job_that_would_fall_back_to_an_amd_gpu_is_screened(client, monkeypatch):
    for default in ("", "local,byo", "local,small"):
        monkeypatch.setenv("JUNGLEGRID_TARGET", default)
        with pytest.raises(JungleGridError, match="--assume-rocm"):
            client.submit("!nvidia-smi -L", requires_gpu=True)


def test_a_job_that_leaves_because_this_computers_gpu_is_hidden_is_screened(installation, gpu):
    with pytest.raises(JungleGridError, match="--assume-rocm"):
        installation.client.submit("!nvcc", requires_gpu=True, env={"HIP_VISIBLE_DEVICES": "-1"})


def test_a_command_finds_its_files_under_workspace(client):
    job = client.submit(
        command="echo a > /workspace/artifacts/a",
        expected_artifacts=["/workspace/artifacts/a", "/workspace/artifacts/b"],
    ).wait()
    assert [artifact.filename for artifact in job.artifacts()] == ["a"]
    (notice,) = (event["message"] for event in job.events() if event["type"] == "notice")
    assert notice.endswith("expected /workspace/artifacts/b.")


def test_requirements_go_into_a_private_environment(client, shared, monkeypatch):
    add_wheel(shared.root / "index", "only-here", "1.5")
    with serve_folder(shared.root / "index") as port:
        monkeypatch.setenv("JUNGLEGRID_PIP_INDEX_URL", f"http://127.0.0.1:{port}")
        code = "import only_here, IPython; only_here.__version__"
        assert client.submit(code, requirements=["only-here"]).wait().logs() == "'1.5'\n"
    assert "ModuleNotFoundError" in client.submit(code).wait().logs()
