"""Times the side panel in Chromium: opening it with 10,000 stored jobs, and a million-line log.

Run ``python -m benchmarks.panel`` from the repository's root, with the test extra and Chromium
installed. It exits with 1 if the panel's median time to open is over its budget of 500 ms.
"""

from __future__ import annotations

import contextlib
import importlib
import platform
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

RUNS = 5
JOBS = 10_000
LINES = 1_000_000
BUDGET_MS = 500

# Does something, and counts until the frame in which a condition holds has been painted.
_TIMER = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const find = (selector) => document.querySelector(selector);
  const type = (input, text) => {
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(input, text);
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const start = performance.now();
  ACTION;
  while (!(CONDITION)) await frame();
  await frame();
  return performance.now() - start;
}"""
_SCROLL = """async () => {
  const log = document.querySelector("[role=log]"), gaps = [];
  let last = await new Promise(requestAnimationFrame);
  for (let step = 0; step < 300; step++) {
    log.scrollBy(0, -60);
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def time_ms(page: Any, action: str, condition: str) -> float:
    return float(page.evaluate(_TIMER.replace("ACTION", action).replace("CONDITION", condition)))


def report(name: str, times: list[float]) -> None:
    print(f"{name:<44}{statistics.median(times):7.0f} ms  (worst {max(times):.0f})")


def time_opening(lab: Any) -> list[float]:
    """Open the panel for the first time in a page that has just been loaded."""
    times = []
    for _ in range(RUNS):
        lab.page.goto(f"{lab.server.url}lab/tree/work.ipynb?reset")
        lab.wait_until_idle()
        assert lab.page.locator(".junglegrid-row").count() == 0  # noqa: S101
        show = "jupyterapp.commands.execute('junglegrid:show-panel')"
        times.append(time_ms(lab.page, show, "find('.junglegrid-row')"))
    return times


def time_log(page: Any, job_id: str) -> None:
    def row(number: int) -> str:
        return f"find('[data-number=\"{number}\"]')?.textContent"

    show = f"jupyterapp.commands.execute('junglegrid:open-job', {{id: '{job_id}'}})"
    report("open a million-line log for the first time", [time_ms(page, show, row(LINES))])
    report("a frame, while scrolling through it", page.evaluate(_SCROLL))
    jumps, searches = [], []
    for run in range(1, RUNS + 1):
        share = run / (RUNS + 1)
        log = "find('[role=log]')"
        jump = f"{log}.scrollTop = ({log}.scrollHeight - {log}.clientHeight) * {share}"
        jumps.append(time_ms(page, jump, row(int(LINES * share) + 10)))
    for number in range(100_001, 100_001 + RUNS * 100_000, 100_000):
        search = f"type(find('[aria-label=\"Search the log\"]'), 'line {number}.')"
        searches.append(time_ms(page, search, row(number)))
    report("jump to another place in it", jumps)
    report("search it, 200 ms of pause included", searches)


def main() -> int:
    # By name, since the tests have no type annotations.
    browser, history, installations = (
        importlib.import_module(f"tests.{name}")
        for name in ("harness.browser", "panel.history", "harness.installation")
    )
    print(f"{platform.platform()}, Python {platform.python_version()}")
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.closing(installations.Installation(Path(root))) as installation,
    ):
        history.store_jobs(installation.home, JOBS)
        job = installation.client.submit(command=["seq", "-f", "line %.0f.", str(LINES)]).wait()
        with browser.open_lab(installation, ["pass"]) as lab:
            lab.page.on("dialog", lambda question: question.accept())
            opening = time_opening(lab)
            report(f"open the panel with {JOBS:,} jobs", opening)
            search = "type(find('[aria-label=\"Filter jobs\"]'), 'old 0')"
            found = "find('.junglegrid-row').textContent.includes('old 0')"
            report("filter them, 200 ms of pause included", [time_ms(lab.page, search, found)])
            time_log(lab.page, job.id)
    return int(statistics.median(opening) > BUDGET_MS)


if __name__ == "__main__":
    sys.exit(main())
