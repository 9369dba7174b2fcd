import pytest

from jupyter_junglegrid.screening import Workload, screen
from tests.screening.outcomes import cases, outcome

BLOCKED = """
jax[cuda12] jax[CUDA13] jax[cuda12_pip] jax-cuda12-plugin tensorflow[and_cuda] nvidia-cublas-cu11
nvidia-nccl-cu13 nvidia-cuda-runtime cuda-python PyCUDA numba-cuda cupy.cuda12x cudf-cu12 cuml-cu12
cugraph-cu12 faiss-gpu tensorrt tensorrt_llm torch-tensorrt onnxruntime-gpu paddlepaddle-gpu
mxnet-cu112 nvidia-dali-cuda120 torch==2.4.1+cu121 jaxlib==0.4.7+cuda11.cudnn86 flash-attn-3
unsloth[cu121-torch240] bitsandbytes==0.43.1 bitsandbytes<0.49 bitsandbytes~=0.45.0
bitsandbytes==0.48.* spconv-cu120 nvmath-python[cu12] cuda-cccl cuda-tile nsight-python
"""
WARNED = """
bitsandbytes bitsandbytes>=0.43 bitsandbytes~=0.45 bitsandbytes==0.49.0 bitsandbytes<0.49.1
flash_attn
xformers vllm sglang[all] cupy unsloth deepspeed apex transformer_engine[pytorch] flashinfer-python
auto-gptq autoawq mamba-ssm ctranslate2 torch jax tensorflow llama-cpp-python torch==2.4.1+cpu
warp-lang nvidia-cupynumeric
"""
CLEAN = """
nvidia-ml-py nvidia-ml-py3 tritonclient[grpc] triton liger-kernel cupy-rocm-7-0 tensorflow-rocm
jax[rocm7-local] jax-rocm7-plugin onnxruntime-migraphx faiss-cpu hip-python amdsmi unsloth[amd]
torch==2.9.1+rocm7.2 barracuda cucumber documl numba xgboost
"""


@cases(block=BLOCKED.split(), warn=WARNED.split(), clean=CLEAN.split())
def test_a_package_is_judged_alike_in_a_list_and_on_a_pip_line(case, expected):
    assert outcome(requirements=[case]) == expected
    assert outcome(code=f"%pip install '{case}'") == expected


@cases(
    block=[
        "\ufeffpycuda\r\n",
        "  pycuda == 2024.1  # fast",
        "pycuda==2024.1 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11",
        "pycuda; sys_platform == 'linux'",
        "pycuda; python_version >= '3.13'",
        "--extra-index-url https://download.pytorch.org/whl/cu121",
        "-ihttps://download.pytorch.org/whl/cu121",
        "torch @ https://example.org/torch-2.4.0%2Bcu121-cp311-cp311-linux_x86_64.whl",
        "https://example.org/cupy_cuda12x-13.0.0-cp311-cp311-manylinux2014_x86_64.whl",
        "-e git+https://example.org/a.git#egg=pycuda",
        "git+https://example.org/Dao-AILab/flash-attention.git#subdirectory=hopper",
        "unsloth[cu121-torch240] @ git+https://example.org/unsloth.git",
    ],
    warn=["two words", "name=1.0"],
    clean=[
        "",
        "pycuda; sys_platform == 'win32'",
        "tensorrt; platform_machine == 'aarch64'",
        "torch\n--index-url https://download.pytorch.org/whl/rocm7.2",
        "--no-binary pycuda",
        "-e .[dev]",
    ],
)
def test_the_lines_of_a_file(case, expected):
    assert outcome(requirements=case.split("\n")) == expected


@pytest.mark.parametrize(("line", "expected"), [("torch", "clean"), ("torch==2.4.1", "warn")])
def test_in_a_rocm_image_only_replacing_torch_is_warned_of(line, expected):
    assert outcome(requirements=[line], image="rocm/pytorch") == expected


def test_a_finding_names_the_line_the_reason_and_the_replacement():
    (finding,) = screen(Workload(requirements=["numpy", "# a", "cupy-cuda12x"])).findings
    assert finding.to_json() == {
        "severity": "block",
        "message": "`cupy-cuda12x` is CuPy for CUDA.",
        "line": 3,
        "fix": "Install cupy-rocm-7-0.",
        "part": "requirements",
    }


def test_an_index_s_password_stays_out_of_the_message():
    line = "-i https://me:hunter2@example.org/whl/cu121?token=hunter3"
    (finding,) = screen(Workload(requirements=[line])).blocks
    assert "`https://example.org/whl/cu121`" in finding.message


def test_a_cpu_build_is_not_called_a_cuda_build():
    (finding,) = screen(Workload(requirements=["torch==2.4.1+cpu"])).findings
    assert "is a CPU build" in finding.message
