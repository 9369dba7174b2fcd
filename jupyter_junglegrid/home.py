"""The folder that holds one orchestrator's state, and the file by which clients find it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jupyter_core.paths import jupyter_data_dir

from .errors import JungleGridError
from .runner.disk import write_private
from .settings import clean_value

if TYPE_CHECKING:
    from filelock import FileLock


class Address(NamedTuple):
    """Where a running orchestrator listens, and the owner's token for it."""

    url: str
    token: str
    version: str = ""
    pid: int = 0


class Home:
    """The paths inside one home, and its lock."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or clean_value(os.environ.get("JUNGLEGRID_HOME", ""))
        self.path = Path(chosen or Path(jupyter_data_dir(), "junglegrid")).expanduser().absolute()
        self.log_file = self.path / "orchestrator.log"
        self._address_file = self.path / "orchestrator.json"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise JungleGridError(
                f"Cannot use {self.path}: {error.strerror}. "
                "Set JUNGLEGRID_HOME to a folder that you can write to."
            ) from None

    def lock(self, name: str = "orchestrator") -> FileLock:
        """Return a lock. The orchestrator holds the one named after it for as long as it runs."""
        from filelock import FileLock  # noqa: PLC0415 - keeps %load_ext quick

        return FileLock(self.path / f"{name}.lock", mode=0o600)

    def is_served(self) -> bool:
        if not self.path.is_dir():
            return False
        try:
            with self.lock().acquire(blocking=False):
                return False
        except TimeoutError:
            return True

    def has_local_runner(self) -> bool:
        return (self.path / "runner" / "socket-path").exists()

    def read_address(self) -> Address | None:
        """Return the last orchestrator's address. It stays on file so the port stays the same."""
        try:
            fields = json.loads(self._address_file.read_bytes())
            return Address(*(fields[name] for name in Address._fields))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write_address(self, address: Address) -> None:
        write_private(self._address_file, json.dumps(address._asdict()).encode())
