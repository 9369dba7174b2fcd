"""Times packing and unpacking values, and finding the names in a cell.

Run ``python -m benchmarks.values``. Nothing is sent anywhere: values are read back from memory.
"""

from __future__ import annotations

import functools
import importlib
import io
import statistics
import timeit
from collections.abc import Callable

from IPython.core.inputtransformer2 import TransformerManager

from jupyter_junglegrid.notebook.names import analyse
from jupyter_junglegrid.runner.values import estimate_size, pack, unpack

RUNS = 5


def median_ms(action: Callable[[], object], repeats: int = 1) -> float:
    return 1000 * statistics.median(timeit.repeat(action, number=repeats, repeat=RUNS)) / repeats


def report(label: str, value: object) -> None:
    data = b"".join(pack(value, {}).pieces())
    times = [
        median_ms(lambda: estimate_size(value)),
        median_ms(lambda: sum(map(len, pack(value, {}).pieces()))),
        median_ms(lambda: unpack(io.BytesIO(data), {}, is_trusted=True)),
        median_ms(lambda: unpack(io.BytesIO(data), {}, is_trusted=False)),
    ]
    print(f"{label:24}", *(f"{each:10.2f}" for each in times))


def main() -> None:
    numpy, pandas = map(importlib.import_module, ("numpy", "pandas"))
    print(f"{'ms':24}", *(f"{each:>10}" for each in ("estimate", "pack", "unpack", "untrusted")))
    report("a number", 0.5)
    report("256 MB array", numpy.ones(32 << 20))
    report("a million floats", [n / 2 for n in range(10**6)])
    report("a million strings", [str(n) for n in range(10**6)])
    report("a million rows", pandas.DataFrame({"n": range(10**6), "x": 0.5, "label": "cat"}))
    uncached = functools.partial(
        analyse.__wrapped__, "x = y + 1", TransformerManager().transform_cell
    )
    print(f"{'names in a trivial cell':24} {median_ms(uncached, 1000):10.3f}")


if __name__ == "__main__":
    main()
