"""A JSON file for secrets. Unlike a row of the store, it leaves no trace once it is deleted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import JungleGridError
from ...runner.disk import write_private


class PrivateFile:
    """One such file, which only its owner can read."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise JungleGridError(
                f"Cannot read {self._path}: {error}. Mend or delete it."
            ) from None

    def write(self, content: Mapping[str, object]) -> None:
        write_private(self._path, json.dumps(content, indent=2).encode(), sync=True)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
