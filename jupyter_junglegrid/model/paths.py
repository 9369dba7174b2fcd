"""Which artifact paths may be written to disk."""

from __future__ import annotations

import re

_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f\\]|^[A-Za-z]:")


def is_contained_path(path: str) -> bool:
    """Tell whether a ``/``-separated path stays inside its folder, on any system."""
    parts = path.split("/")
    return all(part.strip(". ") and not _FORBIDDEN.search(part) for part in parts)
