"""How each framework is had for ROCm: from an image, or from pip and then proved on the GPU."""

from __future__ import annotations

import functools
import re

from ...model.gpu_models import instinct_in
from ...runner.protocol import messages

# Where pip will not do. The wheels of the first two are CUDA builds, and that of the third needs
# MIGraphX, which is no part of ROCm's own SDK.
IMAGE_ONLY = {
    "vllm-rocm": "vllm/vllm-openai-rocm:latest",
    "llama.cpp-rocm": "ghcr.io/ggml-org/llama.cpp:full-rocm",
    "onnx-rocm": "rocm/onnxruntime:rocm7.2.4_ub24.04_ort1.23_torch2.10.0",
}
DEFAULT_IMAGES = {
    "pytorch-rocm": "rocm/pytorch:latest",
    "jax-rocm": "rocm/jax:latest",
    **IMAGE_ONLY,
}
_LLAMA_IMAGE = re.compile(r"/(ggml-org|ggerganov)/llama\.cpp[:@]")
# The ROCm releases that PyTorch builds for. Its wheels carry ROCm's libraries with them.
_TORCH_BUILDS = ((6, 4), (7, 0), (7, 1), (7, 2))
# By ROCm's major version. The last brings ROCm with it, and so serves any later one too.
_JAX_BUILDS = {6: "jax[rocm]==0.5.0", 7: "jax[rocm7-local]", 10: "jax[rocm10]"}
# JAX and ONNX Runtime both go on with the CPU when they cannot load what the GPU needs.
_JAX_CHECK = (
    "import os; os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] = 'false'; import jax; "
    "assert any(device.platform == 'gpu' for device in jax.devices()), 'JAX finds no GPU'"
)
_ONE_RELU = "CAc6MwoMCgF4EgF5IgRSZWx1EgFnWg8KAXgSCgoICAESBAoCCAFiDwoBeRIKCggIARIECgIIAUIECgAQDQ=="
_ONNX_CHECK = (
    "import base64, onnxruntime; gpu = 'MIGraphXExecutionProvider'; "
    f"session = onnxruntime.InferenceSession(base64.b64decode('{_ONE_RELU}'), providers=[gpu]); "
    "assert gpu in session.get_providers(), 'ONNX Runtime cannot load MIGraphX'"
)


@functools.lru_cache(maxsize=16)
def recipes_for(
    pip_index_url: str | None, torch_index_url: str | None, rocm_version: str | None
) -> dict[str, messages.Install]:
    version = (
        tuple(map(int, re.findall(r"[0-9]{1,3}", rocm_version or "")[:2])) or _TORCH_BUILDS[-1]
    )
    major, minor = max(
        (build for build in _TORCH_BUILDS if build <= version), default=_TORCH_BUILDS[0]
    )
    jax_major = max((each for each in _JAX_BUILDS if each <= version[0]), default=min(_JAX_BUILDS))
    recipes: dict[str, messages.Install] = {
        "pytorch-rocm": {
            "name": f"PyTorch for ROCm {major}.{minor}",
            "requirements": ["torch", "torchvision", "torchaudio"],
            "index_url": (torch_index_url or "").replace("{rocm}", f"{major}.{minor}"),
            "check": "import torch; assert torch.version.hip",
        },
        "jax-rocm": {
            "name": f"JAX for ROCm {jax_major}",
            "requirements": [_JAX_BUILDS[jax_major]],
            "index_url": pip_index_url,
            "check": _JAX_CHECK,
        },
        "onnx-rocm": {
            "name": "ONNX Runtime for ROCm",
            "requirements": ["onnxruntime-migraphx"],
            "index_url": pip_index_url,
            "check": _ONNX_CHECK,
        },
    }
    return {name: {**recipe, "is_framework": True} for name, recipe in recipes.items()}


def describe_quirks(image: str | None, device: str | None) -> messages.Setup:
    """Return what the runner must know of an image that is not laid out as others are."""
    if not _LLAMA_IMAGE.search(image or ""):
        return {}
    quirks: messages.Setup = {"program_folders": ["/app"]}
    if (model := instinct_in(device or "")) and model.startswith("MI35"):
        quirks["warnings"] = [
            f"{image} may have no kernels for the {model} (gfx950). "
            "If it fails or finds no GPU, use an MI300X or MI325X, or an image built for gfx950."
        ]
    return quirks
