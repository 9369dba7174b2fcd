"""Sets a damaged file aside, since nothing may keep us from stopping what bills."""

from __future__ import annotations

import contextlib
import logging
import sqlite3
import time
from pathlib import Path

from ...errors import JungleGridError

log = logging.getLogger(__name__)

_FOLDER = "damaged"
_ADVICE = {
    "store.sqlite": "Rented machines and their running jobs were recovered. The history of jobs, "
    "sessions and API keys were not, and borrowed machines have to be added again.",
    "cluster.json": "If the cluster still exists, delete it in its provider's console.",
}


class DamagedStoreError(JungleGridError):
    """The store's file is not what was written."""


def is_damage(error: object) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: Path, home: Path, error: Exception) -> None:
    folder = home / _FOLDER / time.strftime("%Y-%m-%d-%H%M%S")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    log.warning("%s is damaged, and is moved to %s: %s", path, folder, error)
    # The file itself goes last, or a crash could leave its journal to a new one.
    for name in (f"{path.name}-wal", f"{path.name}-shm", path.name):
        with contextlib.suppress(FileNotFoundError):
            path.with_name(name).replace(folder / name)


def explain_damage(home: Path) -> list[str]:
    return [
        f"{name} was damaged, and is set aside in {path.parent}. {advice} "
        "Delete that folder to end this notice."
        for name, advice in _ADVICE.items()
        for path in sorted(home.glob(f"{_FOLDER}/*/{name}"))
    ]
