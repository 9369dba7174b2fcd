"""The options that say where and how a job runs: for ``%%junglegrid``, ``run`` and ``use``."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field
from typing import Any

from .parsing import Parser, duration


def add_job_options(parser: Parser) -> None:
    parser.add_argument(
        "-t",
        "--target",
        metavar="T",
        help="local, amd_hackathon_runner (or byo), or a runner's name; a list falls back in order",
    )
    process = parser.add_mutually_exclusive_group()
    process.add_argument(
        "--session", metavar="NAME", help="a named session, which outlives the kernel"
    )
    process.add_argument("--fresh", action="store_true", help="a clean process, in no session")
    parser.add_argument(
        "--env",
        metavar="K=V",
        action="append",
        type=_assignment,
        help="set an environment variable for the job; repeatable",
    )
    parser.add_argument(
        "--timeout", metavar="D", type=duration, help="stop the job after 90s, 10m, 1h30m..."
    )


@dataclass(frozen=True)
class JobOptions:
    target: str | None = None
    session: str | None = None
    fresh: bool = False
    env: dict[str, str] = field(default_factory=dict)
    timeout_s: float | None = None

    def overridden_by(self, arguments: argparse.Namespace) -> JobOptions:
        chooses_process = arguments.fresh or arguments.session is not None
        return JobOptions(
            target=arguments.target or self.target,
            session=arguments.session if chooses_process else self.session,
            fresh=arguments.fresh if chooses_process else self.fresh,
            env=self.env | dict(arguments.env or ()),
            timeout_s=arguments.timeout or self.timeout_s,
        )

    def to_request(self) -> dict[str, Any]:
        return {
            "provider_target": self.target,
            "session": self.session,
            "environment": self.env,
            "timeout_seconds": self.timeout_s,
        }


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=value")
    return name, value
