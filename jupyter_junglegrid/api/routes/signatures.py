"""Signatures that let a URL open one file for a while, with no token."""

from __future__ import annotations

import hmac
import math
import re
import time
from dataclasses import dataclass

from ...errors import ForbiddenError
from ...orchestrator.state.keys import Keys

# Jupyter leaves a query parameter of this name out of its log.
PARAMETER = "auth"
_OWNER = "owner"


@dataclass(eq=False, repr=False)
class Signer:
    """Signs addresses, and refuses those that are forged or expired."""

    _owner_token: str
    _keys: Keys
    _lifetime_s: float

    def sign(self, route: str, key_id: str | None) -> tuple[str, int]:
        """Return the signature for a route, and when it expires."""
        expires_at = math.ceil(time.time() + self._lifetime_s)
        claim = f"{expires_at}.{key_id or _OWNER}"
        return f"{claim}.{self._digest(route, claim)}", expires_at

    def check(self, route: str, signature: str) -> None:
        match = re.fullmatch(r"(([0-9]{1,18})\.(\w+))\.([0-9a-f]{64})", signature)
        if not match or not hmac.compare_digest(match[4], self._digest(route, match[1])):
            raise ForbiddenError(
                f"The URL's `{PARAMETER}` is missing or wrong. Use the URL exactly as it was given."
            )
        if int(match[2]) < time.time():
            raise ForbiddenError("The URL has expired. Ask for a new one.", code="URL_EXPIRED")
        if match[3] != _OWNER and not self._keys.is_valid(match[3]):
            raise ForbiddenError("The key that asked for this URL has been revoked.")

    def _digest(self, route: str, claim: str) -> str:
        return hmac.new(
            self._owner_token.encode(), f"{claim} {route}".encode(), "sha256"
        ).hexdigest()
