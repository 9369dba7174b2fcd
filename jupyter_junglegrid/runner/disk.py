"""Writes that neither fill a disk nor leave half a file."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import time
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_WINDOWS_TRIES = 40
_SMALL_BYTES = 1 << 20
_RESERVE_BYTES = 16 << 20


def require_room(folder: Path, size_bytes: int) -> None:
    """Refuse a large write that would fill the disk, since that would fail every other job too."""
    if size_bytes > _SMALL_BYTES and shutil.disk_usage(folder).free < size_bytes + _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def write_private(path: Path, content: bytes, *, sync: bool = False, mode: int = 0o600) -> None:
    """Replace a file in one step, with one that by default only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.touch(mode=mode)
    try:
        with draft.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
    except OSError:
        draft.unlink()
        raise
    replace(draft, path)


def replace(draft: Path, path: Path) -> None:
    """Windows refuses while any program, such as a virus scanner, has the file open."""
    for _ in range(_WINDOWS_TRIES if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


def checksum_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(_SMALL_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def workspace_name(workspace: str) -> str:
    """Return the name of a workspace's folder on a machine."""
    return hashlib.sha256(workspace.encode()).hexdigest()[:16]


def content_name(sha256: str | None) -> str:
    """Return the name of a saved content's file, which is as long as any blob's."""
    return str(sha256)[:32]
