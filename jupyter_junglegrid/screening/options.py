"""Tells a program's options from its operands."""

from __future__ import annotations

from collections.abc import Collection, Sequence

Options = list[tuple[str, str]]


def split_options(
    words: Sequence[str], with_value: Collection[str], *, stop_at_operand: bool = False
) -> tuple[Options, list[str]]:
    """Return the options, each with its value or "", and the operands."""
    options: Options = []
    operands: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            operands += remaining
        elif word.startswith("--") or word in with_value:
            name, equals, value = word.partition("=")
            options.append(
                (name, value if equals or name not in with_value else next(remaining, ""))
            )
        elif word.startswith("-") and word != "-":
            for end, letter in enumerate(word[1:], 2):
                if f"-{letter}" in with_value:
                    options.append((f"-{letter}", word[end:] or next(remaining, "")))
                    break
                options.append((f"-{letter}", ""))
        else:
            operands.append(word)
            if stop_at_operand:
                operands += remaining
    return options, operands


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
