"""Takes in what a session has changed: at once where it is small, and else when it is read."""

from __future__ import annotations

import base64
import builtins
import contextlib
import io
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...runner.protocol import messages
from ...runner.values import CannotTravelError, unpack
from ...runner.values.forms import is_from, library
from ...runner.values.gpu_names import GPU_NAME, replace_gpu_names
from ...runner.values.landing import Landing, Relocation
from ...runner.values.reach import Reach
from ...runner.values.twins import Twin
from ..variables import NotebookVariables
from .hardware.facts import Hardware
from .hardware.kinds import holds_settings
from .newer import Ledger, Newer, Place
from .outgoing import is_drawn, mentions_in_packed, needs_of
from .text_columns import all_in_columns

NEEDS_TRUST = "A borrowed machine may not bind or delete that name here without --trust."


class Arrivals:
    """Binds values from sessions, within what each machine is trusted with."""

    def __init__(
        self,
        namespace: dict[str, Any],
        variables: NotebookVariables,
        ledger: Ledger,
        hardware: Hardware,
    ) -> None:
        self.namespace = namespace
        self.ledger = ledger
        # The notebook's folders, and where each is in a workspace.
        self.places: Mapping[str, str] = {}
        self.variables = variables
        # Called with a variable that has come back, and the parts that it no longer has.
        self.on_taken_out: Callable[[str, int, list[object]], None] = lambda *_: None
        self._hardware = hardware

    def note(self, place: Place, changes: messages.Changes, tick: int, *, is_late: bool) -> None:
        """Note a cell's changes. They are late if other cells have run since it began."""
        ledger, ready = self.ledger, {}
        self._hardware.note_overridden(changes.get("overridden", ()))
        values = {
            name: change
            for name, change in changes.get("values", {}).items()
            if name.isidentifier() and self.variables.set_at(name) <= tick
            if name not in place.superseded or change.get("is_replaced") or "is_deleted" in change
        }
        for name, change in values.items():
            newer = ledger.variables[name] = Newer(
                place,
                place.worker_id,
                tick,
                change.get("size", 0),
                change.get("is_deleted", False),
                change.get("is_replaced", False) or change.get("is_deleted", False),
            )
            if newer.is_replaced:
                ledger.note_replaced(name, place)
            with contextlib.suppress(ValueError):
                newer.packed = base64.b64decode(change["packed"]) if "packed" in change else None
            if newer.is_deleted or (newer.packed and self._is_free_to_unpack(name, change)):
                ready[name] = newer
        ledger.checked.clear()
        for packed in changes.get("nameless", ()):
            with contextlib.suppress(CannotTravelError, ValueError):
                batch = Batch(self, place, False, is_late=is_late)
                self._note_texts([self._unpack(base64.b64decode(packed), batch)], batch)
        aliases = {
            name: change["same_as"] for name, change in values.items() if "same_as" in change
        }
        self.take_packed(ready, trust=False, is_late=is_late, aliases=aliases)
        for name in values.keys() & ledger.variables.keys():
            if ledger.variables[name].is_replaced:
                ledger.twins.forget(name)

    def take_packed(
        self,
        entries: Mapping[str, Newer],
        *,
        trust: bool,
        is_late: bool = True,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        """Bind or delete the variables that need no request. A failure is noted in its entry."""
        for place, tick in {(newer.place, newer.tick): None for newer in entries.values()}:
            batch = Batch(self, place, trust, is_late=is_late)
            values: dict[str, Any] = {}
            own = {n: e for n, e in entries.items() if (e.place, e.tick) == (place, tick)}
            for name, newer in own.items():
                try:
                    if (first := (aliases or {}).get(name, "")) in values:
                        values[name] = values[first]
                    elif newer.packed:
                        values[name] = self._unpack(newer.packed, batch)
                except CannotTravelError as error:
                    newer.problem = str(error), trust
            self.bind(values, batch, tick)
            deleted = [name for name, newer in own.items() if newer.is_deleted]
            allowed = [name for name in deleted if self._may_bind(name, batch)]
            if allowed:
                self.variables.remove(allowed)
            for name in deleted:
                own[name].problem = NEEDS_TRUST, trust
                if name in allowed or name not in self.namespace:
                    self.ledger.note_deleted(name, place)

    def bind(
        self, values: Mapping[str, Any], batch: Batch, tick: int | None, *, is_asked: bool = False
    ) -> None:
        self._note_texts(list(values.values()), batch)
        taken = {}
        for name, value in values.items():
            is_same = name in self.namespace and self.namespace[name] is value
            newer = self.ledger.variables.get(name)
            if is_asked or is_same or self._may_bind(name, batch):
                taken[name] = value
            elif (
                type(value) is tuple and newer and not newer.is_replaced and name in self.namespace
            ):
                taken[name] = self.namespace[name]  # What is in it has been refreshed.
            elif newer:
                newer.problem = NEEDS_TRUST, batch.is_trusted
        if not taken:
            return
        refreshed = [
            (name, self.ledger.variables[name].size, self.ledger.twins.held_by(name))
            for name in taken.keys() & self.ledger.variables.keys()
            if self.namespace.get(name) is taken[name]
        ]
        self.namespace.update(taken)
        for value in taken.values() if "torch" in sys.modules else ():
            _follow_tensors_to_the_cpu(value)
        _let_figures_show(taken.values())
        for name in taken:
            self.ledger.variables.pop(name, None)
            if recipe := self._hardware.recipe_of(name):
                self.variables.unchanged.forget()
                with contextlib.suppress(Exception), contextlib.redirect_stdout(None):
                    exec(recipe, self.namespace)  # noqa: S102 - lines of the user's own cells
        taken = {name: self.namespace[name] for name in taken}
        self.variables.take(taken, tick, is_asked=is_asked)
        batch.note_twins(taken)
        for name, size, twins in refreshed:
            if is_drawn(taken[name]):
                continue
            if lost := [twin.get() for twin in twins if not twin.names and twin.get() is not None]:
                self.on_taken_out(name, size, lost)

    def batch(self, place: Place, *, is_late: bool) -> Batch:
        return Batch(self, place, False, is_late=is_late)

    def needs_of(self, name: str) -> list[str]:
        """Name what has to be here before a value can be worked out for this computer."""
        recipe = self._hardware.recipe_of(name)
        return [need for need in needs_of(recipe, self.namespace) if need != name] if recipe else []

    def _is_free_to_unpack(self, name: str, change: messages.Change) -> bool:
        """Nothing is imported for a value that no cell here may ever read."""
        is_loaded = all(module in sys.modules for module in change.get("modules", ()))
        needs = self.needs_of(name)
        return is_loaded and all(n in self.namespace or hasattr(builtins, n) for n in needs)

    def _unpack(self, content: bytes, batch: Batch) -> Any:
        file, landing = io.BytesIO(content), batch.landing()
        return unpack(file, self.namespace, is_trusted=batch.is_trusted, landing=landing)

    def _note_texts(self, values: list[object], batch: Batch) -> None:
        if values and not batch.is_trusted:
            packed = self.variables.pack(values)
            self.ledger.foreign_texts.update(mentions_in_packed(packed, self.places))
            self.ledger.foreign_texts.update(all_in_columns(packed.shareable.values()))

    def _may_bind(self, name: str, batch: Batch) -> bool:
        if batch.is_trusted:
            return True
        is_module = isinstance(self.namespace.get(name), types.ModuleType)
        is_special = (
            is_module or hasattr(builtins, name) or name.startswith("__") or name in _IPYTHONS
        )
        return name in batch.place.bindable and not is_special


def _follow_tensors_to_the_cpu(value: object) -> None:
    parts = Reach([value]).objects.values()
    for part in parts if any(is_from(each, "torch", "Tensor") for each in parts) else ():
        if holds_settings(part) or is_from(part, "torch.nn", "Module"):
            replace_gpu_names(part)


def _let_figures_show(values: Iterable[object]) -> None:
    """IPython shows a figure as a picture only once pyplot has loaded its backend."""
    may_be_due = "matplotlib.figure" in sys.modules and _INLINE not in sys.modules
    if may_be_due and any(map(is_drawn, Reach(values).objects.values())):
        library("matplotlib.pyplot").draw_if_interactive()


_INLINE = "matplotlib_inline.backend_inline"
_IPYTHONS = ("In", "Out", "get_ipython", "exit", "quit")


class Batch:
    """Values that arrive together from one session."""

    def __init__(self, arrivals: Arrivals, place: Place, trust: bool, *, is_late: bool) -> None:
        self.place = place
        self.is_trusted = trust or place.is_trusted
        self._arrivals = arrivals
        self._is_late = is_late
        self._landings: list[Landing] = []

    def landing(self) -> Landing:
        self._landings.append(_NotebookLanding(self._arrivals, self, is_late=self._is_late))
        self._landings[-1].newcomers = self._landings[0].newcomers
        return self._landings[-1]

    def note_twins(self, values: Mapping[str, object]) -> None:
        ledger = self._arrivals.ledger
        arrived = {key: token for each in self._landings for key, token in each.arrived.items()}
        for name, value in values.items():
            ledger.twins.note(name, value, arrived)
            (ledger.not_data.add if self.is_trusted else ledger.not_data.discard)(name)
        self.place.known.update(values)
        for landing in self._landings:
            landing.newcomers.clear()  # Or they would outlive their variables.
            for place, token in landing.labels.tokens.items():
                if twin := ledger.twins.find(token):
                    device = landing.labels.devices.get(place, "")
                    twin.device = device if GPU_NAME.fullmatch(device) else None


class _NotebookLanding(Landing):
    def __init__(self, arrivals: Arrivals, batch: Batch, *, is_late: bool) -> None:
        super().__init__(arrivals.ledger.twins, arrivals.namespace)
        self._ledger = arrivals.ledger
        self._places = arrivals.places
        self._variables = arrivals.variables
        self._batch = batch
        self._is_late = is_late

    def relocation(self, root: str) -> Callable[[str], str]:
        pairs: Iterable[tuple[str, str]] = reversed(list(self._places.items()))
        return Relocation({f"{root}/{there}".removesuffix("/."): here for here, there in pairs})

    def may_refresh(self, twin: Twin) -> bool:
        """Setting what is inside an object could make its methods do anything."""
        self._variables.unchanged.forget()  # The twin may be part of any of them.
        if lent := self._variables.lent:
            for name in twin.names.union(*(v.names for v in self._ledger.twins.views_of(twin))):
                lent.pop(name, None)
        if self._batch.is_trusted:
            return True
        return not (twin.names & self._batch.place.reachable) <= self._ledger.not_data

    def is_newer_here(self, twin: Twin) -> bool:
        return self._is_late and self._ledger.is_current(twin, self._batch.place)

    def has_sender_seen(self, twin: Twin) -> bool:
        return not self._batch.place.known.isdisjoint(twin.names)
