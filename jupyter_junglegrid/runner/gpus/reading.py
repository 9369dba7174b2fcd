"""One GPU at one moment."""

from __future__ import annotations

import math
import re
from typing import NamedTuple, cast

from ..protocol.machine_report import Gpu

_INTEGRATED = re.compile(r"gfx(90[29c]|103[3567]|1103|115.)")
_LASTING = (
    *("name", "device_id", "revision", "architecture", "uuid"),
    *("vram_total_bytes", "gtt_total_bytes", "power_cap_w"),
)


class Reading(NamedTuple):
    """A GPU's load, memory, power and heat. What a tool does not report is None."""

    name: str | None = None
    utilization_percent: float | None = None
    vram_used_bytes: int | None = None
    vram_total_bytes: int | None = None
    vram_percent: float | None = None
    power_w: float | None = None
    power_cap_w: float | None = None
    temperature_edge_c: float | None = None
    temperature_junction_c: float | None = None
    # The computer's own memory, as far as the GPU may map it.
    gtt_used_bytes: int | None = None
    gtt_total_bytes: int | None = None
    device_id: str | None = None
    revision: str | None = None
    architecture: str | None = None
    uuid: str | None = None

    @property
    def is_integrated(self) -> bool:
        # AMD gives ids that begin with 1 to the graphics of its processors alone.
        is_known = _INTEGRATED.fullmatch(self.architecture or "")
        return bool(is_known) or (self.device_id or "").startswith("1")

    def with_shared_memory(self) -> Reading:
        """An integrated GPU computes in the larger of its carve-out and the shared memory."""
        if not self.is_integrated or (self.gtt_total_bytes or 0) <= (self.vram_total_bytes or 0):
            return self
        return self._replace(
            vram_used_bytes=self.gtt_used_bytes,
            vram_total_bytes=self.gtt_total_bytes,
            vram_percent=None,
        )

    @property
    def temperature_c(self) -> float | None:
        """The hottest spot where that is measured; an MI300X has no edge sensor at all."""
        return first_known(self.temperature_junction_c, self.temperature_edge_c)

    def filled_from(self, other: Reading) -> Reading:
        """Return this reading with the facts that never change taken from another, if missing."""
        return self._replace(**{k: getattr(self, k) or getattr(other, k) for k in _LASTING})

    def to_json(self) -> Gpu:
        derived = {"temperature_c": self.temperature_c, "is_integrated": self.is_integrated}
        return cast("Gpu", {**self._asdict(), **derived})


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


def to_pci_number(value: object, digits: int) -> str | None:
    found = re.fullmatch(r"0x([0-9a-f]{1,4})", str(value).lower())
    return found[1].zfill(digits) if found else None


def to_name(*candidates: object) -> str | None:
    """Return the first candidate that is a name, and not a placeholder or a bare PCI id."""
    for candidate in candidates:
        name = candidate.strip() if isinstance(candidate, str) else ""
        if name and not name.startswith(("N/A", "0x")):
            return name[:200]
    return None
