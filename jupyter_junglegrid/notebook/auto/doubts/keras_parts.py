"""Warns where a cell uses a part of a Keras model, which is no part of that model's copy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ....runner.values.forms import is_from


class KerasParts:
    """The variables that a model's journey has left behind, such as its optimizer or a layer."""

    def __init__(self, namespace: Mapping[str, object], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        # For each such variable, its object's id and the name of the model.
        self._parted: dict[str, tuple[int, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._parted)

    def note_journey(self, names: Iterable[str]) -> None:
        """For the variables that a remote cell is offered."""
        for name in names if "keras" in sys.modules else ():
            if is_from(model := self._namespace.get(name), "keras", "Model"):
                parts = _list_parts(model)
                for other, value in list(self._namespace.items()):
                    maker = is_from(value, "keras", "KerasTensor") and value._keras_history[0]  # type: ignore[attr-defined]
                    if other[0] != "_" and value is not model and id(maker or value) in parts:
                        self._parted[other] = id(value), name

    def check(self, reads: Collection[str]) -> None:
        for name, (identity, model) in self._parted.items():
            if name in reads and id(self._namespace.get(name)) == identity:
                self._tell(
                    f"{name} was part of {model}, but a Keras model travels as a copy that shares "
                    f"nothing. Get it from the model, as {model}.optimizer or {model}.layers."
                )


def _list_parts(model: Any) -> set[int]:
    parts = (*model._flatten_layers(), *model.variables, getattr(model, "optimizer", model))
    return set(map(id, parts))
