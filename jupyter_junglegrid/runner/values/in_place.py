"""Makes an object that is here equal to its newer copy, so that all who hold it see the change."""

from __future__ import annotations

import array
import collections
import contextlib
import enum
import functools
import random
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from .forms import Reduction, is_from, library
from .training import PARAMETRIZE

_HEAP_TYPE = 1 << 9
_SEQUENCES = (list, bytearray, array.array, collections.deque)
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
# Classes written in C, all of whose state we know how to copy.
_OPEN = (object, set, types.SimpleNamespace, *_SEQUENCES, *_MAPPINGS)
_BLANK = (object, list, dict, collections.OrderedDict)
_HOOKS = {"__new__", "__getattr__", "__setitem__", "append", "extend"}
_PICKLES_ITSELF = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
_IMMUTABLE_PACKAGES = ("pathlib", "uuid", "fractions", "typing", "logging")
_BUFFERS = (("numpy", "ndarray"), ("torch", "Tensor"))
_GENERATORS = (("numpy.random", "Generator"), ("numpy.random", "RandomState"))
# Pickle gives these their state after it has made them, so the old one can take it as well.
_SET_LATER = (
    *(("random", "Random"), ("torch", "Generator"), ("types", "CellType")),
    *(("io", "StringIO"), ("io", "BytesIO")),
)


def is_refreshable(value: object) -> bool:
    cls: Any = type(value)
    return can_refresh(cls)


@functools.lru_cache(maxsize=4096)
def can_refresh(cls: type) -> bool:
    for module, name in (*_BUFFERS, *_GENERATORS, *_SET_LATER):
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return True
    if issubclass(cls, enum.Enum) or str(cls.__module__).partition(".")[0] in _IMMUTABLE_PACKAGES:
        return False
    return all(c in _OPEN or _is_python_class(c) for c in cls.__mro__)


def _is_python_class(cls: type) -> bool:
    made_in_c = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return bool(cls.__flags__ & _HEAP_TYPE) and not made_in_c


def refresh(old: Any, new: Any, *, is_kept: bool) -> Callable[[], object] | None:
    """Give ``old`` what ``new`` has so far, and return how to undo that; None if it cannot be done.

    An object that is kept will be set back, so data that cannot be is left alone.
    """
    if not (type(old) is type(new) or _was_redefined(type(old), type(new))):
        return None
    if any(is_from(old, *each) for each in _SET_LATER):
        return None if getattr(old, "closed", False) else _keep_state(old)
    if any(is_from(old, *each) for each in (*_BUFFERS, *_GENERATORS)):
        try:
            return (lambda: None) if is_kept or _copy_data(old, new) else None
        except (ValueError, TypeError, RuntimeError, AttributeError):
            return None
    before = _contents(old)
    fill(old, _contents(new))
    return functools.partial(fill, old, before)


def reduce_past_hooks(value: object) -> Reduction:
    """Pickle would call a cell's ``__new__`` or ``append`` again, and trip on ``__getattr__``.

    It would also part an object from its ``__dict__``.
    """
    cls: Any = type(value)
    if isinstance(value, dict) and _attributes(value) is value:
        return own_attributes, (cls,), None, None, iter(value.items())
    if cls is getattr(sys.modules.get("argparse"), "Namespace", None):
        return cls, (), vars(value), None, None, take_attributes
    if cls.__module__ != "__main__":
        return None
    classes = [each for each in cls.__mro__ if each not in _BLANK]
    own = {name for each in classes if each.__module__ == "__main__" for name in vars(each)}
    pickles_itself = any(name in vars(each) for each in classes for name in _PICKLES_ITSELF)
    is_open = all(map(_is_python_class, classes)) and not _slots(cls)
    if own.isdisjoint(_HOOKS) or pickles_itself or not is_open:
        return None
    return blank, (cls,), _contents(value), None, None, fill


def blank(cls: Any) -> object:
    return next(each for each in cls.__mro__ if each in _BLANK).__new__(cls)


def own_attributes(cls: Any) -> object:
    """Make a dictionary whose items are its attributes, as after ``self.__dict__ = self``."""
    take_attributes(made := blank(cls), made)
    return made


def take_attributes(value: object, attributes: object) -> None:
    """Unlike pickle's copy, this keeps a variable that holds ``vars(args)`` in step."""
    object.__setattr__(value, "__dict__", attributes)


def _keep_state(old: Any) -> Callable[[], object]:
    if isinstance(old, random.Random):
        return functools.partial(random.Random.setstate, old, random.Random.getstate(old))
    if is_from(old, "torch", "Generator"):
        return functools.partial(old.set_state, old.get_state())
    if is_from(old, "io", "IOBase"):
        return functools.partial(old.__setstate__, old.__getstate__())
    try:
        return functools.partial(setattr, old, "cell_contents", old.cell_contents)
    except ValueError:  # It is not bound yet.
        return functools.partial(delattr, old, "cell_contents")


def _was_redefined(old: type, new: type) -> bool:
    is_namesake = (
        old.__module__ in ("__main__", PARAMETRIZE) and old.__qualname__ == new.__qualname__
    )
    return is_namesake and old.__basicsize__ == new.__basicsize__ and can_refresh(new)


def _copy_data(old: Any, new: Any) -> bool:
    if is_from(old, "torch", "Tensor"):
        _copy_tensor(old, new)
    elif is_from(old, "numpy.random", "Generator"):
        old.bit_generator.state = new.bit_generator.state
    elif is_from(old, "numpy.random", "RandomState"):
        old.set_state(new.get_state())
    elif old.dtype != new.dtype or (old.dtype.kind == "O" and not old.flags.c_contiguous):
        return False
    else:
        if old.shape != new.shape:
            old.resize(new.shape)
        if is_from(old, "numpy.ma", "MaskedArray"):
            vars(old).update(vars(new))
        library("numpy").copyto(old, new)
    return True


def _copy_tensor(old: Any, new: Any) -> None:
    """The old one stays on its device, unless the new one has been placed."""
    device = old.device if new.device.type == "cpu" else new.device
    if (old.shape, old.dtype, old.device) == (new.shape, new.dtype, device) and not old.is_sparse:
        old.data.copy_(new.detach())
    else:
        old.data = new.detach().to(device)
    if old.is_leaf and new.is_leaf:
        old.requires_grad_(new.requires_grad)
        old.grad = None if new.grad is None else new.grad.to(device)


def _contents(value: Any) -> tuple[type, Any, dict[str, object], dict[Any, object]]:
    base: Any = next(cls for cls in type(value).__mro__ if cls in _OPEN)
    items: Any = None
    if base in _MAPPINGS:
        items = list(base.items(value))
    elif base is bytearray:
        items = bytes(memoryview(value))
    elif base in (set, *_SEQUENCES):
        items = list(base.__iter__(value))
    slots = {}
    cls: Any = type(value)
    for slot in _slots(cls):
        with contextlib.suppress(AttributeError):
            slots[slot] = slot.__get__(value)
    return type(value), items, dict(_attributes(value)), slots


def fill(value: Any, contents: tuple[type, Any, dict[str, object], dict[Any, object]]) -> None:
    """This goes past the class's own methods, which may expect a finished object."""
    cls, items, attributes, slots = contents
    if type(value) is not cls:
        object.__setattr__(value, "__class__", cls)
    base: Any = next(each for each in cls.__mro__ if each in _OPEN)
    if base is array.array:
        value[:] = array.array(value.typecode, items)
    elif base is bytearray:
        base.__setitem__(value, slice(None), items)
    elif items is not None:
        base.clear(value)
        if base in _MAPPINGS:
            for key, item in items:
                base.__setitem__(value, key, item)
        else:
            (base.update if base is set else base.extend)(value, items)
    _attributes(value).clear()
    _attributes(value).update(attributes)
    for slot in _slots(cls):
        with contextlib.suppress(AttributeError):
            slot.__set__(value, slots[slot]) if slot in slots else slot.__delete__(value)
    if is_from(flags := attributes.get("_flags"), "pandas", "Flags"):
        vars(flags)["_obj"] = weakref.ref(value)


def _attributes(value: object) -> dict[str, object]:
    try:
        found: dict[str, object] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found


@functools.lru_cache(maxsize=4096)
def _slots(cls: type) -> list[Any]:
    own = (each for base in cls.__mro__ if base not in _OPEN for each in vars(base).values())
    return [each for each in own if isinstance(each, types.MemberDescriptorType)]
