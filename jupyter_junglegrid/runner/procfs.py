"""What Linux's /proc says of processes. Elsewhere there is nothing to find."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    """One process. Its start is a ``boot_clock()`` reading, rounded up to the next tick."""

    parent: int
    session: int
    started_by: float
    cpu_s: float
    reaped_children_cpu_s: float


def boot_clock() -> float:
    """Return the time on the clock by which Linux dates processes."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def read_stat(pid: int) -> Stat | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        user, system, children_user, children_system = map(int, fields[11:15])
    except (OSError, ValueError):
        return None
    ticks = (int(fields[19]) + 1, user + system, children_user + children_system)
    return Stat(int(fields[1]), int(fields[3]), *(n / os.sysconf("SC_CLK_TCK") for n in ticks))


def read_environments() -> Iterator[tuple[int, list[bytes]]]:
    """Yield each process's id, and the ``NAME=value`` entries with which its program began."""
    for pid in _list_processes():
        with contextlib.suppress(OSError):
            yield pid, Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")


def read_open_files(pid: int) -> list[str]:
    names = []
    with contextlib.suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                names.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return names


def has_started_after(pid: int, moment: float) -> bool:
    stat = read_stat(pid)
    return stat is not None and stat.started_by > moment


def find_children(leader: int, started_after: float = 0) -> list[int]:
    """List the leader's process session, and its descendants that made sessions of their own."""
    stats = {pid: read_stat(pid) for pid in _list_processes()}
    young = {pid: stat for pid, stat in stats.items() if stat and stat.started_by > started_after}
    family = {leader, *(pid for pid, stat in young.items() if stat.session == leader)}
    while more := {pid for pid, stat in young.items() if stat.parent in family} - family:
        family |= more
    return sorted(family - {leader})


def count_oom_kills() -> int:
    with contextlib.suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0


def _list_processes() -> list[int]:
    return [int(path.name) for path in Path("/proc").glob("[0-9]*")]
