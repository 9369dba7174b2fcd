"""Blots secrets out of all that a job says, before any of it is written down."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

MASK = "***"
# Masking anything shorter would blot out ordinary text.
MIN_SECRET_CHARS = 4
# Of a secret with several lines, such as a key, each line this long is masked by itself too.
_MIN_LINE_CHARS = 12
_MIN_CUT_CHARS = 8


class Masker:
    """Masks one stream, also where a secret is split between two writes."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets for form in _spellings(secret)}
        self._forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._forms)))
        self._held: dict[str, str] = {}

    def feed(self, stream: str, text: str) -> str:
        """Return what is safe to pass on, and hold back an end that a secret begins with."""
        text = self._held.pop(stream, "") + text
        cut = self._find_open_end(text)
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = match.start()
        if cut < len(text):
            self._held[stream] = text[cut:]
        return self._pattern.sub(MASK, text[:cut])

    def flush(self) -> list[tuple[str, str]]:
        held, self._held = self._held, {}
        return [(stream, self.mask(text)) for stream, text in held.items()]

    def mask(self, value: Any) -> Any:
        """Mask a whole text, or every text within JSON data."""
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if not isinstance(value, str):
            return value
        text = self._pattern.sub(MASK, value)
        # A text that was cut short, as a long message is, may end within a secret.
        cut = self._find_open_end(text)
        return text[:cut] + MASK if len(text) - cut >= _MIN_CUT_CHARS else text

    def _find_open_end(self, text: str) -> int:
        found = len(text)
        for form in self._forms:
            start = max(0, len(text) - len(form) + 1)
            while 0 <= (start := text.find(form[0], start)) < found:
                if form.startswith(text[start:]):
                    found = start
                start += 1
        return found


def _spellings(secret: str) -> set[str]:
    """Return a secret as it reads when printed, quoted or put in a URL or in a traceback."""
    text = secret.strip()
    lines = {line.strip() for line in text.splitlines() if len(line.strip()) >= _MIN_LINE_CHARS}
    as_bytes = text.encode(errors="replace")
    quoted = {repr(text)[1:-1], repr(as_bytes)[2:-1], json.dumps(text)[1:-1]}
    return {text, quote(as_bytes, safe=""), *quoted, *lines}
