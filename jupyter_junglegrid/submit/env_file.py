"""Reads the files of ``--env-file``. Their values may be secret, so no error quotes one."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from ..errors import InvalidRequestError
from .source import read_text

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def read_env_file(
    path: Path, only: Collection[str] | None = None, *, fills_in: bool = False
) -> dict[str, str]:
    """Return the file's variables as written; with ``fills_in``, ``${HOME}`` is replaced.

    With ``only``, other programs' lines are passed over, whatever their form.
    """
    # Joining files leaves byte-order marks inside.
    text = re.sub(r"(?m)^\ufeff+", "", read_text(path))
    variables: dict[str, str] = {}
    for name, value, original, is_bad in parse_stream(io.StringIO(text)):
        if name is None and not is_bad:
            continue
        words = re.findall(r"\w+", (name or original.string).upper())
        if only is not None and not any(word in only for word in words):
            continue
        if name is None or value is None or not _NAME.fullmatch(name) or "\0" in value:
            blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
            raise InvalidRequestError(
                f"{path}, line {original.line + blank_lines}: this is not of the form NAME=value. "
                "Close any quotes, or start the line with # to leave it out."
            )
        variables[name] = _fill_in(value, os.environ | variables) if fills_in else value
    return variables


def _fill_in(value: str, known: Mapping[str, str]) -> str:
    return "".join(part.resolve(known) for part in parse_variables(value))
