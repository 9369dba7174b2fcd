"""Reads a SkyPilot task's ``resources``, which may offer several choices."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ...errors import InvalidRequestError
from .documents import Fields, as_fields, list_at, match_at, text_at

MAX_CHOICES = 100
FIELDS = (
    *("accelerators", "gpus", "image_id", "infra", "cloud", "region", "instance_type"),
    *("cpus", "memory", "disk_size", "use_spot", "ports", "any_of", "ordered"),
)
# The task does the same work without these.
IGNORED = (
    *("accelerator_args", "autostop", "disk_tier", "job_recovery", "spot_recovery", "labels"),
    *("local_disk", "network_tier", "priority", "zone"),
)
_TARGETS = {"k8s": "kubernetes", "do": "digitalocean"}
_GB_OF_UNIT = {"k": 2**-20, "m": 2**-10, "g": 1, "t": 2**10, "p": 2**20}
_NUMBER = r"([0-9]{1,9}(?:\.[0-9]+)?)"
# A model, a size of memory, or a maker with a size; then a count.
_ACCELERATOR = (
    r"(?:(?:([a-z]+):)?([0-9]{1,9})([mgt])b\+?|([a-z][^:]*?))"
    rf"(?:\s*:\s*(?![0.]*$){_NUMBER})?"
)


class Accelerator(NamedTuple):
    """So many GPUs of a model or of a maker, or with at least so much memory."""

    model: str
    gpu_count: int
    vram_gb: float | None = None


class Resources(NamedTuple):
    """One kind of machine that would do."""

    accelerator: Accelerator | None
    image: str
    # A cloud's own disk image, which cannot be had anywhere else.
    vm_image: str
    target: str
    # For Kubernetes, a kubeconfig's context.
    region: str
    size: str
    is_spot: bool
    cpus: float | None
    memory_gb: float | None
    disk_gb: float | None
    ports: tuple[int, ...]


def spell_out(resources: Fields) -> list[Fields]:
    """Return each choice of ``any_of`` or ``ordered``, with what they have in common filled in."""
    if resources.get("any_of") and resources.get("ordered"):
        raise InvalidRequestError("Give `any_of` or `ordered`, not both.")
    name = "any_of" if resources.get("any_of") else "ordered"
    common = _without_alias({key: value for key, value in resources.items() if key != name})
    choices = [as_fields(each, f"Each of `{name}`") for each in list_at(resources, name)]
    if any(choice.get("any_of") or choice.get("ordered") for choice in choices):
        raise InvalidRequestError(f"`{name}` cannot hold another list. Make them one list.")
    return [common | _without_alias(choice) for choice in choices] or [common]


def is_ordered(resources: Fields) -> bool:
    """Tell whether the first choice that can be had wins, and not the cheapest."""
    accelerators = _without_alias(resources).get("accelerators")
    return bool(resources.get("ordered")) or isinstance(accelerators, list)


def read_choices(spelled_out: list[Fields]) -> list[Resources]:
    choices: list[Resources] = []
    for fields in spelled_out:
        common = _read_resources(fields)
        accelerators = _read_accelerators(fields.get("accelerators"))
        choices += [common._replace(accelerator=each) for each in accelerators] or [common]
        if len(choices) > MAX_CHOICES:
            raise InvalidRequestError(f"`resources` has over {MAX_CHOICES} choices. Name fewer.")
    return choices


def read_ports(fields: Fields) -> tuple[int, ...]:
    ports: dict[int, None] = {}
    for entry in list_at(fields, "ports"):
        pattern = r"([0-9]{1,5})(?:\s*-\s*([0-9]{1,5}))?"
        first, last = match_at({"ports": entry}, "ports", pattern, "8000").groups()
        if not 0 < int(first) <= int(last or first) < 1 << 16:
            raise InvalidRequestError(f"`ports` has {entry}. A port is from 1 to 65535.")
        ports |= dict.fromkeys(range(int(first), int(last or first) + 1))
    return tuple(ports)


def _without_alias(fields: Fields) -> Fields:
    if "gpus" in fields and "accelerators" in fields:
        raise InvalidRequestError("Give `gpus` or `accelerators`, not both.")
    return {"accelerators" if name == "gpus" else name: value for name, value in fields.items()}


def _read_resources(fields: Fields) -> Resources:
    target, region = _read_place(fields)
    image = _read_image(fields, region)
    is_docker = image.startswith("docker:") or target == "kubernetes"
    is_docker &= not image.startswith("skypilot:")
    return Resources(
        accelerator=None,
        image=image.removeprefix("docker:") if is_docker else "",
        vm_image="" if is_docker else image,
        target=target,
        region=region,
        size=text_at(fields, "instance_type"),
        is_spot=bool(match_at(fields, "use_spot", r"(true|yes|on)|false|no|off|", "true")[1]),
        cpus=float(match_at(fields, "cpus", rf"{_NUMBER}\+?", "4+", default="0")[1]) or None,
        memory_gb=_read_gigabytes(fields, "memory"),
        disk_gb=_read_gigabytes(fields, "disk_size"),
        ports=read_ports(fields),
    )


def _read_image(fields: Fields, region: str) -> str:
    """Of an image for each region, take the region's, or else a container's, or else the first."""
    if not isinstance(fields.get("image_id"), dict):
        return text_at(fields, "image_id")
    by_region = as_fields(fields["image_id"], "`image_id`")
    images = [text_at(by_region, name) for name in by_region]
    containers = (image for image in images if image.startswith("docker:"))
    return text_at(by_region, region) or next(containers, None) or next(iter(images), "")


def _read_gigabytes(fields: Fields, name: str) -> float | None:
    pattern = rf"{_NUMBER}\s*(?:([kmgtp])i?b?)?\+?"
    amount, unit = match_at(fields, name, pattern, "64GB", default="0").groups()
    return float(amount) * _GB_OF_UNIT[(unit or "g").lower()] or None


def _read_place(fields: Fields) -> tuple[str, str]:
    infra, cloud = text_at(fields, "infra"), text_at(fields, "cloud")
    if infra and cloud:
        raise InvalidRequestError("Give `infra` or `cloud`, not both.")
    target, _, rest = (infra or cloud).partition("/")
    target = _TARGETS.get(target.lower(), target.lower())
    # A context's name may have slashes in it; after a cloud's region comes a zone.
    region = rest if target == "kubernetes" else rest.partition("/")[0]
    return target.strip("*"), region.strip("*") or text_at(fields, "region")


def _read_accelerators(value: object) -> list[Accelerator]:
    """Read ``MI300X:8``, a list of such, or a mapping, which is also how YAML reads a set."""
    if isinstance(value, dict):
        value = [f"{k}:{count}" if isinstance(count, str) else k for k, count in value.items()]
    found = []
    for entry in list_at({"accelerators": value}, "accelerators"):
        if isinstance(entry, dict) and all(isinstance(each, str) for each in entry.values()):
            found += _read_accelerators(entry)
            continue
        match = match_at({"accelerators": entry}, "accelerators", _ACCELERATOR, "MI300X:8")
        maker, amount, unit, model, count = match.groups()
        model = model or re.sub(r"(?i)^amd$", "", maker or "")
        vram_gb = float(amount) * _GB_OF_UNIT[unit.lower()] if amount else None
        found.append(Accelerator(model, math.ceil(float(count or 1)), vram_gb))
    return found
