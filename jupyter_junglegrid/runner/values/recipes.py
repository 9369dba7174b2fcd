"""A recipe is the lines of a user's cells that work a value out from the hardware.

It goes stale if anything else changes the value, or what that was worked out from.
"""

from __future__ import annotations

import contextlib
import re
import textwrap


def root_of(target: str) -> str:
    return re.split(r"\W", target)[0]


def write_check(target: str, recipe: str, undo: str) -> str:
    """Return code for ``is_stale``. ``undo`` sets the target back to ``_old``."""
    steps = textwrap.indent(f"{recipe}\n_new = {target}", " ")
    return f"_old = {target}\ntry:\n{steps}\nfinally:\n {undo}"


def is_stale(check: str, namespace: dict[str, object]) -> bool:
    """Tell whether a recipe now gives something else than its target holds. Nothing is changed."""
    scope: dict[str, object] = {}
    with contextlib.suppress(Exception), contextlib.redirect_stdout(None):
        exec(check, namespace, scope)  # noqa: S102 - lines of the user's own cells
        # A constructor may have made a torch.device of a name, and that may have gained an index.
        old, new = (str(scope[name]).removesuffix(":0") for name in ("_old", "_new"))
        return old != new and bool(scope["_old"] != scope["_new"])
    return False
