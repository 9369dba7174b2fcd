"""Who is asking."""

from __future__ import annotations

from typing import NamedTuple


class Caller(NamedTuple):
    """The owner, or an API key, which reaches only its targets and cannot raise a limit."""

    key_id: str | None = None
    # The first is the key's default.
    targets: tuple[str, ...] = ()


OWNER = Caller()
