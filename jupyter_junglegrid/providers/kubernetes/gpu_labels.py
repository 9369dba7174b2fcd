"""Reads a GPU's model from a node's labels, and tells which labels a model would have."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...model.demand import matches_model

Label = tuple[str, str]

UNKNOWN_MODEL = "AMD GPU"
PRODUCT_NAME = "amd.com/gpu.product-name"
DEVICE_ID = "amd.com/gpu.device-id"
SKYPILOT = "skypilot.co/accelerator"
DIGITALOCEAN = "doks.digitalocean.com/gpu-model"
_VRAM = "amd.com/gpu.vram"


class _Known(NamedTuple):
    vram_gb: int
    device_ids: tuple[str, ...] = ()


_KNOWN = {
    "MI100": _Known(32),
    "MI210": _Known(64),
    "MI250": _Known(64),
    "MI250X": _Known(64),
    "MI300X": _Known(192, ("74a1", "74b5")),
    "MI325X": _Known(256),
    "MI350X": _Known(288, ("75a0",)),
    "MI355X": _Known(288, ("75a3",)),
}


class Model(NamedTuple):
    name: str
    vram_gb: float | None
    # The label that it was read from, if any.
    label: Label | None


def read_model(labels: Mapping[str, str]) -> Model:
    name, source = UNKNOWN_MODEL, None
    for key in (PRODUCT_NAME, DIGITALOCEAN, SKYPILOT, DEVICE_ID):
        if (found := _find(labels, key)) and (spelled := _spell(key, found[0])):
            name, source = spelled, found[1]
            break
    vram = re.fullmatch(r"([0-9]+)G", (_find(labels, _VRAM) or ("",))[0])
    return Model(name, float(vram[1]) if vram else vram_of(name), source)


def vram_of(model: str) -> float | None:
    return _KNOWN[model].vram_gb if model in _KNOWN else None


def known_models(asked: str) -> list[str]:
    return [model for model in _KNOWN if matches_model(asked, model)]


def labels_of(model: str) -> list[Label]:
    """Return every label that may mark this model's nodes, for when none can be seen."""
    names = dict.fromkeys(
        name for name in (model, model.removesuffix("X")) if _spell(SKYPILOT, name) == model
    ) or [model]
    products = [f"AMD_Instinct_{name}{form}" for name in names for form in ("", "_OAM", "_VF")]
    return [
        *((PRODUCT_NAME, product) for product in products),
        *((key, name.lower()) for key in (DIGITALOCEAN, SKYPILOT) for name in names),
        *((DEVICE_ID, found) for found in _KNOWN.get(model, _Known(0)).device_ids),
    ]


def _find(labels: Mapping[str, str], key: str) -> tuple[str, Label] | None:
    """Return a value and its label, which may be of the older form or have the value in its key."""
    for name in (key, f"beta.{key}"):
        if labels.get(name):
            return labels[name], (name, labels[name])
    for name in (key, f"beta.{key}"):
        counted = [label for label in labels if label.startswith(f"{name}.")]
        if len(counted) == 1:  # With several, a pod could get any of them.
            return counted[0].removeprefix(f"{name}."), (counted[0], labels[counted[0]])
    return None


def _spell(key: str, value: str) -> str | None:
    if key == DEVICE_ID:
        return next((m for m, known in _KNOWN.items() if value.lower() in known.device_ids), None)
    if found := re.search(r"MI[0-9]{2,3}[A-Z]?", value.upper()):
        # The labeller says MI325 and administrators say mi300, for models that end in X.
        is_short = found[0] not in _KNOWN and f"{found[0]}X" in _KNOWN
        return found[0] + "X" * is_short
    return re.sub(r"(?i)^AMD[_-]", "", value).replace("_", "-").upper()
