"""Takes statements and expressions apart, with no regard to what they mean."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterable, Iterator

_RETURN_THEIR_MODEL = (
    *("to", "cuda", "cpu", "eval", "train", "apply", "requires_grad_"),
    *("half", "float", "double", "bfloat16"),
)


def dotted_in(node: ast.AST) -> list[str]:
    kinds = ast.Name | ast.Attribute | ast.Subscript
    return [ast.unparse(each) for each in ast.walk(node) if isinstance(each, kinds)]


def is_within(target: str, owner: str) -> bool:
    return target == owner or target.startswith((f"{owner}.", f"{owner}["))


def owner_of(target: str) -> str:
    """Return ``a.b`` for ``a.b.c`` or ``a.b['c']``, and nothing for a plain name."""
    return "".join(re.findall(r"^(.*)(?:\.\w+|\[[^[]*\])$", target))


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


def only_sets_torch_up(statement: ast.AST) -> bool:
    """As in ``if torch.cuda.is_available(): torch.cuda.manual_seed(0)``."""
    steps = leaves(statement) if isinstance(statement, ast.If) else []
    return bool(steps) and all(ast.unparse(step).startswith(("torch.", "print(")) for step in steps)


def falls_back(block: ast.Try) -> bool:
    """Tell whether its handlers set anything, for another reason than an import or an interrupt."""
    return any(
        not re.search("Import|NotFound|Interrupt", ast.unparse(handler.type or ast.Pass()))
        and any(isinstance(each, ast.Assign) for each in handler.body)
        for handler in block.handlers
    )


def always_assigns(block: list[ast.stmt]) -> bool:
    """For what ``keep_only`` has left, tell whether every way through it sets the target."""
    return any(
        always_assigns(each.body) and always_assigns(each.orelse)
        if isinstance(each, ast.If)
        else not isinstance(each, ast.Pass)
        for each in block
    )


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
