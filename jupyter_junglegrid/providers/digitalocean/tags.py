"""The tags by which a Droplet is known as ours, and as expired, with no other record of it."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

COMMON = ("junglegrid", "managed", "gpu", "amd")
_MAX_VALUE_CHARS = 200


def to_tag(text: str) -> str:
    """Turn any text into the letters, digits, ``_``, ``-`` and ``:`` that a tag allows."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    slug = re.sub(r"[^a-z0-9_:-]+", "-", letters).strip("-")[:_MAX_VALUE_CHARS]
    # A name in another script has no letters left, and must still differ from other such names.
    return slug or hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def labelled(label: str, value: object) -> str:
    return f"junglegrid-{label}:{to_tag(str(value))}"


def values(droplet: Mapping[str, Any], label: str) -> list[str]:
    prefix = f"junglegrid-{label}:"
    return [tag.removeprefix(prefix) for tag in droplet.get("tags") or () if tag.startswith(prefix)]


def is_managed(droplet: Mapping[str, Any]) -> bool:
    tags = set(droplet.get("tags") or ())
    # A cluster's node would only be replaced.
    return {"junglegrid", "managed"} <= tags and "k8s" not in tags


def expiry(droplet: Mapping[str, Any]) -> int | None:
    """Return the latest expiry, since an old one stays on if it could not be taken off."""
    return max(
        (int(v) for v in values(droplet, "expires") if re.fullmatch("[0-9]{1,10}", v)), default=None
    )
