"""Brings a job's artifacts into a local folder, without ever costing the user a file."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .. import wire
from ..errors import JungleGridError
from ..model.paths import is_contained_path, spell_for_windows
from ..runner.disk import replace
from .api import Api
from .transport import BREAKS, route

_PIECE_BYTES = 1 << 20
_TRIES = 3


class Download(NamedTuple):
    """Where an artifact was saved, and where the file that it replaced was kept."""

    path: Path
    # Where the file that was in the way now is, unless the job started from just that.
    kept_copy: Path | None


class Artifact:
    """A file that a job wrote under ``artifacts/``."""

    def __init__(self, api: Api, info: wire.Artifact) -> None:
        self._api = api
        self._route = route("jobs", info["job_id"], "artifacts", info["id"], "content")
        self.filename: str = info["filename"]
        self.size_bytes: int = info["size_bytes"]
        self.sha256: str = info["sha256"]
        #: Whether ``--output`` named it. Its name then starts from the workspace.
        self.is_output: bool = info.get("is_output", False)
        self.info = info

    def __repr__(self) -> str:
        return f"<Artifact {self.filename!r}, {self.size_bytes:,} bytes>"

    def read_bytes(self) -> bytes:
        with self._api.open("GET", self._route) as response:
            return response.read()

    def download(self, folder: str | os.PathLike[str] = "artifacts") -> Download:
        """Save the file under ``folder``. It appears whole and verified, or not at all."""
        root = Path(folder).absolute()
        return self.save_as(self.place_in(root), root)

    def place_in(self, root: Path) -> Path:
        return root / (spell_for_windows(self.filename) if os.name == "nt" else self.filename)

    def save_as(self, path: Path, root: Path) -> Download:
        return _save(self._api, self.filename, path, root, self._fetch, self.info)

    def remove_copy(self, path: Path) -> None:
        """Delete a download, unless it has been changed since."""
        with contextlib.suppress(OSError):
            if _checksum(path) == self.sha256:
                path.unlink()

    def _fetch(self, draft: Path) -> None:
        for _ in range(_TRIES):
            digest = hashlib.sha256()
            with self._api.open("GET", self._route) as response, draft.open("wb") as file:
                while piece := _read_piece(response):
                    digest.update(piece)
                    file.write(piece)
            if digest.hexdigest() == self.sha256:
                return
        raise JungleGridError(f"The artifact {self.filename!r} did not arrive whole.")


def save_workspace_file(api: Api, name: str, root: Path, fetch: Callable[[Path], None]) -> Download:
    """Save what ``fetch`` writes as an artifact is saved, at its own path under ``root``."""
    path = root / (spell_for_windows(name) if os.name == "nt" else name)
    return _save(api, name, path, root, fetch, None)


def _save(
    api: Api,
    name: str,
    path: Path,
    root: Path,
    fetch: Callable[[Path], None],
    info: wire.Artifact | None,
) -> Download:
    # The second test is for a link that leads out of the folder.
    if not is_contained_path(name) or not path.parent.resolve().is_relative_to(root.resolve()):
        raise JungleGridError(f"The artifact {name!r} would land outside {root}.")
    sha256, job_id = (info["sha256"], info["job_id"]) if info else (None, "")
    draft = path.with_name(f".junglegrid-{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        present = _checksum(path)
        if sha256 and present == sha256:
            return Download(path, None)
        fetch(draft)
        sha256, receipt, kept_copy = sha256 or str(_checksum(draft)), _receipt(api, path), None
        if present == sha256:
            return Download(path, None)
        written, _, writer = _read_receipt(receipt).partition(" ")
        is_carried_on = writer == job_id or (info and info.get("base_sha256")) in (None, present)
        if os.path.lexists(path) and not (present == written and is_carried_on):
            kept_copy = path.rename(_free_name(path))
        replace(draft, path)
    except OSError as error:
        raise JungleGridError(f"Cannot save {path}: {error.strerror}.") from None
    except RecursionError:
        raise JungleGridError(f"Cannot save {path.name}: its folders nest too deeply.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    # Without a receipt, the worst that follows is a copy that was not needed.
    with contextlib.suppress(OSError, JungleGridError):
        api.home.create()
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(f"{sha256} {job_id}")
    return Download(path, kept_copy)


def find_writer(api: Api, path: Path) -> str:
    """Return the id of the job that wrote a file, or nothing if that has been changed since."""
    receipt = _receipt(api, path)
    sha256, _, writer = _read_receipt(receipt).partition(" ")
    with contextlib.suppress(OSError):
        status = path.lstat()
        changed_at = max(status.st_mtime_ns, status.st_ctime_ns)
        if changed_at <= receipt.stat().st_mtime_ns or _checksum_at(path, changed_at) == sha256:
            return writer
    return ""


@functools.lru_cache(maxsize=4096)
def _checksum_at(path: Path, _changed_at: int) -> str | None:
    return _checksum(path)


def _receipt(api: Api, path: Path) -> Path:
    """Return the file that holds the checksum of what was last saved at a path, and its job."""
    name = hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()
    return api.home.path / "receipts" / name


def _read_receipt(receipt: Path) -> str:
    try:
        return receipt.read_text()
    except OSError:
        return ""


def _read_piece(response: Any) -> bytes:
    try:
        return bytes(response.read(_PIECE_BYTES))
    except BREAKS:  # The checksum tells that the file is short.
        return b""


def _checksum(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.local-{n}{path.suffix}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
