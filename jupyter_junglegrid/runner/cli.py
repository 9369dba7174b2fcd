"""The zipapp's entry point. Each command imports only what it needs, to start sooner."""

# ruff: noqa: PLC0415
from __future__ import annotations

import sys
from pathlib import Path

USAGE = "usage: runner.pyz start HOME | stop HOME | join URL < INVITE"


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command == "worker":
        from .worker.main import serve

        serve(Path(arguments[0]), int(arguments[1]))
    elif command == "start" and arguments:
        from .service import start

        print(start(Path(arguments[0]).absolute()))
    elif command == "stop" and arguments:
        from .service import stop

        stop(Path(arguments[0]))
    elif command == "join" and arguments:
        from .join import join

        # On stdin, the invite stays out of the process list.
        print(join(arguments[0], sys.stdin.read().strip()))
    else:
        sys.exit(USAGE)
