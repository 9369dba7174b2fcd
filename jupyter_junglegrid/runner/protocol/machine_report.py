"""What a runner says of its machine. These names are the protocol."""

from __future__ import annotations

from typing import TypedDict


class Gpu(TypedDict):
    """One GPU at one moment. What no source reports is None."""

    name: str | None
    utilization_percent: float | None
    vram_used_bytes: int | None
    vram_total_bytes: int | None
    vram_percent: float | None
    power_w: float | None
    power_cap_w: float | None
    temperature_c: float | None
    device_id: str | None
    revision: str | None
    uuid: str | None
    is_integrated: bool


class Python(TypedDict):
    """The interpreter that runs the runner."""

    version: str
    executable: str
    has_ipython: bool


class Diagnostics(TypedDict):
    """What a runner reports of its machine."""

    hostname: str
    system: str
    cpu_count: int
    python: Python
    gpus: list[Gpu]
    telemetry: Telemetry
    has_amd_gpu: bool
    has_nvidia_gpu: bool
    gpu_selectors: dict[str, str]
    smi_tools: list[str]
    rocm_version: str | None
    rocm_smi: str
    docker: Docker
    disk: Disk
    # The orchestrator fills this in.
    link: Link | None


class Link(TypedDict):
    """How the orchestrator reaches the runner."""

    kind: str
    round_trip_ms: float


class Telemetry(TypedDict):
    """Where readings come from, or else why there are none."""

    source: str | None
    problem: str | None


class Docker(TypedDict):
    """Docker's version, or else why it cannot be used."""

    version: str | None
    problem: str | None


class Disk(TypedDict):
    """The disk that holds the workspaces."""

    free_bytes: int
    total_bytes: int
