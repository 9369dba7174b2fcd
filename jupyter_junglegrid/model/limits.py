"""Choices and limits that clients check too, and so must be quick to import."""

FRAMEWORKS = ("pytorch-rocm", "vllm-rocm", "llama.cpp-rocm", "onnx-rocm", "jax-rocm")
MAX_TRIALS = 1000
# A larger variable goes only if -i names it.
MAX_AUTOMATIC_BYTES = 512 << 20
