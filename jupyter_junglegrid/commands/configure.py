"""The command that stores settings."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..display.printing import print_table
from ..errors import InvalidRequestError
from ..settings.header import Names, locate_files, pick_settings
from ..submit.frontend import Frontend
from ..submit.parsing import UsageError
from .declaring import command, operand, option

_TOKEN = "DIGITALOCEAN_API_TOKEN"  # noqa: S105 - a variable's name


@command(
    "configure",
    "store settings, or show those stored",
    operand("words", "[TARGET] [NAME=VALUE]", "an empty value removes a setting", nargs="*"),
    option("--env-file F", "take settings from this file", type=Path),
)
def configure(arguments: argparse.Namespace, frontend: Frontend) -> None:
    api = frontend.client.api
    known = api.setting_names()
    names, targets = known["variables"], [w.lower() for w in arguments.words if "=" not in w]
    if len(targets) > 1 or not set(targets) <= set(known["targets"]):
        # The word is not repeated, since it may be a token.
        raise UsageError("Give a target, such as digitalocean, and then settings as NAME=VALUE.")
    changes = _read_settings(arguments.env_file, names) if arguments.env_file else {}
    pairs = (word.partition("=") for word in arguments.words if "=" in word)
    changes |= {name.strip().upper(): value for name, _, value in pairs}
    if targets and targets[0].startswith("digitalocean"):
        changes = changes or {_TOKEN: _ask_for_token(frontend)}
        if _TOKEN in pick_settings(changes, names):
            changes.setdefault("DIGITALOCEAN_ENABLE_AMD", "true")
    if stored := api.store_settings(locate_files(changes, names)):
        print_table(("SETTING", "VALUE"), sorted(stored.items()))
    else:
        print("No settings are stored.")


def _ask_for_token(frontend: Frontend) -> str:
    if not (token := frontend.ask_secret("DigitalOcean API token: ")):
        raise UsageError("No token was given, so nothing was changed.")
    return token


def _read_settings(path: Path, names: Names) -> dict[str, str]:
    from ..submit.env_file import read_env_file  # noqa: PLC0415 - keeps %load_ext quick

    if not (found := read_env_file(path, only=names)):
        raise InvalidRequestError(f"{path} has none of our settings, such as {_TOKEN}=...")
    return {name.upper(): value for name, value in found.items()}
