"""Finds the lines that set a framework up in one way with a GPU, and in another without."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from .probes import Probes
from .statements import leaves, only_sets_torch_up, statements_in

# Seeds reach the GPU anyhow, and a number of threads is for one computer.
_SETS_UP = re.compile(r"torch\.(set_(?!num_)\w+|use_deterministic_algorithms)|jax\.config\.update")


def list_functions(code: str) -> list[str]:
    return [found[0] for found in _SETS_UP.finditer(code)]


def list_calls(steps: Iterable[ast.stmt], probes: Probes) -> Iterator[tuple[ast.Call, bool]]:
    """Yield each call that sets a framework up, and whether the hardware has a say in it."""
    for step in steps:
        if _SETS_UP.search(ast.unparse(step)):
            yield from _list_under(step, probes, is_chosen=False)


def list_switches(steps: Iterable[ast.stmt], probes: Probes) -> Iterator[tuple[ast.If, bool]]:
    """Yield a helper's branches that set torch's flags, and whether they work outside it too."""
    for step in steps:
        if isinstance(step, ast.If) and only_sets_torch_up(step) and probes.depends(step.test):
            tests = (each.test for each in ast.walk(step) if isinstance(each, ast.If))
            parts = (*tests, *(leaf for leaf in leaves(step) if isinstance(leaf, ast.Assign)))
            names = {n.id for part in parts for n in ast.walk(part) if isinstance(n, ast.Name)}
            yield step, names <= {"torch"}


def _list_under(
    node: ast.stmt, probes: Probes, *, is_chosen: bool
) -> Iterator[tuple[ast.Call, bool]]:
    match node:
        case ast.Expr(ast.Call(function) as call) if _SETS_UP.fullmatch(ast.unparse(function)):
            yield call, is_chosen or any(map(probes.depends, (*call.args, *call.keywords)))
        case ast.If(test):
            is_chosen = is_chosen or probes.depends(test)
    for each in statements_in(node):
        yield from _list_under(each, probes, is_chosen=is_chosen)


def list_helpers_steps(statement: ast.stmt, probes: Probes) -> Iterator[ast.stmt]:
    """Yield the statements of the user's functions that a line calls."""
    for body in probes.bodies_of(statement) if isinstance(statement, ast.Expr | ast.Assign) else ():
        yield from body.body if isinstance(body, ast.FunctionDef) else ()
