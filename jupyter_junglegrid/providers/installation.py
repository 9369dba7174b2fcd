"""The name by which a provider tells this installation's machines from others'."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from ..runner.disk import write_private


def name_installation(folder: Path) -> str:
    """Name the home that has this folder. A copy gets another name, and leaves our machines be."""
    path = folder / "installation"
    seed = read_or_make(path, lambda: secrets.token_hex(16))
    # Not the host's name, which on a laptop can change with the network.
    place = f"{seed} {path.stat().st_ino} {folder.parent.resolve()}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def read_or_make(path: Path, make: Callable[[], str]) -> str:
    if not path.exists():
        write_private(path, make().encode())
    return path.read_text()
