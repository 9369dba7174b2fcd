"""Takes statements and expressions apart, with no regard to what they mean."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator

_RETURN_THEIR_MODEL = (
    *("to", "cuda", "cpu", "eval", "train", "apply", "requires_grad_"),
    *("half", "float", "double", "bfloat16"),
)


def dotted_in(node: ast.AST) -> list[str]:
    kinds = ast.Name | ast.Attribute | ast.Subscript
    return [ast.unparse(each) for each in ast.walk(node) if isinstance(each, kinds)]


def default_of(value: ast.expr) -> ast.expr:
    """See through a dataclass's ``field``."""
    match value:
        case ast.Call(_, [], [ast.keyword("default", default), *_]):
            return default
        case ast.Call(_, [], [ast.keyword("default_factory", factory), *_]):
            return factory.body if isinstance(factory, ast.Lambda) else ast.Call(factory, [], [])
    return value


def fields_of_literal(
    target: str, literal: ast.Dict | ast.List | ast.Tuple
) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(literal, ast.Dict):
        for key, value in zip(literal.keys, literal.values, strict=True):
            yield f"{target}[{ast.unparse(key)}]" if key else f"{target}[...]", value
    else:
        yield from ((f"{target}[{number}]", part) for number, part in enumerate(literal.elts))


def without_main_guard(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for each in statements:
        if isinstance(each, ast.If) and ast.unparse(each.test) == "__name__ == '__main__'":
            yield from each.body
        else:
            yield each


def without_moves(value: ast.expr) -> ast.expr:
    """Return the model in ``model.to(device).eval()``: these methods give back their owner."""
    match value:
        case ast.Call(ast.Attribute(owner, method)) if method in _RETURN_THEIR_MODEL:
            return without_moves(owner)
    return value


def statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield those directly in a compound statement, and leave definitions closed."""
    for each in () if hasattr(node, "decorator_list") else ast.iter_child_nodes(node):
        if isinstance(each, ast.stmt):
            yield each
        elif isinstance(each, ast.ExceptHandler | ast.match_case):
            yield from statements_in(each)


def leaves(statement: ast.stmt) -> list[ast.stmt]:
    """Return the simple statements in a compound one."""
    return [leaf for each in statements_in(statement) for leaf in leaves(each)] or [statement]


def condition_of(statement: ast.stmt) -> ast.expr | None:
    """Return what decides whether a compound statement's lines run, or how often."""
    match statement:
        case ast.If(test) | ast.While(test) | ast.Match(test):
            return test
        case ast.For(_, ast.Call(ast.Name("range")) as count):
            return count
        case ast.With([ast.withitem(ast.Call(ast.Attribute(_, "device")) as device)]):
            return device
    return None


def targets_of(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Assign(targets):
            parts = (getattr(target, "elts", [target]) for target in targets)
            return [ast.unparse(each) for part in parts for each in part]
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return [ast.unparse(target)]
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner)))):
            return [owner]
    return []


def is_assignment(statement: ast.stmt, target: str) -> bool:
    return not isinstance(statement, ast.Expr) and target in targets_of(statement)


def keep_only(statement: ast.If, target: str) -> ast.If:
    def keep(block: list[ast.stmt]) -> list[ast.stmt]:
        branches = (keep_only(each, target) if isinstance(each, ast.If) else each for each in block)
        return [
            each for each in branches if isinstance(each, ast.If) or is_assignment(each, target)
        ]

    reduced = copy.copy(statement)
    reduced.body, reduced.orelse = keep(statement.body) or [ast.Pass()], keep(statement.orelse)
    return reduced
