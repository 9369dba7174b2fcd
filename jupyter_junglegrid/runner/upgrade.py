"""Replaces this runner with the orchestrator's own build of it, in the same process."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import sys
from pathlib import Path

from .disk import write_private

log = logging.getLogger(__name__)


def build_of(zipapp: bytes) -> str:
    return hashlib.sha256(zipapp).hexdigest()[:12]


@functools.cache
def own_build() -> str | None:
    try:
        return build_of(Path(__file__).parent.parent.read_bytes())
    except OSError:  # It runs from its source.
        return None


def restart_as(zipapp: bytes, home: Path) -> None:
    """Only for a runner that has no jobs and no workers. If it fails, this one carries on."""
    path = home / f"runner-{build_of(zipapp)}.pyz"
    try:
        write_private(path, zipapp)
        path.chmod(0o644)  # For a container that runs as another user.
        log.info("Upgrading to %s.", path.name)
        os.execv(sys.executable, [sys.executable, str(path), sys.argv[1], str(home)])  # noqa: S606
    except OSError as error:
        log.warning("The upgrade failed: %s", error)
