"""The verdict of a check."""

from __future__ import annotations

from .. import wire


def report(status: str, message: str, fix: str = "") -> wire.CheckReport:
    return {"status": status, "message": message, "fix": fix}
