"""Judges an image by its name, its labels and its variables, and by whoever vouches for it."""

from __future__ import annotations

import re

from ..model.limits import FRAMEWORKS
from .context import Context, quoted
from .findings import Severity
from .image_reference import ImageReference, parse_image
from .rules import Kind, Rule, find_rule, is_blocked
from .workload import Workload

_AMD_LABEL = re.compile(
    r"com\.amd\..*|([^=]*[./_-])?rocm[._-]version=.+|"
    r"([^=]*[./_-])?(vendor|maintainer|authors|accelerator|gpu)=(amd|advanced micro devices)\b.*",
    re.IGNORECASE,
)
_ROCM_WORD = re.compile(r"rocm[\d.]*", re.IGNORECASE)
_MAX_LABEL_CHARS = 300


def is_rocm_image(workload: Workload) -> bool:
    """Tell whether the workload's image is known or vouched to be built for ROCm."""
    if not workload.image:
        return False
    if _declares_rocm(workload):
        return True
    image = parse_image(workload.image)
    if _hard_evidence(workload, image):
        return False
    return workload.assume_rocm or _is_vouched_for(workload) or bool(image and _named_rocm(image))


def check_image(context: Context, workload: Workload) -> None:
    start = len(context.hits)
    image = parse_image(workload.image) if workload.image else None
    if workload.image and not image:
        context.warn(
            f"{quoted(workload.image)} is not an image's name, so it was not screened.",
            "Write it as [registry/]repository[:tag].",
        )
    evidence = _hard_evidence(workload, image)
    for rule, subject in evidence:
        context.report(rule, subject)
    if _declares_rocm(workload):
        context.soften(context.hits[start:], "Its label io.junglegrid.runtime=rocm vouches for it.")
    if image and not evidence and not _named_rocm(image):
        _check_words(context, workload, image)
    if workload.labels_problem and not evidence:
        context.warn(
            f"The image's labels were not checked: {workload.labels_problem.rstrip('.')}.",
            "Give its `labels` in the request, or check yourself that it is built for ROCm.",
        )


def check_hints(context: Context, workload: Workload) -> None:
    for hint in _hints(workload):
        words = _words(hint)
        rule = next(filter(None, (find_rule(Kind.HINT, word) for word in words)), None)
        if rule and "rocm" not in words:
            context.report(rule, hint)


def _check_words(context: Context, workload: Workload, image: ImageReference) -> None:
    """Judge an unknown image by the words in its name, which any voucher outweighs."""
    start = len(context.hits)
    words = _words(f"{image.repository}:{image.tag}")
    rules = [rule for word in words if (rule := find_rule(Kind.IMAGE_WORD, word))]
    blocks = [rule for rule in rules if rule.severity is Severity.BLOCK]
    is_vouched_for = _is_vouched_for(workload)
    if blocks or (rules and not is_vouched_for):
        context.report((blocks or rules)[0], workload.image or "")
    if is_vouched_for:
        context.soften(context.hits[start:], "A label or a ROCm hint vouches for it.")


def _hard_evidence(workload: Workload, image: ImageReference | None) -> list[tuple[Rule, str]]:
    """Return what shows for certain that the image is built for CUDA."""
    subjects = [(Kind.IMAGE, str(image), workload.image or "")] if image else []
    subjects += [(Kind.LABEL, label, label) for label in _labels(workload)]
    subjects += [
        (Kind.SETTING, variable[:_MAX_LABEL_CHARS], variable.partition("=")[0])
        for variable in workload.image_env
    ]
    return [
        (rule, shown)
        for kind, subject, shown in subjects
        if is_blocked(kind, subject) and (rule := find_rule(kind, subject))
    ]


def _declares_rocm(workload: Workload) -> bool:
    return "io.junglegrid.runtime=rocm" in map(str.lower, _labels(workload))


def _is_vouched_for(workload: Workload) -> bool:
    return (
        _declares_rocm(workload)
        or any(hint in FRAMEWORKS for hint in _hints(workload))
        or any(_AMD_LABEL.fullmatch(label) for label in _labels(workload))
        or any(name.startswith(("ROCM_PATH=", "ROCM_VERSION=")) for name in workload.image_env)
    )


def _named_rocm(image: ImageReference) -> bool:
    return any(_ROCM_WORD.fullmatch(word) for word in _words(f"{image.repository}:{image.tag}"))


def _labels(workload: Workload) -> list[str]:
    labels = (workload.labels or {}).items()
    return [f"{key.strip()}={value.strip()}"[:_MAX_LABEL_CHARS] for key, value in labels]


def _hints(workload: Workload) -> list[str]:
    return [hint.strip().lower() for hint in (workload.framework, *workload.hints) if hint]


def _words(name: str) -> list[str]:
    affirmed = re.sub(r"\b(no|non|without)[-_](cuda|gpu|nvidia)", "", name.lower())
    return re.findall(r"[a-z0-9]+(?:\.[0-9]+)*", affirmed)
