"""Declares a command's name and arguments above the function that carries it out."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

from ..submit.frontend import Frontend
from ..submit.parsing import Parser, read_spelling

Action = Callable[[argparse.Namespace, Frontend], int | None]
# Adds itself to a parser, or to a group of one.
Argument = Callable[[Any], object]


class Command(NamedTuple):
    """One with no action is a group: it holds those whose names start with its own."""

    name: str
    summary: str
    arguments: Sequence[Argument] = ()
    action: Action | None = None


def command(name: str, summary: str, *arguments: Argument) -> Callable[[Action], Command]:
    return lambda action: Command(name, summary, arguments, action)


def option(spelling: str, summary: str | None = None, **parsing: Any) -> Argument:
    flags, value = read_spelling(spelling)
    return methodcaller("add_argument", *flags, help=summary, **value | parsing)


def operand(name: str, metavar: str, summary: str | None = None, **parsing: Any) -> Argument:
    return methodcaller("add_argument", name, metavar=metavar, help=summary, **parsing)


def one_of(*options: Argument) -> Argument:
    return lambda parser: _add_all(options, parser.add_mutually_exclusive_group())


def section(title: str, *options: Argument) -> Argument:
    return lambda parser: _add_all(options, parser.add_argument_group(title))


JSON = option("--json")


def add_commands(parser: Parser, commands: Sequence[Command], group: str = "") -> None:
    members = {c.name.split()[-1]: c for c in commands if c.name.rpartition(" ")[0] == group}
    metavar = "|".join(members) if group else "COMMAND"
    choices = parser.add_subparsers(metavar=metavar, required=bool(group))
    for word, member in members.items():
        own = choices.add_parser(word, help=member.summary)
        if member.action:
            own.set_defaults(action=member.action, parser=own)
            _add_all(member.arguments, own)
        else:
            add_commands(own, commands, member.name)


def _add_all(arguments: Sequence[Argument], parser: object) -> None:
    for add in arguments:
        add(parser)
