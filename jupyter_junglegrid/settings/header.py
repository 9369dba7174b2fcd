"""How a client's environment reaches the orchestrator, which says which variables it knows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

from ..errors import InvalidRequestError
from . import Settings, clean_value, values

# Sent with each request, so that %env needs no restart.
SETTINGS_HEADER = "JungleGrid-Settings"
# For each variable: the setting's own name, and what it holds.
Names = Mapping[str, tuple[str, str]]

_LOCATORS = {"paths": values.absolute_paths, "text or path": values.absolute_if_path}
_KNOWN_TO_VERSION_0_1 = re.compile(r"(JUNGLEGRID|DIGITALOCEAN)_\w+|KUBECONFIG|ORCH_BASE_URL")


def names_of(kinds: Iterable[type[Settings]]) -> dict[str, tuple[str, str]]:
    return {
        spelling: (name, trait.metadata.get("holds", "text"))
        for kind in kinds
        for name, trait in kind.declared().items()
        for spelling in (name, *trait.metadata.get("other_names", ()))
    }


def guess_names(environment: Iterable[str]) -> Names:
    """Stand in for an orchestrator that is too old to say."""
    return {name: (name, "text") for name in environment if _KNOWN_TO_VERSION_0_1.fullmatch(name)}


def pick_settings(environment: Mapping[str, str], names: Names) -> dict[str, str]:
    picked: dict[str, str] = {}
    present = set(environment)  # os.environ is slow to say that it lacks a name.
    for spelling, (name, _) in names.items():
        if spelling in present and (value := clean_value(environment[spelling])):
            picked.setdefault(name, value)
    return picked


def locate_files(variables: Mapping[str, str], names: Names) -> dict[str, str]:
    """Make the paths among these absolute, since the orchestrator runs in another folder."""
    located = dict(variables)
    for name, text in variables.items():
        if text and name in names and (locate := _LOCATORS.get(names[name][1])):
            located[name] = locate(clean_value(text))
    return located


def encode_settings(environment: Mapping[str, str], names: Names) -> str:
    return json.dumps(locate_files(pick_settings(environment, names), names))


def decode_settings(header: str, names: Names) -> dict[str, str]:
    try:
        return pick_settings(json.loads(header), names)
    except (ValueError, TypeError, AttributeError, RecursionError):
        message = f"The {SETTINGS_HEADER} header must be a JSON object of strings."
        raise InvalidRequestError(message) from None
