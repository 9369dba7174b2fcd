"""What a worker remembers of its notebook from one cell to the next."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..library_settings import ATTRIBUTES, ENVIRONMENT, LibrarySettings, Snapshot, changed_keys
from ..protocol import messages
from ..values import CannotTravelError, Packed, pack
from ..values.forms import is_from
from ..values.landing import Landing, Relocation, label_devices
from ..values.tensors import move
from ..values.twins import Twins
from ..values.untrusted import refuse
from .missed_files import MissedFiles

# Only so small a value is searched for a secret.
_MAX_SEARCHED_BYTES = 1 << 20
# Importing a library changes these, which is nothing to tell the user about.
_NOISY_ROWS = ("the warning filters", "logging's set-up")


class NotebookSide:
    """The objects and the settings that the two share, and where the notebook's folders are."""

    def __init__(self, namespace: dict[str, Any], workspace: Path) -> None:
        self.namespace = namespace
        self.twins = Twins()
        self.relocate = Relocation({})
        self.missed_files = MissedFiles(workspace)
        self._workspace = str(workspace)
        self._places: Mapping[str, str] = {}
        self._homes: Mapping[str, list[tuple[str, str]]] = {}
        # The names and fields that the notebook has said depend on the hardware.
        self._dependent: set[str] = set()
        self._secrets: list[str] = []
        self._is_trusted = self._is_every_cell = False
        self.settings = LibrarySettings(namespace, self._workspace)
        self._agreed: Snapshot = {}
        self.settings.agreed = self._agreed
        self.settings.watch_imports()
        self._before: Snapshot = {}
        # How the last cell left them, for as long as nothing else has run or arrived.
        self.left: Snapshot | None = None
        self._missed: set[str] = set()

    def begin_cell(self, auto: messages.Auto, secrets: list[str], folder: Path) -> None:
        self._secrets, settings = secrets, self.settings
        self._is_trusted = auto.get("is_trusted", False)
        self._homes = auto.get("homes", {})
        self._dependent.update(auto.get("checks", ()))
        self._is_every_cell = auto.get("is_every_cell", False)
        # On the notebook's own computer, its paths lead to the files themselves.
        places = {} if auto.get("is_local") else auto.get("places", {})
        if places != self._places:
            ours = {theirs: os.path.join(self._workspace, ours) for theirs, ours in places.items()}
            self._places = places
            self.relocate = Relocation({k: os.path.normpath(v) for k, v in ours.items()})
        settings.expect_repeats(auto.get("imported", ()))
        blob, watched = auto.get("settings"), (settings.variables, settings.attributes)
        settings.variables = auto.get("variables", [])
        settings.attributes = auto.get("attributes", [])
        if blob or watched != (settings.variables, settings.attributes):
            self.left = None
        if blob:
            settings.take((folder / blob).read_bytes(), is_trusted=True)

    def share_with_modules(self, name: str) -> None:
        """Make a variable that has arrived its modules' global, as soon as each is imported."""
        own_id = id(self.namespace[name])

        def share(module: str, attribute: str) -> None:
            if id(value := self.namespace.get(name)) == own_id:
                setattr(sys.modules[module], attribute, value)

        for home in self._homes.get(name, ()):
            self.settings.once_imported(home[0], functools.partial(share, *home))

    def warn_of_missing(self, paths: list[str], warn: Callable[[str], None]) -> None:
        """A glob or a test for one of these would find nothing, and not fail."""
        for path in paths:
            if not (
                path in self._missed or os.path.exists(os.path.expanduser(self.relocate(path)))
            ):
                self._missed.add(path)
                option = shlex.quote(f"{path}:{os.path.basename(path.rstrip('/'))}")
                warn(f"{path} is outside the project, and is not sent. To send it: --file {option}")

    def note_settings(self) -> None:
        self._before, self.left = self.left or self.settings.read(), None
        self.settings.at_import = {}

    def changed_settings(self, *, is_session: bool, warn: Callable[[str], None]) -> str:
        """Return those that the cell has changed and the notebook will take, in base64."""
        changes: Snapshot = {}
        self.left = self.settings.read()
        for name, now in self.left.items():
            row = self.settings.rows[name]
            before = self._before.get(name) or self.settings.at_import.get(name, {})
            keys = [] if row.is_one_way or now == before else changed_keys(now, before)
            if not (keys and (is_session or row.is_generator)):
                continue
            if self._is_trusted or row.is_harmless:
                changes[name] = {key: now.get(key) for key in keys}
                self._agreed[name] = {**self._agreed.get(name, {}), **changes[name]}
            elif name == ATTRIBUTES and before.keys().isdisjoint(keys):
                continue  # Their module has only just been imported.
            elif name not in _NOISY_ROWS and name in self._before and not self._is_every_cell:
                warn(f"This cell changed {name} on the machine only. To follow, add --trust.")
        for name in (ENVIRONMENT, ATTRIBUTES):
            if any(secret in str(changes.get(name)) for secret in self._secrets):
                del changes[name]
        return base64.b64encode(self.settings.dump(changes)).decode() if changes else ""

    def pack(self, value: object) -> Packed:
        return pack(value, self.namespace, is_going_home=True, is_exact=True)

    def check_unasked(self, packed: Packed) -> None:
        """Refuse to send back what the notebook would not take, or what must not be stored."""
        if not (packed.is_data or self._is_trusted):
            raise refuse("code or an object")
        self.check_for_secrets(packed, self._secrets)

    def check_for_secrets(self, packed: Packed, secrets: list[str]) -> None:
        if secrets and packed.pickle_size <= _MAX_SEARCHED_BYTES and packed.mentions(secrets):
            raise CannotTravelError("It holds a secret, so it comes back only if -o names it.")

    def label(self, packed: Packed, values: Mapping[str, object]) -> bytes:
        """Note that these variables go back, and return the labels that stand in front of them."""
        twins = self.twins.lend(values, packed)
        labels = self.twins.label(twins)
        labels.devices = label_devices(packed, {n: self.namespace.get(n) for n in self._dependent})
        for place, twin in twins.items():
            if is_from(part := twin.get(), "torch", "Tensor") and part.device.type not in (
                "cpu",
                "meta",
            ):
                labels.devices[place] = str(part.device)
        labels.root = self._workspace if packed.mentions([self._workspace]) else ""
        return labels.to_bytes() if labels.tokens or labels.devices or labels.root else b""

    def landing(self) -> Landing:
        return _SessionLanding(self)


class _SessionLanding(Landing):
    def __init__(self, side: NotebookSide) -> None:
        super().__init__(side.twins, side.namespace, moves_tensors=True)
        self._side = side
        self._devices: dict[str, object] = {}

    def relocation(self, root: str) -> Callable[[str], str]:
        return self._side.relocate

    def place(self, tensor: Any, device: str) -> Any:
        if device not in self._devices:
            try:
                with contextlib.redirect_stdout(None):  # A helper has printed its choice already.
                    self._devices[device] = eval(device, self._side.namespace)  # noqa: S307 - the user's
            except NameError:  # It travels in the same value as the tensor.
                self._devices[device] = "cuda"
        return move(tensor, self._devices[device])
