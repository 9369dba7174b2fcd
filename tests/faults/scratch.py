"""A folder in memory where the system has one, for checks that make thousands of stores."""

import contextlib
import os
import tempfile
from pathlib import Path

_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


@contextlib.contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="junglegrid-", dir=_MEMORY) as folder:
        yield Path(folder).resolve()
