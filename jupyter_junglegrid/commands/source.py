"""Reads Python source, and finds its syntax errors before any machine is asked to."""

from __future__ import annotations

import ast
import re
import tokenize
import warnings
from pathlib import Path

from ..model.errors import InvalidRequestError

_MAX_SCRIPT_BYTES = 4 << 20
_ENCODING_LINE = re.compile(r"[ \t\f]*#.*?coding[:=]")


def check_syntax(source: str, filename: str) -> None:
    """Raise SyntaxError if the source, which may await at its top level, does not compile."""
    try:
        # The job's own Python gives any warnings, and once is enough.
        with warnings.catch_warnings(action="ignore"):
            compile(source, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (ValueError, RecursionError, MemoryError) as error:
        raise InvalidRequestError(f"{filename} cannot be compiled: {error}.") from None


def read_script(path: Path) -> dict[str, str]:
    try:
        if path.stat().st_size > _MAX_SCRIPT_BYTES:
            raise InvalidRequestError(f"{path} is over the limit of {_MAX_SCRIPT_BYTES >> 20} MiB.")
        source = _decode_source(path)
        check_syntax(source, str(path))
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidRequestError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except SyntaxError as error:
        place = f"{path}, line {error.lineno}" if error.lineno else path
        raise InvalidRequestError(f"{place}: {error.msg}. Nothing was started.") from None
    return {"filename": path.name, "text": source}


def _decode_source(path: Path) -> str:
    with path.open("rb") as file:
        is_utf_16 = file.read(2) in (b"\xff\xfe", b"\xfe\xff")  # As PowerShell's `>` writes.
    with path.open(encoding="utf-16") if is_utf_16 else tokenize.open(path) as text:
        # The job gets the file in UTF-8, so a line that names another encoding is disarmed.
        head = [text.readline(), text.readline()]
        head = ["#\n" if _ENCODING_LINE.match(line) else line for line in head]
        return "".join(head) + text.read()
