"""Tells whether an expression depends on the hardware, and whether it can be worked out again."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import textwrap
import types
from collections.abc import Container, Iterator
from typing import Any

from ....runner.values.functions import look_up
from ....runner.values.source import find_source
from .kinds import is_users_file
from .statements import only_sets_torch_up

_PROBE_NAMES = (
    "is_available|device_count|is_bf16_supported|current_accelerator|current_device|is_built"
    "|get_device_name|get_device_capability|get_device_properties|mem_get_info"
)
PROBE = re.compile(
    rf"\b(?:(?:cuda|mps|xpu|accelerator)\.(?:{_PROBE_NAMES})|has_mps"
    r"|is_torch_(?:cuda|mps|bf16_gpu|tf32)_available|jax\.(?:default_backend|\w*device_count))\b"
)
_PURE_CALLS = re.compile(
    r"(torch\.)?device|str|int|float|bool|min|max|len|round|abs|any|all|list|range|tuple|getattr"
    r"|hasattr|isinstance|os\.(getenv|environ\.get|cpu_count)|.*\.(lower|startswith|format)"
)
_IMPURE_NODES = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.Starred, ast.Lambda)
_MAX_DEPTH = 4


class Probes:
    """Reads expressions against the notebook's namespace, for the helpers that they call."""

    def __init__(self, namespace: dict[str, Any], dependent: Container[str]) -> None:
        self._namespace = namespace
        # The names and fields that are known to depend on the hardware.
        self._dependent = dependent
        # The definitions in cells, which a remote cell's need not have come back for.
        self.definitions: dict[str, ast.FunctionDef | ast.ClassDef] = {}

    def depends(self, node: ast.AST) -> bool:
        for each in ast.walk(node):
            if isinstance(each, ast.Name | ast.Attribute | ast.Subscript):
                if ast.unparse(each) in self._dependent:
                    return True
            elif isinstance(each, ast.Call) and self._call_depends(each):
                return True
        return False

    def is_pure(self, node: ast.AST, depth: int = 0) -> bool:
        for each in ast.walk(node):
            if isinstance(each, _IMPURE_NODES):
                return False
            if isinstance(each, ast.Call) and not self._is_pure_call(each, depth):
                return False
        return True

    def value_of(self, node: ast.expr | str) -> Any:
        """Work out an expression. It is None if that fails, or would have side effects."""
        with contextlib.suppress(Exception), contextlib.redirect_stdout(None):
            node = ast.parse(node, mode="eval").body if isinstance(node, str) else node
            innermost_first = reversed(list(ast.walk(node)))
            if self.is_pure(node) and not any(map(self._adds_a_key, innermost_first)):
                return self._evaluate(node)
        return None

    def definition_of(self, callee: ast.expr) -> ast.FunctionDef | ast.ClassDef | None:
        """Return the source of one of the user's own functions or classes."""
        name = ast.unparse(callee)
        if name in self.definitions:
            return self.definitions[name]
        value = self._resolve(name)
        if not isinstance(value, types.FunctionType | type):
            return None
        with contextlib.suppress(OSError, TypeError, SyntaxError, IndexError):
            if value.__module__ == "__main__":
                text = find_source(value.__code__) if hasattr(value, "__code__") else None
            else:
                is_own = is_users_file(inspect.getfile(value))
                text = textwrap.dedent(inspect.getsource(value)) if is_own else None
            found = ast.parse(text or "").body[0]
            return found if isinstance(found, ast.FunctionDef | ast.ClassDef) else None
        return None

    def bodies_of(self, node: ast.AST, depth: int = 0) -> Iterator[ast.AST]:
        """Yield what the calls in an expression run: functions, and classes' constructors."""
        for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
            definition = self.definition_of(call.func) if depth < _MAX_DEPTH else None
            parts = definition.body if isinstance(definition, ast.ClassDef) else [definition]
            for part in filter(None, parts):
                is_method = part is not definition and isinstance(part, ast.FunctionDef)
                if not is_method or getattr(part, "name", "") in ("__init__", "__post_init__"):
                    yield part
                    yield from self.bodies_of(part, depth + 1)

    def _evaluate(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self._namespace)  # noqa: S307 - the user's own text

    def _adds_a_key(self, node: ast.AST) -> bool:
        """Tell whether this reads an item that a ``defaultdict`` would make."""
        if not isinstance(node, ast.Subscript):
            return False
        table = self._evaluate(node.value)
        return hasattr(type(table), "__missing__") and self._evaluate(node.slice) not in table

    def _call_depends(self, call: ast.Call) -> bool:
        if self._is_probe(call):
            return True
        # A function that only uses the device, as a training loop does, gives no device back.
        definition = self.definition_of(call.func)
        if isinstance(definition, ast.FunctionDef) and not self._is_pure_call(call, 0):
            return any(map(_heeds_a_probe, self.bodies_of(call)))
        return any(
            PROBE.search(ast.unparse(body))
            or any(isinstance(n, ast.Name) and n.id in self._dependent for n in ast.walk(body))
            for body in self.bodies_of(call)
        )

    def _is_probe(self, call: ast.Call) -> bool:
        name = ast.unparse(call.func)
        if isinstance(function := self._resolve(name), types.FunctionType):
            name += f"\n{function.__module__}.{function.__name__}"  # It may be under an alias.
        return bool(re.search(f"(?:{PROBE.pattern})$", name, re.MULTILINE))

    def _is_pure_call(self, call: ast.Call, depth: int) -> bool:
        if self._is_probe(call) or _PURE_CALLS.fullmatch(ast.unparse(call.func)):
            return True
        definition = self.definition_of(call.func)
        if depth >= _MAX_DEPTH or not isinstance(definition, ast.FunctionDef):
            return False
        return all(self._is_pure_statement(each, depth + 1) for each in definition.body)

    def _is_pure_statement(self, statement: ast.stmt, depth: int) -> bool:
        """Printing counts as none, since it is silenced when the code runs again."""
        match statement:
            case ast.If(test, body, orelse):
                is_pure = (self._is_pure_statement(each, depth) for each in (*body, *orelse))
                return self.is_pure(test, depth) and all(is_pure)
            case ast.Assign([ast.Name()], value) | ast.Return(ast.expr() as value):
                return self.is_pure(value, depth)
            case ast.Expr(ast.Call(ast.Name("print")) | ast.Constant()):
                return True
        return isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass)

    def _resolve(self, dotted: str) -> Any:
        """Only through modules, since an object's attribute may run code."""
        owner, _, name = dotted.rpartition(".")
        if not re.fullmatch(r"[\w.]+", dotted):
            return None
        if owner and not isinstance(self._resolve(owner), types.ModuleType):
            return None
        return vars(self._resolve(owner)).get(name) if owner else look_up(self._namespace, name)


def _heeds_a_probe(definition: ast.AST) -> bool:
    steps = (each for each in ast.iter_child_nodes(definition) if not only_sets_torch_up(each))
    return any(PROBE.search(ast.unparse(step)) for step in steps)
