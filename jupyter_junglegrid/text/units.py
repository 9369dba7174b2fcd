"""Durations, sizes and times, as people read and write them."""

from __future__ import annotations

import functools
import re
from datetime import UTC, date, datetime

from ..errors import InvalidRequestError

MAX_DURATION_S = 365 * 86_400
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_UNIT_NAMES = ("d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
_DURATION = re.compile("".join(rf"(?:({_NUMBER})\s*(?:{names})\s*)?" for names in _UNIT_NAMES))


def parse_duration(text: str) -> float:
    """Return the seconds in ``90s``, ``10 min``, ``1h30m`` or a plain number."""
    spelled = text.strip().lower()
    match = _DURATION.fullmatch(spelled + "s" if re.fullmatch(_NUMBER, spelled) else spelled)
    parts = zip(match.groups(), _UNIT_SECONDS.values(), strict=True) if match else ()
    seconds = sum(float(amount) * unit for amount, unit in parts if amount)
    if not 0 < seconds <= MAX_DURATION_S:
        raise InvalidRequestError(
            f"{text!r} is not a duration between zero and a year. "
            "Write it like 90s, 10m, 2h or 1h30m."
        )
    return seconds


def parse_usd(text: str) -> float:
    amount = text.strip().lower().removeprefix("$").removesuffix("usd").strip()
    if not re.fullmatch(_NUMBER, amount) or float(amount) > 1e9:
        raise InvalidRequestError(f"{text!r} is not an amount of dollars. Write it like 5 or 2.50.")
    return float(amount)


def parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InvalidRequestError(f"{text!r} is not a date. Write it like 2026-12-01.") from None


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (rest if minutes < 60 else 0, "s"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.1f}".removesuffix(".0") + f" {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


@functools.lru_cache(maxsize=64)
def format_time(timestamp: float) -> str:
    moment = datetime.fromtimestamp(timestamp, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
