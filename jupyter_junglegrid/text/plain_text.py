"""How a job's output reads where only text can be shown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def strip_ansi(text: str) -> str:
    return _ANSI_SEQUENCE.sub("", text)


def output_as_text(kind: str, record: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return the stream and the text that stand for a record, if any do."""
    if kind in ("stdout", "stderr"):
        return kind, record["text"]
    if kind == "prompt":
        return "stdout", f"{record['prompt']}\n"
    if kind == "error":
        return "stderr", strip_ansi("\n".join(record["traceback"])).rstrip("\n") + "\n"
    if kind in ("display", "update", "result") and (text := record["data"].get("text/plain")):
        return "stdout", f"{text}\n"
    return None


def printable(text: str) -> str:
    """Make a machine's words safe to show as one line."""
    return " ".join("".join(c if c.isprintable() else " " for c in text[:1000]).split())
