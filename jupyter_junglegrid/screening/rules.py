"""The table of what needs NVIDIA. To screen for something new, add a row to ``RULES``.

A row's patterns are regular expressions, separated by spaces. One must match the whole subject, in
any letter case. The first matching row wins, so an exception goes above the row it excepts.
"""

from __future__ import annotations

import enum
import functools
import re
from dataclasses import dataclass

from .findings import Severity

# No real name is longer, and the cap bounds the time that a pattern can take.
_MAX_SUBJECT_CHARS = 600


class Kind(enum.Flag):
    """What a subject is, and the form in which patterns see it."""

    PACKAGE = enum.auto()  # pip or conda, normalised: cupy-cuda12x
    CONDA = enum.auto()  # conda only: cudatoolkit
    SYSTEM = enum.auto()  # apt, dnf and the like: libcudnn8
    EXTRA = enum.auto()  # jax[cuda12]
    BUILD = enum.auto()  # a local version or a conda build string: cu121
    SOURCE = enum.auto()  # the URL or path of an index or of a source tree
    MODULE = enum.auto()  # pycuda.driver, and each of its parents
    NAME = enum.auto()  # a Python name in use, with aliases resolved: pynvml.nvmlInit
    ARGUMENT = enum.auto()  # a call's keyword: xgboost.XGBClassifier(device=cuda)
    LIBRARY = enum.auto()  # libcudart.so.12
    PROGRAM = enum.auto()  # nvidia-smi
    MAGIC = enum.auto()  # %%cuda
    SETTING = enum.auto()  # a build flag or an environment variable: GGML_CUDA=on
    CONTAINER_OPTION = enum.auto()  # --runtime=nvidia
    IMAGE = enum.auto()  # registry/repository:tag
    IMAGE_WORD = enum.auto()  # a word of an unknown image's name: cuda12.1
    LABEL = enum.auto()  # key=value
    HINT = enum.auto()  # a word of a workload hint: cuda


@dataclass(frozen=True)
class Rule:
    """One row: what to look for, why it fails on AMD, and what to use instead."""

    # None allows the subject.
    severity: Severity | None
    kinds: Kind
    patterns: str
    # Finishes a sentence that starts with the subject.
    reason: str = ""
    fix: str = ""
    # Says nothing in a ROCm image, or when the package comes from a ROCm index.
    is_fine_on_rocm: bool = False
    # Applies only to a pin that rules out this version and every later one.
    before_version: str | None = None


allow = functools.partial(Rule, None)
block = functools.partial(Rule, Severity.BLOCK)
warn = functools.partial(Rule, Severity.WARNING)

_ON = r"=(on|1|true|yes|y)"
_CUDA_TAG = r"cu(da)?[-_.]?\d{2,3}x?"
_NVIDIA_ONLY = "works only with NVIDIA GPUs"
_CUDA_BUILD = "is a CUDA build"
_TORCH_INDEX = "PyTorch's ROCm index (--index-url https://download.pytorch.org/whl/rocm7.2)"
_HIP_FLAG = "Build with -DGGML_HIP=ON"
_DEVICES = "Pass --device /dev/kfd --device /dev/dri --group-add video"
_DECLARE = (
    "declare ROCm compatibility (the label io.junglegrid.runtime=rocm, or --assume-rocm), "
    "or pick an NVIDIA route"
)
_LIBRARIES = "cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cufile|nccl|npp|nvjpeg|nvjitlink"
_ANYWHERE = r"(.*/)?"

K = Kind
# fmt: off
RULES: tuple[Rule, ...] = (
    # Frameworks
    block(K.EXTRA | K.PACKAGE, r"jax(lib)?\[cuda.*\] jax-cuda\d*-.*", "is JAX for CUDA",
          'Install "jax[rocm7-local]"'),
    block(K.EXTRA | K.PACKAGE, r"(tensorflow|tf-nightly)\[and-cuda\] tensorflow-gpu",
          "is TensorFlow for CUDA", "Install tensorflow-rocm"),
    block(K.EXTRA, r"unsloth\[(cu\d|colab-ampere).*\]", "is Unsloth for CUDA",
          'Install "unsloth[amd]" on a ROCm build of torch'),
    block(K.PACKAGE, r"pytorch-cuda pytorch-gpu", "is PyTorch for CUDA",
          f"Install torch with pip from {_TORCH_INDEX}"),
    block(K.PACKAGE, r"paddlepaddle-gpu mxnet-cu\d.*", _CUDA_BUILD,
          "There is no ROCm build; use the CPU package or an NVIDIA route"),
    warn(K.PACKAGE, r"torch torchvision torchaudio pytorch",
         "is a CUDA build by default, and an upgrade or a pin can replace a ROCm build",
         f"Keep the machine's own, or install from {_TORCH_INDEX}", is_fine_on_rocm=True),
    warn(K.PACKAGE, r"jax jaxlib", "runs on the CPU unless it is the ROCm build",
         'Install "jax[rocm7-local]"', is_fine_on_rocm=True),
    warn(K.PACKAGE, r"tensorflow", "runs on the CPU unless it is the ROCm build",
         "Install tensorflow-rocm", is_fine_on_rocm=True),

    # Arrays and data
    block(K.PACKAGE, r"cupy-cuda.*", "is CuPy for CUDA", "Install cupy-rocm-7-0"),
    warn(K.PACKAGE | K.MODULE, r"cupyx?", "needs CuPy's experimental ROCm build",
         "Install cupy-rocm-7-0"),
    block(K.PACKAGE | K.MODULE,
          r"(dask[-_]|lib|pylib)?cu(df|ml|graph|spatial|xfilter|cim|vs|opt)(-polars)?(-cu\d+)? "
          r"(nx[-_]cugraph|dask[-_]cuda|rmm|pylibraft|raft[-_]dask)(-cu\d+)?",
          f"is part of RAPIDS, which {_NVIDIA_ONLY}",
          "Use hipDF or hipGRAPH, or pandas and scikit-learn on the CPU"),
    block(K.MAGIC | K.PACKAGE | K.MODULE,
          r"%%(cudf\.pandas|cuml\.accel)\..* (lib)?(kvikio|rapidsmpf)(-cu\d+)? cudf_polars",
          f"is part of RAPIDS, which {_NVIDIA_ONLY}", "Leave it out, or use hipDF"),
    block(K.PACKAGE | K.MODULE, r"nvmath(-python)? cuquantum cutensor cudnn",
          "calls NVIDIA's CUDA libraries", "Use the same operation in PyTorch, JAX or CuPy"),
    warn(K.PACKAGE | K.MODULE, r"(nvidia-)?(cupynumeric|cunumeric|legate) cudaq cuda-quantum",
         "runs on the CPU unless it has an NVIDIA GPU", "Use PyTorch, JAX or CuPy"),
    warn(K.PACKAGE | K.NAME, r"warp-lang warp\.(init|kernel|launch)",
         "runs on the CPU unless it has an NVIDIA GPU", "Write the kernel in Triton"),
    block(K.PACKAGE | K.MODULE,
          r"cvcuda pynvvideocodec nvidia[-.](nvimgcodec|nvcomp)",
          _NVIDIA_ONLY, "Use rocDecode, rocJPEG or rocAL, or do this on the CPU"),
    block(K.CONDA, r"rapids", _NVIDIA_ONLY, "Use hipDF or hipGRAPH"),
    block(K.PACKAGE, r"faiss-gpu(-.*)?", "is Faiss for CUDA",
          "Install faiss-cpu, or build Faiss with FAISS_ENABLE_ROCM"),
    warn(K.NAME, r"faiss\.(StandardGpuResources|index_cpu_to_(all_)?gpus?)",
         "needs a ROCm build of Faiss", "Build Faiss with FAISS_ENABLE_ROCM, or use a CPU index"),
    block(K.PACKAGE | K.MODULE, r"nvidia-dali(-.*)? nvidia\.dali", _NVIDIA_ONLY, "Use rocAL"),
    warn(K.ARGUMENT, r"xgboost\..*\((device=(cuda|gpu).*|tree_method=gpu_hist)\)",
         "needs CUDA in XGBoost's default build", 'Install its ROCm build, or pass device="cpu"'),

    # Inference
    block(K.PACKAGE | K.MODULE | K.SYSTEM,
          r"(nvidia-|torch[-_]|python3-)?tensorrt([-_].*)? torch2trt (python3-)?libnvinfer.*",
          f"is TensorRT, which {_NVIDIA_ONLY}", "Use MIGraphX, or vLLM for language models"),
    block(K.PACKAGE | K.EXTRA, r"onnxruntime-(gpu|genai-cuda) optimum\[onnxruntime-gpu\]",
          "is ONNX Runtime for CUDA", "Install onnxruntime-migraphx"),
    warn(K.ARGUMENT, r"onnxruntime\..*\(providers=(CUDA|Tensorrt)ExecutionProvider\)",
         "falls back to the CPU on an AMD machine", "Use MIGraphXExecutionProvider"),
    warn(K.PACKAGE | K.MODULE, r"vllm", "is a CUDA build by default",
         "Use the image vllm/vllm-openai-rocm, or on Python 3.12 run `uv pip install vllm "
         "--extra-index-url https://wheels.vllm.ai/rocm/`", is_fine_on_rocm=True),
    warn(K.PACKAGE | K.MODULE, r"sglang", "is a CUDA build by default",
         "Use SGLang's ROCm image", is_fine_on_rocm=True),
    warn(K.PACKAGE, r"llama-cpp-python", "runs on the CPU unless it is built for ROCm",
         'Set CMAKE_ARGS="-DGGML_HIP=ON" when installing it', is_fine_on_rocm=True),

    # Kernels and training
    block(K.PACKAGE, r"bitsandbytes", "is pinned to a release that has only CUDA kernels",
          "Install bitsandbytes>=0.50", before_version="0.49"),
    warn(K.PACKAGE | K.MODULE, r"bitsandbytes", "has ROCm kernels only from release 0.49",
         "Use its newest release, above all for 4-bit weights"),
    block(K.PACKAGE | K.MODULE | K.SOURCE,
          r"flash[-_]attn[-_](3|4|interface|hopper) flashattn[-_]hopper "
          r".*flash-attention.*[/=]hopper/?",
          "is FlashAttention for NVIDIA's Hopper and later GPUs",
          "Build flash-attn 2 from source, or use scaled_dot_product_attention"),
    warn(K.PACKAGE | K.MODULE, r"flash[-_]attn", "has to be built from source on ROCm, slowly",
         "Set FLASH_ATTENTION_TRITON_AMD_ENABLE=TRUE, or use scaled_dot_product_attention"),
    warn(K.PACKAGE | K.MODULE, r"xformers", "is a CUDA build by default, which can replace torch",
         f"Install the experimental build from {_TORCH_INDEX}"),
    warn(K.PACKAGE | K.MODULE, r"unsloth", "needs its AMD extra and a ROCm build of torch",
         'Install "unsloth[amd]"', is_fine_on_rocm=True),
    warn(K.PACKAGE | K.MODULE | K.NAME,
         r"deepspeed torch\.utils\.cpp_extension\.(CUDAExtension|load_inline|load)",
         "has its CUDA sources converted to HIP, which fails on inline PTX and CUTLASS",
         "Keep inline PTX and CUTLASS out of the kernels that it builds"),
    warn(K.PACKAGE | K.MODULE,
         r"apex transformer[-_]engine flashinfer(-python)? auto[-_]gptq autoawq awq "
         r"mamba[-_]ssm causal[-_]conv1d ctranslate2",
         "targets CUDA in its default build", "Install its ROCm fork or build"),
    warn(K.NAME, r"torch\.float8_e4m3fn", "is not the FP8 format that MI300 (gfx942) computes in",
         "Use torch.float8_e4m3fnuz on gfx942"),
    warn(K.NAME, r"torch\.float4_.*", "is FP4, which MI300 (gfx942) lacks",
         "Use torch.float8_e4m3fnuz on gfx942"),

    # The CUDA runtime
    block(K.PACKAGE, r"numba-cuda", _NVIDIA_ONLY, "Use Numba HIP"),
    warn(K.MODULE | K.NAME, r"numba\.cuda numba\.cuda\.jit", f"{_NVIDIA_ONLY} in stock Numba",
         "Install Numba HIP, and call numba.hip.pose_as_cuda() first"),
    block(K.PACKAGE | K.MODULE,
          r"pycuda scikit-cuda skcuda cuda-(python|bindings|core) "
          r"cuda\.(bindings|core|cuda|cudart|nvrtc)",
          "calls the CUDA driver, which an AMD machine lacks", "Use hip-python"),
    block(K.PACKAGE | K.MODULE,
          r"cuda[-.](cccl|compute|coop|cooperative|parallel|stf|tile) cutlass\.cute",
          "compiles kernels for NVIDIA GPUs", "Write the kernel in Triton, or use rocPRIM"),
    block(K.MODULE | K.PACKAGE, r"nvshmem(4py)? nccl4py", _NVIDIA_ONLY,
          "Use torch.distributed, or rocSHMEM"),
    block(K.PACKAGE | K.MODULE,
          rf"nvidia-({_LIBRARIES}|cuda|nvtx|nvshmem|cutlass)(-.*)? nvidia-.*-cu\d+ "
          rf"nvidia\.({_LIBRARIES}|cuda_.*) cuda-toolkit cudatoolkit(-dev)? cuquantum(-.*)?",
          "is part of NVIDIA's CUDA libraries", "Leave it out; ROCm has its own libraries"),
    block(K.CONDA | K.SYSTEM,
          rf"cuda(-.*)? (lib)?({_LIBRARIES})\d*(-.*)? libcuda(rt)?[\d.]*(-.*)? nsight-.*",
          "is part of the CUDA toolkit", "Leave it out, or install ROCm's packages"),
    block(K.SYSTEM,
          r"(lib)?nvidia-(driver|cuda|cudnn|utils|dkms|headless|open|kernel|compute|container|"
          r"docker|fabricmanager|smi|\d).* datacenter-gpu-manager.*",
          "is NVIDIA's driver or toolkit", "Leave it out, or install ROCm's packages"),
    block(K.LIBRARY,
          rf"lib(cuda|cudart|nvrtc|nvinfer|{_LIBRARIES})(Lt)?\.so[.\d]* nvcuda\.dll",
          "is a CUDA library, which an AMD machine lacks", "Load libamdhip64.so"),
    block(K.NAME | K.LIBRARY,
          r"(pynvml|nvidia_smi|py3nvml)(\.py3nvml|\.nvml)?\.nvmlInit(WithFlags|_v2)? "
          r"pynvml(_utils)?\.(smi\.)?nvidia_smi\.getInstance libnvidia-ml\.so[.\d]*",
          "needs NVIDIA's driver", "Use the amdsmi package"),
    warn(K.NAME, r"GPUtil\.(getGPUs|getAvailable|showUtilization)", "sees only NVIDIA GPUs",
         "Use the amdsmi package"),

    # Builds and indexes that are named for CUDA
    block(K.PACKAGE | K.EXTRA, rf".+-{_CUDA_TAG} .+\[{_CUDA_TAG}([-_].*)?\]", _CUDA_BUILD,
          "Install its ROCm or CPU build"),
    block(K.BUILD, rf"(.*[^a-z])?({_CUDA_TAG}.*|cuda([^a-z].*)?) pt\d+cu\d+", "marks a CUDA build",
          f"Drop the suffix, and install a ROCm build; for torch, from {_TORCH_INDEX}"),
    warn(K.BUILD, r"cpu([-_.].*)?", "is a CPU build, which leaves the GPU idle",
         f"Drop the suffix, and install a ROCm build; for torch, from {_TORCH_INDEX}"),
    block(K.SOURCE,
          rf"(.*[/+-])?{_CUDA_TAG}([/_.?].*)? .*jax_cuda_releases.* "
          r".*//pypi\.(ngc\.)?nvidia\.com.* .*onnxruntime-cuda-.*",
          "serves CUDA builds", f"Use a ROCm source, such as {_TORCH_INDEX}"),
    block(K.SETTING, rf"((GGML|LLAMA|WHISPER|SD)_(CUDA|CUBLAS)){_ON}", "builds for CUDA",
          _HIP_FLAG),
    block(K.SETTING, r"UV_TORCH_BACKEND=cu\d+", "selects CUDA builds",
          f"Use {_TORCH_INDEX}"),
    block(K.SETTING, r"NVIDIA_REQUIRE_CUDA=.+", "demands an NVIDIA driver",
          f"Start from a ROCm image, {_DECLARE}"),
    warn(K.SETTING, rf"(USE|WITH|ENABLE)_CUDA{_ON}", "asks a build for CUDA",
         "Use the project's ROCm or HIP option"),

    # Programs
    block(K.PROGRAM, r"nvidia-smi dcgmi nv-hostengine nvitop nvidia-(debugdump|settings|modprobe) "
          r"nvidia-(persistenced|cuda-mps-control|bug-report\.sh)",
          "is an NVIDIA tool, which an AMD machine lacks", "Use amd-smi or rocm-smi"),
    block(K.PROGRAM | K.MAGIC | K.MODULE | K.PACKAGE,
          r"nvcc ptxas nvlink nvdisasm cuobjdump %%(cuda|cu|cuda_group_run) nvcc4jupyter "
          r"nvcc_plugin",
          "needs NVIDIA's CUDA compiler", "Convert the source with hipify-perl, and use hipcc"),
    block(K.PROGRAM | K.SYSTEM,
          r"nvc nvc\+\+ nvfortran pgcc pgc\+\+ pgfortran nvaccelinfo nvhpc(-.*)?",
          "is part of NVIDIA's HPC compilers",
          "Use amdclang++ or amdflang, with --hipstdpar or OpenMP offloading"),
    block(K.PROGRAM | K.MAGIC | K.PACKAGE | K.MODULE,
          r"(%%)?(nsys|ncu) nvprof nvvp (nsys|ncu)-ui nv-nsight-cu-cli (nsight|cupti)(-python)?",
          "is an NVIDIA profiler", "Use rocprofv3"),
    block(K.PROGRAM, r"cuda-gdb compute-sanitizer cuda-memcheck", "is an NVIDIA debugger",
          "Use rocgdb"),
    block(K.PROGRAM, r"trtexec trtllm-.*", f"is TensorRT, which {_NVIDIA_ONLY}",
          "Use migraphx-driver, or vLLM for language models"),
    block(K.PROGRAM, r"cuda_[\d._]+linux\.run nvidia-linux-.*\.run",
          "installs NVIDIA's driver or toolkit", "Leave it out, or install ROCm's packages"),
    warn(K.PROGRAM, r"gpustat", "sees only NVIDIA GPUs", "Use amd-smi"),
    block(K.PROGRAM | K.CONTAINER_OPTION,
          r"nvidia-(docker|ctk|container-cli) --runtime=nvidia --device=(/dev/)?nvidia.*",
          "needs NVIDIA's container runtime", _DEVICES),
    warn(K.CONTAINER_OPTION, r"--gpus=.*", "usually asks for NVIDIA's container runtime", _DEVICES),

    # Images
    block(K.IMAGE, rf"nvcr\.io/.* {_ANYWHERE}(nvidia|rapidsai)/.*", "is an NVIDIA image",
          f"Use rocm/pytorch or rocm/dev-ubuntu-24.04, {_DECLARE}"),
    allow(K.IMAGE, r".*:(.*[-_.])?(rocm.*|cpu([-_.].*)?)"),
    block(K.IMAGE, rf"{_ANYWHERE}pytorch/pytorch(-nightly)?:.* "
          rf"{_ANYWHERE}huggingface/transformers-(pytorch|all-latest)-gpu:.*",
          "is a CUDA image", f"Use rocm/pytorch, {_DECLARE}"),
    block(K.IMAGE, rf"{_ANYWHERE}tensorflow/(tensorflow|serving):.*-gpu(-.*)?", "is a CUDA image",
          f"Use rocm/tensorflow, {_DECLARE}"),
    block(K.IMAGE, rf"{_ANYWHERE}vllm/vllm-openai:.*", "is a CUDA image",
          f"Use vllm/vllm-openai-rocm, {_DECLARE}"),
    block(K.IMAGE, rf"{_ANYWHERE}unsloth/unsloth:.*", "is a CUDA image",
          f"Use unsloth/unsloth-rocm, {_DECLARE}"),
    block(K.IMAGE, rf"{_ANYWHERE}(lmsysorg/sglang|huggingface/text-generation-inference):.*",
          "is a CUDA image", f"Use one of its ROCm tags, {_DECLARE}"),
    block(K.IMAGE_WORD, r"cuda[\d.]*x? cu\d{2,3} cudnn[\d.]* tensorrt[\d.]*",
          "is named as a CUDA image", f"Use a ROCm image such as rocm/pytorch, {_DECLARE}"),
    warn(K.IMAGE_WORD, r"gpu nvidia", "may be built for CUDA",
         f"Check that it has ROCm; then {_DECLARE}"),
    block(K.LABEL,
          r"com\.nvidia\.[^=]*=.* maintainer=NVIDIA\sCORPORATION.* "
          r"io\.junglegrid\.runtime=(cuda|nvidia).*",
          "shows that the image is built for CUDA", f"Start from a ROCm image, {_DECLARE}"),

    # Hints
    block(K.HINT, r"cuda[\d.]* cu\d{2,3} cudnn\d* nvidia tensorrt trtllm rapids",
          "asks for NVIDIA's software or hardware",
          "Use pytorch-rocm, vllm-rocm, llama.cpp-rocm, onnx-rocm or jax-rocm, "
          "or pick an NVIDIA route"),
)
# fmt: on


def matching_rules(kinds: Kind, subject: str) -> tuple[Rule, ...]:
    return _matching_rules(kinds, subject) if len(subject) <= _MAX_SUBJECT_CHARS else ()


def find_rule(kinds: Kind, subject: str) -> Rule | None:
    """Return the rule that warns of the subject or blocks it, whatever its version."""
    for rule in matching_rules(kinds, subject):
        if not rule.before_version:
            return rule if rule.severity else None
    return None


def is_blocked(kinds: Kind, subject: str) -> bool:
    rule = find_rule(kinds, subject)
    return rule is not None and rule.severity is Severity.BLOCK


@functools.lru_cache(maxsize=4096)
def _matching_rules(kinds: Kind, subject: str) -> tuple[Rule, ...]:
    return tuple(rule for pattern, rule in _compiled(kinds) if pattern.fullmatch(subject))


@functools.cache
def _compiled(kinds: Kind) -> list[tuple[re.Pattern[str], Rule]]:
    return [
        (re.compile("|".join(rule.patterns.split()), re.IGNORECASE | re.DOTALL), rule)
        for rule in RULES
        if rule.kinds & kinds
    ]
