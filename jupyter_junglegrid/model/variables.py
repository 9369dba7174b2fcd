"""A notebook's variables on their way to a session, and which side has the newer value."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$", max_length=32)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Size = Annotated[int, Meta(ge=0, lt=1 << 62)]
Tick = Annotated[int, Meta(ge=0, lt=1 << 62)]
Preview = bool | int | float | Annotated[str, Meta(max_length=1000)] | None

Verdict = Literal["send", "held", "assigned", "lost"]


class Variable(Struct, kw_only=True, omit_defaults=True):
    """Its times are ticks of the kernel's clock, which counts cells."""

    name: Name
    # Of its own packed value, which tells whether it has changed.
    digest: Digest | None = None
    # An earlier digest of what is known to be the same value.
    same_as: Digest | None = None
    # Variables that share objects travel in one blob, as a dictionary, to go on sharing them.
    bundle: Digest | None = None
    size: Size = 0
    # In place of a digest: the secret that it equals, or why it cannot travel.
    secret: Name | None = None
    problem: Annotated[str, Meta(max_length=2000)] | None = None
    is_forced: bool = False
    # The blob that says which of its parts are copies of objects that a session has.
    labels: Digest | None = None
    # A session may have changed its own copy, which the notebook has not fetched.
    is_behind: bool = False
    is_deleted: bool = False
    # Code that works out again the parts of it that depend on the hardware.
    refit: Annotated[str, Meta(max_length=100_000)] | None = None
    # A module is only imported, so none is older than another.
    is_module: bool = False
    # Such as a model, which a cell may well change without assigning it.
    is_object: bool = False
    # When it was last set here; and if that was by a fetch, the tick of the job that sent it.
    set_at: Tick = 0
    fetched_at: Tick = 0

    @property
    def blob(self) -> str | None:
        return self.bundle or self.digest


class SavedValue(Struct, omit_defaults=True):
    """Where a variable's value is among the home's saves."""

    sha256: str
    size: int
    is_bundle: bool = False
    needs: list[str] = []
    is_trusted: bool = False
    # A cell has changed the session's own since.
    is_stale: bool = False


class SessionVariable(Struct, omit_defaults=True):
    """How a session came by a name: from that kernel's job of that tick."""

    kernel: str | None
    at: int
    # Of the value that was sent; empty if the session has changed it, and None if it assigned it.
    digest: str | None = None
    is_lost: bool = False
    # The tick of the job that sent the session's value back, if it has not been assigned since.
    fetched_at: int = 0
    # Of the notebook's value when it was last offered, whether or not it was taken.
    offered: str | None = None
    # Its saved value, or why the last save has none.
    saved: SavedValue | None = None
    unsaved: str | None = None
    # It is saved, and no cell has needed it in the session's present process.
    is_away: bool = False


class Fetched(Struct, omit_defaults=True):
    """A variable that a job was asked to send back."""

    # Its number among the job's artifacts.
    number: int | None = None
    size_bytes: int = 0
    # Whether that holds a dictionary of this variable and those that it shares objects with.
    is_bundle: bool = False
    # It is the same as the notebook's copy, so nothing was sent.
    is_unchanged: bool = False
    preview: Preview = None
    problem: str | None = None


def judge(variable: Variable, holding: SessionVariable | None, kernel: str | None) -> Verdict:
    """Tell whether the notebook's value is wanted, is there already, or is the older one."""
    if holding is None or variable.is_forced or variable.is_deleted:
        return "send"
    # Another kernel's ticks say nothing, so only -i replaces what its jobs assigned.
    is_same_kernel = holding.kernel == kernel
    if variable.is_behind and not holding.is_lost:
        return "assigned" if holding.digest is None else "held"
    is_fetched = variable.fetched_at and variable.fetched_at == holding.fetched_at
    if is_same_kernel and is_fetched and not variable.is_behind:
        return "send" if holding.is_lost else "held"
    if is_same_kernel and variable.set_at > holding.at:
        return "send"
    is_unchanged = holding.digest in (None, variable.digest or variable.secret, variable.same_as)
    if holding.digest is None and not variable.is_module:
        return "lost" if holding.is_lost else "assigned"
    return "held" if is_unchanged and not holding.is_lost else "send"
