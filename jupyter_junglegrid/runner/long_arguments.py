"""Gets a long inline program past Linux's limit on the size of one argument."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

MAX_ARGUMENT_BYTES = (128 << 10) - 1
_FILE = ".junglegrid/inline-program"
# For each interpreter, the -c program that runs the file as if that had been given instead.
_LOADERS = {
    r"(ba|da|a|z|k)?sh": f". ./{_FILE}",
    r"(python|pypy)[\d.]*": f"exec(compile(open('{_FILE}', 'rb').read(), '<string>', 'exec'))",
}


def is_too_long(argument: str) -> bool:
    return len(argument.encode(errors="replace")) > MAX_ARGUMENT_BYTES


def shorten(argv: Sequence[str], workspace: Path | None = None) -> list[str]:
    """Replace the long program of ``sh -c`` or ``python -c``, and write it to the workspace."""
    words = list(argv)
    for index in range(2, len(words)):
        if is_too_long(words[index]) and re.fullmatch(r"-[A-Za-z]*c", words[index - 1]):
            loaders = (
                loader
                for word in reversed(words[:index])
                for name, loader in _LOADERS.items()
                if re.fullmatch(name, os.path.basename(word))
            )
            if loader := next(loaders, None):
                if workspace:
                    (workspace / _FILE).parent.mkdir(exist_ok=True)
                    (workspace / _FILE).write_text(words[index], encoding="utf-8")
                words[index] = loader
                break
    return words
