"""Judges environment variables and build flags."""

from __future__ import annotations

import re

from .context import Context
from .rules import Kind, find_rule

INDEX_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_FIND_LINKS",
)
_FLAG_VARIABLES = frozenset({"CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE"})
_FLAG = re.compile(r"(?:-D|(?<![\w-]))([A-Z][A-Z0-9_]*+)(?::[A-Za-z]+)?=[\"']?(\w+)")


def check_variable(context: Context, name: str, value: str) -> None:
    if name in INDEX_VARIABLES:
        for url in value.split():
            context.check(Kind.SOURCE, url)
    elif name in _FLAG_VARIABLES:
        check_build_flags(context, value)
    elif name.isupper() and (rule := find_rule(Kind.SETTING, setting := f"{name}={value[:40]}")):
        context.report(rule, setting)


def set_variable(context: Context, name: str, value: str) -> None:
    """Judge a variable, and pass it on to the programs that follow."""
    check_variable(context, name, value)
    context.journal.assign(context.environment, name, value)


def check_build_flags(context: Context, text: str) -> None:
    for name, value in _FLAG.findall(text):
        context.check(Kind.SETTING, f"{name}={value}")
