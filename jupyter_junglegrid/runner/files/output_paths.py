"""Which files a file, a folder or a glob in a workspace stands for. Paths have forward slashes."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Iterable, Sequence

WILDCARD = re.compile(r"[*?\[]")


def fixed_start(pattern: str) -> str:
    return "/".join(itertools.takewhile(lambda part: not WILDCARD.search(part), pattern.split("/")))


def is_output(path: str, patterns: Iterable[str]) -> bool:
    """Tell whether a pattern matches the path, or a folder that holds it."""
    return any(
        f"{path}/".startswith(f"{pattern}/")
        or (WILDCARD.search(pattern) and _matches(path.split("/"), pattern.split("/")))
        for pattern in patterns
    )


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    # The places in the path that the pattern so far can have reached.
    places = {0}
    for piece in pattern:
        if piece == "**":
            places = set(range(min(places, default=len(parts) + 1), len(parts) + 1))
        else:
            places = {
                n + 1 for n in places if n < len(parts) and fnmatch.fnmatchcase(parts[n], piece)
            }
    return bool(places)
