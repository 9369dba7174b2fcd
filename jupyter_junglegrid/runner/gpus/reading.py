"""One GPU at one moment."""

from __future__ import annotations

import math
from typing import NamedTuple


class Reading(NamedTuple):
    name: str | None = None
    utilization_percent: float | None = None
    vram_used_bytes: int | None = None
    vram_total_bytes: int | None = None
    vram_percent: float | None = None
    power_w: float | None = None
    power_cap_w: float | None = None
    temperature_edge_c: float | None = None
    temperature_junction_c: float | None = None

    @property
    def temperature_c(self) -> float | None:
        """The hottest spot where that is measured; an MI300X has no edge sensor at all."""
        return first_known(self.temperature_junction_c, self.temperature_edge_c)

    def filled_from(self, other: Reading) -> Reading:
        """Return this reading with the facts that never change taken from another, if missing."""
        return self._replace(
            name=self.name or other.name,
            vram_total_bytes=self.vram_total_bytes or other.vram_total_bytes,
            power_cap_w=self.power_cap_w or other.power_cap_w,
        )

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "temperature_c": self.temperature_c}


def first_known(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)


def to_number(value: object) -> float | None:
    """Read a number out of whatever a tool printed, such as ``"45.0"`` or ``"N/A"``."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def to_bytes(number: float | None, unit_bytes: int = 1) -> int | None:
    size = -1 if number is None else int(number) * unit_bytes
    # A driver that cannot read a counter may give it with all of its 64 bits set.
    return size if 0 <= size < 1 << 63 else None


def to_name(*candidates: object) -> str | None:
    """Return the first candidate that is a name, and not a placeholder or a bare PCI id."""
    for candidate in candidates:
        name = candidate.strip() if isinstance(candidate, str) else ""
        if name and not name.startswith(("N/A", "0x")):
            return name[:200]
    return None
