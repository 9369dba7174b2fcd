"""Takes statements and expressions apart, with no regard to what they mean."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator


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


def leaves(statement: ast.AST) -> Iterator[ast.stmt]:
    """Yield the simple statements in a compound one, and leave definitions closed."""
    inner = [
        each
        for each in ast.iter_child_nodes(statement)
        if isinstance(each, ast.stmt | ast.ExceptHandler)
    ]
    if isinstance(statement, ast.stmt) and (not inner or hasattr(statement, "decorator_list")):
        yield statement
    else:
        for each in inner:
            yield from leaves(each)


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
