"""Annotations, whose own pickles differ between versions of Python."""

from __future__ import annotations

import functools
import operator
import types
import typing
from typing import Any

from .forms import Reduction


def union(members: tuple[Any, ...]) -> Any:
    try:
        return functools.reduce(operator.or_, members)
    except TypeError:  # Python 3.9.
        return typing.Union[members]


def new_type(name: str, supertype: Any) -> Any:
    result = typing.cast("Any", typing.NewType)(name, supertype)
    result.__module__ = "__main__"
    return result


def forward_reference(text: str) -> Any:
    return typing.ForwardRef(text)


def reduce_hint(value: Any) -> Reduction:
    if type(value) is getattr(types, "UnionType", None):
        return union, (value.__args__,)
    if type(value) is typing.ForwardRef:
        return forward_reference, (value.__forward_arg__,)
    if type(value) is getattr(typing, "NewType", None) and value.__module__ == "__main__":
        return new_type, (value.__name__, value.__supertype__)
    return None
