"""What a job runs in: the machine or a container, and which frameworks it needs installed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import ConflictError, InvalidRequestError
from ...model.job import Setup
from ...model.limits import FRAMEWORKS
from ...model.request import JobRequest
from ...model.session import Session
from ...runner.protocol import messages
from ...settings import Settings
from .recipes import DEFAULT_IMAGES, IMAGE_ONLY, describe_quirks, recipes_for

_FRAMEWORK_OF_MODULE = {
    # ROCm's Triton comes with its torch.
    **dict.fromkeys(("torch", "torchvision", "torchaudio", "triton"), "pytorch-rocm"),
    "jax": "jax-rocm",
}
_TWO_NAMES = re.compile(r"\w[\w.\[\],<>=!~*+-]*(?<![,=<>]) +[A-Za-z]")
_TORCH_PROGRAM = re.compile(r"(?<![\w./-])torchrun\s|\s-m +torch\.")
_IMPORT = re.compile(
    r"""(?:^|[;:"']|-c )[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))""",
    re.MULTILINE,
)


class SetupChoice(NamedTuple):
    """The setup that was chosen, and what to tell the user about it."""

    setup: Setup
    notices: tuple[str, ...] = ()


def choose_setup(
    request: JobRequest,
    settings: Settings,
    session: Session | None,
    *,
    is_rented: bool,
    is_rocm_image: bool,
) -> SetupChoice:
    framework = (request.framework or "").lower()
    image, notices = _choose_image(
        request, framework, is_rented=is_rented, is_rocm_image=is_rocm_image
    )
    if session and session.is_open:
        if (image or request.execution_mode) and image != session.image:
            place = f"in {session.image}" if session.image else "on the machine itself"
            raise ConflictError(
                f"This session runs {place}, "
                "and keeps to that. Use another --session, or `junglegrid reset` first."
            )
        image = session.image
    if several := next(filter(_TWO_NAMES.match, request.requirements or ()), None):
        raise InvalidRequestError(
            f"{several[:80]!r} is not one requirement. Give each package a --pip of its own."
        )
    if request.requirements and not (request.code is not None or request.script or request.argv):
        raise InvalidRequestError(
            "`requirements` need `code`, a `command` or a `script`: "
            "an image's own entry point would not find them."
        )
    if not (image or request.code is not None or request.script or request.argv):
        raise InvalidRequestError(
            "Give one of `code`, `command` and `script`, or an image to run as a container."
        )
    frameworks = set()
    if is_rented and not image:
        frameworks = {framework, *imported_frameworks(request)} & set(FRAMEWORKS)
    elif image == IMAGE_ONLY["onnx-rocm"]:
        frameworks = {"onnx-rocm"}  # It is there already, and is only checked.
    setup = Setup(
        image=image,
        frameworks=sorted(frameworks),
        pip_index_url=settings.pip_index_url or None,
        torch_index_url=settings.torch_index_url,
    )
    return SetupChoice(setup, notices)


def describe_setup(
    setup: Setup,
    request: JobRequest,
    rocm_version: str | None,
    *,
    is_rented: bool,
    pins: Sequence[str] = (),
    device: str | None = None,
) -> messages.Setup:
    """Return the setup as the runner takes it, now that the machine's ROCm version is known."""
    recipes = recipes_for(setup.pip_index_url, setup.torch_index_url, rocm_version)
    installs = [recipes[framework] for framework in setup.frameworks]
    if request.requirements:
        installs.append(
            {
                "name": "the requirements",
                "requirements": request.requirements,
                "index_url": setup.pip_index_url,
            }
        )
    return {
        "image": setup.image,
        "installs": installs,
        "index_url": setup.pip_index_url,
        "is_rented": is_rented,
        "is_pod": bool(setup.machine_image),
        "has_rocm": is_rented or bool(rocm_version),
        # torch brings ROCm with it. JAX needs the machine's, which only our own images surely have.
        "on_demand": {
            "torch": recipes["pytorch-rocm"],
            **({"jax": recipes["jax-rocm"]} if is_rented and not setup.image else {}),
        },
        "pins": list(pins),
        **describe_quirks(setup.image or setup.machine_image, device),
    }


def _choose_image(
    request: JobRequest, framework: str, *, is_rented: bool, is_rocm_image: bool
) -> tuple[str | None, tuple[str, ...]]:
    mode = request.execution_mode
    if request.image and (mode == "container" or (mode is None and is_rocm_image)):
        return request.image, ()
    if mode == "container" or (is_rented and framework in IMAGE_ONLY):
        image = DEFAULT_IMAGES.get(framework, DEFAULT_IMAGES["pytorch-rocm"])
        why = f"{framework} needs an image" if framework in IMAGE_ONLY else "No image was named"
        return image, (f"{why}, so the job runs in {image}.",)
    if request.image:
        return None, (
            f"The image {request.image} is not used: the job runs on the machine itself. "
            "To use it, set execution_mode to container.",
        )
    return None, ()


def imported_frameworks(request: JobRequest) -> set[str]:
    text = request.code or (request.script.text if request.script else " ".join(request.argv))
    # A comment's imports do not count, and a text with none of the words has none that matter.
    may_matter = any(module in text for module in _FRAMEWORK_OF_MODULE)
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", text) if may_matter else ""
    clauses = [
        clause
        for found in _IMPORT.finditer(uncommented)
        for clause in (found[1] or found[2]).split(",")
    ]
    modules = {
        re.split(r"\W", clause.strip())[0] for clause in (*clauses, *(request.imports or ()))
    }
    if _TORCH_PROGRAM.search(uncommented):
        modules.add("torch")
    return {_FRAMEWORK_OF_MODULE[module] for module in modules & set(_FRAMEWORK_OF_MODULE)}
