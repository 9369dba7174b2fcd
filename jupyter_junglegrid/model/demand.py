"""What a request asks of a machine, and whether a machine or an offer meets it."""

from __future__ import annotations

import re

from msgspec import Struct

from .diagnostics import Diagnostics
from .rental import Offer
from .request import JobRequest


def matches_model(asked: str, name: str) -> bool:
    """Tell whether ``mi300`` means ``AMD Instinct MI300X VF``, whatever the case and spacing."""

    def squeeze(text: str) -> str:
        return re.sub(r"amd|instinct|radeon|[\W_]", "", text.lower())

    return squeeze(asked) in squeeze(name)


class Demand(Struct, kw_only=True, omit_defaults=True):
    # "amd", "nvidia", "any", or None where a CPU will do.
    vendor: str | None = None
    model: str | None = None
    count: int = 0
    min_vram_gb: float = 0
    disk_gb: float = 0
    cpus: float = 0
    memory_gb: float = 0
    avoid: list[str] = []
    region: str | None = None
    size: str | None = None

    @classmethod
    def of(cls, request: JobRequest) -> Demand:
        needs_gpu = request.requires_gpu or request.gpu_count or request.min_vram_gb
        vendor = "nvidia" if request.asks_for_nvidia else "amd" if request.asks_for_amd else None
        return cls(
            vendor=vendor or ("any" if needs_gpu else None),
            model=request.gpu_type,
            count=request.gpu_count or 0,
            min_vram_gb=request.min_vram_gb or 0,
            disk_gb=request.disk_gb or 0,
            cpus=request.cpus or 0,
            memory_gb=request.memory_gb or 0,
            avoid=request.avoid_gpu_families or [],
            region=request.region_preference.lower()
            if request.region_preference and request.region_mode == "strict"
            else None,
            size=request.size and request.size.lower(),
        )

    def __str__(self) -> str:
        vendor = {"amd": "AMD ", "nvidia": "NVIDIA "}.get(self.vendor or "", "")
        kind = self.size or self.model or f"{vendor}GPU"
        words = [f"{self.count} x {kind}" if self.count > 1 else kind]
        words += [f"with {self.min_vram_gb:g} GB of VRAM"] if self.min_vram_gb else []
        words += [f"with {self.disk_gb:g} GB of disk"] if self.disk_gb else []
        words += [f"with {self.cpus:g} CPUs"] if self.cpus else []
        words += [f"with {self.memory_gb:g} GB of memory"] if self.memory_gb else []
        words += [f"other than {', '.join(self.avoid)}"] if self.avoid else []
        words += [f"in {self.region}"] if self.region else []
        return " ".join(words)

    def accepts_offer(self, offer: Offer) -> bool:
        return (
            self._accepts_gpu(offer.gpu_model, offer.vram_gb)
            and offer.gpu_count >= self.count
            and (offer.disk_gb is None or offer.disk_gb >= self.disk_gb)
            and (offer.cpus is None or offer.cpus >= self.cpus)
            and (offer.memory_gb is None or offer.memory_gb >= self.memory_gb)
            and self.region in (None, offer.region)
            and self.size in (None, offer.size)
        )

    def accepts_machine(self, report: Diagnostics) -> bool:
        if self.vendor is None:
            return True
        if self.vendor != "amd" and report.has_nvidia_gpu:
            return True  # We do not read their models or sizes.
        if self.vendor == "nvidia" or not report.has_amd_gpu:
            return False
        gpus = [
            (gpu.name or "", gpu.vram_total_bytes and gpu.vram_total_bytes / 1e9)
            for gpu in report.gpus
        ]
        return sum(self._accepts_gpu(*gpu) for gpu in gpus or [("", None)]) >= max(1, self.count)

    def _accepts_gpu(self, name: str, vram_gb: float | None) -> bool:
        return (
            matches_model(self.model or "", name)
            and not any(family and matches_model(family, name) for family in self.avoid)
            and (vram_gb is None or vram_gb >= self.min_vram_gb)
        )
