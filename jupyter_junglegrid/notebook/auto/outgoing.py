"""Adds to the variables that one cell is offered what makes them the notebook's own objects."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ...client.blobs import Blob
from ...runner.values import Packed
from ...runner.values.forms import is_from
from ...runner.values.gpu_names import label_stand_ins
from ...runner.values.landing import label_devices
from ...runner.values.reach import Reach
from ...runner.values.twins import Twin
from ...spool import digest_of
from ...wire import requests as wire
from ..names import analyse
from .hardware.facts import Hardware
from .named_paths import Mentions, mentions_in_values, merge
from .newer import Ledger
from .text_columns import paths_in_columns

# In a longer pickle, strings are looked at only if one of them may be a path.
_ALWAYS_SEARCHED_BYTES = 64 << 10
_SEARCHED_OBJECTS = 1000


def is_drawn(value: object) -> bool:
    return is_from(value, "matplotlib.artist", "Artist")


def needs_of(code: str, namespace: dict[str, Any]) -> list[str]:
    """Name what some lines read, each after what its own functions read."""
    names = analyse(code, str).reads
    reach = Reach([namespace.get(name) for name in names], namespace)
    return [*reversed(reach.reads), *names]


class Outgoing:
    """One request's labels, recipes, and the paths that its values hold."""

    def __init__(
        self,
        namespace: dict[str, Any],
        ledger: Ledger,
        hardware: Hardware,
        find_holders: Callable[[set[int]], Iterable[str]],
        places: Mapping[str, str],
        moved: Collection[str],
        tell: Callable[[str], None],
    ) -> None:
        """``moved`` are the variables that the session has on another device than is meant."""
        self.mentions: Mentions = {}
        self.used_by_code: set[str] = set()
        self._namespace = namespace
        self._ledger = ledger
        self._hardware = hardware
        self._find_holders = find_holders
        self._places = places
        self._moved = moved
        self._tell = tell

    def annotate(self, entry: wire.Variable) -> list[str]:
        """Complete a variable's entry, and return the names that must arrive before it."""
        name, hardware = entry["name"], self._hardware
        if name in self._ledger.variables:
            entry["is_behind"] = True
        else:
            hardware.doubt_stale_recipes(name)
            entry["is_forced"] |= name in self._moved and "digest" in entry
        for line in hardware.doubts_of(name):
            self._tell(
                f"{name} depends on this computer's hardware, through the line `{line}`, and goes "
                "as it is here. If it should differ on the machine, move that line into this cell."
            )
        if cpu := hardware.find_unexplained_cpu(name):
            self._tell(
                f"{cpu} is the CPU here, and goes as it is. If it should be the machine's GPU, "
                "set it in this cell."
            )
        if recipe := hardware.recipe_of(name):
            entry["refit"] = recipe
        held = Reach([self._namespace[name]]).objects if self._placed or self._dependent else {}
        needs = [recipe, *(other for other, value in self._dependent.items() if id(value) in held)]
        if not self._placed.keys().isdisjoint(held):
            needs += set(hardware.placements.values())
        return [need for code in needs if code for need in needs_of(code, self._namespace)]

    def label(self, values: Mapping[str, object], packed: Packed, digest: str) -> Blob | None:
        ledger = self._ledger
        (ledger.not_data.difference_update if packed.is_data else ledger.not_data.update)(values)
        self.used_by_code.update(packed.uses)
        twins = ledger.twins.lend(values, packed, digest)
        labels = ledger.twins.label(twins)
        if "torch" in packed.libraries:
            labels.devices = self._devices_of(twins) | self._own_devices(twins.values(), packed)
            labels.devices |= label_devices(packed, self._dependent)
        labels.devices |= label_stand_ins(packed)
        self._warn_of_cut_ties(", ".join(values), packed, twins.values())
        labels.root = next(iter(self._places)) if packed.mentions(self._places) else ""
        found = mentions_in_packed(packed, self._places) | self._read_columns(values, packed)
        foreign = (found.keys() & ledger.foreign_texts) - ledger.own_texts
        merge(self.mentions, {text: found[text] for text in found if text not in foreign})
        if not (labels.tokens or labels.devices or labels.root):
            return None
        content = labels.to_bytes()
        return Blob(digest_of([content]), len(content), ", ".join(values), lambda: [content])

    def _read_columns(self, values: Mapping[str, object], packed: Packed) -> Mentions:
        """A frame's texts are in its pickle, but an array's and a data set's are not."""
        parts = [part for part in packed.shareable.values() if is_from(part, "numpy", "ndarray")]
        if "datasets" in sys.modules and not packed.is_data:
            objects = Reach(values.values(), limit=_SEARCHED_OBJECTS).objects.values()
            parts += (each for each in objects if is_from(each, "datasets.table", "Table"))
        texts = list(paths_in_columns(parts))
        if any(text.startswith(next(iter(self._places))) for text in texts):
            self._tell(
                f"{', '.join(values)} has absolute paths in an array or a data set, where they are "
                "not rewritten for the machine. Make them relative to the notebook's folder."
            )
        return mentions_in_values(texts)

    def _warn_of_cut_ties(self, names: str, packed: Packed, twins: Collection[Twin]) -> None:
        if "torch" in packed.libraries and any(map(_has_gradient_hooks, twins)):
            self._tell(
                f"A tensor in {names} has hooks on its gradient, which do not go along. "
                "Register them in a remote cell."
            )
        if "numpy" in packed.libraries and any(map(_writes_to_a_file, twins)):
            self._tell(
                f"An array in {names} is mapped to a file, but the machine gets a plain copy. "
                "To write to the file, open it in a remote cell."
            )
        if not packed.is_data and any(map(_has_given_up_scaling, twins)):
            self._tell(
                f"A GradScaler in {names} is switched off, as it is where there is no GPU. If it "
                "should be on, create it in this cell."
            )
        kinds = () if packed.is_data else {type(twin.get()) for twin in twins}
        for name in sorted(cls.__name__ for cls in kinds if _may_drop_state(cls)):
            self._tell(
                f"{name} chooses what of its instances is pickled, and only that goes to the "
                "machine and back. If the rest matters, create and use them on one side."
            )
        for part in packed.sealed:
            if _is_keras(part):
                holders = self._find_holders(set(map(id, part.weights)))
                self._warn_of_sharers(
                    "weights", (n for n in holders if _is_keras(self._namespace[n]))
                )
            elif hasattr(type(part), "__next__"):
                holders = self._find_holders({id(part)})
                self._warn_of_sharers(
                    "an iterator", (n for n in holders if not is_drawn(self._namespace[n]))
                )

    def _warn_of_sharers(self, shared: str, holders: Iterable[str]) -> None:
        if len(sharers := {id(self._namespace[name]): name for name in holders}) > 1:
            self._tell(
                f"{' and '.join(sharers.values())} share {shared}, but each travels with a copy of "
                "its own. Create and use them on one side."
            )

    @functools.cached_property
    def _dependent(self) -> dict[str, object]:
        return self._hardware.list_dependent()

    @functools.cached_property
    def _placed(self) -> dict[int, str]:
        """The device of each tensor and model in the variables that were placed, by its id."""
        found = {}
        for target, device in self._hardware.placements.items():
            for key, part in Reach([self._hardware.probes.value_of(target)]).objects.items():
                if is_from(part, "torch", "Tensor") or is_from(part, "torch.nn", "Module"):
                    found[key] = device
        return found

    def _own_devices(self, twins: Iterable[Twin], packed: Packed) -> dict[int, str]:
        """Lightning's models and torchmetrics' note where they were last moved to."""
        found = {}
        for twin in (each for each in twins if is_from(each.get(), "torch.nn", "Module")):
            noted, device = vars(twin.get()).get("_device"), self._placed.get(twin.id)
            if device and is_from(noted, "torch", "device") and id(noted) in packed.memo:
                found[packed.memo[id(noted)][0]] = device
        return found

    def _devices_of(self, twins: Mapping[int, Twin]) -> dict[int, str]:
        devices: dict[int, str] = {}
        for twin in twins.values():
            if is_from(tensor := twin.get(), "torch", "Tensor"):
                is_on_a_gpu = tensor.device.type not in ("cpu", "meta")
                last = str(tensor.device) if is_on_a_gpu else twin.device
                if device := self._placed.get(twin.id) or (last and repr(last)):
                    devices[twin.id] = device
        for twin in twins.values():
            if is_from(optimizer := twin.get(), "torch.optim", "Optimizer"):
                for parameter, state in optimizer.state.items():
                    # torch keeps the count of steps on the CPU.
                    parts = (each for key, each in state.items() if key != "step")
                    if device := devices.get(id(parameter)):
                        devices |= dict.fromkeys(map(id, parts), device)
        return {place: devices[twin.id] for place, twin in twins.items() if twin.id in devices}


def mentions_in_packed(packed: Packed, places: Mapping[str, str]) -> Mentions:
    parts: Iterable[object] = (part for _, part in packed.memo.values())
    if packed.pickle_size <= _ALWAYS_SEARCHED_BYTES:
        return mentions_in_values(parts)
    outermost = os.listdir(next(iter(places), "."))
    if not packed.mentions(outermost):
        return {}
    starts = (*outermost, *places, "./")
    return mentions_in_values(
        part for part in parts if not isinstance(part, str) or part.startswith(starts)
    )


def _has_gradient_hooks(twin: Twin) -> bool:
    kinds = ("_backward_hooks", "_post_accumulate_grad_hooks")
    tensor = twin.get()
    return is_from(tensor, "torch", "Tensor") and any(getattr(tensor, k, None) for k in kinds)


def _has_given_up_scaling(twin: Twin) -> bool:
    is_off = is_from(scaler := twin.get(), "torch.amp", "GradScaler") and not scaler.is_enabled()
    return is_off and not sys.modules["torch"].cuda.is_available()


def _writes_to_a_file(twin: Twin) -> bool:
    return is_from(array := twin.get(), "numpy", "memmap") and array.mode in ("r+", "w+")


def _may_drop_state(cls: type) -> bool:
    """Gymnasium's EzPickle makes an environment anew from its constructor's arguments."""
    return any(
        each.__name__ == "EzPickle"
        or (each.__module__ == "__main__" and "__getstate__" in vars(each))
        for each in cls.__mro__
    )


def _is_keras(value: object) -> bool:
    return is_from(value, "keras", "Model")
