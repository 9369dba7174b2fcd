"""What a probe finds on an AMD machine, which decides whether a guard really guards.

Each function answers True or False where every such machine agrees, and None elsewhere.
"""

from __future__ import annotations

import re

from .rules import Kind, is_blocked

# Stands for the part of a text that is known only at run time.
HOLE = "…"

# Python names whose values are the same on every AMD machine. A call is written with "()".
VENDOR_FACTS: dict[str, object] = {
    "torch.version.cuda": None,
    "torch.version.hip": HOLE + "." + HOLE,
    "torch.utils.cpp_extension.CUDA_HOME": None,
    "torch.utils.cpp_extension.IS_HIP_EXTENSION": True,
    "torch.cuda.get_device_name()": "AMD " + HOLE,
    "tensorflow.test.is_built_with_cuda()": False,
    "tensorflow.test.is_built_with_rocm()": True,
}
OTHER_FACTS: dict[str, object] = {
    "__name__": "__main__",
    "os.name": "posix",
    "platform.system()": "Linux",
    "sys.executable": "python",
    "sys.platform": "linux",
    "torch.backends.cuda.is_built()": True,
    "torch.backends.cudnn.is_available()": True,
    "torch.cuda.is_available()": True,
    "typing.TYPE_CHECKING": False,
}

_ROCM_PROGRAMS = frozenset({"amd-smi", "rocm-smi", "rocminfo", "hipcc", "hipconfig"})
_NVIDIA_PATH = re.compile(r"/(dev/nvidia|proc/driver/nvidia|(usr/local|opt)/cuda)")
_ROCM_PATH = re.compile(r"/(dev/kfd|opt/rocm)/?")
_NVIDIA_GPU = re.compile(r"nvidia|geforce|tesla|quadro|rtx|[ahv]100|h200", re.IGNORECASE)
# "cuda" alone is missing on purpose: `use_cuda` is true on ROCm.
_VENDOR_WORD = re.compile(
    r"nvidia|nvml|rocm|rapids|vendor|colab|kaggle|cuda_(home|path)|cudaexecution|"
    r"(?<![a-z])(amd|hip|trt|nv)(?![a-z\d])",
    re.IGNORECASE,
)


def has_program(name: str) -> bool | None:
    name = name.rpartition("/")[2]
    if is_blocked(Kind.PROGRAM, name):
        return False
    return True if name in _ROCM_PROGRAMS else None


def has_path(path: str) -> bool | None:
    if not path or _NVIDIA_PATH.match(path) or is_blocked(Kind.LIBRARY, path.rpartition("/")[2]):
        return False
    if _ROCM_PATH.fullmatch(path):
        return True
    return has_program(path) if path.startswith("/") else None


def has_module(name: str) -> bool | None:
    return False if any(is_blocked(Kind.MODULE, module) for module in lineage(name)) else None


def lineage(module: str) -> list[str]:
    """Return the packages that an import of the module loads, outermost first."""
    names = module.split(".", 4)
    return [".".join(names[:length]) for length in range(1, len(names) + 1)]


def names_nvidia_gpu(text: str) -> bool:
    return bool(_NVIDIA_GPU.search(text))


def asks_about_vendor(condition: str) -> bool:
    """Tell whether a condition that cannot be evaluated reads as a choice between vendors."""
    return bool(_VENDOR_WORD.search(condition)) or any(
        word != "cuda" and is_blocked(Kind.MODULE | Kind.PROGRAM, word)
        for word in re.findall(r"[a-z]+", condition.lower())
    )
