"""Whom to call when a job ends, and which addresses may never be called."""

from __future__ import annotations

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from ...errors import InvalidRequestError, TooLargeError
from ..request import MAX_METADATA_BYTES, PathText

# Clouds hand out credentials at link-local addresses, and a few of them at these too.
_METADATA_NETWORKS = tuple(
    map(
        ip_network,
        ("100.100.100.200", "168.63.129.16", "192.0.0.0/24", "fd00:ec2::/32", "fd20:ce::/32"),
    )
)
_NAT64 = ip_network("64:ff9b::/96")
_NEEDS_HTTPS = "must use https, unless it is on the orchestrator's own computer (localhost)"


class Callback(Struct, omit_defaults=True):
    """The fields of a request that ask for a callback."""

    callback_url: PathText
    callback_auth_token: PathText | None = None
    callback_metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if problem := _url_problem(self.callback_url):
            raise InvalidRequestError(f"`callback_url` {problem}.")
        if not re.fullmatch(r"([ -~]*[!-~])?", self.callback_auth_token or ""):
            raise InvalidRequestError(
                "`callback_auth_token` goes in a header. Use printable ASCII on one line."
            )
        if len(msgspec.json.encode(self.callback_metadata)) > MAX_METADATA_BYTES:
            raise TooLargeError(
                f"`callback_metadata` is over the limit of {MAX_METADATA_BYTES:,} bytes."
            )


class Delivery(Struct):
    """How far a job's callback has got. It holds no secret."""

    job_id: str
    attempts: int = 0
    due_at: float = 0
    is_pending: bool = True


def is_off_limits(address: IPv4Address | IPv6Address) -> bool:
    """Tell whether an address is one that no user's server has, and that may give out secrets."""
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    reached = IPv4Address(address.packed[-4:]) if address in _NAT64 else address
    is_special = reached.is_link_local or reached.is_multicast or reached.is_unspecified
    return is_special or any(reached in network for network in _METADATA_NETWORKS)


def address_problem(address: IPv4Address | IPv6Address, scheme: str) -> str | None:
    """Say why a callback may not go to an address, if it may not."""
    address = getattr(address, "ipv4_mapped", None) or address
    if is_off_limits(address):
        return "cannot be a link-local, multicast or cloud metadata address. Use your own server's"
    return None if scheme == "https" or address.is_loopback else _NEEDS_HTTPS


def _url_problem(url: str) -> str | None:
    """Judge what the text shows. A host's name is judged again by its addresses when called."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        return "must be an address like https://example.org/hook"
    if "@" in parts.netloc:
        return "cannot hold a user or password. Use `callback_auth_token`"
    host = str(parts.hostname)
    if address := _literal_address(host):
        return address_problem(address, parts.scheme)
    return None if parts.scheme == "https" or host == "localhost" else _NEEDS_HTTPS


def _literal_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        # The resolver also reads octal, hexadecimal and dotless numbers as IPv4 addresses.
        return ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return None
