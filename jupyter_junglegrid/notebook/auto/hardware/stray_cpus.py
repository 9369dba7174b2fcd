"""The last check of a value that leaves: is a device in it the CPU, for no reason that we know?"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator

from ....runner.values.forms import is_from
from ....runner.values.gpu_names import is_stand_in
from ....runner.values.reach import Reach
from ....runner.values.recipes import root_of
from .kinds import holds_settings, is_device
from .placements import THE_CPU

_SEARCHED_OBJECTS = 1000


class StrayCpus:
    """Code can choose a device in more ways than its text can be followed."""

    def __init__(self) -> None:
        self.has_looked_for_a_gpu = False
        # The variables that are meant to be as they are, whatever the hardware.
        self.meant: set[str] = set()

    def learn(self, target: str, value: ast.expr) -> None:
        if THE_CPU in (text := ast.unparse(value)) and " if " not in text:
            self.meant.add(root_of(target))

    def find(self, name: str, value: object, is_explained: Callable[[object], bool]) -> str | None:
        """``is_explained`` tells of a device, or a field's owner, that it is worked out again."""
        if not self.has_looked_for_a_gpu or name in self.meant:
            return None
        if _is_the_cpu(value):
            return name
        for owner, key, part in _list_fields(value):
            is_stray = _is_the_cpu(part) and "dev" in key.lower()
            if key == "_device" and is_from(owner, "torch.nn", "Module"):
                continue  # It follows the model's tensors.
            if is_stray and not (is_explained(owner) or is_explained(part)):
                return f"{name}'s {key}"
        return None


def _is_the_cpu(value: object) -> bool:
    return is_device(value) and str(value) == "cpu" and not is_stand_in(value)


def _list_fields(value: object) -> Iterator[tuple[object, str, object]]:
    """Yield with their owners a dictionary's items, and the fields of objects and estimators."""
    items = value.items() if type(value) is dict else ()
    yield from ((value, str(key), part) for key, part in itertools.islice(items, _SEARCHED_OBJECTS))
    for each in Reach([value], limit=_SEARCHED_OBJECTS).objects.values():
        if holds_settings(each) or hasattr(type(each), "get_params"):
            yield from ((each, str(name), part) for name, part in vars(each).items())
