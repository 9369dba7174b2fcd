import pytest

from jupyter_junglegrid.model.request import JobRequest
from jupyter_junglegrid.orchestrator.planning.recipes import (
    IMAGE_ONLY,
    describe_quirks,
    recipes_for,
)
from jupyter_junglegrid.orchestrator.planning.setups import imported_frameworks


@pytest.mark.parametrize(
    ("rocm", "requirement"),
    [
        ("6.4.3", "jax[rocm]==0.5.0"),
        ("7.2.0", "jax[rocm7-local]"),
        ("7.14", "jax[rocm7-local]"),
        ("10.1.0", "jax[rocm10]"),
        ("11.0", "jax[rocm10]"),
        (None, "jax[rocm7-local]"),
    ],
)
def test_jax_is_asked_for_by_an_extra_that_it_has(rocm, requirement):
    assert recipes_for(None, None, rocm)["jax-rocm"]["requirements"] == [requirement]


@pytest.mark.parametrize(
    ("model", "warns"), [("MI300X", False), ("MI350X", True), ("MI355X", True)]
)
def test_llama_cpps_image_warns_of_a_gpu_that_it_may_not_be_built_for(model, warns):
    quirks = describe_quirks(IMAGE_ONLY["llama.cpp-rocm"], f"AMD Instinct {model} VF")
    assert ("warnings" in quirks) == warns
    assert not describe_quirks(IMAGE_ONLY["vllm-rocm"], f"AMD Instinct {model}")


@pytest.mark.parametrize(
    ("code", "needs_torch"),
    [
        ("!cd repo && torchrun --nproc_per_node=8 train.py", True),
        ("%%bash\npython -m torch.distributed.run train.py", True),
        ("import triton.language as tl", True),
        ("# !torchrun train.py", False),
        ("!cat logs/torchrun out.txt\nimport tritonclient", False),
    ],
)
def test_torch_is_supplied_for_its_launcher_and_for_triton(code, needs_torch):
    assert imported_frameworks(JobRequest(code=code)) == (
        {"pytorch-rocm"} if needs_torch else set()
    )
