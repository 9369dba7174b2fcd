"""Reading SkyPilot task files."""

import re

import pytest

from jupyter_junglegrid.commands.yaml_jobs.task_job import choose_framework
from jupyter_junglegrid.errors import InvalidRequestError
from jupyter_junglegrid.submit.tasks.documents import read_documents
from jupyter_junglegrid.submit.tasks.mounts import Mount
from jupyter_junglegrid.submit.tasks.script import needs_conda
from jupyter_junglegrid.submit.tasks.task import Variables, read_tasks


@pytest.fixture
def read_all(tmp_path):
    def read_all(text, encoding="utf-8"):
        path = tmp_path / "task.yaml"
        path.write_bytes(text.encode(encoding))
        return read_tasks(read_documents(path), path, Variables({"GIVEN": "mine"}, {}, ["SWEPT"]))

    return read_all


@pytest.fixture
def read(read_all):
    return lambda *arguments: read_all(*arguments)[0]


@pytest.mark.parametrize(
    ("resource", "name", "expected"),
    [
        ("accelerators: MI300X", "accelerator", [("MI300X", 1, None)]),
        ("gpus: mi300:8", "accelerator", [("mi300", 8, None)]),
        ("accelerators: MI300X:0.5", "accelerator", [("MI300X", 1, None)]),
        ("accelerators: {MI300X: 2}", "accelerator", [("MI300X", 2, None)]),
        ("accelerators: {H100:1, M:4}", "accelerator", [("H100", 1, None), ("M", 4, None)]),
        ("accelerators: [L4:1, M: 2]", "accelerator", [("L4", 1, None), ("M", 2, None)]),
        ("accelerators: [80GB+, AMD:1TB:2]", "accelerator", [("", 1, 80), ("", 2, 1024)]),
        ("accelerators: nvidia:16GB+", "accelerator", [("nvidia", 1, 16)]),
        ("accelerators:", "accelerator", [None]),
        ("image_id: docker:rocm/pytorch:latest", "image", ["rocm/pytorch:latest"]),
        ("{infra: k8s, image_id: rocm/jax}", "image", ["rocm/jax"]),
        ("{infra: k8s, image_id: 'skypilot:gpu-ubuntu-2004'}", "image", [""]),
        ("{region: b, image_id: {a: 'docker:x', b: 'docker:y'}}", "image", ["y"]),
        ("image_id: {a: ami-1, b: 'docker:y'}", "image", ["y"]),
        ("image_id: ami-0868", "vm_image", ["ami-0868"]),
        ("{image_id: 'docker:x', any_of: [{image_id: }, {cpus: 2}]}", "image", ["", "x"]),
        ("{cpus: 2, ordered: [{gpus: [a, b]}, {cpus: 8}]}", "cpus", [2, 2, 8]),
        ("infra: K8s", "target", ["kubernetes"]),
        ("infra: k8s/arn:aws:eks:1:cluster/Prod", "region", ["arn:aws:eks:1:cluster/Prod"]),
        ("infra: do/atl1/*", "region", ["atl1"]),
        ("cloud: DO", "target", ["digitalocean"]),
        ("cpus: 4+", "cpus", [4]),
        ("memory: 32+", "memory_gb", [32]),
        ("memory: 512mb", "memory_gb", [0.5]),
        ("disk_size: 1TB", "disk_gb", [1024]),
        ("use_spot: Yes", "is_spot", [True]),
        ("use_spot: false", "is_spot", [False]),
        ("ports: 8080", "ports", [(8080,)]),
        ("ports: [80, 9000-9002]", "ports", [(80, 9000, 9001, 9002)]),
    ],
)
def test_each_spelling_of_a_resource_is_read(read, resource, name, expected):
    choices = read(f"run: ls\nresources:\n  {resource}").choices
    assert [getattr(choice, name) for choice in choices] == expected


@pytest.mark.parametrize(
    ("mount", "expected"),
    [
        ("/$GIVEN/: ./${OWN}-$UNSET", Mount("/mine", ("./own-$UNSET",))),
        ("~/sky_workdir/a: b", Mount("a", ("b",))),
        ("/d: s3://b/key", Mount("/d", url="s3://b/key")),
        ("/d: {source: 'gs://b'}", Mount("/d", url="gs://b", is_kept=True)),
        ("/d: {name: $OWN, store: s3}", Mount("/d", bucket="own", is_kept=True)),
        ("/d: {name: n, mode: copy}", Mount("/d", bucket="n")),
        ("/d/e: {name: , mode: MOUNT}", Mount("/d/e", bucket="task-yaml-d-e", is_kept=True)),
        ("/d: {name: n, source: [a, b], mode: COPY}", Mount("/d", ("a", "b"), is_list=True)),
    ],
)
def test_each_form_of_a_mount_is_read(read, mount, expected):
    task = read(f"run: ls\nenvs: {{OWN: own, GIVEN: old}}\nfile_mounts:\n  {mount}")
    assert task.mounts == [expected]


def test_variables_stay_as_they_were_typed(read):
    task = read("run: ls\nenvs: {V: 1.10, N: 010, C: no, T: 1:30, GIVEN: , 7: x}\nsecrets: {E: ''}")
    typed = {"V": "1.10", "N": "010", "C": "no", "T": "1:30", "E": "", "GIVEN": "mine", "7": "x"}
    assert task.variables[:2] == (typed, {})


def test_a_first_document_with_only_a_name_is_no_task(read_all):
    tasks = read_all("name: all\nexecution: serial\n---\nrun: a\n---\nname: last\nrun: b")
    assert [(task.name, task.run) for task in tasks] == [("all", "a"), ("last", "b")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(read, encoding):
    text = "---\nname: é\nrun: |\n  echo a \\\n    b\n---\n"
    assert read(text.replace("\n", "\r\n"), encoding) == read(text)


def test_a_task_pasted_from_a_web_page_reads_like_a_clean_one(read):
    text = "resources:\n  cpus: 2\nrun: ls\n"
    assert read(text.replace(" ", "\xa0")) == read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no `run`"),
        ("- run: ls", "must hold lines of the form"),
        ("run: [a, b]", "`run: |` starts several lines"),
        ("run: a\nrun: b", "line 2: `run` is given twice"),
        ("run: a\n---\nrun: [b]", "task 2: `run` must be text"),
        ("name: a\nexecution: parallel\n---\nrun: b", "side by side"),
        ("run: a\nresources:\n\tcpus: 2", "Indent with spaces"),
        ("run: !!python/name:os.system", "could not determine a constructor"),
        ("run: a\nvolumes: {/a: b}\napi_access: true", "`file_mounts`); api_access."),
        ("run: a\nfile_mounts: {~/../a: b}", "no place for files"),
        ("run: a\nfile_mounts: {/a: }", "left for you to fill in"),
        ("run: a\nfile_mounts: {/a: {name: ../b}}", "`name: my-checkpoints`"),
        ("run: a\nfile_mounts: {/a: {name: b, mod: COPY}}", "did you mean mode?"),
        ("run: a\nfile_mounts: {/a: 'https://a.blob.example/b'}", "download it in `setup`"),
        ("run: a\nfile_mounts: {/a: 'r2://b'}", "--env AWS_ENDPOINT_URL"),
        ("run: a\nfile_mounts: {/a: $SWEPT}", "all trials share"),
        ("run: a\nfile_mounts: &a {/a: *a}", "not supported: /a"),
        ("run: a\nworkdir: {url: --upload-pack=x}", "`url: https://"),
        ("run: a\nresources: {any_of: [{cpu: 1}]}", "did you mean resources.cpus?"),
        ("run: a\nresources: {any_of: [{}], ordered: [{}]}", "not both"),
        ("run: a\nresources: {ports: 9-1}", "from 1 to 65535"),
        ("run: a\nenv: {A: b}", "env (did you mean envs?)"),
        ("run: a\naccelerators: MI300X", "did you mean resources.accelerators?"),
        ("run: a\nnum_nodes: 0", "`num_nodes` is '0'"),
        ("run: a\nenvs: {A: [1]}", "`envs.A` must be text"),
        ("run: a\nresources: {accelerators: 'MI300X:0'}", "`accelerators: MI300X:8`"),
        ("run: a\nresources: {accelerators: [[a]]}", "must be text"),
        ("run: a\nresources: {memory: lots}", "`memory: 64GB`"),
        ("run: a\nresources: {infra: do, cloud: do}", "not both"),
        pytest.param("run: " + "x" * 64_001, "64,000 characters", id="long"),
        pytest.param("run: " + "[" * 900 + "]" * 900, "not YAML that can be read", id="deep"),
        pytest.param("run: &a a\nconfig: [" + "*a," * 31 + "]", "30 aliases", id="aliases"),
    ],
)
def test_a_fault_is_named(read, text, words):
    with pytest.raises(InvalidRequestError, match=rf"task\.yaml.*{re.escape(words)}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run: python train.py", "pytorch-rocm"),
        ("setup: pip install 'jax[rocm]'", "jax-rocm"),
        ("run: 'python missing.py  # no torch here'", None),
    ],
)
def test_a_task_with_no_image_gets_the_framework_that_it_uses(read, tmp_path, text, expected):
    (tmp_path / "train.py").write_text("import os\nfrom torch import nn")
    assert choose_framework(read(text), tmp_path) == expected


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("conda activate x || conda create -n x", True),
        ("if ! conda env list; then :; fi", True),
        (". $(conda info --base)/etc/profile.d/conda.sh", True),
        ("echo no conda here # conda activate x", False),
        ("bash miniconda.sh -b; conda init", False),
        ("bash Miniforge3-Linux-x86_64.sh -b; conda init", False),
        (". ~/miniconda3/etc/profile.d/conda.sh; conda activate x", True),
    ],
)
def test_conda_is_supplied_to_a_task_that_does_not_bring_it(read, setup, expected):
    assert needs_conda(read(f"setup: |\n  {setup}")) is expected
