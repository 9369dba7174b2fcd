"""Times what it costs that values move by themselves: ``python -m benchmarks.one_notebook``."""

from __future__ import annotations

import contextlib
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks.cells import Notebook, local_runner, orchestrator, peak_growth_mb, private_folders

MAGIC = "%%junglegrid\n"
VARIABLES = "globals().update({f'v{n}': [n] for n in range(2000)})"
GIGABYTE = "import numpy\nvast = numpy.ones(125_000_000)"


def medians_ms(cells: dict[str, tuple[Notebook, str]]) -> dict[str, float]:
    """The cells take turns. Each run's text differs, so that no cache of parsed cells helps."""
    samples = defaultdict(list)
    for block in range(30):
        for name, (notebook, code) in cells.items():
            for turn in range(20):
                samples[name].append(notebook.run(f"{code} + {block}.{turn}").seconds * 1e3)
    return {name: statistics.median(times[20:]) for name, times in samples.items()}


def measure(folder: Path, stack: contextlib.ExitStack) -> dict[str, float]:
    plain, ours = (stack.enter_context(contextlib.closing(Notebook(folder, ""))) for _ in range(2))
    ours.run("%load_ext jupyter_junglegrid")
    for notebook in (plain, ours):
        notebook.run(VARIABLES)
    ours.run(f"{MAGIC}{GIGABYTE}\nopen('written.txt', 'w').close()")
    server, runner, local = orchestrator(), local_runner(), "x = v7[0]"
    server.suspend()  # So a cell that made a request would fail the run.
    try:
        figures = medians_ms(
            {"local cell, plain kernel, ms": (plain, local), "local cell, ms": (ours, local)}
        )
    finally:
        server.resume()
    processes = [ours.process, server, runner, *runner.children()]
    with peak_growth_mb({"all": processes}) as growth:
        figures |= medians_ms(
            {
                "remote cell, ms": (ours, f"{MAGIC}y = 1"),
                "remote cell, --no-auto, ms": (ours, "%%junglegrid --no-auto\ny = 1"),
                "remote cell that changes the 1 GB array, ms": (ours, f"{MAGIC}vast[0] = 1"),
            }
        )
    figures["growth of all processes meanwhile, MB"] = growth["all"]
    figures["the first local cell that reads it, ms"] = ours.run("vast[0]").seconds * 1e3
    return figures | measure_unchanged(ours)


def measure_unchanged(notebook: Notebook) -> dict[str, float]:
    """No local cell runs between these, so the values are packed once."""
    notebook.run(f"{MAGIC}del vast")
    notebook.run(f"{GIGABYTE}\nwords = [f'word{{n}}' for n in range(1_000_000)]")
    notebook.run("%%junglegrid -i vast\npass")
    return medians_ms(
        {
            "remote cell that reads nothing, ms": (notebook, f"{MAGIC}y = 1"),
            "that reads an unchanged 1 GB array, ms": (notebook, f"{MAGIC}y = len(vast)"),
            "or a list of a million strings, ms": (notebook, f"{MAGIC}y = len(words)"),
        }
    )


def main() -> None:
    with private_folders() as folder, contextlib.ExitStack() as stack:
        project = folder / "project"
        project.mkdir()
        for name, figure in measure(project, stack).items():
            print(f"{name:48}{figure:9.2f}")


if __name__ == "__main__":
    main()
