"""Supplies IPython to a Python that lacks it, without touching that Python's own packages."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_INSTALL_TIMEOUT_S = 180
# A machine with no package index must not make every new session wait for one.
_RETRY_AFTER_S = 600


def supply_ipython(home: Path, announce: Callable[[str], None]) -> None:
    """Make ``import IPython`` work, or raise ImportError with the reason."""
    if importlib.util.find_spec("IPython"):
        return
    with _turn_at(home) as folder:
        failure = folder.with_suffix(".failed")
        if not folder.exists():
            if failure.exists() and time.time() - failure.stat().st_mtime < _RETRY_AFTER_S:
                raise ImportError(failure.read_text())
            try:
                _install(folder, announce)
            except ImportError as error:
                failure.write_text(str(error))
                raise
    # Last on the path, it hides none of the machine's own packages.
    sys.path.append(str(folder))
    importlib.invalidate_caches()


def install_ahead(home: Path) -> None:
    """Do the work before a worker needs it. A failure is left for that one to meet and explain."""
    with _turn_at(home) as folder, contextlib.suppress(ImportError):
        if not (importlib.util.find_spec("IPython") or folder.exists()):
            _install(folder, lambda _: None)


@contextlib.contextmanager
def _turn_at(home: Path) -> Iterator[Path]:
    folder = home / "ipython" / sys.implementation.cache_tag
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def _install(folder: Path, announce: Callable[[str], None]) -> None:
    from ..environments.real_pip import PipError, supply_pip  # noqa: PLC0415 - seldom needed

    try:
        pip = supply_pip(folder.parent.parent / "environments")
    except PipError as error:
        raise ImportError("there is no pip to install it with") from error
    announce("Installing a private copy of IPython; this happens once on a machine.")
    staging = folder.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    options = ["--no-input", "--no-cache-dir", "--retries=1", "--disable-pip-version-check"]
    options.append("--no-compile")  # That takes seconds, and few of the modules are ever imported.
    try:
        subprocess.run(
            [sys.executable, *pip, "install", *options, f"--target={staging}", "ipython"],
            env={**os.environ, "PIP_USER": "0"},
            check=True,
            capture_output=True,
            timeout=_INSTALL_TIMEOUT_S,
        )
    except subprocess.SubprocessError as error:
        raise ImportError("pip could not install it") from error
    staging.rename(folder)
