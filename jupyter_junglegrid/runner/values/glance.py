"""What can be said about a value quickly, without packing it."""

from __future__ import annotations

import collections
import itertools
import math
import reprlib
import types
from collections.abc import Iterable
from typing import Any

from .forms import is_from

_SAMPLE = 64
_MAX_VISITS = 20_000
_MAX_PREVIEW_CHARS = 80
_MAX_EXACT_INTEGER = 2**63
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)
_SENT_BY_NAME = (type, types.ModuleType, types.FunctionType)


def estimate_size(value: object) -> int:
    """Return roughly how many bytes it packs into. Long collections are sampled."""
    total = 0.0
    seen: dict[int, object] = {}
    # Each part, with the number of parts that it stands for.
    pending = collections.deque([(value, 1.0)])
    while pending and len(seen) < _MAX_VISITS:
        part, weight = pending.popleft()
        if id(part) in seen:
            total += 2 * weight
            continue
        seen[id(part)] = part
        try:
            size, children, count = _measure(part)
            sample = list(children)
        except Exception:  # noqa: S112 - packing it will say what is wrong
            continue
        total += size * weight
        # What turns up twice in a sample is shared, so it stands only for itself.
        repeats = collections.Counter(map(id, sample))
        share = weight * count / max(len(sample), 1)
        pending += [(each, share if repeats[id(each)] == 1 else 1.0) for each in sample]
        total += count * weight
    return int(total)


def _measure(value: Any) -> tuple[int, Iterable[object], int]:  # noqa: PLR0911
    """Return a value's own size, a sample of what it holds, and how many things it holds."""
    cls = type(value)
    if issubclass(cls, (str, bytes, bytearray)):
        return len(value) + 2, (), 0
    if issubclass(cls, int):
        return value.bit_length() // 8 + 1, (), 0
    if issubclass(cls, dict):
        sample = [*_sample(value.keys(), len(value)), *_sample(value.values(), len(value))]
        return 2, sample, 2 * len(value)
    if issubclass(cls, _COLLECTIONS):
        return 2, _sample(value, len(value)), len(value)
    if is_from(value, "numpy", "ndarray") and value.dtype.kind == "O":
        return 0, value.flat[:: value.size // _SAMPLE + 1], value.size
    if is_from(value, "torch", "Tensor"):
        stored = value._values() if value.is_sparse else value
        return stored.numel() * stored.element_size(), (), 0
    if is_from(value, "pandas", "DataFrame"):
        width = value.shape[1]
        columns = [value.iloc[:, index] for index in _sample(range(width), width)]
        return value.index.nbytes, [column.array for column in columns], width
    if is_from(value, "pandas", "Series"):
        return value.index.nbytes, [value.array], 1
    if is_from(value, "pandas.api.extensions", "ExtensionArray"):
        holds_objects = str(value.dtype) in ("object", "str", "string")
        return (
            (0, _sample(value, len(value)), len(value)) if holds_objects else (value.nbytes, (), 0)
        )
    if issubclass(cls, _SENT_BY_NAME):
        return 256, (), 0
    if hasattr(cls, "nbytes") and cls.__module__ != "__main__":  # A cell's may do anything.
        return int(value.nbytes), (), 0
    slots = [getattr(value, name, None) for name in getattr(cls, "__slots__", ())]
    parts = [*getattr(value, "__dict__", {}).values(), *slots]
    return 8, parts, len(parts)


def _sample(items: Any, count: int) -> Iterable[Any]:
    if count <= 4 * _SAMPLE:  # Few enough to look at all, and one of them may be the large one.
        return list(items)
    if hasattr(items, "__getitem__") and not isinstance(items, collections.deque):
        return [items[index] for index in range(0, count, count // _SAMPLE)]
    return list(itertools.islice(items, _SAMPLE))


def preview(value: Any) -> bool | int | float | str | None:
    """Return a scalar as itself, where JSON can hold it, and anything else as a short text."""
    try:
        return _preview(value)
    except Exception:  # A broken __repr__ must not lose the table.
        return f"<{type(value).__name__}>"


def _preview(value: Any) -> bool | int | float | str | None:
    is_array = is_from(value, "numpy", "ndarray") or is_from(value, "torch", "Tensor")
    if is_array or is_from(value, "numpy", "generic"):
        if math.prod(value.shape) != 1:
            return f"{type(value).__name__} {tuple(value.shape)} {value.dtype}"
        is_time = getattr(value.dtype, "kind", "") in ("m", "M")
        value = str(value) if is_time else value.item()
        value = float(value) if is_from(value, "numpy", "longdouble") else value
    if is_from(value, "pandas", "DataFrame") or is_from(value, "pandas", "Series"):
        return f"{type(value).__name__} {value.shape}"
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER:
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    text = value if isinstance(value, str) else " ".join(_BRIEF.repr(value).split())
    text = text if len(text) <= _MAX_PREVIEW_CHARS else text[: _MAX_PREVIEW_CHARS - 1] + "…"
    return text.encode(errors="replace").decode()


_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxother = 2, _MAX_PREVIEW_CHARS
