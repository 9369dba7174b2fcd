"""Binds the variables that a cell receives, packs those it sends back, and sees what it assigns."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..disk import require_room
from ..protocol import messages
from ..protocol.worker_messages import Value

if TYPE_CHECKING:
    from ..values import Packed
    from .notebook_side import NotebookSide

_MAX_NAMES = 10_000
_MAX_NAME_CHARS = 200
_MAX_PROBLEM_CHARS = 1000


class VariableError(Exception):
    """A variable that was asked for by name did not arrive."""


class Variables:
    """The account of one cell."""

    def __init__(
        self,
        namespace: dict[str, Any],
        folder: Path,
        warn: Callable[[str], None],
        side: NotebookSide | None,
    ) -> None:
        """With no ``side``, values are plain copies, as under ``--no-auto``."""
        self._side = side
        self._arrived: dict[int, int] = {}
        self._namespace = namespace
        self._folder = folder
        self._warn = warn
        self._before: dict[str, int] | None = None
        self.received: list[str] = []

    def receive(self, entries: list[messages.Variable]) -> None:
        loaded: dict[str, Any] = {}
        failures: list[str] = []
        for entry in (entry for entry in entries if entry["is_due"]):
            name = entry["name"]
            if entry.get("is_deleted"):
                self._drop(name)
                continue
            try:
                self._bind(entry, self._load(entry, loaded))
            except Exception as error:  # Unpacking imports modules, and runs their code.
                # An older copy must not pass for the notebook's value.
                self._drop(name)
                message = f"{name} could not be sent: {explain(error)}"
                (failures.append if entry["is_forced"] else self._warn)(message)
            else:
                self.received.append(name)
        if self._side is None:
            self._warn_of_bundles(entries)
        elif any(entry.get("refit") for entry in entries):
            self._set_up_again()
        if failures:
            raise VariableError("\n".join(failures))
        self._before = {name: id(value) for name, value in self._namespace.items()}

    def replaced(self) -> set[str]:
        """Name what the cell deleted, or bound to another object."""
        if (before := self._before) is None:
            return set()
        now = self._namespace.copy()  # The cell's threads may still be at work.
        changed = (name for name, value in now.items() if before.get(name) != id(value))
        return set(filter(is_users, {*changed, *(before.keys() - now.keys())}))

    def assigned(self, replaced: set[str], named_in_code: list[str]) -> list[str]:
        """Add what the cell's code says that it has set."""
        named = self._namespace.keys() & named_in_code if self._before is not None else ()
        return [*replaced.union(filter(is_users, named))][:_MAX_NAMES]

    def send_back(
        self, names: list[str], mates: list[str], fetch: messages.Fetch | None
    ) -> list[Value]:
        if not names:
            return []
        from ..values import group_by_sharing, is_object, preview  # noqa: PLC0415

        answers: dict[str, Value] = {}
        packs: dict[str, Packed] = {}
        for name in (*names, *mates):
            try:
                if name not in self._namespace:
                    raise VariableError("the session has no such variable. Check its spelling.")
                packed = self._pack(self._namespace[name])
                if fetch and self._side:
                    self._side.check_unasked(packed)
                theirs = fetch and fetch["fingerprints"].get(name)
                if theirs and theirs == packed.fingerprint():
                    answers[name] = {"is_unchanged": True}
                else:
                    packs[name] = packed
            except Exception as error:
                answers[name] = {"problem": explain(error)}
        # Data goes by itself, so that it arrives even where objects are not trusted.
        objects = {name: packs[name] for name in packs if is_object(self._namespace[name])}
        groups = [*group_by_sharing(objects), *([name] for name in packs if name not in objects)]
        for number, group in enumerate(g for g in groups if not set(g).isdisjoint(names)):
            answer = self._write(group, packs, self._folder / f"out-{number}")
            answers.update({n: {**answer, "preview": preview(self._namespace[n])} for n in group})
        return [{"name": name, **answers[name]} for name in names]

    def _load(self, entry: messages.Variable, loaded: dict[str, Any]) -> object:
        from ..values import unpack  # noqa: PLC0415 - keeps a worker's start quick

        if entry["problem"]:
            raise VariableError(entry["problem"])
        if entry["secret"]:
            return os.environ[entry["secret"]]
        blob = str(entry["blob"])
        if blob not in loaded or not entry["is_bundled"]:
            landing = self._side.landing() if self._side else None
            labels = entry.get("labels")
            with (self._folder / blob).open("rb") as file:
                given = io.BytesIO((self._folder / labels).read_bytes()) if labels else None
                loaded[blob] = unpack(
                    file, self._namespace, is_trusted=True, landing=landing, label_file=given
                )
            self._arrived.update(landing.arrived if landing else {})
        return loaded[blob][entry["name"]] if entry["is_bundled"] else loaded[blob]

    def _bind(self, entry: messages.Variable, value: object) -> None:
        name = entry["name"]
        self._namespace[name] = value
        if entry.get("is_behind"):
            self._warn(
                f"This uses the notebook's {name}. A session may have changed that since, and its "
                "copy could not be had. If so, run the cells that changed it again."
            )
        if refit := entry.get("refit"):
            try:
                with contextlib.redirect_stdout(None):
                    exec(refit, self._namespace)  # noqa: S102 - lines of the user's own cells
            except Exception as error:
                self._warn(
                    f"{name} depends on the hardware, and could not be worked out again for this "
                    f"machine ({explain(error)}). Set it in this cell."
                )
        if self._side:
            self._side.share_with_modules(name)
            self._side.twins.note(name, self._namespace[name], self._arrived)

    def _drop(self, name: str) -> None:
        self._namespace.pop(name, None)
        if self._side:
            self._side.twins.forget(name)

    def _set_up_again(self) -> None:
        """A Trainer follows its arguments, which may just have been worked out again."""
        from ..values.training import set_up_again  # noqa: PLC0415

        for name in self.received:
            set_up_again(self._namespace[name])

    def _warn_of_bundles(self, entries: list[messages.Variable]) -> None:
        for entry in entries:
            if entry["is_changed"]:
                continue
            name = entry["name"]
            mates = ", ".join(
                e["name"] for e in entries if e["blob"] == entry["blob"] and e["is_changed"]
            )
            self._warn(
                f"{mates} shares objects with {name}, so the notebook's {name} was sent too. It "
                "replaces the session's, and any training of that."
                if entry["is_due"]
                else f"In the notebook {mates} shares objects with {name}, but not with the "
                f"{name} that this session assigned. Make {mates} in a %%junglegrid cell."
            )

    def _pack(self, value: object) -> Packed:
        from ..values import pack  # noqa: PLC0415

        return pack(value, self._namespace, is_going_home=True, is_exact=bool(self._side))

    def _write(self, group: list[str], packs: dict[str, Packed], path: Path) -> Value:
        try:
            is_bundle, values = len(group) > 1, {name: self._namespace[name] for name in group}
            packed = self._pack(values) if is_bundle else packs[group[0]]
            self._folder.mkdir(parents=True, exist_ok=True)
            require_room(self._folder, packed.size)
            with path.open("wb") as file:
                file.write(self._side.label(packed, values) if self._side else b"")
                file.writelines(packed.pieces())
        except Exception as error:
            path.unlink(missing_ok=True)
            return {"problem": explain(error)}
        return {"file": path.name, "size": path.stat().st_size, "is_bundle": is_bundle}


def is_users(name: object) -> bool:
    """IPython's own names are such as _, _i3 and _exit_code."""
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME_CHARS:
        return False
    return name[0] != "_" or name.strip("_i0123456789") not in ("", "exit_code")


def explain(error: Exception) -> str:
    from ..values import CannotTravelError  # noqa: PLC0415

    is_ours = isinstance(error, (CannotTravelError, VariableError))
    return (str(error) if is_ours else f"{type(error).__name__}: {error}")[:_MAX_PROBLEM_CHARS]
