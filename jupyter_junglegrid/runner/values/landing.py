"""Fits a value to the side that receives it, part by part as it is unpacked.

A part that is a copy of an object here becomes that object. A path into the sender's project
becomes one into ours, and a tensor goes to its device.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .forms import is_from, library
from .gpu_names import restore_gpu_name
from .in_place import is_refreshable, refresh
from .layout import WHOLE_VALUE, Labels
from .packing import Packed
from .twins import Twin, Twins
from .views import make_alias


class Relocation:
    """Rewrites absolute paths, given the folders that stand for each other."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        # The root of a disk would match every path.
        self._folders = {old: new for old, new in folders.items() if os.path.dirname(old) != old}
        choices = "|".join(map(re.escape, sorted(self._folders, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w./-])({choices})(?![\w.-]| \w)")

    def __call__(self, text: str) -> str:
        if (found := self._pattern.match(text)) and "\\" in found[1]:  # It is from Windows.
            return self._folders[found[1]] + text[found.end() :].replace("\\", "/")
        return self._pattern.sub(lambda each: self._folders[each[1]], text)


def label_devices(packed: Packed, variables: Mapping[str, object]) -> dict[int, str]:
    """Name the parts of a value that are the very ``torch.device`` that one of these holds."""
    if "torch" not in packed.libraries or is_from(packed.value, "torch", "device"):
        return {}
    devices = {id(v): name for name, v in variables.items() if is_from(v, "torch", "device")}
    return {packed.memo[key][0]: name for key, name in devices.items() if key in packed.memo}


class Landing:
    """The arrival of one packed value. Each side says how it treats twins, paths and devices."""

    def __init__(
        self, twins: Twins, namespace: Mapping[str, object], *, moves_tensors: bool = False
    ) -> None:
        self._namespace = namespace
        self._moves_tensors = moves_tensors
        self.labels = Labels()
        # The tokens of the objects that are new here, by their ids.
        self.arrived: dict[int, int] = {}
        # The parts that have arrived, by token. Values that come together share this, since those
        # that they have in common are twins only once they are bound.
        self.newcomers: dict[int, object] = {}
        self._twins = twins
        self._kept: set[int] = set()
        self._relocate: Callable[[str], str] | None = None
        self._undos: list[tuple[bool, Callable[[], object]]] = []

    def relocation(self, root: str) -> Callable[[str], str] | None:
        """Return what rewrites the paths of a sender with that project folder."""
        return None

    def place(self, tensor: Any, device: str) -> Any:
        return tensor

    def may_refresh(self, twin: Twin) -> bool:
        return True

    def is_newer_here(self, twin: Twin) -> bool:
        return False

    def has_sender_seen(self, twin: Twin) -> bool:
        return True

    def begin(self, labels: Labels) -> bool:
        """Return whether ``adopt`` has to see each part, which takes a slower unpickler."""
        self.labels, self._kept = labels, set(labels.kept)
        self._relocate = self.relocation(labels.root) if labels.root else None
        tokens = (token for place, token in labels.tokens.items() if place != WHOLE_VALUE)
        moves = any(self._moves_tensors or each.isidentifier() for each in labels.devices.values())
        is_known = any(token in self.newcomers or self._twins.find(token) for token in tokens)
        return bool(self._relocate or moves or labels.aliases or is_known)

    def adopt(self, place: int, new: Any) -> Any:
        """Return what is to stand for a part that has just been made, and may yet be filled."""
        if device := self.labels.devices.get(place):
            if is_from(new, "torch", "Tensor"):
                new = self.place(new, device)
            else:
                new = self._adopt_device(new, device)
        if type(new) is str:
            return self._relocate(new) if self._relocate else new
        twin = self._twins.find(token := self.labels.tokens.get(place, 0))
        if twin is None and (old := self.newcomers.get(token)) is not None:
            return self._refresh(old, new, is_kept=False)
        if twin is None:
            return self._join_alias(place, new)
        if (old := twin.get()) is new or not self.may_refresh(twin):
            return new
        is_kept = place in self._kept or self.is_newer_here(twin)
        if not (is_kept or place in self.labels.aliases) and self._has_lost_alias(twin):
            old.data = old.data.clone()
        return self._refresh(old, new, is_kept=is_kept)

    def finish(self, value: object, memo: Callable[[], Mapping[int, Any] | Sequence[Any]]) -> Any:
        if WHOLE_VALUE in self.labels.tokens:
            value = self.adopt(WHOLE_VALUE, value)
        parts = memo() if self.labels.tokens.keys() - {WHOLE_VALUE} else {}
        for place, token in self.labels.tokens.items():
            if place < len(parts) and place >= WHOLE_VALUE:
                part = value if place == WHOLE_VALUE else parts[place]
                self.arrived[id(part)] = token
                if is_refreshable(part) and not self._twins.of(part):
                    self.newcomers[token] = part
        self._undo([undo for is_kept, undo in self._undos if is_kept])
        return value

    def abort(self) -> None:
        """Set back the objects that a value which broke off has emptied."""
        self._undo([undo for _, undo in self._undos])

    def _adopt_device(self, new: object, label: str) -> object:
        if self._moves_tensors and label.startswith("'"):
            return restore_gpu_name(new, label)
        if not is_from(new, "torch", "device"):
            return new
        if is_from(ours := self._namespace.get(label), "torch", "device"):
            return ours
        return self.place(library("torch").empty(0), label).device if self._moves_tensors else new

    def _refresh(self, old: object, new: object, *, is_kept: bool) -> object:
        if old is new or (undo := refresh(old, new, is_kept=is_kept)) is None:
            return new
        self._undos.append((is_kept, undo))
        return old

    def _join_alias(self, place: int, new: Any) -> Any:
        for token, is_kept in self.labels.aliases.get(place, ()):
            if (alias := self._twins.find(token)) and self.may_refresh(alias):
                is_old_newer = is_kept or self.is_newer_here(alias)
                return make_alias(new, alias.get(), is_old_newer=is_old_newer)
            if alias is None and token in self.newcomers:
                return make_alias(new, self.newcomers[token], is_old_newer=True)
        return new

    def _has_lost_alias(self, twin: Twin) -> bool:
        """For a tensor that has none on the other side, as after ``weight.data = ...`` there."""
        aliases = self._twins.aliases_of(twin) if is_from(twin.get(), "torch", "Tensor") else ()
        return any(map(self.has_sender_seen, aliases))

    def _undo(self, undos: list[Callable[[], object]]) -> None:
        self._undos = []
        for undo in reversed(undos):
            undo()
