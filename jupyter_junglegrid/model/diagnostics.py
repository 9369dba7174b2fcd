"""What a runner reports of its machine, checked like everything else that it sends."""

from __future__ import annotations

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from .gpu_models import name_card

NO_GPU = "CPU (no AMD GPU found)"
NVIDIA_GPU = "NVIDIA GPU (no readings)"
_Text = Annotated[str, Meta(max_length=4096)]


class GpuReading(Struct):
    """One GPU at one moment."""

    name: _Text | None = None
    utilization_percent: float | None = None
    vram_used_bytes: int | None = None
    vram_total_bytes: int | None = None
    vram_percent: float | None = None
    power_w: float | None = None
    power_cap_w: float | None = None
    temperature_c: float | None = None
    # PCI's, in hexadecimal.
    device_id: _Text | None = None
    revision: _Text | None = None
    # As ROCR_VISIBLE_DEVICES takes it.
    uuid: _Text | None = None
    # Then its VRAM is the computer's own memory, as much as it may use.
    is_integrated: bool = False

    def __post_init__(self) -> None:
        self.name = name_card(self.name, self.device_id, self.revision)


Readings = Annotated[list[GpuReading], Meta(max_length=128)]


class Python(Struct):
    """The Python that runs jobs on the machine."""

    version: _Text
    executable: _Text
    has_ipython: bool


class Telemetry(Struct):
    """Where GPU readings come from, or why there are none."""

    source: _Text | None
    problem: _Text | None


class Docker(Struct):
    """Docker's version, or why it cannot be used."""

    version: _Text | None
    problem: _Text | None


class Disk(Struct):
    """The disk that holds the runner's folder."""

    free_bytes: int
    total_bytes: int


class LinkReport(Struct):
    """How the machine is reached, and how far away it is."""

    kind: str
    round_trip_ms: float


class Diagnostics(Struct):
    """Everything that is known about a machine from the inside."""

    hostname: _Text
    system: _Text
    cpu_count: Annotated[int, Meta(ge=1, le=100_000)]
    python: Python
    gpus: Readings
    telemetry: Telemetry
    # True also where the driver works and no tool reads it, as in a slim container.
    has_amd_gpu: bool
    has_nvidia_gpu: bool
    smi_tools: Annotated[list[_Text], Meta(max_length=2)]
    rocm_version: _Text | None
    rocm_smi: Annotated[str, Meta(max_length=20_000)]
    docker: Docker
    disk: Disk
    # Such as HIP_VISIBLE_DEVICES, by which its owner keeps jobs to some of the GPUs.
    gpu_selectors: Annotated[dict[str, str], Meta(max_length=20)] = {}
    # Measured by the orchestrator.
    link: LinkReport | None = None

    @property
    def device(self) -> str:
        """Name what a job computes on, in a few words."""
        if not self.has_amd_gpu:
            return NVIDIA_GPU if self.has_nvidia_gpu else NO_GPU
        if not self.gpus:
            return "AMD GPU (no readings)"
        counts = Counter(gpu.name or "AMD GPU" for gpu in self.gpus)
        return " + ".join(f"{count} x " * (count > 1) + name for name, count in counts.items())
