"""Mends what copying from a web page does to YAML."""

from __future__ import annotations

import re

# Pages have no-break spaces where YAML needs plain ones: in the indent, and after a key.
_STRUCTURE = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)?(?:[\w./-]+:[ \xa0]+)?", re.MULTILINE)


def with_plain_spaces(text: str) -> str:
    return _STRUCTURE.sub(lambda found: found[0].replace("\xa0", " "), text)
