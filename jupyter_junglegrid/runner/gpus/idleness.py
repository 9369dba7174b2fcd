"""Notices a job that computes on the processor while its GPUs do nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from ..protocol.machine_report import Gpu

# Of one processor. A download or a sleep takes less.
_BUSY_SHARE = 0.4
_WARNING = (
    "This job has computed for {:g} s, and its GPU has stayed at 0 %. The model or the data is "
    'probably on the CPU: move both with .to("cuda"), or create them in this cell.'
)


class IdleGpus:
    """One job's watch. It warns once, and never after a GPU has been seen at work."""

    def __init__(self, patience_s: float | None, uuids: Sequence[str]) -> None:
        self._patience_s = patience_s
        self._uuids = uuids
        self._since: tuple[float, float | None] | None = None

    def note(self, gpus: list[Gpu], cpu_seconds: Callable[[], float | None]) -> str | None:
        if (patience_s := self._patience_s) is None:
            return None
        own = [gpu for gpu in gpus if gpu["uuid"] in self._uuids] or gpus
        loads = [gpu["utilization_percent"] for gpu in own]
        if any(loads):
            self._patience_s = None
        elif self._since is None:
            self._since = time.monotonic(), cpu_seconds()
        elif (waited_s := time.monotonic() - self._since[0]) >= patience_s and 0 in loads:
            before, now = self._since[1], cpu_seconds()
            self._since = time.monotonic(), now
            if before is None or now is None or now - before >= _BUSY_SHARE * waited_s:
                self._patience_s = None
                return _WARNING.format(patience_s)
        return None
