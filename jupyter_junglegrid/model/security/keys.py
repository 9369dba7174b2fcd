"""API keys: what one may do, and where."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from ..request import Label
from .caller import Caller

KEY_PREFIX = "jg_key_"


class Scope(StrEnum):
    """One kind of thing that a key may do."""

    ESTIMATE = "jobs:estimate"
    SUBMIT = "jobs:submit"
    # Cancelling, and all that SUBMIT allows.
    WRITE = "jobs:write"
    READ = "jobs:read"
    LOGS = "logs:read"
    # Ports, a shell and the workspace's files. No key has it unless it is named.
    ACCESS = "machines:access"


class KeyRequest(Struct):
    """What the owner asks for in a new key."""

    name: Label
    targets: Annotated[list[Label], Meta(min_length=1, max_length=100)]
    # None means all but ACCESS.
    scopes: Annotated[list[Scope], Meta(min_length=1)] | None = None


class ApiKey(Struct, kw_only=True):
    """A key as it is stored, with only the hash of its token."""

    # Jobs and inputs belong to the id, so a later key of the same name inherits nothing.
    id: str
    name: str
    token_sha256: str
    # The first is the default.
    targets: tuple[str, ...]
    scopes: tuple[Scope, ...]
    created_at: float

    @property
    def caller(self) -> Caller:
        return Caller(self.id, self.targets)

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or (scope is Scope.SUBMIT and Scope.WRITE in self.scopes)
