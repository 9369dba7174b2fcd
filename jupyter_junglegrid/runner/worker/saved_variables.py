"""Packs a session's variables for keeping, and takes them back in a later process."""

from __future__ import annotations

import hashlib
import io
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..disk import content_name, require_room
from ..library_settings import ATTRIBUTES
from ..protocol.messages import Saved
from ..values import Packed, group_by_sharing, unpack
from ..values.forms import is_from
from ..values.landing import Landing, Relocation
from ..values.tensors import move
from .notebook_side import NotebookSide
from .shared_globals import HOMES, Home, share
from .variables import explain

# A smaller copy of a notebook's value is saved too, since another value's class may be one.
_SPARED_BYTES = 1 << 20
_UNTRUSTED_SETTINGS = (
    "A borrowed machine saved this session's settings, and this cell has no --trust, so only the "
    "random generators and PyTorch's settings are restored. Set any others again."
)


class SavedVariables:
    """Variables that share objects are packed together, and so go on sharing them."""

    def __init__(self, side: NotebookSide, workspace: Path) -> None:
        self._side = side
        self._workspace = workspace
        self._homes: dict[str, list[Home]] = {}

    @property
    def unrestored_homes(self) -> dict[str, list[Home]]:
        """A cell may have failed before it came to those variables."""
        return {name: h for name, h in self._homes.items() if name not in self._side.namespace}

    def measure(self, names: list[str], unchanged: set[str], secrets: list[str]) -> list[Saved]:
        """Return the groups with their sizes. ``unchanged`` are still as the notebook sent them."""
        packs: dict[str, Packed] = {}
        problems: list[Saved] = []
        for name in names:
            value = self._side.namespace.get(name)
            # As `with open(...) as file` leaves behind. Nothing of the user's is in these.
            if isinstance(value, io.IOBase) and value.closed:
                continue
            try:
                packs[name] = self._side.pack(value)
                self._side.check_for_secrets(packs[name], secrets)
            except Exception as error:
                packs.pop(name, None)
                problems.append({"names": [name], "size": 0, "problem": explain(error)})
        groups: list[Saved] = [
            {"names": group, "size": max(packs[name].size for name in group)}
            for group in group_by_sharing(packs)
        ]
        spare = [
            g for g in groups if g["size"] > _SPARED_BYTES and unchanged.issuperset(g["names"])
        ]
        return [*(group for group in groups if group not in spare), *problems]

    def write(self, names: list[str], file: str) -> Saved:
        try:
            values = {name: self._side.namespace[name] for name in names}
            packed = self._side.pack(values if len(names) > 1 else values[names[0]])
            pieces = itertools.chain([self._side.label(packed, values)], packed.pieces())
        except Exception as error:
            return {"names": names, "size": 0, "problem": explain(error)}
        needs = [*packed.needs, *packed.uses]
        return {**self.write_pieces(names, file, packed.size, pieces), "needs": needs}

    def write_pieces(self, names: list[str], file: str, size: int, pieces: Iterable[Any]) -> Saved:
        path, digest = self._workspace / file, hashlib.sha256()
        try:
            path.parent.mkdir(exist_ok=True)
            require_room(path.parent, size)
            with path.open("wb") as writer:
                for piece in pieces:
                    digest.update(piece)
                    writer.write(piece)
        except Exception as error:
            path.unlink(missing_ok=True)
            return {"names": names, "size": 0, "problem": explain(error)}
        return {"names": names, "size": path.stat().st_size, "sha256": digest.hexdigest()}

    def restore_settings(self, entry: Saved, folder: Path, warn: Callable[[str], None]) -> None:
        if not entry["is_trusted"]:
            warn(_UNTRUSTED_SETTINGS)
        try:
            content = (folder / content_name(entry["sha256"])).read_bytes()
            self._side.settings.restore(content, warn, is_trusted=entry["is_trusted"])
            if entry["is_trusted"]:
                self._homes = self._side.settings.read_saved(content, HOMES)
        except Exception as error:
            warn(f"The saved settings were not restored: {explain(error)}")

    def restore(self, entries: list[Saved], folder: Path, warn: Callable[[str], None]) -> list[str]:
        """Return the names that were bound."""
        namespace, restored = self._side.namespace, []
        for entry in entries:
            landing = _Homecoming(self._side, str(self._workspace))
            try:
                with (folder / content_name(entry["sha256"])).open("rb") as file:
                    value: Any = unpack(
                        file, namespace, is_trusted=entry["is_trusted"], landing=landing
                    )
                for name in entry["names"]:
                    namespace[name] = value[name] if entry["is_bundle"] else value
                    self._side.twins.note(name, namespace[name], landing.arrived)
                    restored.append(name)
            except Exception as error:  # Unpacking imports modules, and runs their code.
                warn(f"The saved {', '.join(entry['names'])} was not restored: {explain(error)}")
            for device in landing.lacking:
                warn(f"The saved {entry['names'][0]} was on {device}, and is on the CPU here.")
        for name in (name for name in restored if name in self._homes):
            self._share(name, self._homes.pop(name), warn)
        return restored

    def _share(self, name: str, homes: list[Home], warn: Callable[[str], None]) -> None:
        settings = (self._side.settings.agreed or {}).get(ATTRIBUTES, {})
        try:
            if edited := share(self._side.namespace[name], homes, settings):
                warn(f"{edited[0]} has been edited, so it has its own {name}, not the saved one.")
        except Exception as error:  # Importing a module runs its code.
            warn(f"The saved {name} is no longer shared with {homes[0][0]}: {explain(error)}")


class _Homecoming(Landing):
    def __init__(self, side: NotebookSide, workspace: str) -> None:
        super().__init__(side.twins, side.namespace, moves_tensors=True)
        self.lacking: set[str] = set()
        self._workspace = workspace

    def relocation(self, root: str) -> Callable[[str], str] | None:
        return None if root == self._workspace else Relocation({root: self._workspace})

    def place(self, tensor: Any, device: str) -> Any:
        try:
            return move(tensor, device)
        except (RuntimeError, AssertionError) as error:  # The second is a CPU build's.
            if is_from(error, "torch", "OutOfMemoryError"):
                raise
            self.lacking.add(device)
            return tensor
