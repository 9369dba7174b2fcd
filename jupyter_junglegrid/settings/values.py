"""Readers for the text of settings. An error never repeats the text, which may be a secret."""

from __future__ import annotations

import ipaddress
import os
import re
from urllib.parse import urlsplit

from ..errors import InvalidRequestError
from ..text.units import parse_duration


def switch(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InvalidRequestError("Write true or false.")
    return text.lower() in ("true", "yes", "on", "1")


def whole_number(text: str) -> int:
    return int(_matching(r"[0-9]{1,18}", text, "Write a whole number."))


def token(text: str) -> str:
    bare = re.sub(r"(?i)^bearer\s+", "", text)
    return _matching(r"[!-~]+", bare, "A token has no spaces or accents. Copy it again.")


def slug(text: str) -> str:
    return _matching(r"\w[\w.-]*", text, "Write only its letters, digits, dots and dashes.").lower()


def namespace(text: str) -> str:
    advice = "A namespace's name has up to 63 letters, digits and dashes."
    return _matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text.lower(), advice)


def image(text: str) -> str:
    return _matching(r"[!-~]+", text, "Write an image's name, as in rocm/pytorch:latest.")


def absolute_paths(text: str) -> str:
    return os.pathsep.join(_absolute(path) for path in text.split(os.pathsep) if path)


def is_path(text: str) -> bool:
    """Tell a file's path from YAML or JSON that is given in place."""
    return not re.search(r"^[{\[]|:\s|\n", text)


def absolute_if_path(text: str) -> str:
    return _absolute(text) if is_path(text) else text


def words(text: str) -> list[str]:
    return [word for part in text.strip("[]").split(",") if (word := part.strip(" '\""))]


def key_ids(text: str) -> list[int | str]:
    advice = "Write the keys' numeric ids or MD5 fingerprints, not their names."
    parts = [part.removeprefix("MD5:") for word in words(text) for part in word.split()]
    keys = [_matching(r"[0-9]{1,18}|([0-9a-f]{2}:){15}[0-9a-f]{2}", part, advice) for part in parts]
    return [int(key) if key.isdigit() else key for key in keys]


def address(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    advice = "Write an address like https://example.org/path, with no query."
    return _matching(
        r"[^?#]+", _matching(r"[!-~]+", text if is_valid else "", advice), advice
    ).rstrip("/")


def base_url(text: str) -> str:
    """Read an orchestrator's address, without the ``/v1`` that people leave on."""
    return address(text).removesuffix("/v1")


def api_url(text: str) -> str:
    url = address(text).removesuffix("/v2")
    if not (url.lower().startswith("https:") or is_loopback(url)):
        raise InvalidRequestError("Use https, since the token is sent there.")
    return url


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(os.path.expanduser(path))
    except OSError:  # The current folder has been deleted.
        return path


def _matching(pattern: str, text: str, advice: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise InvalidRequestError(advice)
    return text


def duration_or_zero(text: str) -> float:
    return 0.0 if re.fullmatch(r"0+ ?[smh]?", text.strip()) else parse_duration(text)
