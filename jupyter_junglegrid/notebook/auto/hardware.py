"""Follows what cells derive from a probe of the hardware, such as ``torch.cuda.is_available()``.

Each name or field that depends on one gets a recipe, which the other side runs to work it out for
itself. Where that would have side effects it gets a doubt instead, which is told to the user.
A variable that was placed with such a value gets the expression for its device.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
import re
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...runner.values.forms import is_from
from ...runner.values.recipes import is_stale, write_check
from .constructors import Constructor
from .probes import PROBE, Probes
from .statements import (
    default_of,
    dotted_in,
    fields_of_literal,
    is_assignment,
    keep_only,
    leaves,
    targets_of,
)

_DEVICE_KEYWORDS = ("device", "map_location", "device_map")
# What these return is on the CPU, or is no tensor.
_TO_THE_HOST = ("cpu", "numpy", "item", "tolist")
_THE_CPU, _THE_GPU = "'cpu'", "'cuda'"
_SCALARS = (str, bool, int, float, type(None))


@dataclasses.dataclass
class _Fact:
    """How a name or a field came by its value."""

    # The statements that give it again. None, if it cannot be had again.
    recipe: list[str] | None
    # The line at which it came to depend on the hardware, if it does.
    line: str = ""


class Hardware:
    """What is known of the notebook's names, from the text of all its cells in order."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._facts: dict[str, _Fact] = {}
        self._dependent: set[str] = set()
        self.placements: dict[str, str] = {}
        self.probes = Probes(namespace, self._dependent)
        self._line = ""

    def learn(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            with contextlib.suppress(RecursionError):
                self._line = ast.unparse(statement).partition("\n")[0][:120]
                self._learn(statement)

    def recipe_of(self, name: str) -> str:
        facts = (self._facts[target] for target in self._targets_in(name))
        return "\n".join(line for fact in facts for line in fact.recipe or ())

    def doubts_of(self, name: str) -> list[str]:
        facts = (self._facts[target] for target in self._targets_in(name))
        return list(dict.fromkeys(fact.line for fact in facts if fact.recipe is None))

    def list_checks(self, name: str | None = None) -> dict[str, str]:
        """Return the checks of one variable's recipes, or of all, by their targets."""
        checks = {}
        for target in self._targets_in(name) if name else sorted(self._dependent):
            if recipe := self._facts[target].recipe:
                owner = self.probes.value_of(target.rpartition(".")[0])
                undo = _setting(target, ast.Name("_old"), owner)
                checks[target] = write_check(target, "\n".join(recipe), undo)
        return checks

    def doubt_stale_recipes(self, name: str) -> None:
        for target, check in self.list_checks(name).items():
            if is_stale(check, self._namespace):
                self._facts[target].recipe = None

    def note_overridden(self, targets: Iterable[str]) -> None:
        for target in self._dependent.intersection(targets):
            self._forget(target)

    def _targets_in(self, name: str) -> list[str]:
        targets = self._dependent and (t for t in self._facts if t in self._dependent)
        return [target for target in targets or () if _is_within(target, name)]

    def _learn(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign_to(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign_to(target, value)
            case ast.AugAssign(target, operator, value):
                self._assign_to(target, ast.BinOp(target, operator, value))
            case ast.Expr(ast.Call(ast.Attribute(owner)) as call):
                self._learn_from_call(ast.unparse(owner), call)
            case ast.Expr(ast.Call(ast.Name()) as call):
                self._learn_from_helper(call)
            case ast.If(test) if self.probes.depends(statement) and self.probes.is_pure(test):
                self._learn_from_branches(statement)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                self._forget(name, is_redefined=True)
                self.probes.definitions[name] = statement
                self._learn_from_definition(name, statement)
            case ast.ImportFrom(str(module), aliases):
                self._learn_from_import(module, aliases)
            case ast.Delete(targets):
                for target in targets:
                    self._forget(ast.unparse(target))
            case _:
                self._learn_from_block(statement)

    def _assign_to(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self._assign(ast.unparse(target), value)
        elif isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts):
            for part, each in zip(target.elts, value.elts, strict=True):
                self._assign_to(part, each)
        else:
            for number, part in enumerate(target.elts):
                self._assign_to(part, ast.Subscript(value, ast.Constant(number)))

    def _assign(self, target: str, value: ast.expr) -> None:
        probes, earlier = self.probes, self._facts.get(target)
        depends, device = probes.depends(value), self._device_of(value)
        reads_itself = target in dotted_in(value)
        # Reading a field may run the user's code, so that is done only where it can matter.
        matters = depends or device or target.isidentifier()
        held = probes.value_of(target) if matters else None
        self._forget(target, is_redefined=depends)
        if isinstance(value, ast.Dict | ast.List | ast.Tuple) and not _is_flat_tuple(value, held):
            for field, part in fields_of_literal(target, value):
                if probes.depends(part) or self._device_of(part):
                    self._assign(field, part)
        elif device and _holds_tensors(held):
            self.placements[target] = device
            if self._chooses_dtype(value):
                self._note(target, None, depends=True)
        elif matters and probes.is_pure(value) and _is_plain(held):
            start = (earlier.recipe if earlier else None) if reads_itself else []
            line = _setting(target, value, probes.value_of(target.rpartition(".")[0]))
            self._note(target, None if start is None else [*start, line], depends=depends)
        elif depends and not (isinstance(value, ast.Call) and self._assign_fields(target, value)):
            self._note(target, None, depends=True)
        if isinstance(value, ast.Call) and not _holds_tensors(held):
            self._place_fields(target, value)

    def _place_fields(self, target: str, call: ast.Call) -> None:
        """Follow a constructor that puts models or tensors on a device, as an agent's does."""
        if not (constructor := Constructor.of(self.probes.definition_of(call.func), call)):
            return
        for name, value in constructor.assignments():
            device = self._device_of(value)
            constructor.note(name, value, device)
            if not (attribute := constructor.attribute_in(name)):
                continue
            held = self.probes.value_of(field := f"{target}.{attribute}")
            holds_tensors = _holds_tensors(held)
            if device and holds_tensors:
                self.placements[field] = device
            if held is not None and not holds_tensors and isinstance(value, ast.Call):
                self._place_fields(field, value)

    def _note(self, target: str, recipe: list[str] | None, *, depends: bool) -> None:
        if depends or (recipe and target.isidentifier()):
            self._facts[target] = _Fact(recipe, self._line)
        if depends:
            self._dependent.add(target)

    def _assign_fields(self, target: str, call: ast.Call) -> bool:
        """Give a new object's fields their recipes. Tell whether that accounts for all of it."""
        probes, held = self.probes, self.probes.value_of(target)
        given = dict(_arguments_of(call, held))
        if isinstance(held, functools.partial):
            target, held = f"{target}.keywords", held.keywords
        if held is None or probes.depends(call.func):
            return held is None and not PROBE.search(ast.unparse(call))
        is_explained = True
        fields = {**dict(self._own_fields(call)), **given}
        for name, value in fields.items():
            if not probes.depends(value):
                continue
            field = f"{target}[{name!r}]" if isinstance(held, dict) else f"{target}.{name}"
            if (
                name in held
                if isinstance(held, dict)
                else name.isidentifier() and hasattr(held, name)
            ):
                self._assign(field, value)
            else:
                # Given the device, a function works there. Its result means the same here.
                is_explained &= _is_device(probes.value_of(value))
        is_class = isinstance(probes.definition_of(call.func), ast.ClassDef)
        return is_explained and (is_class or not probes.depends(ast.Call(call.func, [], [])))

    def _own_fields(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        """Yield the fields that a class of the user's sets without being told to."""
        definition = self.probes.definition_of(call.func)
        for body in self.probes.bodies_of(ast.Call(call.func, [], [])):
            for node in ast.walk(body) if isinstance(definition, ast.ClassDef) else ():
                match node:
                    case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                        own = {each.arg for each in ast.walk(body) if isinstance(each, ast.arg)}
                        if own.isdisjoint(dotted_in(value)):
                            yield name, value
                    case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) if node is body:
                        yield name, default_of(value)

    def _learn_from_call(self, owner: str, call: ast.Call) -> None:
        held = self.probes.value_of(owner) if re.fullmatch(r"[\w.]+", owner) else None
        if is_from(held, "torch.nn", "Module") and (device := self._moves_to(call)):
            self.placements[owner] = device
        elif isinstance(held, dict | list) and self.probes.depends(call):
            is_update = isinstance(held, dict) and not call.args
            if not (is_update and self._assign_fields(owner, call)):
                self._note(owner, None, depends=True)

    def _learn_from_helper(self, call: ast.Call) -> None:
        """As in ``to_device(model, device)``."""
        for name in (each.id for each in call.args if isinstance(each, ast.Name)):
            if is_from(self._namespace.get(name), "torch.nn", "Module"):
                self._learn_from_call(name, call)

    def _learn_from_branches(self, statement: ast.If) -> None:
        """Each target's recipe is the statement with only its own assignments left in it."""
        condition = ast.unparse(statement.test)
        targets: dict[str, bool] = {}
        for leaf in leaves(statement):
            moved = next(filter(None, map(self._moves_to, ast.walk(leaf))), None)
            for target in targets_of(leaf):
                held = self.probes.value_of(target)
                if moved and _holds_tensors(held):
                    is_first = any(leaf in ast.walk(each) for each in statement.body)
                    order = (moved, _THE_CPU) if is_first else (_THE_CPU, moved)
                    self.placements[target] = f"({order[0]} if {condition} else {order[1]})"
                elif not isinstance(held, types.ModuleType) or isinstance(leaf, ast.Assign):
                    is_pure = is_assignment(leaf, target) and self.probes.is_pure(leaf)
                    targets[target] = targets.get(target, True) and is_pure
        for target, is_pure in targets.items():
            earlier = self._facts.get(target)
            start = earlier.recipe if earlier else []
            own = ast.unparse(keep_only(statement, target))
            self._facts.pop(target, None)
            self._note(
                target, [*start, own] if is_pure and start is not None else None, depends=True
            )

    def _learn_from_definition(self, name: str, node: ast.stmt) -> None:
        if isinstance(node, ast.FunctionDef):
            defaults = node.args.defaults
            if any(map(self.probes.depends, defaults)):
                old = f"{name}.__defaults__"
                parts = [
                    each
                    if self.probes.depends(each)
                    else ast.parse(f"{old}[{n}]", mode="eval").body
                    for n, each in enumerate(defaults)
                ]
                is_pure = all(map(self.probes.is_pure, parts)) and not node.decorator_list
                line = f"{old} = {ast.unparse(ast.Tuple(parts))}"
                self._note(old, [line] if is_pure else None, depends=True)
            for argument, value in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
                if value and self.probes.depends(value):
                    self._assign(f"{name}.__kwdefaults__[{argument.arg!r}]", value)
        for part in node.body if isinstance(node, ast.ClassDef) else ():
            match part:
                case ast.FunctionDef(method):
                    self._learn_from_definition(f"{name}.{method}", part)
                case ast.Assign([ast.Name(field)], value) | ast.AnnAssign(
                    ast.Name(field), _, ast.expr() as value
                ):
                    if self.probes.depends(value) and default_of(value) is value:
                        self._assign(f"{name}.{field}", value)

    def _learn_from_import(self, module: str, aliases: list[ast.alias]) -> None:
        """One of the project's modules works its own globals out wherever it is imported."""
        file = str(getattr(sys.modules.get(module), "__file__", None) or "-packages")
        is_own = not re.search(r"-packages|[/\\]lib[/\\]python", file) and file.endswith(".py")
        text = Path(file).read_bytes().decode("latin-1") if is_own and Path(file).exists() else ""
        for alias in aliases:
            name = alias.asname or alias.name
            self._forget(name, is_redefined=True)
            self.probes.definitions.pop(name, None)
            if PROBE.search(text) and name in self._namespace and _is_plain(self._namespace[name]):
                line = ast.unparse(ast.ImportFrom(module, [alias], 0))
                self._note(name, [line], depends=_is_about(alias.name, text))

    def _learn_from_block(self, statement: ast.stmt) -> None:
        """In a loop or a try, which lines ran is not known, so only a placement is followed."""
        for leaf in leaves(statement) if not isinstance(statement, ast.Expr) else ():
            before = set(self._dependent)
            if leaf is not statement:
                self._learn(leaf)
            for target in self._dependent - before if not isinstance(statement, ast.With) else ():
                self._facts[target].recipe = None

    def _forget(self, target: str, *, is_redefined: bool = False) -> None:
        for table in (self._facts, self.placements):
            for each in [each for each in table if _is_within(each, target)]:
                del table[each]
                self._dependent.discard(each)
        if not is_redefined and target.isidentifier():
            # What was worked out from its old value cannot be worked out again.
            used = re.compile(rf"(?<![\w.'\"]){re.escape(target)}\b")
            for each in self._dependent:
                if any(map(used.search, self._facts[each].recipe or ())):
                    self._facts[each].recipe = None
            self.placements = {
                k: _THE_GPU if used.search(v) else v for k, v in self.placements.items()
            }

    def _device_of(self, value: ast.expr) -> str | None:
        """Return an expression for the device on which a value was put, or was computed."""
        outer = value
        while isinstance(outer, ast.Call) and isinstance(outer.func, ast.Attribute):
            if outer.func.attr in _TO_THE_HOST:
                return _THE_CPU
            if device := self._moves_to(outer):
                return device
            outer = outer.func.value
        for body in (value, *self.probes.bodies_of(value)):
            if device := next(filter(None, map(self._moves_to, ast.walk(body))), None):
                return device
        devices = (self.placements.get(text) for text in dotted_in(value))
        return next((device for device in devices if device not in (None, _THE_CPU)), None)

    def _moves_to(self, node: ast.AST) -> str | None:
        if not isinstance(node, ast.Call):
            return None
        method = getattr(node.func, "attr", "")
        if method in ("cpu", "cuda") and not node.args:
            return _THE_CPU if method == "cpu" else _THE_GPU
        is_own = self.probes.definition_of(node.func) is not None
        named = (each.value for each in node.keywords if each.arg in _DEVICE_KEYWORDS)
        for argument in (*(node.args if method == "to" or is_own else ()), *named):
            if method == "to" and isinstance(argument, ast.Constant) and argument.value == "cpu":
                return _THE_CPU
            if self.probes.depends(argument) and _is_device(self.probes.value_of(argument)):
                return ast.unparse(argument)
        return None

    def _chooses_dtype(self, value: ast.expr) -> bool:
        parts = (each for each in ast.walk(value) if isinstance(each, ast.Name | ast.IfExp))
        chosen = (self.probes.value_of(each) for each in parts if self.probes.depends(each))
        return any(is_from(each, "torch", "dtype") for each in chosen)


def _is_within(target: str, owner: str) -> bool:
    return target == owner or target.startswith((f"{owner}.", f"{owner}["))


def _is_device(value: object) -> bool:
    is_name = isinstance(value, str) and re.fullmatch(r"(cpu|cuda|mps|xpu|meta)(:\d+)?", value)
    return bool(is_name) or is_from(value, "torch", "device")


def _is_plain(value: object) -> bool:
    """Tell whether making a value again loses nothing that was done to it since."""
    is_torchs = is_from(value, "torch", "device") or is_from(value, "torch", "dtype")
    if type(value) in (tuple, list, dict):
        parts: Any = value.values() if isinstance(value, dict) else value
        return len(parts) <= 100 and all(map(_is_plain, parts))
    return is_torchs or isinstance(value, _SCALARS)


def _is_flat_tuple(value: ast.expr, held: object) -> bool:
    return isinstance(value, ast.Tuple) and _is_plain(held)


def _holds_tensors(value: object, depth: int = 0) -> bool:
    if is_from(value, "torch", "Tensor") or is_from(value, "torch.nn", "Module"):
        return True
    if is_from(value, "transformers", "BatchEncoding"):
        return True
    parts: Any = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, list | tuple | dict) and depth < 3
    return is_container and any(_holds_tensors(each, depth + 1) for each in list(parts)[:10])


def _is_about(name: str, module_text: str) -> bool:
    """Tell whether a module's global may depend on a probe, by running a cell's own analysis."""
    hardware = Hardware({})
    with contextlib.suppress(SyntaxError, ValueError):
        hardware.learn(ast.parse(module_text).body)
    return bool(hardware.recipe_of(name) or hardware.doubts_of(name))


def _setting(target: str, value: ast.expr, owner: object) -> str:
    is_frozen = getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False)
    if is_frozen and (found := re.fullmatch(r"(.+)\.(\w+)", target)):
        return f"object.__setattr__({found[1]}, {found[2]!r}, {ast.unparse(value)})"
    return f"{target} = {ast.unparse(value)}"


def _arguments_of(call: ast.Call, made: object) -> Iterator[tuple[str, ast.expr]]:
    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        if getattr(call.func, "attr", "") != "to":
            names = list(inspect.signature(type(made)).parameters)
    for number, argument in enumerate(call.args):
        yield names[number] if number < len(names) else str(number), argument
    yield from ((keyword.arg or "**", keyword.value) for keyword in call.keywords)
