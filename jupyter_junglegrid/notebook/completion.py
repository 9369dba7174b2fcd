"""Tab completion of the magics' commands and options."""

from __future__ import annotations

import argparse
import contextlib
import re
from typing import TYPE_CHECKING

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from ..client import launcher
from ..client.client import Client
from ..errors import JungleGridError
from ..home import Home

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MAGIC_LINE = re.compile(r"\s*(%%?)junglegrid\s(.*)")
_TARGETS = ("local", "digitalocean", "byo", "kubernetes")
_GPU_MODELS = ("MI300X", "MI325X", "MI350X", "MI355X")


def register_completion(shell: InteractiveShell, cell_parser: argparse.ArgumentParser) -> None:
    @context_matcher(identifier=__name__)  # type: ignore[untyped-decorator]
    def complete(context: CompletionContext) -> SimpleMatcherResult:
        if match := _MAGIC_LINE.fullmatch(context.text_until_cursor):
            from ..commands.main import build_parser  # noqa: PLC0415 - keeps %load_ext quick

            parser = cell_parser if match[1] == "%%" else build_parser("%junglegrid")
            words = _complete_line(shell, parser, match[2], context.token)
            # With none to offer, IPython's own file names may be what is wanted.
            return {"completions": words, "suppress": bool(words)}
        return {"completions": []}

    # Reloading the extension replaces the matcher.
    others = [m for m in shell.Completer.custom_matchers if m.__module__ != __name__]
    shell.Completer.custom_matchers = [*others, complete]


def _complete_line(
    shell: InteractiveShell, parser: argparse.ArgumentParser, line: str, token: str
) -> list[SimpleCompletion]:
    *before, word = re.split(r"[\s=]+", line)
    for earlier in before:
        parser = _subcommands(parser).get(earlier, parser)
    option = parser._option_string_actions.get(before[-1]) if before else None
    if option and option.nargs != 0:
        word, kind, choices = word.rpartition(",")[2], "value", _values_of(shell, option)
    elif not word.startswith("-") and _subcommands(parser):
        kind, choices = "command", list(_subcommands(parser))
    else:
        kind = "option"
        choices = [name for name in parser._option_string_actions if name.startswith("--")]
    # IPython replaces only its own token, which may be just the end of the word.
    kept = max(0, len(word) - len(token))
    return [
        SimpleCompletion(choice[kept:], type=kind)
        for choice in choices
        if choice.lower().startswith(word.lower())
    ]


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return next((group.choices for group in groups), {})


def _values_of(shell: InteractiveShell, option: argparse.Action) -> list[str]:
    if "-i" in option.option_strings:
        return [name for name in shell.user_ns if name not in shell.user_ns_hidden]
    if option.dest == "target":
        return list(dict.fromkeys((*_TARGETS, *_machine_names())))
    return list(_GPU_MODELS if option.dest == "gpu" else option.choices or ())


def _machine_names() -> list[str]:
    with contextlib.suppress(JungleGridError, OSError):
        # A key press never starts the orchestrator, nor waits for one that is far away.
        if not launcher.remote_address() and Home().is_served():
            with contextlib.closing(Client().transport) as api:
                machines = api.request("GET", "machines", patience_s=0)["machines"]
            return [machine["name"] for machine in machines]
    return []
