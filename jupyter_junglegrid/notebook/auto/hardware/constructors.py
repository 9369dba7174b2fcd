"""Reads a class's ``__init__`` as if its lines stood in the cell that calls it."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Mapping

UNKNOWN = ast.Constant(None)
# Meanings are put into each other, and would otherwise grow without end.
_MAX_MEANING_CHARS = 300


class Constructor(ast.NodeTransformer):
    """Replaces its parameters, variables and fields by what they are known to stand for."""

    def __init__(self, definition: ast.FunctionDef, call: ast.Call) -> None:
        self._definition = definition
        signature = definition.args
        self.instance, *names = (each.arg for each in (*signature.posonlyargs, *signature.args))
        keywords = [each.arg for each in signature.kwonlyargs]
        given: Mapping[str, ast.expr | None] = {
            **dict.fromkeys(names),
            **dict(zip(reversed(names), reversed(signature.defaults), strict=False)),
            **dict(zip(keywords, signature.kw_defaults, strict=True)),
            **dict(zip(names, call.args, strict=False)),
            **{each.arg: each.value for each in call.keywords if each.arg},
        }
        self._meanings = {name: value or UNKNOWN for name, value in given.items()}

    @classmethod
    def of(
        cls, definition: ast.AST | None, call: ast.Call, method: str = "__init__"
    ) -> Constructor | None:
        for part in definition.body if isinstance(definition, ast.ClassDef) else ():
            if isinstance(part, ast.FunctionDef) and part.name == method and part.args.args:
                return cls(part, call)
        return None

    def assignments(self) -> Iterator[tuple[str, ast.expr]]:
        """Yield each target with its value. ``net.to(device)`` counts as one to ``net``."""
        nodes = (node for node in ast.walk(self._definition) if isinstance(node, ast.stmt))
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            match node:
                case (
                    ast.Assign([target], value)
                    | ast.AnnAssign(target, _, ast.expr() as value)
                    | ast.Expr(ast.Call(ast.Attribute(target, "to" | "cuda")) as value)
                ):
                    yield ast.unparse(target), self.visit(copy.deepcopy(value))

    def note(self, target: str, value: ast.expr, device: str | None) -> None:
        """Let later lines see what a target stands for. Of a placed value, its device is enough."""
        if device:
            value = ast.parse(f"_.to({device})", mode="eval").body
        elif len(ast.unparse(value)) > _MAX_MEANING_CHARS:
            value = UNKNOWN
        self._meanings[target] = value

    def attribute_in(self, target: str) -> str:
        """Return ``net`` for ``self.net``, and nothing for any other target."""
        owner, _, attribute = target.partition(".")
        return attribute if owner == self.instance and attribute.isidentifier() else ""

    def visit(self, node: ast.AST) -> ast.expr:
        is_name = isinstance(node, ast.Name | ast.Attribute)
        return (is_name and self._meanings.get(ast.unparse(node))) or self.generic_visit(node)  # type: ignore[return-value]
