"""An argument parser that raises instead of exiting, and guesses what a typo meant."""

from __future__ import annotations

import argparse
import difflib
import keyword
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from ..errors import InvalidRequestError
from ..model.paths import is_contained_path
from ..model.ports import read_port
from ..text.units import parse_duration, parse_usd

T = TypeVar("T")


class UsageError(InvalidRequestError):
    """The flags or arguments are wrong. The command line exits with 2."""

    code = "USAGE"


class HelpShown(Exception):  # noqa: N818 - not an error
    """The user asked for help, and it has been printed."""


class Parser(argparse.ArgumentParser):
    """The parser of the command line and of the magics."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a similar option is added.
        super().__init__(allow_abbrev=False, **options)
        self.help_command = f"{self.prog} --help"

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str], namespace: Any = None
    ) -> tuple[argparse.Namespace, list[str]]:
        """Refuse extras here, where a subcommand's own options are known."""
        parsed, extras = super().parse_known_args(args, namespace)
        if extras and extras[0].startswith("-"):
            option = extras[0].partition("=")[0]
            self.error(f"there is no option {option}{_guess(option, self._option_string_actions)}")
        if extras:
            self.error(f"{extras[0]!r} is not expected here")
        return parsed, extras

    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)'.*\(choose from (.*)\)", message):
            known = choice[2].replace("'", "").split(", ")
            message = f"{choice[1]!r} is not one of {', '.join(known)}{_guess(choice[1], known)}"
        sentence = message[0].upper() + message[1:] if message[0].isalpha() else message
        end = "" if sentence.endswith((".", "?")) else "."
        raise UsageError(f"{sentence}{end} See `{self.help_command}`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown


def read_spelling(spelling: str) -> tuple[list[str], dict[str, Any]]:
    """Read an option as the help has it: the flags, then the value's name if it takes one."""
    *flags, last = words = spelling.split()
    return (words, {"action": "store_true"}) if last.startswith("-") else (flags, {"metavar": last})


def _for_argparse(parse: Callable[[str], T]) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            return parse(text)
        except InvalidRequestError as error:
            raise argparse.ArgumentTypeError(error.message) from None

    return convert


duration = _for_argparse(parse_duration)
dollars = _for_argparse(parse_usd)


def port(text: str) -> str:
    _for_argparse(read_port)(text)
    return text.strip()


def positive_number(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def gpus(text: str) -> tuple[str | None, int | None]:
    match = re.fullmatch(
        r"([1-9][0-9]{0,2})|([^:]*[A-Za-z][^:]*)(?::([1-9][0-9]{0,2}))?", text.strip()
    )
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like MI300X, MI300X:8 or 8")
    count = match[1] or match[3]
    return match[2], int(count) if count else None


def variable_name(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text) or len(text) > 200:
        raise argparse.ArgumentTypeError(f"{text[:200]!r} is not a variable's name")
    return unicodedata.normalize("NFKC", text)  # As Python reads a name.


def variable_names(text: str) -> list[str]:
    return [variable_name(name.strip()) for name in text.split(",") if name.strip()]


def secret_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in names):
        # Not quoted, since it may be the secret itself.
        raise argparse.ArgumentTypeError("give an environment variable's name, not its value")
    return names


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=value")
    return name, value


def _guess(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.7)
    return f". Did you mean {close[0]}?" if close else ""


def project_path(text: str) -> str:
    path = os.path.relpath(text or ".").replace(os.sep, "/")
    if not is_contained_path(path):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not inside the current folder. Name a file or a folder below it"
        )
    return path
