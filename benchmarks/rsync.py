"""The files of ``benchmarks.network``, moved by ``rsync -z`` over an open SSH connection."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.slow_line import (
    LARGE_BYTES,
    Figures,
    change_a_byte,
    count_kilobytes,
    count_round_trips,
    rates_down,
    reach_sshd,
    write_table,
)


def measure_rsync() -> Figures:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        root = Path(name)
        relay, here, there = reach_sshd(root, stack), root / "here", root / "there"
        ssh = ["ssh", f"-oControlPath={root}/shared"]
        subprocess.run([*ssh, "-MNf", "box"], check=True)
        stack.callback(subprocess.run, [*ssh, "-qO", "exit", "box"])
        here.mkdir()
        there.mkdir()

        def copy(source: Path) -> float:
            """Copy a file or a folder to the other side, and return the seconds that it took."""
            ends = (source, f"box:{there}") if source.parent == here else (f"box:{source}", here)
            began_at = time.monotonic()
            # By checksum, since the time of a change within the same second would not tell.
            subprocess.run(["rsync", "-azc", "-e", " ".join(ssh), *ends], check=True)
            return time.monotonic() - began_at

        def copy_many(folder: Path) -> float:
            folder.mkdir(exist_ok=True)
            for number in range(300):
                (folder / str(number)).write_bytes(os.urandom(1000))
            return copy(folder)

        def copy_noise(path: Path) -> None:
            path.write_bytes(os.urandom(LARGE_BYTES))
            copy(path)

        def kilobytes_after_a_change(path: Path) -> float:
            change_a_byte(path, 9_876_543)
            return count_kilobytes(relay, lambda: copy(path))

        yield "300 small files up", count_round_trips(relay, lambda: copy_many(here / "up"))
        yield (
            "300 small artifacts back",
            count_round_trips(relay, lambda: copy_many(there / "all")),
        )
        yield "A 50 MB array up, kB", count_kilobytes(relay, lambda: copy_noise(here / "array"))
        yield "The same after one element changed", kilobytes_after_a_change(here / "array")
        yield "The same, back", kilobytes_after_a_change(there / "array")
        yield "The same -o again, unchanged", count_kilobytes(relay, lambda: copy(there / "array"))
        write_table(table := here / "table.csv")
        yield "A 20 MB CSV", count_kilobytes(relay, lambda: copy(table))
        yield "The same after one byte changed", kilobytes_after_a_change(table)
        yield from rates_down(relay, lambda name: copy_noise(there / name))
