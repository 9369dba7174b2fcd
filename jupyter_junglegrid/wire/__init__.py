"""The shapes of the HTTP API's requests and answers, which server and clients share.

They are TypedDicts, so a client needs no slow import to read them. The OpenAPI document and the
panel's TypeScript are made from them. A field that is not known is left out, unless it may be None.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .cells import *  # noqa: F403
    from .doors import *  # noqa: F403
    from .files import *  # noqa: F403
    from .jobs import *  # noqa: F403
    from .machines import *  # noqa: F403
    from .outputs import *  # noqa: F403
    from .requests import *  # noqa: F403
    from .service import *  # noqa: F403
    from .spending import *  # noqa: F403
    from .sweeps import *  # noqa: F403
else:
    # Clients use the shapes only in annotations, and making them is an eighth of %load_ext.
    def __getattr__(name: str) -> object:
        for part in _PARTS if name[0].isupper() else ():
            if shape := getattr(importlib.import_module(f".{part}", __name__), name, None):
                return globals().setdefault(name, shape)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_PARTS = (
    "cells",
    "doors",
    "files",
    "jobs",
    "machines",
    "outputs",
    "requests",
    "service",
    "spending",
    "sweeps",
)
