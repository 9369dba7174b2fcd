"""Evaluates Python expressions as far as constants and the facts of an AMD machine allow."""

from __future__ import annotations

import abc
import ast
from collections.abc import Callable, Sequence
from typing import Any

from .. import amd_machine
from ..amd_machine import HOLE
from ..branches import UNKNOWN, Bindings, Flow, negate
from ..cells import parse_expression
from ..context import Context, Failure, Hit
from ..rules import Kind, find_rule, is_blocked
from .calls import LIBRARY_CALLS, Call, call_path_method, check_keywords, resolve, status_of
from .magics import MAGIC_CALLS
from .values import (
    MAX_ITEMS,
    MAX_STRING_CHARS,
    Class,
    ExitStatus,
    FailedImport,
    FilePath,
    Function,
    Instance,
    Method,
    Process,
    Reference,
    Scope,
    call_string_method,
    combine,
    compare,
    is_constant,
    item_at,
    items_of,
    text_of,
    truth,
)

_CALLS = LIBRARY_CALLS | MAGIC_CALLS
_ENVIRONMENT = Reference("os.environ")
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Evaluator(abc.ABC):
    """The part of the Python interpreter that handles expressions."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.scope = Scope()
        # The line on which the current source starts, or None to stay on the context's line.
        self.first_line: int | None = None
        self.ending = Flow.NEXT
        self.star_imports: list[str] = []

    @abc.abstractmethod
    def run_source(self, text: str, first_line: int | None, *, is_cell: bool) -> Flow: ...

    @abc.abstractmethod
    def bind(self, target: ast.expr, value: Any) -> None: ...

    @abc.abstractmethod
    def define(self, node: ast.Lambda) -> Function: ...

    @abc.abstractmethod
    def invoke(self, callee: Any, arguments: Sequence[Any], keywords: Bindings) -> Any:
        """Call one of the program's own functions, methods or classes."""

    def evaluate(self, node: ast.expr) -> Any:
        self.context.steps += 1
        evaluate = _EXPRESSIONS.get(type(node))
        return evaluate(self, node) if evaluate else self._other(node)

    def evaluate_source(self, text: str) -> Any:
        """Return the value of an expression in a magic's line, or None if it is not Python."""
        expression = ast.Name(text) if text.isidentifier() else parse_expression(text)
        outer, self.first_line = self.first_line, None
        try:
            return expression and self.evaluate(expression)
        finally:
            self.first_line = outer

    def move_to(self, node: ast.expr | ast.stmt) -> None:
        if self.first_line:
            self.context.line = self.first_line + node.lineno - 1

    def explore(self, branches: Sequence[Callable[[], Flow]], *tests: ast.AST) -> Flow:
        """Follow each of the branches that the tests, whose values are unknown, choose between."""
        start = len(self.context.hits)
        flow = self.context.journal.explore(branches)
        self.mark_branch(start, *tests)
        return flow

    def mark_branch(self, start: int, *tests: ast.AST) -> None:
        self.context.mark_branch(
            start, lambda: any(amd_machine.asks_about_vendor(ast.unparse(test)) for test in tests)
        )

    def look_up(self, name: str) -> Any:
        scope: Scope | None = self.scope
        while scope:
            if name in scope.names:
                return scope.names[name]
            scope = scope.parent
        for module in self.star_imports:
            if f"{module}.{name}" in _CALLS or find_rule(Kind.NAME, f"{module}.{name}"):
                return Reference(f"{module}.{name}")
        # An earlier cell may have imported it under its usual name.
        return resolve(self.context, name)

    def refer_to(self, name: str) -> Any:
        # Naming a function is harmless; one that needs NVIDIA is reported when it is called.
        if find_rule(Kind.NAME, name) and not is_blocked(Kind.NAME, name):
            self.context.check(Kind.NAME, name)
        return resolve(self.context, name)

    def _other(self, node: ast.expr) -> Any:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child)
        return UNKNOWN

    def _constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, bytes):
            return node.value.decode(errors="replace")
        return node.value if isinstance(node.value, str | int | float | None) else UNKNOWN

    def _name(self, node: ast.Name) -> Any:
        value = self.look_up(node.id)
        if isinstance(value, FailedImport):
            self.context.hits.append(Hit(value.hit.finding, Failure.UNBOUND_NAME))
            return UNKNOWN
        return value

    def _attribute(self, node: ast.Attribute) -> Any:
        return self._member(self.evaluate(node.value), node.attr)

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Reference):
            return self.refer_to(f"{owner.name}.{name}")
        if isinstance(owner, Instance):
            member: Any = owner.names.get(name, owner.kind.names.get(name, UNKNOWN))
            is_method = isinstance(member, Function) and name not in owner.names
            return Method(member, owner) if is_method else member
        if isinstance(owner, Class):
            return owner.names.get(name, UNKNOWN)
        return status_of(owner) if name == "returncode" else UNKNOWN

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += items_of(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return tuple(items) if len(items) <= MAX_ITEMS else (*items[: MAX_ITEMS - 1], UNKNOWN)

    def _dict(self, node: ast.Dict) -> Any:
        entries: dict[Any, Any] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key, value = key_node and self.evaluate(key_node), self.evaluate(value_node)
            if key_node and is_constant(key):
                entries[key] = value
            elif not key_node and isinstance(value, dict):
                entries |= value
        return entries if len(entries) <= MAX_ITEMS else UNKNOWN

    def _formatted(self, node: ast.JoinedStr) -> str:
        parts = (
            part.value if isinstance(part, ast.FormattedValue) else part for part in node.values
        )
        texts = [text_of(self.evaluate(part))[:MAX_STRING_CHARS] for part in parts]
        return "".join(texts)[:MAX_STRING_CHARS]

    def _subscript(self, node: ast.Subscript) -> Any:
        container, key = self.evaluate(node.value), self.evaluate(node.slice)
        return item_at(self.context.environment if container == _ENVIRONMENT else container, key)

    def _unary(self, node: ast.UnaryOp) -> Any:
        value = self.evaluate(node.operand)
        answer = negate(self.truth(value)) if isinstance(node.op, ast.Not) else None
        return UNKNOWN if answer is None else answer

    def truth(self, value: Any) -> bool | None:
        self.context.probes += isinstance(value, ExitStatus)
        return truth(value)

    def _compare(self, node: ast.Compare) -> Any:
        values = [self.evaluate(side) for side in (node.left, *node.comparators)]
        self.context.probes += any(isinstance(value, ExitStatus) for value in values)
        answers = set(map(compare, values, node.ops, values[1:]))
        return False if False in answers else UNKNOWN if None in answers else True

    def _boolean(self, node: ast.BoolOp) -> Any:
        decisive = isinstance(node.op, ast.Or)
        doubts: list[ast.expr] = []
        for operand in node.values:
            start = len(self.context.hits)
            value = self.evaluate(operand)
            if doubts:
                self.mark_branch(start, *doubts[-8:])
            answer = self.truth(value)
            if answer is decisive:
                # Whichever operand decides it, its truth is the same, though not its value.
                return value if not doubts else HOLE + "." if decisive else False
            if answer is None:
                doubts.append(operand)
        return UNKNOWN if doubts else value

    def _conditional(self, node: ast.IfExp) -> Any:
        answer = self.truth(self.evaluate(node.test))
        if answer is not None:
            return self.evaluate(node.body if answer else node.orelse)
        start = len(self.context.hits)
        first, second = self.evaluate(node.body), self.evaluate(node.orelse)
        self.mark_branch(start, node.test)
        return first if is_constant(first) and first == second else UNKNOWN

    def _walrus(self, node: ast.NamedExpr) -> Any:
        self.bind(node.target, value := self.evaluate(node.value))
        return value

    def _comprehension(self, node: _Comprehension) -> Any:
        outer, self.scope = self.scope, Scope(parent=self.scope)
        try:
            items = self._generate(node, node.generators)
        finally:
            self.scope = outer
        return tuple(items[:MAX_ITEMS]) if not isinstance(node, ast.DictComp) else UNKNOWN

    def _generate(self, node: _Comprehension, loops: Sequence[ast.comprehension]) -> list[Any]:
        if not loops:
            return [self.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt)]
        items: list[Any] = []
        for item in worth_following(self.evaluate(loops[0].iter)):
            self.context.spend()
            self.bind(loops[0].target, item)
            answers = [self.truth(self.evaluate(test)) for test in loops[0].ifs]
            if False not in answers:
                start = len(self.context.hits)
                items += self._generate(node, loops[1:])
                if None in answers:
                    self.mark_branch(start, *loops[0].ifs)
        return items

    def _call(self, node: ast.Call) -> Any:
        owner, function = UNKNOWN, node.func
        if isinstance(function, ast.Attribute):
            owner = self.evaluate(function.value)
            callee = self._member(owner, function.attr)
        else:
            callee = self.evaluate(function)
        arguments = self._items(node.args)
        keywords: Bindings = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, dict):
                keywords |= {text_of(name): item for name, item in value.items()}
        self.move_to(node)
        if isinstance(callee, Function | Method | Class | Instance):
            return self.invoke(callee, arguments, keywords)
        if isinstance(callee, Reference) and callee.name in _CALLS:
            return _CALLS[callee.name](Call(self.context, self, callee.name, arguments, keywords))
        if isinstance(function, ast.Attribute) and isinstance(
            owner, str | tuple | dict | FilePath | Process
        ):
            return self._call_method(function, owner, arguments, keywords)
        return self._call_foreign(callee, arguments, keywords)

    def _call_foreign(self, callee: Any, arguments: Sequence[Any], keywords: Bindings) -> Any:
        for argument in (*arguments, *keywords.values()):
            # Threads, pools and launchers call what they are given.
            if isinstance(argument, Function | Method):
                given = keywords.get("args")
                self.invoke(argument, given if isinstance(given, tuple) else (), {})
                self.ending = Flow.NEXT
        if not isinstance(callee, Reference):
            return UNKNOWN
        self.context.check(Kind.NAME, callee.name, Failure.NO_DRIVER)
        if "." in callee.name and (keywords or (arguments and isinstance(arguments[0], dict))):
            check_keywords(Call(self.context, self, callee.name, arguments, keywords))
        result = resolve(self.context, f"{callee.name}()")
        is_shell = callee.name == "get_ipython"
        return result if is_shell or not isinstance(result, Reference) else UNKNOWN

    def _call_method(
        self,
        function: ast.Attribute,
        owner: Any,
        arguments: Sequence[Any],
        keywords: Bindings,
    ) -> Any:
        name = function.attr
        if isinstance(owner, str):
            self.context.spend(len(owner) >> 8)
            return call_string_method(owner, name, arguments, keywords)
        if isinstance(owner, FilePath):
            return call_path_method(self.context, owner, name, arguments)
        if isinstance(owner, Process):
            return status_of(owner) if name in ("wait", "poll") else UNKNOWN
        if isinstance(owner, dict) and name in ("get", "items", "keys", "values", "copy"):
            if name == "get":
                return item_at(owner, arguments[0] if arguments else UNKNOWN)
            return owner if name == "copy" else tuple(getattr(owner, name)())
        if name not in ("index", "count", "copy"):
            self.bind(function.value, _mutated(owner, name, arguments))
        return UNKNOWN


def _mutated(container: Any, method: str, arguments: Sequence[Any]) -> Any:
    match container, method, arguments:
        case tuple(), "append" | "add", [item]:
            return combine(container, ast.Add(), (item,))
        case tuple(), "extend", [items]:
            return combine(container, ast.Add(), items_of(items))
        case dict(), "update", [dict() as entries]:
            return container | entries
    return UNKNOWN


def worth_following(iterable: Any) -> tuple[Any, ...]:
    """Return the items to follow a loop with. Only text can name a package or a program."""
    items = items_of(iterable)
    return items if any(isinstance(item, str | tuple | Function) for item in items) else (UNKNOWN,)


_EXPRESSIONS: dict[type, Callable[[Evaluator, Any], Any]] = {
    ast.Attribute: Evaluator._attribute,
    ast.Await: lambda self, node: self.evaluate(node.value),
    ast.BinOp: lambda self, node: combine(
        self.evaluate(node.left), node.op, self.evaluate(node.right)
    ),
    ast.BoolOp: Evaluator._boolean,
    ast.Call: Evaluator._call,
    ast.Compare: Evaluator._compare,
    ast.Constant: Evaluator._constant,
    ast.Dict: Evaluator._dict,
    ast.IfExp: Evaluator._conditional,
    ast.JoinedStr: Evaluator._formatted,
    ast.Lambda: lambda self, node: self.define(node),
    ast.Name: Evaluator._name,
    ast.NamedExpr: Evaluator._walrus,
    ast.Subscript: Evaluator._subscript,
    ast.UnaryOp: Evaluator._unary,
    **dict.fromkeys((ast.List, ast.Set, ast.Tuple), lambda self, node: self._items(node.elts)),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), Evaluator._comprehension
    ),
}
