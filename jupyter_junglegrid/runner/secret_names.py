"""Guesses which environment variables are secrets."""

from __future__ import annotations

import re

_SECRET_LOOKING = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASS$|CREDENTIAL|(^|_)(API|ACCESS)?KEY(_|$)"
)
_CREDENTIALS_IN_URL = re.compile(r"://[^/\s:]*:[^/\s]+@")
_MIN_GUESSED_SECRET_CHARS = 8


def looks_secret(name: str, value: str) -> bool:
    is_named_so = _SECRET_LOOKING.search(name.upper()) and len(value) >= _MIN_GUESSED_SECRET_CHARS
    return bool(is_named_so or _CREDENTIALS_IN_URL.search(value))
