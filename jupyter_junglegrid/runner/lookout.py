"""Sees what a session's processes do with no job to tell of it: listen on ports, and compute.

They are known by a variable in their environment, which reaches into containers and into
process sessions of their own. All of this needs Linux, and elsewhere finds nothing.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from pathlib import Path

from . import procfs
from .protocol.machine_report import Gpu

MARK_VARIABLE = "JUNGLEGRID_PROCESS_MARK"
_LISTEN = "0A"
# Higher ports are the system's to hand out, and these two are torch.distributed's.
_FIRST_EPHEMERAL_PORT = 32768
_INTERNAL_PORTS = (29400, 29500)
_INTERVAL_S = 1.0
_LOOKS_PER_GPU_READING = 2
# Reading the table of sockets takes milliseconds, so it mostly waits for their number to change.
_LOOKS_PER_SEARCH = 5
# A GPU that an idle process merely holds can read above zero, so the process must compute too.
_BUSY_CPU_S = 0.1


class Lookout:
    """Remembers whose each listening socket is, since finding that out reads every process."""

    def __init__(self, read_gpus: Callable[[], list[Gpu]] | None) -> None:
        """``read_gpus`` is for a rented machine, where being busy puts its release off."""
        self.is_busy = False
        self._read_gpus = read_gpus
        self._send: Callable[..., None] = lambda kind, **fields: None
        self._ports: dict[str, list[int]] = {}
        self._owners: dict[str, str | None] = {}
        self._cpu_s: dict[int, float] = {}
        self._looking: asyncio.Lock = asyncio.Lock()

    def report_to(self, send: Callable[..., None]) -> None:
        self._send = send
        send("listening", ports=self._ports)

    async def look(self) -> None:
        async with self._looking:
            if (ports := await asyncio.to_thread(self._find_ports)) != self._ports:
                self._ports = ports
                self._send("listening", ports=ports)

    async def watch(self, is_needed: Callable[[], bool]) -> None:
        counted = ""
        for looks in itertools.count():
            await asyncio.sleep(_INTERVAL_S)
            before, counted = counted, _count_sockets()
            if counted != before or not looks % _LOOKS_PER_SEARCH:
                await self.look()
            if not looks % _LOOKS_PER_GPU_READING:
                self.is_busy = await asyncio.to_thread(self._is_computing)
                if self.is_busy:
                    self._send("busy")
            if not is_needed():
                self.is_busy = False
                return

    def _is_computing(self) -> bool:
        gpus = self._read_gpus() if self._read_gpus else []
        is_loaded = any(gpu["utilization_percent"] for gpu in gpus)
        return is_loaded and self._count_cpu_seconds() > _BUSY_CPU_S

    def _find_ports(self) -> dict[str, list[int]]:
        """Return the ports that each mark's processes listen on."""
        sockets, owners = _read_listening_sockets(), self._owners
        if sockets.keys() - owners.keys():
            owners = {
                name: mark for pid, mark in _find_marked() for name in procfs.read_open_files(pid)
            }
        self._owners = owners = {name: owners.get(name) for name in sockets}
        ports: dict[str, set[int]] = {}
        for name, port in sockets.items():
            if mark := owners[name]:
                ports.setdefault(mark, set()).add(port)
        return {mark: sorted(found) for mark, found in ports.items()}

    def _count_cpu_seconds(self) -> float:
        """Return how long the marked processes have computed since the last call."""
        before = self._cpu_s
        self._cpu_s = {pid: s.cpu_s for pid, _ in _find_marked() if (s := procfs.read_stat(pid))}
        return sum(now - before.get(pid, now) for pid, now in self._cpu_s.items())


def _count_sockets() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/net/sockstat").read_text().partition("\n")[0]
    return ""


def _read_listening_sockets() -> dict[str, int]:
    sockets = {}
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as lines:
            next(lines, None)
            for fields in map(str.split, lines):
                if fields[3] != _LISTEN:  # Those that listen come first.
                    break
                port = int(fields[1].rpartition(":")[2], 16)
                if port < _FIRST_EPHEMERAL_PORT and port not in _INTERNAL_PORTS:
                    sockets[f"socket:[{fields[9]}]"] = port
    return sockets


def _find_marked() -> list[tuple[int, str]]:
    prefix = f"{MARK_VARIABLE}=".encode()
    return [
        (pid, entry[len(prefix) :].decode(errors="replace"))
        for pid, environment in procfs.read_environments()
        for entry in environment
        if entry.startswith(prefix)
    ]
