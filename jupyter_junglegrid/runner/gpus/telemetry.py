"""Finds the source of GPU readings that works on this machine, and keeps to it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from .. import tools
from ..protocol.machine_report import Gpu
from .reading import Reading
from .smi import parse_amd_smi, parse_rocm_smi
from .sysfs import find_compute_nodes, read_sysfs

# Both tools take seconds when asked for everything.
_ROCM_SMI = (
    "rocm-smi --showproductname --showuse --showmeminfo vram gtt"
    " --showpower --showmaxpower --showtemp --json"
)
_AMD_SMI_METRIC = "amd-smi metric --usage --power --temperature --mem-usage --json"
_AMD_SMI_STATIC = "amd-smi static --asic --vram --limit --json"


class _NoGpuError(tools.ToolError):
    pass


class Telemetry:
    """Its methods block, and are called from one thread at a time."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.source: str | None = None
        self.problem: str | None = None
        # Whether a tool ran and saw no GPU, as opposed to there being no tool to ask.
        self.is_refuted = False
        self._root = root
        self._facts: list[Reading] = []
        self._sources: dict[str, Callable[[], list[Reading]]] = {
            "sysfs": self._read_sysfs,
            "rocm-smi": lambda: _ask(_ROCM_SMI, parse_rocm_smi),
            "amd-smi": lambda: _ask(_AMD_SMI_METRIC, parse_amd_smi),
        }

    def probe(self) -> list[Gpu]:
        """Choose the cheapest source that reports how busy the GPUs are; return its readings."""
        problems, self.is_refuted = [], False
        counted = len(find_compute_nodes(self._root))
        if counted and not (self._root / "dev/kfd").exists():
            self.problem, self.is_refuted = (
                "there is no /dev/kfd, which ROCm computes through",
                True,
            )
            return []
        for source, read in self._sources.items():
            try:
                readings = read()
            except tools.ToolError as error:
                problems.append(str(error))
                self.is_refuted |= isinstance(error, _NoGpuError)
                continue
            is_complete = any(gpu.utilization_percent is not None for gpu in readings)
            if counted not in (0, len(readings)):
                continue  # In a container, a tool may list the host's other GPUs too.
            if is_complete or not self._facts:
                self.source = source
                self._facts = _merge(readings, self._facts) if counted else readings
            if is_complete:
                break
        self.problem = None if self.source else "; ".join(problems)
        self._find_names()
        return [gpu.with_shared_memory().to_json() for gpu in self._facts]

    def read(self) -> list[Gpu]:
        """Return a reading for each GPU, blank if the source fails this time."""
        readings = [Reading()] * len(self._facts)
        with contextlib.suppress(tools.ToolError):
            readings = self._sources[str(self.source)]()
        return [gpu.with_shared_memory().to_json() for gpu in _merge(readings, self._facts)]

    def _find_names(self) -> None:
        askers: list[Callable[[], list[Reading]]] = [lambda: _ask(_AMD_SMI_STATIC, parse_amd_smi)]
        if self.source == "sysfs":
            askers.append(self._sources["rocm-smi"])
        for ask in askers:
            if all(gpu.name for gpu in self._facts):
                return
            with contextlib.suppress(tools.ToolError):
                named = ask()
                # Sources number GPUs differently, which matters unless they are all alike.
                if self.source == "amd-smi" or len({gpu.name for gpu in named}) == 1:
                    self._facts = _merge(self._facts, named)

    def _read_sysfs(self) -> list[Reading]:
        if readings := read_sysfs(self._root):
            return readings
        raise tools.ToolError("the system lists no AMD GPU")


def _ask(command: str, parse: Callable[[str], list[Reading]]) -> list[Reading]:
    program, *arguments = command.split()
    answer = tools.run(program, *arguments)
    if readings := parse(answer.stdout):
        return readings
    lines = answer.text.strip().splitlines()
    complaint = next((line for line in lines if "ERROR" in line), lines[0] if lines else "")
    raise _NoGpuError(f"{program} reports no GPU" + (complaint and f" ({complaint[:200]})"))


def _merge(readings: list[Reading], facts: list[Reading]) -> list[Reading]:
    if len(readings) != len(facts):
        return readings
    return [reading.filled_from(fact) for reading, fact in zip(readings, facts)]
