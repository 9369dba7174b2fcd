"""What the commands that scripts test and print with would answer on an AMD machine."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from .. import amd_machine
from ..amd_machine import HOLE
from ..branches import negate
from ..context import Context

PROBES = frozenset({"command", "which", "type", "hash", "test", "[", "[[", "true", ":", "false"})
_MAX_TEST_WORDS = 64
_FILE_TESTS = frozenset({"-e", "-f", "-d", "-x", "-c", "-r", "-s"})
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "-eq": operator.eq,
    "!=": operator.ne,
    "-ne": operator.ne,
}


def answer_probe(context: Context, argv: Sequence[str]) -> tuple[bool | None, str]:
    """Return whether the command succeeds, and what it prints."""
    name, *arguments = argv
    if name in ("true", ":", "false"):
        return name != "false", ""
    if name in ("test", "[", "[["):
        return _test(context, arguments if name == "test" else arguments[:-1]), ""
    program = next((word for word in arguments if not word.startswith("-")), "")
    is_found = amd_machine.has_program(program)
    context.probes += is_found is not None
    return is_found, "" if is_found is False else f"{HOLE}/{program}"


def printed_text(context: Context, argv: Sequence[str], stdin: str | None) -> str:
    """Return a command's output, as far as it can be known without running anything."""
    name, *arguments = argv
    operands = [word for word in arguments if word not in ("-e", "-n", "-a", "-")]
    if name in ("echo", "printf"):
        return " ".join(word for word in operands if word != "%s\\n").replace("\\n", "\n") + "\n"
    if name == "tee" and operands and stdin is not None:
        context.write_file(operands[0], stdin, append="-a" in arguments)
    if name == "cat" and operands:
        return (context.read_file(operands[0]) if len(operands) == 1 else None) or HOLE
    return stdin if name in ("cat", "tee") and stdin is not None else HOLE


def _test(context: Context, words: Sequence[str]) -> bool | None:
    if len(words) > _MAX_TEST_WORDS:
        return None
    for joiner, decisive in (("||", True), ("-o", True), ("&&", False), ("-a", False)):
        if joiner in words[1:]:
            index = words.index(joiner, 1)
            sides = {_test(context, words[:index]), _test(context, words[index + 1 :])}
            return decisive if decisive in sides else None if None in sides else not decisive
    if words[1:] and words[0] == "!":
        return negate(_test(context, words[1:]))
    return _simple_test(context, words)


def _simple_test(context: Context, words: Sequence[str]) -> bool | None:
    match words:
        case [test, path] if test in _FILE_TESTS:
            exists = amd_machine.has_path(path)
            context.probes += bool(path) and exists is not None
            return exists
        case ["-n" | "-z" as test, text] if text != HOLE:
            return bool(text) == (test == "-n")
        case [left, test, right] if test in _COMPARISONS and not {HOLE, "*"} & {*left, *right}:
            return _COMPARISONS[test](left, right)
        case [text] if text != HOLE:
            return bool(text)
    return None if words else False
