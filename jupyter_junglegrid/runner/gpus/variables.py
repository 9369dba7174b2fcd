"""The environment variables that say which of a computer's GPUs to use, and how."""

from __future__ import annotations

from collections.abc import Mapping

_PREFIXES = ("ROCM_", "ROCR_", "HIP_", "HSA_", "MIOPEN_", "CUDA_VISIBLE_DEVICES")


def is_gpu_variable(name: str) -> bool:
    return name.startswith(_PREFIXES)


def pick_gpu_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in environment if name.startswith(_PREFIXES)}
