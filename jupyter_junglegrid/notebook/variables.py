"""Offers a cell the notebook's variables, and takes those that come back.

The orchestrator knows what each session has. It decides from the times noted here, which are
ticks of a clock that counts cells, whether the notebook's value or the session's is the newer.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from .. import wire
from ..client.blobs import Blob
from ..errors import InvalidRequestError
from ..model.limits import MAX_AUTOMATIC_BYTES
from ..spool import digest_of
from ..text.units import format_bytes
from .names import Names, analyse
from .unchanged import LEAST_KEPT_BYTES, Digested, UnchangedValues

if TYPE_CHECKING:
    from ..runner.values import Packed

_IMMUTABLE = (bool, int, float, str, bytes, tuple, type(None))
# Only so small a value is searched for a secret.
_MAX_SEARCHED_BYTES = 1 << 20
# As good as id(), which is several times slower in a process that has an audit hook.
_id_of = object.__hash__


class OutgoingVariables(NamedTuple):
    """The variables that are offered to a cell, with their packed values."""

    variables: list[wire.Variable]
    blobs: list[Blob]
    modules: list[str]
    notices: list[str]


class Annotator(Protocol):
    """Adds to an offer what a cell without ``--no-auto`` needs."""

    def annotate(self, entry: wire.Variable) -> list[str]:
        """Complete a variable's entry, and return the names that must arrive before it."""

    def label(self, values: Mapping[str, object], packed: Packed, digest: str) -> Blob | None:
        """Return the labels of the variables that travel in one packed value."""


class NotebookVariables:
    """The notebook's side of the variables that it shares with its sessions."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.tick = 1
        self.unchanged = UnchangedValues(shell)
        self._shell = shell
        # The namespace at the last look: its names, and their objects' ids in the same order.
        self._names: list[str] = []
        self._ids: list[int] = []
        self._references: dict[str, weakref.ref[object]] = {}
        # For each name that a job's cell bound, what the functions behind it may read.
        self._remote_uses: dict[str, set[str]] = {}
        self._set_at: dict[str, int] = {}
        # The tick of the job that each was fetched from, and its digest as it arrived.
        self._fetched: dict[str, tuple[int, str | None]] = {}
        # The digests of those that no cell here has mentioned since they were last offered.
        self._untouched: dict[str, str] = {}
        # The digests of large data as a session got it. Only a thread or a timer can change those
        # values without taking them off this list.
        self.lent: dict[str, str] = {}
        # What each was last seen to share objects with.
        self._mates: dict[str, list[str]] = {}
        # The cells that have run here since this was last emptied, from before we were loaded on.
        self.history: list[str] = list(getattr(shell.history_manager, "input_hist_raw", ()))
        # What the running cell read though a session has it newer, and so cannot make the newest.
        self.outdated: set[str] = set()
        # Called with the names that were set here, and those of them that were bound anew.
        self.on_set: Callable[[set[str], set[str]], None] = lambda names, rebound: None
        self._altered_modules: set[str] = set()
        self._ever_forced: set[str] = set()
        # Whether the last cell went without --no-auto.
        self._is_exact = True
        self._dead: set[str] = set()
        self._find_rebound()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._note_cell)

    def analyse(self, code: str) -> Names:
        return analyse(code, self._shell.input_transformer_manager.transform_cell)

    def next_tick(self) -> int:
        self._note_changes(())
        return self.advance()

    def advance(self) -> int:
        self.tick += 1
        return self.tick

    def let_go_of_arrays(self, code: str) -> None:
        """NumPy resizes no array that anything refers to, even weakly."""
        if ".resize(" not in code:
            return
        from ..runner.values.forms import is_from  # noqa: PLC0415 - keeps %load_ext quick

        for name in self.analyse(code).reads:
            if is_from(self._shell.user_ns.get(name), "numpy", "ndarray"):
                for alias in (name, *self._aliases_of(name)):
                    self._references.pop(alias, None)

    def offer(
        self,
        reads: Iterable[str],
        forced: Iterable[str],
        secrets: Mapping[str, str],
        *,
        without: Iterable[str] = (),
        auto: Annotator | None = None,
    ) -> OutgoingVariables:
        """Describe the variables, and all that their code uses, each after those that it needs."""
        forced, self._is_exact = list(forced), auto is not None
        for name in forced:
            if name not in self._shell.user_ns:
                raise InvalidRequestError(
                    f"-i {name}: the notebook has no such variable. Run the cell that sets it."
                )
        self._ever_forced.update(forced)
        entries: dict[str, wire.Variable] = {}
        packs: dict[str, Packed] = {}
        waiting, seen = [*forced, *reads], set(without)

        def visit(name: str) -> None:
            if name in seen or not (name in forced or self._is_users(name)):
                return
            seen.add(name)
            entry: wire.Variable = {"name": name, "is_forced": name in forced}
            if packed := self._describe(name, entry, secrets):
                packs[name] = packed
                for need in packed.needs:
                    visit(need)
                waiting.extend(packed.uses)
            if auto:
                for need in auto.annotate(entry):
                    visit(need)
                waiting.extend(self._aliases_of(name))
                if not entry.get("is_behind"):
                    self.lent.pop(name, None)
                    if packed and packed.is_data and packed.size > _MAX_SEARCHED_BYTES:
                        self.lent[name] = entry["digest"]
            entries[name] = entry

        for name in waiting:
            visit(name)
        blobs = self._bundle(entries, packs, auto) if packs else []
        # A bundle is loaded where its first member stands, so that must follow every need.
        ordered = sorted(entries.values(), key=lambda entry: "bundle" in entry)
        modules = {module: None for packed in packs.values() for module in packed.modules}
        altered = sorted(self._altered_modules & entries.keys())
        self._altered_modules.difference_update(altered)
        notices = [
            f"What the notebook set in the module {name} stays here: the job imports its own. "
            "Set that in this cell too, if the job needs it."
            for name in altered
            if auto is None
        ]
        notices += (
            f"{name} has changed here between cells, but this cell uses the session's, which may "
            f"have changed too. To send yours instead, add -i {name}."
            for name, entry in entries.items()
            if entry.get("is_behind") and self.lent.get(name) not in (None, entry.get("digest"))
        )
        return OutgoingVariables(ordered, blobs, list(modules), notices)

    def take(self, values: Mapping[str, Any], tick: int | None, *, is_asked: bool = True) -> None:
        """Bind what the job of that tick sent back; with no tick, as if a cell here had set it.

        What was not asked for does not count as set, so it replaces nothing in other sessions.
        """
        self._shell.user_ns.update(values)
        self.unchanged.forget(values)
        if tick is None:
            self._note_changes(values)
            return
        self._find_rebound()
        if is_asked:
            self.on_set(set(values), set())
        for name in values:
            if is_asked:
                self._set_at[name] = tick
            self._remote_uses.pop(name, None)
            self.lent.pop(name, None)
            self._ever_forced.add(name)  # What has come back is not too large to return.
            self._fetched[name] = (tick, self._digest_now(name))

    def remove(self, names: Iterable[str]) -> None:
        """Delete what a session has deleted."""
        for name in names:
            self._shell.user_ns.pop(name, None)
            self._fetched.pop(name, None)
            self.unchanged.forget([name])
        self._find_rebound()

    def has_drifted(self, name: str) -> bool:
        """Tell whether something other than a cell has changed a value since it was sent."""
        from ..runner.values import pack  # noqa: PLC0415

        namespace = self._shell.user_ns
        return name in self.lent and self.lent[name] != digest_of(
            pack(namespace[name], namespace, is_exact=True).pieces()
        )

    def may_have_changed(self, name: str) -> bool:
        """Tell whether a value may differ from how it last came or went."""
        if name in self._fetched:
            return self._fetched[name][1] != self._digest_now(name)
        return name not in self._untouched

    def _digest_now(self, name: str) -> str | None:
        with contextlib.suppress(Exception):
            return digest_of(self.pack(self._shell.user_ns[name]).pieces())
        return None

    def set_at(self, name: str) -> int:
        return self._set_at.get(name, 0)

    def users_names(self) -> list[str]:
        return list(filter(self._is_users, list(self._shell.user_ns)))

    def _aliases_of(self, name: str) -> list[str]:
        value = self._shell.user_ns[name]
        if not _has_identity(value) or self._ids.count(_id_of(value)) < 2:
            return []
        pairs = zip(self._names, self._ids, strict=True)
        return [name for name, each in pairs if each == _id_of(value)]

    def mates_of(self, names: Sequence[str]) -> list[str]:
        """Name what would be left holding parts of the old values, were these fetched alone."""
        mates = {mate for name in names for mate in self._mates.get(name, ())}
        return sorted(mates.difference(names) & self._shell.user_ns.keys())

    def reads_of(self, names: Names) -> list[str]:
        """Return what a job's cell reads, also through the functions that earlier ones defined."""
        reads, later = list(names.reads), set(names.read_later)
        seen = set(reads)
        for name in reads:
            later |= (uses := self._remote_uses.get(name, set()))
            reads += sorted(uses - seen)
            seen |= uses
        # An object that the cell makes may have such functions as its methods.
        self._remote_uses.update(dict.fromkeys(names.binds, later))
        return [name for name in reads if name in names.reads or name not in names.certain]

    def pack(self, value: object) -> Packed:
        from ..runner.values import pack  # noqa: PLC0415 - most cells move no variable

        return pack(value, self._shell.user_ns, is_exact=self._is_exact)

    def _describe(
        self, name: str, entry: wire.Variable, secrets: Mapping[str, str]
    ) -> Packed | None:
        from ..runner.values import CannotTravelError, is_object  # noqa: PLC0415

        value, packed = self._shell.user_ns[name], None
        equal = (key for key, text in secrets.items() if type(value) is str and value == text)
        if secret := next(equal, None):
            entry["secret"] = secret
        else:
            try:
                kept = self.unchanged.find(name, value, is_exact=self._is_exact)
                packed, entry["digest"] = kept or self._pack_within_limits(name, value, secrets)
                entry["size"] = packed.size
            except CannotTravelError as error:
                entry["problem"] = str(error)[:2000]
        if name in self._fetched and self._fetched[name][1] != entry.get("digest"):
            self._set_at[name] = self._fetched.pop(name)[0] + 1  # It was changed in place.
        if digest := entry.get("digest"):
            entry["same_as"] = self._earlier_digest(name, value, digest)
        entry["set_at"] = self._set_at.get(name, 0)
        entry["fetched_at"] = self._fetched.get(name, (0, None))[0]
        entry["is_module"] = isinstance(value, types.ModuleType)
        entry["is_object"] = is_object(value)
        return packed

    def _earlier_digest(self, name: str, value: object, digest: str) -> str | None:
        """Running a class's cell again changes how its instances pack, though not them."""
        cls = type(value)
        if cls.__module__ == "__main__" and self._shell.user_ns.get(cls.__name__) is not cls:
            return self._untouched.get(name)
        self._untouched[name] = digest
        return None

    def _pack_within_limits(self, name: str, value: object, secrets: Mapping[str, str]) -> Digested:
        from ..runner.values import CannotTravelError, estimate_size  # noqa: PLC0415

        is_limited, size = name not in self._ever_forced, estimate_size(value)
        may_keep = size >= LEAST_KEPT_BYTES and self.unchanged.is_still()
        if size <= MAX_AUTOMATIC_BYTES or not is_limited:
            packed = self.pack(value)
            size = packed.size
        if is_limited and size > MAX_AUTOMATIC_BYTES:
            raise CannotTravelError(
                f"It is {format_bytes(size)}, and only up to {format_bytes(MAX_AUTOMATIC_BYTES)} "
                f"goes unasked. Add -i {name}."
            )
        content = b"".join(packed.pieces()) if secrets and size <= _MAX_SEARCHED_BYTES else b""
        for key, text in secrets.items():
            if text.encode(errors="replace") in content:
                raise CannotTravelError(
                    f"It holds the secret {key}, which is never stored. "
                    f"Build it in the cell, from os.environ[{key!r}]."
                )
        digested = Digested(packed, digest_of(packed.pieces()))
        if may_keep and size > _MAX_SEARCHED_BYTES:
            self.unchanged.keep(name, digested, is_exact=self._is_exact)
        return digested

    def _bundle(
        self, entries: dict[str, wire.Variable], packs: dict[str, Packed], auto: Annotator | None
    ) -> list[Blob]:
        """Pack together what shares objects, as a model and its optimizer do."""
        from ..runner.values import group_by_sharing  # noqa: PLC0415

        blobs = []
        # An outdated copy is only a stand-by, and must not arrive along with another variable.
        alone = [name for name in packs if entries[name].get("is_behind")]
        # An instance needs its class first, even if that holds it. Their labels keep them shared.
        alone += (n for n in packs if auto and n not in alone and isinstance(packs[n].value, type))
        for name in packs if auto else ():
            if _has_identity(value := self._shell.user_ns[name]):
                packs[name].shareable[id(value)] = value
        groups = group_by_sharing({name: packs[name] for name in packs if name not in alone})
        for names in (*groups, *([name] for name in alone)):
            packed, digest = packs[names[0]], entries[names[0]]["digest"]
            values = {name: self._shell.user_ns[name] for name in names}
            if len(names) > 1:
                packed = self.pack(values)
                digest = digest_of(packed.pieces())
                for name in names:
                    self._mates[name] = names
                    entries[name] |= {"bundle": digest, "size": packed.size}
            blobs.append(Blob(digest, packed.size, ", ".join(names), packed.pieces))
            if auto and (labels := auto.label(values, packed, digest)):
                blobs.append(labels)
                for name in names:
                    entries[name]["labels"] = labels.digest
        return blobs

    def _is_users(self, name: str) -> bool:
        namespace, hidden = self._shell.user_ns, self._shell.user_ns_hidden
        is_ipythons = name in hidden and hidden[name] is namespace.get(name)
        return name in namespace and not (is_ipythons or name.startswith("__"))

    def _before_cell(self, info: ExecutionInfo) -> None:
        self.let_go_of_arrays(info.raw_cell or "")

    def _note_cell(self, result: ExecutionResult | None) -> None:
        code = (result.info.raw_cell if result and result.info else None) or ""
        if not (result and code) or code.lstrip().startswith("%%junglegrid"):
            return
        self.history.append(code)
        if not result.success:
            self._note_changes(())
            return
        names, namespace = self.analyse(code), self._shell.user_ns
        for name in (*names.reads, *names.binds):
            self._untouched.pop(name, None)
            if name not in self.outdated:
                self.lent.pop(name, None)
        altered = (n for n in names.alters if isinstance(namespace.get(n), types.ModuleType))
        self._altered_modules.update(altered)
        # Setting a number again leaves no trace, where a new object has a new identity.
        same_again = [name for name in names.certain if isinstance(namespace.get(name), _IMMUTABLE)]
        self._note_changes([*same_again, *names.alters])

    def _note_changes(self, named: Iterable[str]) -> None:
        rebound = self._find_rebound()
        names, self.outdated = rebound.union(named) - self.outdated, set()
        self.tick += 1
        for name in names:
            self._set_at[name] = self.tick
            self._fetched.pop(name, None)
            self._remote_uses.pop(name, None)
        if names:
            self.on_set(names, rebound & names)

    def _find_rebound(self) -> set[str]:
        """Name what has been bound to another object, or deleted, since the last look."""
        namespace = self._shell.user_ns.copy()
        names, ids = list(namespace), list(map(_id_of, namespace.values()))
        # A new object may have been given the place, and so the id, of one that is gone.
        changed, self._dead = self._dead, set()
        before: Sequence[int | None] = self._ids
        # This follows every cell. A dictionary keeps its order, so lookups are seldom needed.
        if names[: len(before)] != self._names:
            known = dict(zip(self._names, before, strict=True))
            changed.update(known.keys() - namespace.keys())
            before = list(map(known.get, names))
        changed.update(itertools.compress(names, map(operator.ne, ids, before)))
        changed.update(names[len(before) :])
        self._names, self._ids = names, ids
        changed = {name for name in changed if name not in self._shell.user_ns_hidden}
        for name in changed:
            self._references.pop(name, None)
            if type(value := namespace.get(name)).__weakrefoffset__:
                self._references[name] = weakref.ref(value, functools.partial(self._on_death, name))
        return changed

    def _on_death(self, name: str, _: object) -> None:
        self._dead.add(name)


def _has_identity(value: object) -> bool:
    """Tell whether it matters that two names stand for this one object, and not for equals."""
    if (type(value).__module__, type(value).__name__) == ("torch", "device"):
        return False
    return not isinstance(value, (*_IMMUTABLE, type, types.ModuleType, types.FunctionType))
