"""Dataclasses, whose generated methods have no source and whose fields differ between versions."""

from __future__ import annotations

import dataclasses
import inspect
import types
from typing import Any, ClassVar

from .forms import library
from .functions import annotations_of

# Flax registers a dataclass with JAX and its checkpoints, unless it finds this in the class.
FLAX_MARK = "_flax_dataclass"
_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "hash", "compare")
_BOOKKEEPING = ("__dataclass_fields__", "__dataclass_params__", "__replace__")
_KINDS = {"_FIELD": object, "_FIELD_CLASSVAR": ClassVar, "_FIELD_INITVAR": dataclasses.InitVar}
# For each name, its kind and its options for ``dataclasses.field``.
Fields = dict[str, tuple[str, dict[str, Any]]]


def describe(cls: Any, attributes: dict[str, Any]) -> tuple[Any, ...] | None:
    """Return the arguments for ``regenerate``, and remove from ``attributes`` what it makes."""
    if "__dataclass_params__" not in vars(cls):
        return None
    for name, value in list(attributes.items()):
        if name in _BOOKKEEPING or _is_generated(value):
            del attributes[name]
    if "__getstate__" in vars(cls) and "__getstate__" not in attributes:
        attributes.update(__getstate__=get_fields, __setstate__=set_fields)
    options = {name: getattr(cls.__dataclass_params__, name) for name in _OPTIONS}
    own = attributes.get("__annotations__", {})
    fields = {
        name: _describe_field(f) for name, f in cls.__dataclass_fields__.items() if name in own
    }
    return options, fields


def describe_declared(cls: Any) -> Fields:
    """Return the fields that a base such as Flax's must find in a class to make it a dataclass."""
    if not _is_made_by_a_base(cls):
        return {}
    is_flax = any(base.__module__ == "flax.linen.module" for base in cls.__mro__)
    added = ("parent", "name") if is_flax else ()
    fields, own = cls.__dataclass_fields__, annotations_of(cls)
    return {n: _describe_field(fields[n]) for n in own if n in fields and n not in added}


def declare(fields: Fields) -> dict[str, object]:
    """Return what a class statement with these fields would have in its body."""
    annotations = {name: _KINDS[kind] for name, (kind, _) in fields.items()}
    body = {name: dataclasses.field(**options) for name, (_, options) in fields.items()}
    return {**body, "__annotations__": annotations}


def regenerate(cls: Any, options: dict[str, bool], fields: Fields) -> None:
    if _is_made_by_a_base(cls):
        return
    before, annotations = dict(vars(cls)), annotations_of(cls)
    # The real annotations may be strings, which would be looked up in a namespace that lacks them.
    for name, value in declare(fields).items():
        setattr(cls, name, value)
    if options["unsafe_hash"] and "__hash__" in before:
        del cls.__hash__
    if FLAX_MARK in before:
        delattr(cls, FLAX_MARK)
    library("flax.struct" if FLAX_MARK in before else "dataclasses").dataclass(cls, **options)
    cls.__annotations__ = annotations
    for name in fields:
        cls.__dataclass_fields__[name].type = annotations[name]
    # The decorator left defaults where there may have been slots, or newer values.
    for name in (*fields, "__init__"):
        if name in before:
            setattr(cls, name, before[name])


def get_fields(instance: Any) -> list[object]:
    """With ``set_fields``, what lets a frozen dataclass that has slots be pickled."""
    return [getattr(instance, field.name) for field in dataclasses.fields(instance)]


def set_fields(instance: Any, values: list[object]) -> None:
    for field, value in zip(dataclasses.fields(instance), values):
        object.__setattr__(instance, field.name, value)


def _is_made_by_a_base(cls: type) -> bool:
    return hasattr(cls, "__dataclass_transform__") and "__dataclass_params__" in vars(cls)


def _describe_field(field: Any) -> tuple[str, dict[str, Any]]:
    options = {name: getattr(field, name) for name in _FIELD_OPTIONS}
    options["metadata"] = dict(field.metadata)
    if getattr(field, "kw_only", False) is True:
        options["kw_only"] = True
    given = {name: each for name, each in options.items() if each is not dataclasses.MISSING}
    return field._field_type.name, given


def _is_generated(value: object) -> bool:
    if not isinstance(value, types.FunctionType):
        return False
    function = inspect.unwrap(value)
    is_from_text = getattr(getattr(function, "__code__", None), "co_filename", "") == "<string>"
    is_helper = value.__module__ in ("dataclasses", __name__)
    return is_helper or (is_from_text and value.__name__.startswith("__"))
