"""What AMD's ROCm tutorials do, in small, run with no edit in the kernel "Python 3 (AMD GPU)"."""

import contextlib

import pytest

from tests.harness.kernel import Kernel
from tests.rigs.docker import LOCAL_IMAGE

pytestmark = pytest.mark.usefixtures("index")

# Each cell, and what its output has to hold.
HABITS = [
    ("!rocm-smi\n!echo $(whoami) $USER", "root root"),
    ('import os\nos.environ["HIP_VISIBLE_DEVICES"] = "0"\nos.environ["PATH"] += ":/opt/tools"', ""),
    ("!printenv PATH HIP_VISIBLE_DEVICES", ":/opt/tools\n0\n"),
    ("%%bash\nmkdir -p project/tool && cd project\necho 'NAME = \"tool\"' > tool/__init__.py", ""),
    ("%cd project\nimport sys\nsys.path.append(os.getcwd())", "project"),
    ("import tool\nprint(tool.NAME, os.path.basename(os.getcwd()))", "tool project"),
    ("%%writefile train.py\nimport tool\nprint('trained', tool.NAME)", "Writing"),
    ("!python train.py\n!python3 train.py", "trained tool\ntrained tool"),
    ("HOME_DIR = '/root/far away'\n!mkdir -p '{HOME_DIR}'\n%cd {HOME_DIR}", "/root/far away"),
    ("!pwd", "/root/far away"),
    ("%%capture\n!pip install -q tqdm", ""),
    ("from tqdm.auto import tqdm\nfor _ in tqdm(range(3)): pass", "3/3"),
    # Triton's compiler reads a kernel's source.
    ("import inspect\ndef kernel(x):\n    return x  # as typed", ""),
    ("print(inspect.getsource(kernel))", "# as typed"),
    ("files = !ls /root\nprint(files)", "far away"),
    (f"!docker run --rm -v /root:/home {LOCAL_IMAGE} ls /home", "far away"),
    ("%%bash --bg\nsleep 600", ""),
    ("%env MODEL=small\n!echo $MODEL", "small"),
    ("import multiprocessing\nprint(multiprocessing.Pool(2).map(kernel, [1, 2]))", "[1, 2]"),
]


@pytest.mark.timeout(400)
def test_the_tutorials_habits_work_on_a_droplet(booting):
    booting.host.docker = "installable"
    env = {"JUNGLEGRID_TARGET": "digitalocean"}
    with contextlib.closing(Kernel(booting, env, name="junglegrid")) as kernel:
        for number, (code, expected) in enumerate(HABITS):
            cell = kernel.run(code)
            assert expected in cell.stdout + cell.stderr, code
            assert not number or "junglegrid:" not in cell.stderr, code
        # The first mention of torch. Its program has to find what the session has installed.
        kernel.run("%%writefile ranks.py\nimport tqdm\nprint('launched')")
        assert "launched" in kernel.run("!torchrun ranks.py").stdout
        failed = kernel.run("%%junglegrid\n!no-such-program --version\n!true").summary
    assert failed.startswith("! Completed")
    assert "but `!no-such-program --version` exited with 127" in failed
