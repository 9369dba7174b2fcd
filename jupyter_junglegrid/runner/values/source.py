"""Finds the source of one function, and compiles it under whichever Python receives it.

Only the function's own lines travel, as the rest of its cell may hold a secret, or syntax that
the other Python lacks. Nothing in them is run: decorators and defaults travel as the values that
they gave.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import hashlib
import importlib.util
import linecache
import marshal
import platform
import re
import types
import warnings
from collections.abc import Iterator
from typing import Any

from .errors import CannotTravelError
from .forms import Reduction

_POSTPONED_ANNOTATIONS = __future__.annotations.compiler_flag
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_CELL_MAGIC = "get_ipython().run_cell_magic("


def from_source(text: str, name: str, free_names: tuple[str, ...], flags: int) -> types.CodeType:
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    filename = f"<function {name.strip('<>')} {digest}>"
    try:
        code = _compile(text, filename, free_names, flags)
    except SyntaxError as error:
        raise CannotTravelError(
            f"The function {name} is not valid in Python {platform.python_version()}, where it "
            f"was sent ({error.msg}: {(error.text or '').strip()}). Rewrite that line."
        ) from error
    # With no time of change, the entry is kept for tracebacks, and for packing it again.
    linecache.cache[filename] = (len(text), None, _lines(text), filename)
    return code


def from_bytecode(data: bytes, name: str, magic: bytes, version: str) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise CannotTravelError(
            f"The source of the function {name} cannot be found, and what Python {version} "
            f"compiled does not run in {platform.python_version()}. Define it in a plain cell."
        )
    return marshal.loads(data)  # noqa: S302 - only trusted values get here


def reduce_code(code: types.CodeType) -> Reduction:
    if text := find_source(code):
        flags = code.co_flags & _POSTPONED_ANNOTATIONS
        return from_source, (text, code.co_name, code.co_freevars, flags)
    # Marshal's output depends on reference counts, which for a fresh copy are always the same.
    data = marshal.dumps(marshal.loads(marshal.dumps(code)))  # noqa: S302
    versions = importlib.util.MAGIC_NUMBER, platform.python_version()
    return from_bytecode, (data, code.co_name, *versions)


def cells() -> Iterator[str]:
    """Yield the text of the cells that have run, newest first."""
    for entry in reversed(list(linecache.cache.values())):
        if len(entry) == 4 and entry[1] is None:
            yield "".join(entry[2])


def find_source(code: types.CodeType) -> str | None:
    """Return text that compiles to this code, having checked that it does."""
    return _find_source(code, code.co_filename)  # Code objects compare equal across files.


@functools.lru_cache(maxsize=4096)
def _find_source(code: types.CodeType, filename: str) -> str | None:
    own = "".join(linecache.getlines(filename))
    similar = []
    for file in [own] if own else _magic_bodies():
        for node, class_name in _definitions(file).get((code.co_name, code.co_firstlineno), ()):
            text = _cut_out(file, node, class_name)
            try:
                flags = code.co_flags & _POSTPONED_ANNOTATIONS
                candidate = _compile(text, filename, code.co_freevars, flags)
            except SyntaxError:
                continue
            if _outline(candidate, is_exact=True) == _outline(code, is_exact=True):
                return text
            if own and _outline(candidate, is_exact=False) == _outline(code, is_exact=False):
                similar.append(text)
    # The compiler picks other instructions for a name that it has seen imported in the file.
    return similar[0] if len(similar) == 1 else None


def _magic_bodies() -> Iterator[str]:
    """Magics such as ``%%time`` compile their body without keeping its lines."""
    for cell in cells():
        if cell.startswith(_CELL_MAGIC):
            with contextlib.suppress(SyntaxError, ValueError):
                yield str(ast.literal_eval(cell[len(_CELL_MAGIC) - 1 :])[-1])


def _outline(code: types.CodeType, *, is_exact: bool) -> tuple[object, ...]:
    constants = [
        _outline(each, is_exact=is_exact)
        if isinstance(each, types.CodeType)
        else (type(each), each)
        for each in code.co_consts
        # Qualified names, which differ once a function is cut out, are constants too.
        if not (isinstance(each, str) and re.fullmatch(r"\S*<locals>\.\S+", each))
    ]
    names = code.co_names, code.co_varnames, code.co_freevars
    return names, constants, is_exact and code.co_code


@functools.lru_cache(maxsize=32)
def _definitions(file: str) -> dict[tuple[str, int], list[tuple[Any, str]]]:
    """Index a file's functions by name and first line, each with the class that it is inside."""
    found: dict[tuple[str, int], list[tuple[Any, str]]] = {}
    try:
        pending: list[tuple[ast.AST, str]] = [(_parse(file), "")]
    except (SyntaxError, ValueError):
        return found
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, _DEFINITIONS):
            first = (getattr(node, "decorator_list", None) or [node])[0]
            key = getattr(node, "name", "<lambda>"), first.lineno
            found.setdefault(key, []).append((node, class_name))
        inside = node.name if isinstance(node, ast.ClassDef) else class_name
        pending += [(child, inside) for child in ast.iter_child_nodes(node)]
    return found


def _cut_out(file: str, node: Any, class_name: str) -> str:
    """Return a function as a file of its own. Dedenting would change the strings in it."""
    lines = _lines(file)[node.lineno - 1 : node.end_lineno]
    if isinstance(node, ast.Lambda):
        encoded = [line.encode() for line in lines]  # Columns count bytes.
        encoded[-1] = encoded[-1][: node.end_col_offset]
        text = f"{'    ' if class_name else ''}({b''.join(encoded)[node.col_offset :].decode()})"
    else:
        text = "".join(lines).rstrip("\n")
    if text[0].isspace():
        # A class's name is part of what ``self.__private`` means.
        text = (f"class {class_name}:\n" if class_name else "if True:\n") + text
    return text + "\n"


def _compile(text: str, filename: str, free_names: tuple[str, ...], flags: int) -> types.CodeType:
    """Compile the function inside another, whose parameters are the variables of its closure."""
    tree = _parse(text)
    header: Any = tree.body[0]
    has_header = isinstance(header, (ast.ClassDef, ast.If))
    statement = header.body[0] if has_header else header
    if hasattr(statement, "type_params"):
        statement.type_params = []
    name = getattr(statement, "name", None)
    declaration = f"global {name}" if name and name not in free_names else "pass"
    scope: Any = _parse(f"def _({', '.join(free_names)}): {declaration}").body[0]
    scope.body.append(statement)
    is_in_class = isinstance(header, ast.ClassDef)
    (header if is_in_class else tree).body = [scope]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code: types.CodeType = compile(tree, filename, "exec", flags, dont_inherit=True)
    if is_in_class:
        code = _inner(code, header.name)
    return _inner(_inner(code, "_"), name or "<lambda>")


def _inner(code: types.CodeType, name: str) -> types.CodeType:
    # The last, because a lambda among the defaults is compiled before the lambda that has them.
    return [c for c in code.co_consts if isinstance(c, types.CodeType) and c.co_name == name][-1]


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They were shown when the cell ran.
        return ast.parse(text)


def _lines(text: str) -> list[str]:
    """Unlike ``splitlines``, this breaks only where the parser does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
