"""Times screening against its budgets: 1 ms for a trivial cell, and 50 ms for 1,000 lines.

Run ``python -m benchmarks.screening``. It exits with 1 if a median is over its budget.
"""

from __future__ import annotations

import platform
import statistics
import sys
import time

from jupyter_junglegrid.screening import Workload, screen

RUNS = 21
TEN_LINES_OF_PYTHON = """\
import torch.nn.functional as F
def step_{n}(model, batch, scale=0.5):
    logits = model(batch["x"].to("cuda"))
    return F.cross_entropy(logits, batch["y"]) * scale
for batch in loader_{n}:
    loss = step_{n}(model, batch)
    if loss.item() > {n}:
        print(f"loss {{loss:.3f}}")
# Keep the last one.
history.append(loss)
"""
FIVE_LINES_WITH_MAGICS = """\
name = "part-{n}"
!mkdir -p out/{{name}} && ls out | wc -l
%env PART={n}
frame = read(name)
print(frame.shape)
"""
FIVE_LINES_OF_SHELL = """\
# Part {n}
if [ -f "data/{n}.csv" ]; then
  python prepare.py --part {n} > log.txt
fi
echo done {n}
"""


def repeated(template: str) -> str:
    return "".join(template.format(n=n) for n in range(1000 // template.count("\n")))


def time_ms(code: str) -> float:
    start = time.perf_counter()
    verdict = screen(Workload(code=code))
    elapsed_ms = (time.perf_counter() - start) * 1000
    # The long cells end in something blocked, which shows that they were read to the end.
    if verdict.warnings or verdict.can_submit == ("cudf" in code):
        sys.exit(f"Unexpected verdict: {verdict}")
    return elapsed_ms


def main() -> int:
    cells = [
        ("trivial cell", "print(1 + 1)", 1),
        ("1,000 lines of Python", repeated(TEN_LINES_OF_PYTHON) + "import cudf", 50),
        ("1,000 lines, 400 magics", repeated(FIVE_LINES_WITH_MAGICS) + "import cudf", 50),
        ("1,000 lines of %%bash", f"%%bash\n{repeated(FIVE_LINES_OF_SHELL)}python -m cudf", 50),
    ]
    print(f"Python {platform.python_version()} on {platform.machine()}, median of {RUNS} runs")
    is_over = False
    for name, code, budget_ms in cells:
        first_ms = time_ms(code)
        median_ms = statistics.median(time_ms(code) for _ in range(RUNS))
        is_over |= median_ms > budget_ms
        print(f"{name:25} {median_ms:6.2f} ms of {budget_ms:2} (first call {first_ms:.0f} ms)")
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
