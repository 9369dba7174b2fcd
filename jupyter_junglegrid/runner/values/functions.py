"""Functions that cannot be imported: those from cells, and what decorators made of them."""

from __future__ import annotations

import builtins
import contextlib
import dis
import functools
import os
import sys
import types
import weakref
from typing import Any

from .forms import PACKAGE, Reduction, library
from .layout import RECEIVING_NAMESPACE
from .source import reduce_code

CACHED_FUNCTION = type(functools.lru_cache(print))
_CONTEXT_MANAGER = contextlib._GeneratorContextManager
# Every shell has its own.
_PROVIDED = ("__name__", "get_ipython")
_DESCRIPTION = ("__name__", "__qualname__", "__module__", "__doc__")

# Like a class, a cell's function has one token wherever it goes, so that `is` and `in` hold.
# It gets another if its code is replaced.
_tokens: weakref.WeakKeyDictionary[Any, dict[types.CodeType, bytes]] = weakref.WeakKeyDictionary()
_by_token: weakref.WeakValueDictionary[tuple[int, bytes], Any] = weakref.WeakValueDictionary()


class References:
    """What a value refers to outside itself. The dicts are ordered sets."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.needs: dict[str, None] = {}
        self.uses: dict[str, None] = {}
        self.modules: dict[str, None] = {}

    def add_modules(self, *names: str) -> None:
        for name in names:
            if name != "builtins" and not name.startswith(f"{PACKAGE}."):
                self.modules[name] = None

    def note_if_importable(self, value: Any) -> bool:
        """Return whether pickle can refer to a function or class by its module and name."""
        name = getattr(value, "__module__", None)
        module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
        if module is None or getattr(module, "__dict__", None) is self.namespace:
            return False
        if look_up(module, getattr(value, "__qualname__", "")) is not value:
            return False
        self.add_modules(str(name))
        return True


def look_up(start: object, dotted_name: str) -> Any:
    for part in dotted_name.split("."):
        start = start.get(part) if isinstance(start, dict) else getattr(start, part, None)
    return start


def annotations_of(owner: Any) -> dict[str, Any]:
    """Return a function's or class's own annotations, which Python 3.14 evaluates late."""
    if sys.version_info >= (3, 14):
        annotationlib = library("annotationlib")
        try:
            return dict(annotationlib.get_annotations(owner))
        except Exception:
            return dict(annotationlib.get_annotations(owner, format=annotationlib.Format.STRING))
    if isinstance(owner, type):
        return dict(vars(owner).get("__annotations__", {}))
    return dict(owner.__annotations__)


def function(
    code: types.CodeType, scope: dict[str, Any], cells: dict[str, Any], token: bytes = b""
) -> Any:
    """Return the function if it is here already, and else one that is yet to be finished."""
    if known := _by_token.get((id(scope), token)):
        return known
    scope.setdefault("__builtins__", builtins)
    closure = tuple(cells[name] if name in cells else cell() for name in code.co_freevars)
    made = types.FunctionType(code, scope, None, None, closure)
    if token:
        _tokens[made], _by_token[id(scope), token] = {code: token}, made
    return made


def finish_function(target: Any, state: tuple[dict[str, Any], ...]) -> None:
    """Add all that may refer back to the function."""
    attributes, contents, private_globals = state
    for name, value in attributes.items():
        setattr(target, name, value)
    for name, each in zip(target.__code__.co_freevars, target.__closure__ or ()):
        if name in contents:
            each.cell_contents = contents[name]
    target.__globals__.update(private_globals)


def cell() -> Any:
    return types.CellType()


def module_globals(name: str) -> Any:
    return vars(library(name))


def cached(wrapped: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(wrapped)


def dispatching(wrapped: Any, registry: dict[type, Any]) -> Any:
    result = functools.singledispatch(wrapped)
    for cls, implementation in registry.items():
        result.register(cls, implementation)
    return result


class _ModuleGlobals(str):
    def __reduce__(self) -> tuple[Any, ...]:
        return module_globals, (str(self),)


class FunctionReducer:
    """Reduces the functions of one value, which go on sharing their closures and globals."""

    def __init__(self, references: References) -> None:
        self._references = references
        # By id. Each entry keeps the original too, so that the id stays its own.
        self._stand_ins: dict[int, tuple[object, object]] = {}

    def reduce(self, value: Any) -> Reduction:
        cls = type(value)
        if cls is types.CodeType:
            return reduce_code(value)
        if cls is types.CellType and id(value) in self._stand_ins:
            return cell, ()  # It is filled once its functions exist.
        if cls is functools.cached_property:  # Before Python 3.12 it holds a lock.
            return cls, (value.func,), {"attrname": value.attrname}
        if cls is _CONTEXT_MANAGER and hasattr(value, "func"):  # Not entered, as in a decorator.
            return cls, (value.func, value.args, value.kwds)
        is_function = cls in (types.FunctionType, CACHED_FUNCTION)
        if not is_function or self._references.note_if_importable(value):
            return None
        return self._reduce_function(value)

    def _reduce_function(self, value: Any) -> Reduction:
        if type(value) is CACHED_FUNCTION:
            return cached, (value.__wrapped__, value.cache_parameters())
        if value.__globals__ is vars(functools) and hasattr(value, "registry"):
            return dispatching, (value.__wrapped__, dict(value.registry))
        scope, private_globals = self._reduce_globals(value)
        cells, contents = {}, {}
        for name, each in zip(value.__code__.co_freevars, value.__closure__ or ()):
            cells[name] = self._stand_in(each, each)
            with contextlib.suppress(ValueError):  # It is not bound yet.
                contents[name] = each.cell_contents
        names = (*_DESCRIPTION, "__defaults__", "__kwdefaults__", "__dict__")
        attributes = {name: getattr(value, name) for name in names}
        attributes["__annotations__"] = annotations_of(value)
        state = attributes, contents, private_globals
        arguments: tuple[object, ...] = value.__code__, scope, cells
        # An inner function may be made anew for each pickle, whose bytes would then never repeat.
        if scope is RECEIVING_NAMESPACE and not cells and "." not in value.__qualname__:
            token = _tokens.setdefault(value, {}).setdefault(value.__code__, os.urandom(8))
            _by_token[id(value.__globals__), token] = value
            arguments += (token,)
        return function, arguments, state, None, None, finish_function

    def _reduce_globals(self, value: Any) -> tuple[object, dict[str, Any]]:
        """Return what stands for a function's globals, and those of them that must be copied."""
        scope, references = value.__globals__, self._references
        names, _, imports = scan_code(value.__code__)
        references.add_modules(*imports)
        if scope is references.namespace:
            wanted = [name for name in names if name in scope or name not in vars(builtins)]
            references.uses.update({name: None for name in wanted if name not in _PROVIDED})
            return RECEIVING_NAMESPACE, {}
        module = scope.get("__name__")
        if module != "__main__" and getattr(sys.modules.get(module), "__dict__", None) is scope:
            references.add_modules(module)
            return _ModuleGlobals(module), {}
        # It was made by exec or %run, in a namespace that nothing else will bring.
        copies = {name: scope[name] for name in ("__name__", *names) if name in scope}
        return self._stand_in(scope, {}), copies

    def _stand_in(self, original: object, new: object) -> object:
        return self._stand_ins.setdefault(id(original), (original, new))[1]


@functools.lru_cache(maxsize=4096)
def scan_code(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """Return the globals that code reads, those that it binds, and the modules that it imports."""
    stores: list[str] = []
    names: list[str] = []
    imports: list[str] = []
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            stores.append(instruction.argval)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL"):
            names.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.append(module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            imports.append(f"{module}.{instruction.argval}")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_names, inner_stores, inner_imports = scan_code(constant)
            stores += inner_stores
            names += inner_names
            imports += inner_imports
    absolute = tuple(name for name in imports if name and not name.startswith("."))
    return tuple(names), tuple(stores), absolute
