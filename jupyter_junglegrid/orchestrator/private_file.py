"""A JSON file for secrets. Unlike a row of the store, it leaves no trace once it is deleted."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ..model.errors import JungleGridError


class PrivateFile:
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

    def write(self, content: dict[str, Any]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            json.dump(content, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
