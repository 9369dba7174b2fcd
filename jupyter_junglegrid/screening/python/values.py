"""What is known of a Python value without running the program, and the operations that keep it.

A value is UNKNOWN, a constant, a tuple (for any sequence), a dict, or one of the classes here.
A string holds HOLE wherever a part of it is unknown.
"""

from __future__ import annotations

import ast
import operator
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..amd_machine import HOLE, names_nvidia_gpu
from ..branches import UNKNOWN, Bindings, negate
from ..context import Hit

MAX_ITEMS = 256
MAX_STRING_CHARS = 20_000
_CONSTANTS = (str, int, float, bool, type(None))
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Reference:
    """Something defined elsewhere, by its full name: subprocess.run, or get_ipython().system."""

    name: str


@dataclass(frozen=True)
class FilePath:
    """A path or an open file."""

    text: str
    # Set once it has been opened.
    mode: str = ""


@dataclass(eq=False)
class Process:
    """A command that is certain to fail. Testing its exit status makes it a probe."""

    hits: list[Hit]


@dataclass(eq=False)
class ExitStatus:
    """The exit code of a program that the code started."""

    process: Process


@dataclass(eq=False)
class FailedImport:
    """A name that stays unbound, because its import failed and the error was caught."""

    hit: Hit


@dataclass(eq=False)
class Scope:
    """The names of a module or of one call."""

    names: Bindings = field(default_factory=dict)
    parent: Scope | None = None
    # Names declared global or nonlocal.
    outer_names: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Function:
    """A function that the program defined."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: Bindings
    cell: int | None
    first_line: int | None
    # What following it has cost so far, and what its last call gave.
    steps: int = 0
    last_hits: list[Hit] = field(default_factory=list)
    is_running: bool = False


@dataclass(eq=False)
class Class:
    """A class that the program defined."""

    names: Bindings
    # It extends a library's class, and the library may call any of its methods.
    has_foreign_base: bool


@dataclass(eq=False)
class Instance:
    """An object of one of the program's classes."""

    kind: Class
    names: Bindings = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    """A function that is bound to an instance."""

    function: Function
    instance: Instance


def is_constant(value: object) -> bool:
    return isinstance(value, _CONSTANTS) and not (isinstance(value, str) and HOLE in value)


def text_of(value: object) -> str:
    if isinstance(value, FilePath):
        return value.text
    if isinstance(value, int) and value.bit_length() > 64:
        return HOLE
    return str(value) if isinstance(value, _CONSTANTS) else HOLE


def truth(value: object) -> bool | None:
    if isinstance(value, ExitStatus):
        _excuse(value)
        return True
    if isinstance(value, _CONSTANTS):
        return None if isinstance(value, str) and value and not value.strip(HOLE) else bool(value)
    # An empty container says nothing, because code that is not followed may have filled it.
    is_filled = isinstance(value, tuple | dict) and value and value != (UNKNOWN,)
    return True if is_filled or isinstance(value, Function | Class | FilePath) else None


def compare(left: Any, test: ast.cmpop, right: Any) -> bool | None:
    left, right = (
        _excuse(side) if isinstance(side, ExitStatus) else side for side in (left, right)
    )
    if isinstance(test, ast.In | ast.NotIn):
        found = _contains(right, left)
        return found if isinstance(test, ast.In) else negate(found)
    if isinstance(test, ast.Eq | ast.Is):
        return _equals(left, right)
    if isinstance(test, ast.NotEq | ast.IsNot):
        return negate(_equals(left, right))
    are_numbers = isinstance(left, int | float) and isinstance(right, int | float)
    return _ORDERINGS[type(test)](left, right) if are_numbers else None


def combine(left: Any, operation: ast.operator, right: Any) -> Any:
    if isinstance(operation, ast.Add) and tuple in (type(left), type(right)):
        return (items_of(left) + items_of(right))[:MAX_ITEMS]
    if isinstance(operation, ast.Add) and str in (type(left), type(right)):
        return (text_of(left) + text_of(right))[:MAX_STRING_CHARS]
    if isinstance(operation, ast.Mod) and isinstance(left, str):
        values = iter(right if isinstance(right, tuple) else (right,))
        return _fill(r"%[-#0 +\d.]{0,9}[sdrf]", left, lambda _: next(values, UNKNOWN))
    if isinstance(operation, ast.Div) and isinstance(left, FilePath):
        return FilePath(f"{left.text}/{text_of(right)}"[:MAX_STRING_CHARS])
    if isinstance(operation, ast.BitOr) and isinstance(right, dict):
        return (left if isinstance(left, dict) else {}) | right
    return UNKNOWN


def items_of(value: object) -> tuple[Any, ...]:
    """Return what iterating gives; one unknown item stands for any number."""
    return tuple(value) if isinstance(value, tuple | dict) else (UNKNOWN,)


def item_at(container: Any, key: Any) -> Any:
    if isinstance(container, dict) and is_constant(key):
        return container.get(key, UNKNOWN)
    if isinstance(container, tuple) and isinstance(key, int) and abs(key) < len(container):
        return container[key]
    return UNKNOWN


def split_command(text: str) -> Any:
    try:
        return tuple(shlex.split(text[:MAX_STRING_CHARS]))[:MAX_ITEMS]
    except ValueError:
        return UNKNOWN


def call_string_method(
    text: str, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    if name == "format":
        values = {str(index): value for index, value in enumerate(arguments)} | dict(keywords)
        unnamed = iter(arguments)
        return _fill(
            r"\{(\w*+)[^{}]*+\}",
            text,
            lambda match: values.get(match[1], UNKNOWN) if match[1] else next(unnamed, UNKNOWN),
        )
    if name == "join" and arguments:
        pieces = [text_of(item)[:MAX_STRING_CHARS] for item in items_of(arguments[0])]
        return text[:100].join(pieces)[:MAX_STRING_CHARS]
    if len(arguments) > 1 or not all(isinstance(word, str) and word for word in arguments):
        return UNKNOWN
    if name in ("strip", "lstrip", "rstrip") or (name in ("lower", "upper") and not arguments):
        return getattr(text, name)(*arguments)
    if name == "split":
        return tuple(text.split(*arguments))[:MAX_ITEMS]
    is_test = name in ("startswith", "endswith") and arguments and HOLE not in text + arguments[0]
    return getattr(text, name)(*arguments) if is_test else UNKNOWN


def _fill(pattern: str, template: str, value_for: Callable[[re.Match[str]], Any]) -> str:
    filled = re.sub(
        pattern, lambda match: text_of(value_for(match))[:2000], template, count=MAX_ITEMS
    )
    return filled[:MAX_STRING_CHARS]


def _excuse(status: ExitStatus) -> int:
    for hit in status.process.hits:
        hit.is_withdrawn = True
    return 127


def _equals(left: object, right: object) -> bool | None:
    if is_constant(left) and is_constant(right):
        return left == right
    if left is None or right is None:
        other = right if left is None else left
        return False if isinstance(other, str | tuple | dict | Function | FilePath) else None
    return None


def _contains(container: object, item: object) -> bool | None:
    if isinstance(container, str) and isinstance(item, str) and HOLE not in item:
        is_amd_gpu = container.upper() == f"AMD {HOLE}"
        if item in container or HOLE not in container or (is_amd_gpu and names_nvidia_gpu(item)):
            return item in container
    elif isinstance(container, tuple) and container:
        answers = {_equals(item, member) for member in container}
        return True if True in answers else None if None in answers else False
    return None
