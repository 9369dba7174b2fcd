"""Arrays and tensors that share memory: those that can again after a journey, and the others.

Aliases are two objects for just the same elements, as a model's weights and its ``state_dict()``.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from .arrays import reduce_view, takes_writes
from .forms import is_from, library
from .layout import MAX_VIEWED_BYTES

_MAX_FIELDS = 32


class Elements(NamedTuple):
    """What an array or a tensor holds, and where. Its aliases have the same."""

    device: str
    shape: tuple[int, ...]
    kind: str
    address: int
    strides: tuple[int, ...]

    def fits(self, other: Elements) -> bool:
        return (self.device, self.shape, self.kind) == (other.device, other.shape, other.kind)


def find_elements(value: Any) -> Elements | None:
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None) and value.size:
        address = value.__array_interface__["data"][0]
        return Elements("cpu", value.shape, str(value.dtype), address, value.strides)
    if is_from(value, "torch", "Tensor") and value.numel():
        with contextlib.suppress(RuntimeError, NotImplementedError):  # It has no plain memory.
            if value.data_ptr() and not (value.is_conj() or value.is_neg()):
                strides = tuple(step * value.element_size() for step in value.stride())
                kind = str(value.dtype).removeprefix("torch.")
                return Elements(str(value.device), (*value.shape,), kind, value.data_ptr(), strides)
    return None


def make_alias(new: Any, old: Any, *, is_old_newer: bool) -> Any:
    """Return ``new``, or its equal, on the memory of ``old``. If that cannot be, it stays apart."""
    torch, places = sys.modules.get("torch"), (find_elements(new), find_elements(old))
    if not (torch and places[0] and places[1] and places[0].fits(places[1])):
        return new
    with contextlib.suppress(RuntimeError, TypeError, ValueError):
        memory = torch.as_tensor(old).data
        if not is_old_newer:
            memory.copy_(torch.as_tensor(new).data)
        if not is_from(new, "torch", "Tensor"):
            return memory.numpy()
        new.data = memory
    return new


def parted_from(name: str, namespace: Mapping[str, Any]) -> list[str]:
    """If the variable is a view that travels as a copy, name those whose memory it shares."""
    view = namespace.get(name)
    if is_from(view, "numpy", "ndarray") and _is_copied_array(view):
        kind, shares = library("numpy").ndarray, library("numpy").may_share_memory
    elif is_from(view, "torch", "Tensor") and _is_copied_tensor(view):
        kind, shares = library("torch").Tensor, _view_one_tensor
    elif is_table(view):
        kind, shares = library("numpy").ndarray, _is_built_on
    else:
        return []
    return [
        other
        for other, value in list(namespace.items())
        if other[:1] != "_" and value is not view
        if any(
            issubclass(type(each), kind) and each is not view and shares(view, each)
            for each in _with_its_fields(value)
        )
    ]


def _with_its_fields(value: Any) -> list[Any]:
    """Data sets come as small dictionaries and objects, such as ``data["x"]`` and ``data.x``."""
    parts: Any = ()
    if issubclass(type(value), dict):
        parts = dict.values(value)
    elif type(value) in (list, tuple):
        parts = value
    elif type(value).__module__ == "__main__":
        parts = getattr(value, "__dict__", {}).values()
    return [value, *parts] if len(parts) <= _MAX_FIELDS else [value]


def is_table(value: object) -> bool:
    return is_from(value, "pandas", "DataFrame") or is_from(value, "pandas", "Series")


def _is_built_on(table: Any, array: Any) -> bool:
    """As with ``copy=False``. The arrays that pandas 3 hands out itself are read-only."""
    numpy, blocks = library("numpy"), getattr(table._mgr, "blocks", ())
    columns = (block.values for block in blocks if isinstance(block.values, numpy.ndarray))
    return takes_writes(array) and any(numpy.may_share_memory(array, each) for each in columns)


def _is_copied_array(array: Any) -> bool:
    return array.base is not None and not reduce_view(array)


def _is_copied_tensor(tensor: Any) -> bool:
    base = tensor._base
    return base is not None and base.numel() * base.element_size() > MAX_VIEWED_BYTES


def _view_one_tensor(view: Any, other: Any) -> bool:
    return other is view._base or other._base is view._base
