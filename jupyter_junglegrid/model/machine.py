"""A machine, as it is stored and as the API shows it."""

from __future__ import annotations

from msgspec import Struct

from .diagnostics import Diagnostics
from .lifecycles import MachineState
from .rental import Rental
from .save import Holding


class Problem(Struct):
    """What keeps us from a borrowed machine."""

    code: str
    message: str
    fix: str


class RemoteFolder(Struct):
    """Our folder on a borrowed machine that we call."""

    folder: str
    # Made with the folder, so another one shows that the machine was wiped.
    mark: str


class Machine(Struct, kw_only=True, omit_defaults=True):
    """A computer with a runner: this one, a borrowed one or a rented one."""

    id: str
    name: str
    provider: str
    state: MachineState
    created_at: float
    # When an invite stops working, or a machine that never linked is given up.
    expires_at: float
    # Of the invite until the machine joins, and of the machine's own token after.
    token_sha256: str | None = None
    diagnostics_id: str | None = None
    diagnostics: Diagnostics | None = None
    release_reason: str = ""
    # What its jobs had yet to hand over when it was released.
    losses: list[str] = []
    # What its last save brought home, a sentence for each session.
    saved: list[str] = []
    # The workspaces that sessions have had on it, by the keys of their saves.
    holdings: dict[str, Holding] = {}
    rental: Rental | None = None
    # The API key that it was rented for, whose jobs alone may share it.
    key_id: str | None = None
    # Of a borrowed machine that we call, with no token in it.
    url: str | None = None
    foothold: RemoteFolder | None = None
    problem: Problem | None = None

    @property
    def is_usable(self) -> bool:
        """Whether jobs may wait for it or run on it."""
        return self.state not in (
            MachineState.INVITED,
            MachineState.RELEASING,
            MachineState.RELEASED,
        )

    @property
    def is_gone(self) -> bool:
        """Whether all that is left of it is in the bucket."""
        return self.rental is not None and self.rental.is_gone

    @property
    def has_amd_gpu(self) -> bool:
        return self.diagnostics is not None and self.diagnostics.has_amd_gpu
