"""The zipapp's entry point. Each command imports only what it needs, to start sooner."""

# ruff: noqa: PLC0415
from __future__ import annotations

import sys
from pathlib import Path

from .bytecode import keep_bytecode

USAGE = "usage: runner.pyz start|serve|stop|bridge HOME, or runner.pyz join URL < INVITE"
_COMMANDS_WITH_A_HOME = ("worker", "bridge", "start", "serve", "stop")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(USAGE)
    command, place, *rest = sys.argv[1:]
    keep_bytecode(Path(place) if command in _COMMANDS_WITH_A_HOME else None)
    if command == "worker":
        from .environments.layout import enter

        enter()
        from .worker.main import serve

        serve(Path(place), *rest)
    elif command == "environment":
        from .environments import commands

        commands.main(place, rest)
    elif command == "ipython":
        from .worker.private_ipython import install_ahead

        install_ahead(Path(place))
    elif command == "bridge":
        from .links.bridge import bridge

        bridge(Path(place))
    elif command == "join":
        from .links.join import join

        # On stdin, the invite stays out of the process list.
        print(join(place, sys.stdin.read().strip()))
    elif command in ("start", "serve", "stop"):
        from . import service

        print(getattr(service, command)(Path(place).absolute()) or "")
    else:
        sys.exit(USAGE)
