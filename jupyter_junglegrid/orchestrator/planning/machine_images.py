"""Chooses the image for a provider whose machines are containers themselves."""

from __future__ import annotations

from msgspec import structs

from ...errors import InvalidRequestError
from ...model.request import JobRequest
from ...model.session import Session
from ...settings import Settings
from .recipes import DEFAULT_IMAGES
from .setups import SetupChoice, choose_setup, imported_frameworks


def named_image(request: JobRequest) -> str | None:
    return request.image or DEFAULT_IMAGES.get((request.framework or "").lower())


def machine_image(request: JobRequest, default: str) -> str:
    """Return the image that the request names, else the default, else one that suits its code."""
    if image := named_image(request) or default:
        return image
    uses_jax = "jax-rocm" in imported_frameworks(request)
    return DEFAULT_IMAGES["jax-rocm" if uses_jax else "pytorch-rocm"]


def set_up_in_image(
    image: str, request: JobRequest, settings: Settings, session: Session | None
) -> SetupChoice:
    """Set a job up as on a borrowed machine: the image's own packages are used as they are."""
    if request.code is None and not (request.script or request.argv):
        raise InvalidRequestError(
            f"Give one of `code`, `command` and `script`. A pod does not run {image}'s own command."
        )
    plain = structs.replace(request, image=None, execution_mode=None, framework=None)
    setup, notices = choose_setup(plain, settings, session, is_rented=False, is_rocm_image=False)
    return SetupChoice(structs.replace(setup, machine_image=image), notices)
