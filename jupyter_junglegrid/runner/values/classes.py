"""Classes that cannot be imported, by name where the namespace has them and else by value.

A class's statement is not run again, since the variables that it read may have changed. It is made
empty and then given the attributes that it has now. What the standard library generated for it is
left behind, and generated afresh by the receiver's own.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import enum
import itertools
import operator
import re
import secrets
import types
import typing
import weakref
from collections.abc import Iterator
from typing import Any

from . import data_classes
from .errors import HERE, CannotTravelError
from .forms import Reduction
from .functions import References, annotations_of, look_up
from .layout import RECEIVING_NAMESPACE
from .source import find_source

_HEAP_TYPE = 1 << 9
_MADE_BY_PYTHON = re.compile(
    r"__(dict|weakref|module|doc|slots|slotnames|firstlineno|static_attributes|annotat\w+"
    r"|orig_bases|parameters|type_params|abstractmethods|protocol_attrs|\w+_proto_members\w*)__"
    r"|__class\w*cell__|_abc_impl|_is_protocol"
)
_CONSTANTS = (bool, int, float, str, bytes, type(None))

# A class has one token wherever it goes, so however often it arrives, it is the same class.
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_by_token: weakref.WeakValueDictionary[tuple[int, str], type] = weakref.WeakValueDictionary()
_unfinished: weakref.WeakSet[type] = weakref.WeakSet()


def named(namespace: dict[str, Any], name: str) -> type:
    cls = look_up(namespace, name)
    if not isinstance(cls, type):
        raise CannotTravelError(
            f"It needs the class {name}, which is not defined {HERE}. Send that too."
        )
    return cls


def begin(
    namespace: dict[str, Any], token: str, outline: object, make: Any, arguments: tuple[Any, ...]
) -> type:
    """Return the class if it is here already, and else an empty one."""
    if (known := _by_token.get((id(namespace), token))) is not None:
        return known
    namesake = namespace.get(arguments[0])
    if outline and isinstance(namesake, type) and _outline(namesake) == outline:
        return namesake  # The same cell ran on both sides.
    cls: type = make(*arguments)
    _unfinished.add(cls)
    return cls


def finish(cls: type, state: tuple[Any, ...]) -> None:
    namespace, token, is_update, attributes, members, dataclass = state
    is_new = cls in _unfinished
    if not (is_new or is_update):
        return
    for name in () if is_new else _own_attributes(cls).keys() - attributes.keys():
        if not _is_reserved(name):  # Each version of Python adds its own of those.
            delattr(cls, name)
    for name, value in attributes.items():
        setattr(cls, name, value)
    for name, member_attributes in members.items():
        vars(getattr(cls, name)).update(member_attributes)
    if dataclass and is_new:
        data_classes.regenerate(cls, *dataclass)
    if attributes.get("_is_runtime_protocol"):
        typing.runtime_checkable(cls)
    _unfinished.discard(cls)
    _tokens[cls], _by_token[id(namespace), token] = token, cls


def plain_class(
    name: str,
    bases: tuple[Any, ...],
    metaclass: type,
    body: dict[str, object],
    fields: data_classes.Fields | None = None,
) -> type:
    body = {**body, **data_classes.declare(fields)} if fields else body
    ancestors = {each for base in types.resolve_bases(bases) for each in base.__mro__}
    with contextlib.ExitStack() as stack:
        for owner in ancestors:
            stack.enter_context(_passing_over(owner, "__init_subclass__"))
        for owner, hook in itertools.product(metaclass.__mro__, ("__new__", "__init__")):
            stack.enter_context(_passing_over(owner, hook))
        return types.new_class(name, bases, {"metaclass": metaclass}, lambda ns: ns.update(body))


@contextlib.contextmanager
def _passing_over(owner: Any, name: str) -> Iterator[None]:
    """What a notebook's hook did for a new class arrives with the values, and is not done twice.

    One that registers the class with a library, as for JAX, has to run on each side.
    """
    hook = vars(owner).get(name) if owner.__module__ == "__main__" else None
    code = getattr(getattr(hook, "__func__", hook), "__code__", None)
    if not code or any(each.partition("_")[0] == "register" for each in code.co_names):
        yield
        return

    def inherited(first: Any, *rest: object) -> object:
        return getattr(super(owner, first), name)(*(first,) * (name == "__new__"), *rest)

    setattr(owner, name, classmethod(inherited) if name == "__init_subclass__" else inherited)
    try:
        yield
    finally:
        setattr(owner, name, hook)


def named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...], module: str) -> Any:
    return collections.namedtuple(name, fields, defaults=defaults, module=module, rename=True)


def typed_dict(name: str, fields: dict[str, Any], is_total: bool) -> Any:
    return typing.cast("Any", typing.TypedDict)(name, fields, total=is_total)


def enumeration(name: str, bases: tuple[Any, ...], members: dict[str, Any], module: str) -> type:
    """The class's own constructors are passed over, as their arguments are no longer known."""
    values = iter(members.values())

    def new(cls: Any, *_: object) -> Any:
        value, mixed_in = next(values)
        member = cls._member_type_.__new__(cls, *mixed_in)
        member._value_ = value
        return member

    def fill(body: dict[str, Any]) -> None:
        body["__module__"] = module
        if members:
            body["__new__"], body["__init__"] = new, lambda *_: None
        for member, (value, _) in members.items():
            body[member] = value

    cls = types.new_class(name, bases, {}, fill)
    for borrowed in ("__init__", "__new_member__", "_new_member_"):
        if members and borrowed in vars(cls):
            delattr(cls, borrowed)
    return cls


def reduce_member(value: Any) -> Reduction:
    """An enum's member goes by name, since its value may not equal a copy of itself."""
    if isinstance(value, enum.Enum) and type(value).__members__.get(value._name_) is value:
        return operator.getitem, (type(value), value._name_)
    return None


class ClassReducer:
    """Tells the pickler how to rebuild a notebook's classes."""

    def __init__(self, value: object, references: References, is_going_home: bool) -> None:
        self._value = value
        self._references = references
        self.is_going_home = is_going_home

    def reduce(self, cls: type) -> Reduction:
        if self._references.note_if_importable(cls) or not cls.__flags__ & _HEAP_TYPE:
            return None
        if self._goes_by_name(cls):
            self._references.needs[cls.__qualname__.partition(".")[0]] = None
            return named, (RECEIVING_NAMESPACE, cls.__qualname__)
        return self._reduce_by_value(cls)

    def _goes_by_name(self, cls: type) -> bool:
        value, namespace = self._value, self._references.namespace
        if self.is_going_home or cls is value or look_up(namespace, cls.__qualname__) is not cls:
            return False
        if isinstance(value, type):
            # Only its ancestors, so that two classes never wait for each other.
            return "." not in cls.__qualname__ and cls in (*value.__mro__, type(value))
        return True

    def _reduce_by_value(self, cls: Any) -> Reduction:
        token = _tokens.setdefault(cls, secrets.token_hex(8))
        _by_token[id(self._references.namespace), token] = cls
        attributes = _own_attributes(cls)
        make, arguments = _choose_maker(cls, attributes)
        attributes.update(__qualname__=cls.__qualname__, __module__=cls.__module__)
        attributes["__doc__"] = cls.__doc__
        if annotations := annotations_of(cls):
            attributes["__annotations__"] = annotations
        if isinstance(cls, abc.ABCMeta):
            attributes["__abstractmethods__"] = frozenset(cls.__abstractmethods__)
        members = {
            name: {key: each for key, each in vars(member).items() if not _is_reserved(key)}
            for name, member in (cls.__members__ if issubclass(cls, enum.Enum) else {}).items()
        }
        is_whole_value = cls is self._value
        outline = _outline(cls) if self.is_going_home and not is_whole_value else None
        dataclass = data_classes.describe(cls, attributes)
        state = RECEIVING_NAMESPACE, token, is_whole_value, attributes, members, dataclass
        arguments = RECEIVING_NAMESPACE, token, outline, make, (cls.__name__, *arguments)
        return begin, arguments, state, None, None, finish


def _own_attributes(cls: type) -> dict[str, Any]:
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if not _MADE_BY_PYTHON.fullmatch(name) and not isinstance(value, types.MemberDescriptorType)
    }
    if issubclass(cls, enum.Enum):
        return {
            name: value
            for name, value in attributes.items()
            if name not in cls.__members__ and (not _is_reserved(name) or _is_written(value, cls))
        }
    if _is_named_tuple(cls):
        generated = {*vars(collections.namedtuple("Empty", ())), *vars(cls)["_fields"]}
        return {
            name: value
            for name, value in attributes.items()
            if name not in generated or _is_written(value, cls)
        }
    if _is_typed_dict(cls):
        return {}
    if getattr(cls, "_is_protocol", False):
        return {name: value for name, value in attributes.items() if not _is_typings(value)}
    return attributes


def _choose_maker(cls: Any, attributes: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    if issubclass(cls, enum.Enum):
        mixed_in = cls._member_type_
        members = {
            name: (member._value_, () if mixed_in is object else _as_arguments(member, mixed_in))
            for name, member in cls.__members__.items()
        }
        return enumeration, (_enum_bases(cls, attributes), members, cls.__module__)
    if _is_named_tuple(cls):
        return named_tuple, (cls._fields, tuple(cls._field_defaults.values()), cls.__module__)
    if _is_typed_dict(cls):
        return typed_dict, (annotations_of(cls), cls.__total__)
    body: dict[str, object] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    if "__slots__" in vars(cls):
        body["__slots__"] = cls.__slots__
    if getattr(cls, "_is_protocol", False):  # What it asks for is fixed as it is made.
        body.update(dict.fromkeys(name for name in attributes if name != "_is_runtime_protocol"))
        body["__annotations__"] = dict.fromkeys(annotations_of(cls), object)
    if type(cls) in (type, abc.ABCMeta):  # A base's __init_subclass__ may look for these.
        body.update({name: each for name, each in attributes.items() if type(each) in _CONSTANTS})
    body.pop(data_classes.FLAX_MARK, None)
    arguments = vars(cls).get("__orig_bases__", cls.__bases__), type(cls), body
    fields = data_classes.describe_declared(cls)
    return plain_class, (*arguments, fields) if fields else arguments


def _enum_bases(cls: type, attributes: dict[str, Any]) -> tuple[type, ...]:
    """Spell out ``StrEnum``, which came with Python 3.11."""
    if cls.__bases__ != (getattr(enum, "StrEnum", None),):
        return cls.__bases__
    attributes.setdefault("__str__", str.__str__)
    attributes.setdefault("__format__", str.__format__)
    return str, enum.Enum


def _as_arguments(member: Any, mixed_in: type) -> tuple[object, ...]:
    get_arguments = getattr(mixed_in, "__getnewargs__", None)
    return tuple(get_arguments(member)) if get_arguments else (member._value_,)


def _is_named_tuple(cls: type) -> bool:
    return cls.__bases__[0] is tuple and "_field_defaults" in vars(cls)


def _is_typed_dict(cls: type) -> bool:
    return type(cls).__name__ == "_TypedDictMeta"


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _is_typings(value: object) -> bool:
    return getattr(getattr(value, "__func__", value), "__module__", None) == "typing"


def _is_written(value: object, cls: type) -> bool:
    """Whether it is a method that somebody wrote for this class."""
    function = getattr(value, "__func__", value)
    if not isinstance(function, types.FunctionType) or function.__name__ == "__new__":
        return False
    return bool(function.__globals__.get("__name__", "builtins") == cls.__module__)


def _outline(cls: type) -> list[tuple[str, object]]:
    """Describe a class's definition, in terms that do not depend on the version of Python."""
    outline: list[tuple[str, object]] = [
        ("bases", [base.__name__ for base in cls.__bases__]),
        ("fields", [*annotations_of(cls), *getattr(cls, "_fields", ())]),
        ("members", [repr(each._value_) for each in getattr(cls, "__members__", {}).values()]),
    ]
    attributes = _own_attributes(cls)
    data_classes.describe(cls, attributes)
    for name, value in attributes.items():
        function = getattr(value, "__func__", None) or getattr(value, "fget", value)
        if isinstance(function, types.FunctionType):
            outline.append((name, find_source(function.__code__) or function.__code__.co_code))
        elif not _is_reserved(name):
            outline.append((name, repr(value) if type(value) in _CONSTANTS else None))
    return outline
