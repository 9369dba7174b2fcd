"""Asks, takes the steps in turn, and releases the machine whatever happens."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable
from pathlib import Path

from ... import wire
from ...display.printing import agrees, print_json, print_table, say
from ...errors import InvalidRequestError, JungleGridError
from ...submit.frontend import Frontend
from ...submit.job_options import JobOptions
from ...text.units import format_duration
from ..signals import handling
from .report import Row, redact, write_report
from .steps import FAILED, PASSED, SKIPPED, Steps, Verdict

_DEFAULT_IMAGE = "busybox:stable"
_LOG_LINES = 60
_DETAIL_CHARS = 200


def check_live(arguments: argparse.Namespace, frontend: Frontend) -> int:
    options, image = JobOptions().overridden_by(arguments), arguments.image or _DEFAULT_IMAGE
    request = dataclasses.replace(options, image=None).to_request()
    request |= {"own_machine": True, "origin": frontend.client.describe_origin()}
    request |= _agree_on_price(request, frontend, is_agreed=arguments.yes)
    path = arguments.report or frontend.folder / time.strftime("junglegrid-check-%Y%m%d-%H%M%S.md")
    _claim(path)

    steps, rows = Steps(frontend.client, request, image), list[Row]()
    try:
        # Have `kill` and a closed terminal lead to the release too.
        with handling(signal.default_int_handler, "SIGTERM", "SIGHUP"):
            _take("boot", steps.boot, steps, rows)
            for name, trial in steps.trials.items():
                _take(name, trial if steps.is_up else _skip, steps, rows)
    finally:
        try:
            _take("release", steps.release, steps, rows)
        finally:
            write_report(path, rows, steps.machine)
        _show(rows, as_json=arguments.json)
        say(f"The report is in {path}. It holds no secrets, and suits a bug report.")
    is_proved = all(row.result in (PASSED, SKIPPED) for row in rows)
    return int(not is_proved)


def _agree_on_price(request: wire.Request, frontend: Frontend, *, is_agreed: bool) -> wire.Request:
    """Return what keeps the order to the price that was shown."""
    estimate = frontend.client.api.estimate_job(request | {"code": ""})
    if not estimate["can_submit"]:
        raise JungleGridError(estimate["unavailable_reason"])
    say(estimate["explanation"])
    if price := estimate.get("estimated_hourly_rate_usd"):
        say(f"That is ${price:.2f}/h, so a check of 15 min would cost ${price / 4:.2f}.")
    if not (is_agreed or agrees("Run the check?")):
        raise JungleGridError("Nothing was started. Answer y, or give --yes.")
    # The price is shown to the cent.
    return {"max_price_per_hour": price + 0.005} if price else {}


def _claim(path: Path) -> None:
    try:
        path.touch()
        path.open("a").close()
    except OSError as error:
        raise InvalidRequestError(
            f"Cannot write {path}: {error.strerror}. Name another file with --report."
        ) from None


def _take(name: str, step: Callable[[], Verdict], steps: Steps, rows: list[Row]) -> None:
    started, earlier_jobs = time.monotonic(), len(steps.jobs)
    verdict, log = Verdict(FAILED, "It was interrupted."), ""
    try:
        verdict = step()
    except JungleGridError as error:
        verdict = Verdict(FAILED, error.message)
    finally:
        seconds = time.monotonic() - started
        if verdict.result == FAILED:
            log = verdict.detail
            with contextlib.suppress(JungleGridError):
                for job in steps.jobs[earlier_jobs:][-1:]:
                    log = "\n".join([log, *job.logs().splitlines()[-_LOG_LINES:]])
        detail = redact(verdict.detail, steps.machine).strip().partition("\n")[0]
        rows.append(Row(name, verdict.result, seconds, detail, redact(log, steps.machine)))
    with contextlib.suppress(OSError):  # A terminal that has closed must not stop the release.
        say(f"{name}: {verdict.result}")


def _skip() -> Verdict:
    return Verdict(SKIPPED, "It needs a machine.")


def _show(rows: list[Row], *, as_json: bool) -> None:
    if as_json:
        print_json([row._asdict() for row in rows])
        return
    print_table(
        ("STEP", "RESULT", "TIME", ""),
        [(r.step, r.result, format_duration(r.seconds), r.detail[:_DETAIL_CHARS]) for r in rows],
    )
