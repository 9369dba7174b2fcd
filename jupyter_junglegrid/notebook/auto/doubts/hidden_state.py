"""Warns where cells on both sides use an object that is no variable, of which each has its own.

That is a model in one of the project's modules, or what a function keeps in its cache.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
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
        follow: Callable[[Iterable[str]], ModuleReach],
        settings: NotebookSettings,
        tell: Callable[[str], None],
    ) -> None:
        self._namespace = namespace
        self._follow = follow
        self._settings = settings
        self._tell = tell
        # The words of the notebook's cells, and of the sessions'.
        self._used: dict[bool, set[str]] = {False: set(), True: set()}

    def learn(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        self._used[is_remote].update(words_in(statements, is_remote=is_remote))

    def check(self, statements: Iterable[ast.stmt], *, is_remote: bool) -> None:
        """Check a remote cell before it goes, and a local one once it has imported what it uses."""
        if found := set(self._list_warnings(words_in(statements, is_remote=is_remote))):
            for warning in sorted(found & {*self._list_warnings(self._used[not is_remote])}):
                self._tell(warning)

    def _list_warnings(self, words: Iterable[str]) -> Iterator[str]:
        reach = self._follow(words)
        for function in reach.cached_functions:
            yield (
                f"{function.__name__} has a cache on each side, so each works out results of its "
                "own. If they are random or get changed, keep them in a variable instead."
            )
        for (module, name), value in reach.globals.items():
            if self._stays_apart(module, name, value):
                yield (
                    f"Each side has its own {module.__name__}.{name}, and misses what the other "
                    f"does to it. To share it, run `from {module.__name__} import {name}` first."
                )

    def _stays_apart(self, module: ModuleType, name: str, value: object) -> bool:
        key, carried = f"{module.__name__}:{name}", self._settings.attributes
        if is_constant(value) or isinstance(value, (type, *WRAPPERS)):
            return False
        if any(each is value for n, each in list(self._namespace.items()) if n[0] != "_"):
            return False
        if key in carried:
            return estimate_size(value) > MAX_ATTRIBUTE_BYTES
        has_carried_parts = any(each.startswith(f"{key}.") for each in carried)
        return _can_learn(value) or (name in list_changed(module) and not has_carried_parts)


def _can_learn(value: Any) -> bool:
    if is_from(value, "torch.nn", "Module"):
        return any(each.requires_grad for each in value.parameters())
    return is_from(value, "torch.optim", "Optimizer") or hasattr(type(value), "fit")
