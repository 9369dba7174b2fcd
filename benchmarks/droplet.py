"""Times what we add between the first SSH login on a new Droplet and the job's first output.

The Droplet is the tests' rig, so run ``python -m benchmarks.droplet`` as root, after
``scripts/test --all`` has prepared that.
"""

from __future__ import annotations

import contextlib
import importlib
import statistics
import tempfile
import time
from pathlib import Path

ROUNDS = 7
_FIRST_LOGIN = "journalctl --output=short-unix --grep='Accepted publickey' --quiet | head -n 1"


def measure(folder: Path) -> float:
    # By name, since the type checker is not meant to follow into the tests.
    rigs, stand_ins, harness = map(
        importlib.import_module,
        ("tests.rigs.droplet", "tests.stand_ins.digitalocean", "tests.harness.renter"),
    )
    with (
        rigs.DropletHost() as host,
        stand_ins.DigitalOcean(host=host) as cloud,
        contextlib.closing(harness.Renter(folder, cloud)) as renter,
    ):
        job = renter.submit(command="echo first; sleep 600")
        next(job.output(follow=True))
        arrived_at = time.time()
        logged_in_at = renter.wait_for_droplet().machine.run(_FIRST_LOGIN).stdout.split()[0]
    return arrived_at - float(logged_in_at)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = [measure(Path(folder, str(number))) for number in range(ROUNDS)]
    median = statistics.median(seconds)
    print(f"Login to first output: median {median:.2f} s, max {max(seconds):.2f} s, n={ROUNDS}")


if __name__ == "__main__":
    main()
