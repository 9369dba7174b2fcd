"""A machine, as it is stored and as the API shows it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from .diagnostics import Diagnostics
from .lifecycles import MachineState
from .rental import Rental
from .units import format_time


class Problem(Struct):
    """What keeps us from a borrowed machine."""

    code: str
    message: str
    fix: str


class Foothold(Struct):
    """Our folder on a borrowed machine that we call."""

    folder: str
    # Made with the folder, so another one shows that the machine was wiped.
    mark: str


class Machine(Struct, kw_only=True, omit_defaults=True):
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
    rental: Rental | None = None
    # The API key that it was rented for, whose jobs alone may share it.
    key_id: str | None = None
    # Of a borrowed machine that we call, with no token in it.
    url: str | None = None
    foothold: Foothold | None = None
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
    def has_amd_gpu(self) -> bool:
        return self.diagnostics is not None and self.diagnostics.has_amd_gpu

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "id": self.id,
            "name": self.name,
            "provider": self.provider,
            "state": self.state,
            "created_at": format_time(self.created_at),
        }
        if self.state is MachineState.INVITED:
            fields["expires_at"] = format_time(self.expires_at)
        if self.release_reason:
            fields["release_reason"] = self.release_reason
        if self.foothold:
            fields.update(url=self.url, folder=self.foothold.folder)
        if self.problem:
            fields["problem"] = self.problem
        if self.rental:
            is_billing = self.state is MachineState.RELEASING and self.rental.is_billing
            fields.update(self.rental.to_json(), may_still_be_billing=is_billing)
        if self.diagnostics:
            fields.update(device=self.diagnostics.device, diagnostics=self.diagnostics)
        return fields
