"""How a forwarded port is asked for, and how it is told of."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import InvalidRequestError

MAX_FORWARDS = 32


class Port(NamedTuple):
    """A machine's port, and the one of this computer that leads to it."""

    # None leaves the choice to us, and 0 to the system.
    local: int | None
    remote: int


def read_port(text: str) -> Port:
    found = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text.strip())
    if not (found and int(found[1] or 0) < 65536 and 0 < int(found[2]) < 65536):
        raise InvalidRequestError(
            f"{text[:40]!r} is not a port. Give a number from 1 to 65535, "
            "or LOCAL:REMOTE as in 9000:8000."
        )
    return Port(int(found[1]) if found[1] else None, int(found[2]))
