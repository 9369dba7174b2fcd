"""Times the choice of 10,000 files, and the search for local modules."""

from __future__ import annotations

import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

from jupyter_junglegrid.client.project import Project

# As many rules as the usual .gitignore for Python has.
_RULES = "".join(f"*.tmp{n}\ncache{n}/\ndocs/build{n}\n" for n in range(50))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, cache = Path(folder, "project"), Path(folder, "cache")
        for number in range(10_000):
            path = root / "data" / str(number % 100) / f"sample-{number}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{number}\n" * 200)
        (root / ".gitignore").write_text(_RULES)
        time.sleep(0.1)  # The hash of a file that has only just been written is not kept.
        project = Project(root, cache)
        _report("first selection", lambda: project.select(["data"]), repeat=1)
        _report("unchanged", lambda: project.select(["data"]))
        _report("unchanged, from the disk's cache", lambda: Project(root, cache).select(["data"]))
        _report("import numpy", lambda: project.local_modules(["numpy"], ["", *sys.path]))


def _report(name: str, work: Callable[[], object], repeat: int = 9) -> None:
    print(f"{name}: {min(timeit.repeat(work, number=1, repeat=repeat)) * 1000:.3f} ms")


if __name__ == "__main__":
    main()
