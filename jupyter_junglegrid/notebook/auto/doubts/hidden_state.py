"""Warns where cells on both sides use an object that is no variable, of which each has its own.

That is a model in one of the project's modules, or what a function keeps in its cache.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from ....runner.library_settings import MAX_ATTRIBUTE_BYTES
from ....runner.values import estimate_size
from ....runner.values.forms import is_from
from ....runner.values.reach import is_constant
from ..module_reach import WRAPPERS, ModuleReach, words_in
from ..module_state import list_changed
from ..settings import NotebookSettings


class HiddenState:
    """Sending such an object unasked would upload every pretrained model that a module loads."""

    def __init__(
        self,
        namespace: Mapping[str, object],
        follow: Callable[[Iterable[str], Mapping[str, str]], ModuleReach],
        settings: NotebookSettings,
        tell: Callable[[str], None],
    ) -> None:
        self._namespace = namespace
        self._follow = follow
        self._settings = settings
        self._tell = tell
        # What local and remote cells have reached: cached functions' names, and modules' globals.
        self._reached: dict[bool, set[Any]] = {False: set(), True: set()}
        # What remote cells have imported and used, which may be imported here only later.
        self._imported: dict[str, str] = {}
        self._attributes: set[str] = set()

    def check_remote_cell(self, statements: Iterable[ast.stmt], imports: Mapping[str, str]) -> None:
        words = set(words_in(statements, is_remote=True))
        self._imported |= {imports[word]: imports[word] for word in words & imports.keys()}
        self._attributes.update(word for word in words if word[0] == ".")
        reached = self._note(words, imports, is_remote=True)
        self._warn_of(reached & self._reached[False] | self._beside_shared_models(reached))

    def check_local_cell(self, statements: Iterable[ast.stmt]) -> None:
        """Call this after it has run, when what it imports is there."""
        if reached := self._note(words_in(statements, is_remote=False), {}, is_remote=False):
            self._note([*self._imported, *self._attributes], self._imported, is_remote=True)
            self._warn_of(reached & self._reached[True])

    def _note(
        self, words: Iterable[str], imports: Mapping[str, str], *, is_remote: bool
    ) -> set[Any]:
        reach = self._follow(words, imports)
        cached = (f for f in reach.cached_functions if is_remote or f.cache_info().currsize)
        reached = {*(function.__name__ for function in cached), *reach.globals}
        self._reached[is_remote] |= reached
        return reached

    def _beside_shared_models(self, reached: set[Any]) -> set[Any]:
        """A module's optimizer would go on training the model that a variable has replaced."""
        pairs = (each for each in reached if type(each) is tuple)
        learners = {(module, n) for module, n in pairs if _can_learn(vars(module).get(n))}
        shared = {module for module, n in learners if self._is_a_variable(vars(module)[n])}
        return {(module, name) for module, name in learners if module in shared}

    def _is_a_variable(self, value: object) -> bool:
        return any(each is value for n, each in list(self._namespace.items()) if n[0] != "_")

    def _warn_of(self, used_by_both: set[Any]) -> None:
        for each in sorted(used_by_both, key=str):
            match each:
                case module, name if self._stays_apart(module, name, vars(module).get(name)):
                    self._tell(
                        f"Each side has its own {module.__name__}.{name}, and misses the other's "
                        f"changes. To share it, run `from {module.__name__} import {name}` first."
                    )
                case str(function):
                    self._tell(
                        f"{function} has a cache on each side, so each works out results of its "
                        "own. If they are random or get changed, keep them in a variable."
                    )

    def _stays_apart(self, module: ModuleType, name: str, value: object) -> bool:
        key, carried = f"{module.__name__}:{name}", self._settings.attributes
        if is_constant(value) or isinstance(value, (type, *WRAPPERS)) or self._is_a_variable(value):
            return False
        if key in carried:
            return estimate_size(value) > MAX_ATTRIBUTE_BYTES
        has_carried_parts = any(each.startswith(f"{key}.") for each in carried)
        return _can_learn(value) or (name in list_changed(module) and not has_carried_parts)


def _can_learn(value: Any) -> bool:
    if is_from(value, "torch.nn", "Module"):
        return any(each.requires_grad for each in value.parameters())
    return is_from(value, "torch.optim", "Optimizer") or hasattr(type(value), "fit")
