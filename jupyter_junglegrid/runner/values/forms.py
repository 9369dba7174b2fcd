"""The register of forms: functions that rebuild data, and are safe to call with hostile arguments.

A form runs nothing that its arguments name, and allocates in proportion to their length. Its
module, name and parameters are part of the format.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, Optional, TypeVar

from .errors import damaged

# What ``__reduce__`` returns, or None to leave the value to its own way of pickling.
Reduction = Optional[tuple[Any, ...]]

_Function = TypeVar("_Function", bound=Callable[..., Any])

PARAMETER_TYPES: dict[Callable[..., Any], tuple[Any, ...]] = {}
# These may be mentioned, as in ``defaultdict(list)``, but are never called while unpacking.
INERT_TYPES = (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict, object)

# This package has one name in a kernel and another in the zipapp.
PACKAGE = __name__.rpartition(".")[0]
# The zipapp carries its own cloudpickle, under a name that hides nobody else's.
cloudpickle: Any = importlib.import_module(
    f"{PACKAGE}._cloudpickle"
    if PACKAGE == "junglegrid_runner.values"
    else "cloudpickle.cloudpickle"
)


def form(*parameter_types: Any) -> Callable[[_Function], _Function]:
    """Register a form. Untrusted arguments are checked against these types."""

    def register(function: _Function) -> _Function:
        PARAMETER_TYPES[function] = parameter_types
        return function

    return register


def require(condition: object, detail: str) -> None:
    if not condition:
        raise damaged(detail)


def require_shape(shape: tuple[int, ...]) -> None:
    require(len(shape) <= 64 and all(type(n) is int and 0 <= n < 1 << 63 for n in shape), "shape")


def library(name: str) -> Any:
    """Import a library that a value names."""
    return sys.modules.get(name) or importlib.import_module(name)


def is_from(value: object, module: str, class_name: str) -> bool:
    """``isinstance``, for a library that is not to be imported just to ask."""
    cls = getattr(sys.modules.get(module), class_name, None)
    return isinstance(cls, type) and issubclass(type(value), cls)
