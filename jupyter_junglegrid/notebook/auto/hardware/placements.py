"""Finds the device on which a cell's code has put a model or a tensor."""

from __future__ import annotations

import ast

from ....runner.values.forms import is_from
from .constructors import Constructor
from .kinds import holds_models, holds_tensors, is_device
from .probes import Probes
from .statements import dotted_in, without_moves

THE_CPU, THE_GPU = "'cpu'", "'cuda'"
_DEVICE_KEYWORDS = ("device", "map_location", "device_map")
# What these return is on the CPU, or is no tensor.
_TO_THE_HOST = ("cpu", "numpy", "item", "tolist")


class Placements(dict[str, str]):
    """For each name or field that was placed, an expression for its device."""

    def __init__(self, probes: Probes) -> None:
        self._probes = probes

    def device_of(self, value: ast.expr) -> str | None:
        """Return an expression for the device on which a value was put, or was computed."""
        outer = value
        while isinstance(outer, ast.Call) and isinstance(outer.func, ast.Attribute):
            if outer.func.attr in _TO_THE_HOST:
                return THE_CPU
            if device := self.moves_to(outer):
                return device
            outer = outer.func.value
        for body in (value, *self._probes.bodies_of(value)):
            if device := next(filter(None, map(self.moves_to, ast.walk(body))), None):
                return device
        devices = (self.get(text) for text in dotted_in(value))
        return next((device for device in devices if device not in (None, THE_CPU)), None)

    def moves_to(self, node: ast.AST) -> str | None:
        if not isinstance(node, ast.Call):
            return None
        method = getattr(node.func, "attr", "")
        if method in ("cpu", "cuda") and not node.args:
            return THE_CPU if method == "cpu" else THE_GPU
        is_own = self._probes.definition_of(node.func) is not None
        named = (each.value for each in node.keywords if each.arg in _DEVICE_KEYWORDS)
        for argument in (*(node.args if method == "to" or is_own else ()), *named):
            if method == "to" and isinstance(argument, ast.Constant) and argument.value == "cpu":
                return THE_CPU
            if self._probes.depends(argument) and is_device(self._probes.value_of(argument)):
                return ast.unparse(argument)
        return None

    def place_fields(self, target: str, call: ast.Call) -> None:
        """Follow a constructor that puts models or tensors on a device, as an agent's does."""
        if not (constructor := Constructor.of(self._probes.definition_of(call.func), call)):
            return
        for name, value in constructor.assignments():
            device = self.device_of(value)
            constructor.note(name, value, device)
            if device and name == constructor.instance:  # As in `self.to(self.device)`.
                self[target] = device
            if not (attribute := constructor.attribute_in(name)):
                continue
            held = self._probes.value_of(field := f"{target}.{attribute}")
            has_tensors = holds_tensors(held)
            if device and has_tensors:
                self[field] = device
            if held is not None and not has_tensors and isinstance(value, ast.Call):
                self.place_fields(field, value)

    def note_moves(self, statement: ast.stmt) -> None:
        """A model moves in place, wherever in a line its ``to`` stands."""
        is_one_line = isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign)
        for node in reversed(list(ast.walk(statement))) if is_one_line else ():
            if isinstance(node, ast.Call) and (model := without_moves(node)) is not node:
                device = self.moves_to(node)
                if device and is_from(self._probes.value_of(model), "torch.nn", "Module"):
                    start = f"{ast.unparse(model)}."
                    for part in [each for each in self if each.startswith(start)]:
                        del self[part]
                    self[start[:-1]] = device
            elif isinstance(node, ast.ListComp):
                loop = node.generators[0]
                for call in (each for each in ast.walk(node.elt) if isinstance(each, ast.Call)):
                    is_item = ast.unparse(without_moves(call)) in dotted_in(loop.target)
                    if is_item and (device := self.moves_to(call)):
                        self._place_models_in(loop.iter, device)

    def place_each(self, items: ast.expr, source: ast.expr) -> None:
        """As after ``for net in nets: net.to(device)``, or the same with ``nets[key]``."""
        for name in dotted_in(items):
            for target, device in list(self.items()):
                if target.endswith(f"[{name}]"):
                    self[target.removesuffix(f"[{name}]")] = device
                elif target == name and holds_models(self._probes.value_of(name)):
                    self._place_models_in(source, device)

    def _place_models_in(self, source: ast.expr, device: str) -> None:
        for text in dotted_in(source):
            if "[" not in text and holds_models(self._probes.value_of(text)):
                self[text] = device
