"""Finds the values that have to travel together, as a model and its optimizer do."""

from __future__ import annotations

from collections.abc import Mapping

from .forms import is_from
from .packing import Packed

_DATA_PACKAGES = ("builtins", "collections", "numpy", "pandas", "pathlib", "datetime")


def group_by_sharing(packs: Mapping[str, Packed]) -> list[list[str]]:
    groups: list[tuple[list[str], set[int]]] = []
    for name, packed in packs.items():
        names, objects = [name], set(packed.shareable)
        for group in [group for group in groups if not objects.isdisjoint(group[1])]:
            groups.remove(group)
            names, objects = group[0] + names, objects | group[1]
        groups.append((names, objects))
    return [sorted(names) for names, _ in groups]


def is_object(value: object) -> bool:
    """Tell an object such as a model from data and from code."""
    is_data = type(value).__module__.partition(".")[0] in _DATA_PACKAGES
    return not (is_data or isinstance(value, type) or is_from(value, "torch", "Tensor"))
