"""The ``junglegrid`` program, whose parser ``%junglegrid`` shares."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Sequence

from .._version import __version__
from ..display.printing import say
from ..errors import JungleGridError
from ..submit.frontend import Frontend
from ..submit.parsing import HelpShown, Parser, UsageError
from . import (
    cluster,
    configure,
    doors,
    jobs,
    keys,
    machines,
    providers,
    rentals,
    runners,
    saving,
    screen,
    service,
    spending,
    sweeps,
)
from .declaring import Command, add_commands
from .terminal import Terminal


@functools.cache
def build_parser(program: str) -> Parser:
    parser = Parser(prog=program, description="Run cells and commands on AMD GPUs.")
    parser.add_argument("--version", action="version", version=__version__)
    modules = (
        jobs,
        sweeps,
        doors,
        saving,
        screen,
        machines,
        runners,
        rentals,
        cluster,
        spending,
        providers,
        configure,
        keys,
        service,
    )
    declared = (each for module in modules for each in vars(module).values())
    add_commands(parser, [each for each in declared if isinstance(each, Command)])
    return parser


def execute(words: Sequence[str], frontend: Frontend) -> int:
    """Carry out a command, and return its exit status."""
    parser = build_parser(frontend.program)
    try:
        arguments = parser.parse_args(words)
        if "action" in arguments:  # `run` reads the options that follow a notebook or a task.
            return int(arguments.action(arguments, frontend) or 0)
    except HelpShown:
        return 0
    parser.print_help()
    return 2


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A job's output must not crash a terminal that lacks one of its characters.
            stream.reconfigure(errors="backslashreplace")
    try:
        return execute(sys.argv[1:], Terminal())
    except JungleGridError as error:
        say(error.message)
        return 2 if isinstance(error, UsageError) or error.code == "UNKNOWN_TARGET" else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `junglegrid logs last | head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
