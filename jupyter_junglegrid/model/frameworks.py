"""The frameworks that a job can name."""

FRAMEWORKS = ("pytorch-rocm", "vllm-rocm", "llama.cpp-rocm", "onnx-rocm", "jax-rocm")
