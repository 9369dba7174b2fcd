"""An import hook, for changing a library that the user's code may import later."""

from __future__ import annotations

import copy
import importlib.abc
import importlib.util
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any


class AfterImport(importlib.abc.MetaPathFinder):
    """Calls back once one of some modules has been imported, before its importer goes on."""

    def __init__(
        self,
        callback: Callable[[str], None],
        around: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._around = around
        self.modules: set[str] = set()
        self._callback = callback

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name not in self.modules:
            return None
        self.modules.discard(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.modules.add(name)  # It may only be looked for, and imported later.
        if spec is None or not hasattr(spec.loader, "get_code") or isinstance(spec.loader, type):
            return spec
        loader = spec.loader = copy.copy(spec.loader)
        execute = loader.exec_module

        def execute_and_tell(module: object) -> None:
            del loader.exec_module
            with self._around(name):
                execute(module)
            self.modules.discard(name)
            self._callback(name)

        loader.exec_module = execute_and_tell
        return spec
