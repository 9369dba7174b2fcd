"""Refuses a large write that would fill a disk, since that would fail every other job too."""

from __future__ import annotations

import errno
import os
import shutil
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SMALL_BYTES = 1 << 20
_RESERVE_BYTES = 16 << 20


def require_room(folder: Path, size_bytes: int) -> None:
    if size_bytes > _SMALL_BYTES and shutil.disk_usage(folder).free < size_bytes + _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
