"""The environment variables that say which of a computer's GPUs to use, and how."""

from __future__ import annotations

from collections.abc import Mapping

_PREFIXES = ("ROCM_", "ROCR_", "HIP_", "HSA_", "MIOPEN_", "CUDA_VISIBLE_DEVICES")
# The first that is set decides; each counts within what ROCR_VISIBLE_DEVICES leaves.
SELECTORS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def is_gpu_variable(name: str) -> bool:
    return name.startswith(_PREFIXES)


def pick_gpu_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in environment if name.startswith(_PREFIXES)}


def allowed_gpus(gpu_count: int, environment: Mapping[str, str]) -> dict[int, str]:
    """Map each usable GPU's number, as HIP counts, to a name that all runners agree on."""
    listed = environment.get("ROCR_VISIBLE_DEVICES")
    names = range(gpu_count) if listed is None else filter(None, listed.split(","))
    visible = {n: "".join(filter(str.isalnum, str(name))) for n, name in enumerate(names)}
    selected = next((environment[name] for name in SELECTORS if name in environment), None)
    if selected is None:
        return visible
    return {n: name for n, name in visible.items() if str(n) in map(str.strip, selected.split(","))}
