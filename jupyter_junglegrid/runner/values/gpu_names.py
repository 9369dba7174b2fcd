"""Lets an object that keeps its GPU's name work in the notebook, where its tensors are on the CPU.

The name becomes a "cpu" that is known by its identity, and that becomes the name again on its way
back.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from .forms import is_from
from .packing import Packed

GPU_NAME = re.compile(r"(cuda|mps|xpu)(:\d{1,4})?")
# By the type and the text of what each stands for.
_stand_ins: dict[tuple[type, str], object] = {}


def replace_gpu_names(owner: object) -> None:
    """Only in a field that is named like a device, since any other may be a result to print."""
    for field, value in list(vars(owner).items()):
        is_device = type(value) is str or is_from(value, "torch", "device")
        if is_device and "dev" in str(field).lower() and GPU_NAME.fullmatch(str(value)):
            cpu = type(value)("CPU".lower())  # A literal would be the same object as every other.
            vars(owner)[field] = _stand_ins.setdefault((type(value), str(value)), cpu)


def is_stand_in(value: object) -> bool:
    return any(value is each for each in _stand_ins.values())


def label_stand_ins(packed: Packed) -> dict[int, str]:
    """By their places in a pickle, return what those in it stand for, as Python."""
    memo = packed.memo if _stand_ins and packed.mentions(["cpu"]) else {}
    pairs = _stand_ins.items()
    return {memo[id(cpu)][0]: repr(name) for (_, name), cpu in pairs if id(cpu) in memo}


def restore_gpu_name(stand_in: Any, label: str) -> object:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    name = label.strip("'")
    if cuda and not cuda.is_available():
        return stand_in
    is_missing = cuda and int(name.partition(":")[2] or 0) >= cuda.device_count()
    return type(stand_in)("cuda" if is_missing else name)
