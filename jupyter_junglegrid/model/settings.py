"""The settings that a user may give as environment variables."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from traitlets import HasTraits, TraitType, Unicode

from .errors import InvalidRequestError
from .units import parse_duration

# Carries a client's environment settings with each request, so %env needs no restart.
SETTINGS_HEADER = "JungleGrid-Settings"


class Duration(TraitType[float, "float | str"]):
    info_text = "a duration such as 90s, 10m or 1h30m"

    def validate(self, obj: Any, value: Any) -> float:
        return parse_duration(value) if isinstance(value, str) else float(value)

    def from_string(self, s: str) -> float:
        return parse_duration(s)


class Settings(HasTraits):
    target = Unicode(
        "", help="Where jobs run when they name no target. Unset means this computer."
    ).tag(env="JUNGLEGRID_TARGET")
    boot_timeout_s = Duration(
        900, help="How long a job waits for its machine to start or to reconnect."
    ).tag(env="JUNGLEGRID_BOOT_TIMEOUT")
    public_url = Unicode(
        "", help="The address at which other machines reach the orchestrator."
    ).tag(env="ORCH_BASE_URL")

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Settings:
        settings = cls()
        for variable, value in pick_settings(variables).items():
            try:
                setattr(settings, VARIABLES[variable], value)
            except InvalidRequestError as error:
                raise InvalidRequestError(f"{variable}: {error}") from None
        return settings


VARIABLES = {trait.metadata["env"]: name for name, trait in Settings.class_traits().items()}


def clean_value(value: str) -> str:
    """Drop the quotes and white space that come along when a value is pasted."""
    return value.strip().strip("'\"").strip()


def pick_settings(environment: Mapping[str, str]) -> dict[str, str]:
    values = {variable: clean_value(environment.get(variable, "")) for variable in VARIABLES}
    return {variable: value for variable, value in values.items() if value}


def encode_settings(environment: Mapping[str, str]) -> str:
    return json.dumps(pick_settings(environment))


def decode_settings(header: str) -> dict[str, str]:
    try:
        return pick_settings(json.loads(header))
    except (ValueError, AttributeError, RecursionError):
        message = f"The {SETTINGS_HEADER} header must be a JSON object of strings."
        raise InvalidRequestError(message) from None


def parse_base_url(text: str, source: str) -> str:
    """Return an orchestrator's address, without the ``/v1`` or slash that people leave on."""
    url = clean_value(text).rstrip("/").removesuffix("/v1")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isascii() or not url.isprintable() or set(" ?#") & set(url):
        raise InvalidRequestError(
            f"{source} must be an address like https://example.org/junglegrid, with no query."
        )
    return url
