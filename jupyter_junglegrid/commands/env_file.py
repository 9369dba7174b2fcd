"""Reads the files of ``--env-file``. Their values may be secret, so no error quotes one."""

from __future__ import annotations

import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from ..model.errors import InvalidRequestError
from .source import read_text

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def read_env_file(path: Path) -> dict[str, str]:
    """Return the file's variables as written: ``$HOME`` is not filled in."""
    # Joining files leaves byte-order marks inside, and DOS editors leave a mark at the end.
    text = re.sub(r"(?m)^\ufeff+", "", read_text(path).replace("\r", "\n")).removesuffix("\x1a")
    variables = {}
    for name, value, original, is_bad in parse_stream(io.StringIO(text)):
        if name is None and not is_bad:
            continue
        if name is None or value is None or not _NAME.fullmatch(name) or "\0" in value:
            blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
            raise InvalidRequestError(
                f"{path}, line {original.line + blank_lines}: this is not of the form NAME=value. "
                "Close any quotes, or start the line with # to leave it out."
            )
        variables[name] = value
    return variables
