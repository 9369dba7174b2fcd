"""The small parent that starts the orchestrator again whenever it dies."""

from __future__ import annotations

import subprocess
import sys
import time

# The orchestrator's exit status when another try cannot help, as with a store it cannot read.
CANNOT_START = 78
_STEADY_S = 30.0
_MAX_QUICK_DEATHS = 8


def supervise(arguments: list[str]) -> int:
    quick_deaths = 0
    while True:
        started_at = time.monotonic()
        status = subprocess.call([sys.executable, "-P", "-m", str(__package__), *arguments])
        if status in (0, CANNOT_START):
            return status
        # A kill says nothing against the next try; an exception at every start does.
        is_quick_death = status > 0 and time.monotonic() - started_at < _STEADY_S
        quick_deaths = quick_deaths + 1 if is_quick_death else 0
        if quick_deaths == _MAX_QUICK_DEATHS:
            return status
        print(f"The orchestrator died with status {status}; restarting it.", file=sys.stderr)
        time.sleep(0.05 * (quick_deaths + 1))


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
