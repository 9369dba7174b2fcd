"""Tells apart the kinds of value that can depend on the hardware."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

from ....runner.values.forms import is_from
from ....runner.worker.local_modules import file_of

_SCALARS = (str, bool, int, float, type(None))


def is_device(value: object) -> bool:
    is_name = isinstance(value, str) and re.fullmatch(r"(cpu|cuda|mps|xpu|meta)(:\d+)?", value)
    return bool(is_name) or is_from(value, "torch", "device")


def is_users_file(path: str) -> bool:
    return path.endswith(".py") and not re.search(r"-packages|[/\\]lib[/\\]python", path)


def is_plain(value: object) -> bool:
    """Tell whether making a value again loses nothing that was done to it since."""
    is_torchs = is_from(value, "torch", "device") or is_from(value, "torch", "dtype")
    if type(value) in (tuple, list, dict):
        parts: Any = value.values() if isinstance(value, dict) else value
        return len(parts) <= 100 and all(map(is_plain, parts))
    return is_torchs or isinstance(value, _SCALARS)


def holds_tensors(value: object, depth: int = 0) -> bool:
    if is_from(value, "torch", "Tensor") or is_from(value, "torch.nn", "Module"):
        return True
    if is_from(value, "transformers", "BatchEncoding"):
        return True
    parts: Any = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, list | tuple | dict) and depth < 3
    return is_container and any(holds_tensors(each, depth + 1) for each in list(parts)[:10])


def holds_models(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value
    first = next(iter(parts), None) if isinstance(value, list | tuple | dict) else value
    return is_from(first, "torch.nn", "Module")


def holds_settings(value: object) -> bool:
    """Tell whether an object has fields that are the user's own."""
    cls: Any = type(value)
    return _has_own_fields(cls)


@functools.lru_cache(maxsize=1024)
def _has_own_fields(cls: type) -> bool:
    is_own = cls.__module__ == "__main__" or is_users_file(file_of(sys.modules.get(cls.__module__)))
    return bool(cls.__dictoffset__) and (is_own or cls.__name__.endswith("Namespace"))
