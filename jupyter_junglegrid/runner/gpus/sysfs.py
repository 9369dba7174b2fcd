"""Readings straight from the amdgpu driver: no subprocess, and no ROCm needed."""

from __future__ import annotations

import re
from pathlib import Path

from .reading import Reading, first_known, to_bytes, to_name, to_number

AMD_VENDOR = "0x1002"


def read_sysfs(root: Path = Path("/")) -> list[Reading]:
    cards = {
        int(match[1]): path / "device"
        for path in (root / "sys/class/drm").glob("card*")
        if (match := re.fullmatch(r"card([0-9]+)", path.name))
    }
    return [_read_device(cards[n]) for n in sorted(cards) if _is_usable_amd_gpu(cards[n], root)]


def _is_usable_amd_gpu(device: Path, root: Path) -> bool:
    # A container sees every card of its host here, but has device nodes only for its own.
    nodes = (root / "dev/dri" / node.name for node in device.glob("drm/renderD*"))
    return _text(device / "vendor") == AMD_VENDOR and any(node.exists() for node in nodes)


def _read_device(device: Path) -> Reading:
    def sensor(name: str, per_unit: float) -> float | None:
        value = first_known(*(to_number(_text(path)) for path in device.glob(f"hwmon/*/{name}")))
        return None if value is None else value / per_unit

    # The numbers differ between models, so go by the labels.
    temperatures = {
        _text(label): sensor(label.name.replace("label", "input"), 1e3)
        for label in device.glob("hwmon/*/temp*_label")
    }
    return Reading(
        name=to_name(_text(device / "product_name")),
        utilization_percent=to_number(_text(device / "gpu_busy_percent")),
        vram_used_bytes=to_bytes(to_number(_text(device / "mem_info_vram_used"))),
        vram_total_bytes=to_bytes(to_number(_text(device / "mem_info_vram_total"))),
        power_w=first_known(sensor("power1_average", 1e6), sensor("power1_input", 1e6)),
        power_cap_w=sensor("power1_cap", 1e6),
        temperature_edge_c=temperatures.get("edge"),
        temperature_junction_c=temperatures.get("junction"),
    )


def _text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # Reads fail while a GPU sleeps.
        return None
