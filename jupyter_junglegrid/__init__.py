"""Run a notebook cell on an AMD GPU somewhere else: ``%load_ext jupyter_junglegrid``."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .client.artifacts import Artifact
    from .client.job import Job
    from .client.sweep import Sweep
    from .errors import JungleGridError
    from .submit.client import Client

__all__ = ["Artifact", "Client", "Job", "JungleGridError", "Sweep", "__version__"]

# Imported on first use, because every one of our processes imports this file.
_MODULES = {
    "Artifact": ".client.artifacts",
    "Client": ".submit.client",
    "Job": ".client.job",
    "JungleGridError": ".errors",
    "Sweep": ".client.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def load_ipython_extension(shell: InteractiveShell) -> None:
    magics = importlib.import_module(".notebook.magics", __name__)
    shell.register_magics(magics.JungleGridMagics)


def _jupyter_server_extension_points() -> list[dict[str, object]]:
    module = importlib.import_module(".extension.app", __name__)
    return [{"module": module.__name__, "app": module.JungleGridExtension}]
