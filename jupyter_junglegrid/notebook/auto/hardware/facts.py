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

from ....runner.values.forms import is_from
from ....runner.values.in_place import is_refreshable
from ....runner.values.recipes import is_stale, root_of, write_check
from ....runner.worker.local_modules import file_of
from ..import_lines import imported_as, imports_in
from .constructors import UNKNOWN, Constructor
from .kinds import holds_tensors, is_device, is_plain, is_users_file
from .placements import THE_CPU, THE_GPU, Placements
from .probes import PROBE, Probes
from .set_up import list_calls, list_helpers_steps, list_switches
from .statements import (
    always_assigns,
    condition_of,
    default_of,
    dotted_in,
    falls_back,
    fields_of_literal,
    is_assignment,
    is_within,
    keep_only,
    leaves,
    owner_of,
    statements_in,
    targets_of,
    without_main_guard,
    without_moves,
)
from .stray_cpus import StrayCpus

_LOOKS_FOR_A_GPU = re.compile(rf"{PROBE.pattern}|\.cuda\(\)|nvidia-smi|rocm-smi")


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
        self.probes = Probes(namespace, self._dependent)
        self.placements = Placements(self.probes)
        self._line = ""
        self._stray_cpus = StrayCpus()

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool = False) -> set[str]:
        """Read a cell, and name the variables that it has put on another device."""
        before, placed = dict(self._facts), dict(self.placements)
        for statement in without_main_guard(statements):
            with contextlib.suppress(RecursionError):
                text = ast.unparse(statement)
                self._line = text.partition("\n")[0][:120]
                self._stray_cpus.has_looked_for_a_gpu |= bool(_LOOKS_FOR_A_GPU.search(text))
                self._learn(statement)
                self._learn_set_up(statement)
        # What a remote cell has worked out is right for its machine, and needs no word.
        for target, fact in list(self._facts.items()) if is_remote else ():
            if fact.recipe is None and fact is not before.get(target):
                del self._facts[target]
                self._dependent.discard(target)
                self._stray_cpus.meant.add(root_of(target))
        moves = self.placements.items() - placed.items()
        return {root_of(target) for target, device in moves if device != THE_CPU}

    def recipe_of(self, name: str) -> str:
        facts = (self._facts[target] for target in self._targets_in(name))
        return "\n".join(line for fact in facts for line in fact.recipe or ())

    def doubts_of(self, name: str) -> list[str]:
        facts = (self._facts[target] for target in self._targets_in(name))
        return list(dict.fromkeys(fact.line for fact in facts if fact.recipe is None))

    def find_unexplained_cpu(self, name: str) -> str | None:
        """Name a device that is the CPU, and that a probe may have chosen in a way unknown."""
        if name in self._dependent:
            return None
        return self._stray_cpus.find(name, self._namespace[name], self._is_worked_out)

    def list_dependent(self) -> dict[str, object]:
        """Return the variables that bring a recipe, which a value that holds one needs too."""
        names = {root_of(target) for target in self._dependent if self._facts[target].recipe}
        found = ((name, self._namespace.get(name)) for name in sorted(names))
        return {name: value for name, value in found if _may_be_held(value)}

    def list_checks(self, name: str | None = None) -> dict[str, str]:
        """Return the checks of one variable's recipes, or of all, by their targets."""
        checks = {}
        for target in self._targets_in(name) if name else sorted(self._dependent):
            if recipe := self._facts[target].recipe:
                undo = self._setting(target, ast.Name("_old"))
                checks[target] = write_check(target, "\n".join(recipe), undo)
        return checks

    def doubt_stale_recipes(self, name: str) -> None:
        for target, check in self.list_checks(name).items():
            if is_stale(check, self._namespace):
                self._facts[target].recipe = None

    def note_overridden(self, targets: Iterable[str]) -> None:
        for target in self._dependent.intersection(targets):
            self._forget(target)

    def _is_worked_out(self, value: object) -> bool:
        owners = (self.probes.value_of(owner_of(target)) for target in self._dependent)
        return any(each is value for each in (*owners, *self.list_dependent().values()))

    def _targets_in(self, name: str) -> list[str]:
        targets = self._dependent and (t for t in self._facts if t in self._dependent)
        return [target for target in targets or () if is_within(target, name)]

    def _learn(self, statement: ast.stmt) -> None:
        self.placements.note_moves(statement)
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
            case ast.Import() | ast.ImportFrom():
                self._learn_from_import(statement)
            case ast.Delete(targets):
                for target in targets:
                    self._forget(ast.unparse(target))
            case _:
                self._learn_from_block(statement)

    def _learn_set_up(self, statement: ast.stmt) -> None:
        steps = list(list_helpers_steps(statement, self.probes))
        for branches, needs_no_helper in list_switches(steps, self.probes):
            self._learn_from_branches(branches)
            for leaf in () if needs_no_helper else leaves(branches):
                self._doubt(targets_of(leaf))
        # Running such a call again could undo what later cells have set, so it gets no recipe.
        for call, depends in list_calls([statement, *steps], self.probes):
            self._forget(target := ast.unparse(call.func))
            self._line = ast.unparse(call)[:120]
            self._note(target, None, depends=depends)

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
        made, device = without_moves(value), self.placements.device_of(value)
        fields = [part for _, part in self._own_fields(made)] if isinstance(made, ast.Call) else []
        depends = any(map(probes.depends, (value, *fields)))
        # The notebook's own flag may have this value already, so only a recipe resets a session's.
        depends |= target.startswith("torch.") and target in self._dependent
        reads_itself = target in dotted_in(value)
        # Reading a field may run the user's code, so that is done only where it can matter.
        matters = depends or device or target.isidentifier()
        held = probes.value_of(target) if matters else None
        self._forget(target, is_redefined=depends)
        self._stray_cpus.learn(target, value)
        if isinstance(value, ast.Dict | ast.List | ast.Tuple) and not _is_flat_tuple(value, held):
            for field, part in fields_of_literal(target, value):
                if probes.depends(part) or self.placements.device_of(part):
                    self._assign(field, part)
        elif device and holds_tensors(held):
            self.placements[target] = device
            if fields and isinstance(made, ast.Call):  # A model may keep the device's name too.
                self._assign_fields(target, made)
            if self._chooses_dtype(value):
                self._note(target, None, depends=True)
        elif matters and probes.is_pure(value) and is_plain(held):
            start = (earlier.recipe if earlier else None) if reads_itself else []
            line = self._setting(target, value)
            self._note(target, None if start is None else [*start, line], depends=depends)
        elif depends and not (isinstance(value, ast.Call) and self._assign_fields(target, value)):
            self._note(target, None, depends=True)
        if isinstance(value, ast.Call):
            self.placements.place_fields(target, value)

    def _setting(self, target: str, value: ast.expr) -> str:
        owner = self.probes.value_of(target.rpartition(".")[0])
        is_frozen = getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False)
        if is_frozen and (found := re.fullmatch(r"(.+)\.(\w+)", target)):
            return f"object.__setattr__({found[1]}, {found[2]!r}, {ast.unparse(value)})"
        return f"{target} = {ast.unparse(value)}"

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
        own = dict(self._own_fields(call))
        fields = own | given
        for name in own.keys() & given.keys():
            # A constructor may make something else of an argument, as a device of its name.
            are_dependent = probes.depends(own[name]) and probes.depends(given[name])
            if are_dependent and isinstance(own[name], ast.Call):
                fields[name] = own[name]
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
                is_explained &= is_device(probes.value_of(value))
        is_class = isinstance(probes.definition_of(call.func), ast.ClassDef)
        return is_explained and (is_class or not probes.depends(ast.Call(call.func, [], [])))

    def _own_fields(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        """Yield the fields that a class of the user's sets, in terms of the call's arguments."""
        definition = self.probes.definition_of(call.func)
        for node in definition.body if isinstance(definition, ast.ClassDef) else ():
            match node:
                case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    yield name, default_of(value)
        for method in ("__init__", "__post_init__"):
            if constructor := Constructor.of(definition, call, method):
                for target, value in constructor.assignments():
                    # An optimizer does not depend on the hardware as its model does.
                    constructor.note(target, value if self.probes.is_pure(value) else UNKNOWN, None)
                    if name := constructor.attribute_in(target):
                        yield name, value

    def _learn_from_call(self, owner: str, call: ast.Call) -> None:
        held = self.probes.value_of(owner) if re.fullmatch(r"[\w.]+", owner) else None
        is_added = isinstance(held, list) and call.args and holds_tensors(held)
        if is_added and (device := self.placements.device_of(call.args[-1])):
            self.placements[owner] = device
        elif isinstance(held, dict | list) and self.probes.depends(call):
            is_update = isinstance(held, dict) and not call.args
            if not (is_update and self._assign_fields(owner, call)):
                self._note(owner, None, depends=True)

    def _learn_from_helper(self, call: ast.Call) -> None:
        """As in ``to_device(model, device)``."""
        for name in (each.id for each in call.args if isinstance(each, ast.Name)):
            is_model = is_from(self._namespace.get(name), "torch.nn", "Module")
            if is_model and (device := self.placements.moves_to(call)):
                self.placements[name] = device

    def _learn_from_branches(self, statement: ast.If) -> None:
        """Each target's recipe is the statement with only its own assignments left in it."""
        condition = ast.unparse(statement.test)
        targets: dict[str, bool] = {}
        for leaf in leaves(statement):
            moved = next(filter(None, map(self.placements.moves_to, ast.walk(leaf))), None)
            for target in targets_of(leaf):
                held = self.probes.value_of(target)
                if moved and holds_tensors(held):
                    is_first = any(leaf in ast.walk(each) for each in statement.body)
                    order = (moved, THE_CPU) if is_first else (THE_CPU, moved)
                    self.placements[target] = f"({order[0]} if {condition} else {order[1]})"
                elif not isinstance(held, types.ModuleType) or isinstance(leaf, ast.Assign):
                    is_pure = is_assignment(leaf, target) and self.probes.is_pure(leaf)
                    targets[target] = targets.get(target, True) and is_pure
        for target, is_pure in targets.items():
            earlier, kept = self._facts.get(target), keep_only(statement, target)
            start, own = earlier.recipe if earlier else [], ast.unparse(kept)
            if not (earlier or always_assigns([kept])) and self._may_have_set(target, kept):
                start = None  # The machine may need the value from before, which is gone.
            self._facts.pop(target, None)
            self._note(
                target, [*start, own] if is_pure and start is not None else None, depends=True
            )

    def _may_have_set(self, target: str, branches: ast.If) -> bool:
        taken = branches.body if self.probes.value_of(branches.test) else branches.orelse
        is_set = any(is_assignment(leaf, target) for each in taken for leaf in leaves(each))
        return is_set or target in dotted_in(branches.test)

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

    def _learn_from_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        """One of the project's modules works its own globals out wherever it is imported."""
        for name, line in imports_in([statement]).items():
            self.probes.definitions.pop(name, None)
            value = self._namespace.get(name)
            module, _, member = imported_as(line).rpartition(".")
            if isinstance(value, types.ModuleType):
                module, member = value.__name__, ""  # It keeps what cells have set in it.
            else:
                self._forget(name, is_redefined=True)
            targets = _list_dependent_in(module) if name in self._namespace else None
            if targets is None:
                continue
            self._stray_cpus.has_looked_for_a_gpu = True
            if is_plain(value):
                self._note(name, [line], depends=any(is_within(t, member) for t in targets))
            elif isinstance(value, types.ModuleType | type):  # These travel as their names.
                start = member and f"{member}."
                fields = {f"{name}.{t.removeprefix(start)}" for t in targets if t.startswith(start)}
                for field in sorted(fields - self._dependent):
                    self._note(field, ["pass"], depends=True)

    def _learn_from_block(self, block: ast.stmt, *, is_doubtful: bool = False) -> None:
        """In a loop or a try, which lines ran is not known, so only a placement is followed."""
        if condition := condition_of(block):
            is_doubtful = is_doubtful or self.probes.depends(condition)
            for each in ast.walk(condition):
                if isinstance(each, ast.NamedExpr):
                    self._assign_to(each.target, each.value)
        elif isinstance(block, ast.Try) and falls_back(block):
            is_doubtful = is_doubtful or bool(_LOOKS_FOR_A_GPU.search(ast.unparse(block)))
        for name in dotted_in(block.target) if isinstance(block, ast.For) else ():
            self._forget(name)
        for statement in statements_in(block):
            before = set(self._dependent)
            if any(statements_in(statement)):
                self._learn_from_block(statement, is_doubtful=is_doubtful)
            else:
                self._learn(statement)
                self._doubt(targets_of(statement) if is_doubtful else ())
            for target in self._dependent - before if not isinstance(block, ast.With) else ():
                self._facts[target].recipe = None
        if isinstance(block, ast.For):
            self.placements.place_each(block.target, block.iter)

    def _doubt(self, targets: Iterable[str]) -> None:
        for target in targets:
            held = self.probes.value_of(target)
            if target not in self.placements and not isinstance(held, types.ModuleType):
                self._note(target, None, depends=True)

    def _forget(self, target: str, *, is_redefined: bool = False) -> None:
        self._stray_cpus.meant.discard(target)
        for table in (self._facts, self.placements):
            for each in [each for each in table if is_within(each, target)]:
                del table[each]
                self._dependent.discard(each)
        if not is_redefined and target.isidentifier():
            # What was worked out from its old value cannot be worked out again.
            used = re.compile(rf"(?<![\w.'\"]){re.escape(target)}\b")
            for each in self._dependent:
                if any(map(used.search, self._facts[each].recipe or ())):
                    self._facts[each].recipe = None
            self.placements |= {k: THE_GPU for k, v in self.placements.items() if used.search(v)}

    def _chooses_dtype(self, value: ast.expr) -> bool:
        parts = (each for each in ast.walk(value) if isinstance(each, ast.Name | ast.IfExp))
        chosen = (self.probes.value_of(each) for each in parts if self.probes.depends(each))
        return any(is_from(each, "torch", "dtype") for each in chosen)


def _may_be_held(value: object) -> bool:
    is_partial = isinstance(value, functools.partial)
    return is_partial or is_refreshable(value) or is_from(value, "torch", "device")


def _is_flat_tuple(value: ast.expr, held: object) -> bool:
    return isinstance(value, ast.Tuple) and is_plain(held)


def _list_dependent_in(module: str) -> list[str] | None:
    """If one of the user's modules has a probe, name its globals and fields that depend on one."""
    hardware, file = Hardware({}), file_of(sys.modules.get(module))
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        source = Path(file).read_bytes() if is_users_file(file) else b""
        if PROBE.search(source.decode("latin-1")):
            hardware.learn(ast.parse(source).body)
            return sorted(hardware._dependent)
    return None


def _arguments_of(call: ast.Call, made: object) -> Iterator[tuple[str, ast.expr]]:
    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):
        if getattr(call.func, "attr", "") != "to":
            names = list(inspect.signature(type(made)).parameters)
    for number, argument in enumerate(call.args):
        yield names[number] if number < len(names) else str(number), argument
    yield from ((keyword.arg or "**", keyword.value) for keyword in call.keywords)
