"""Bearer tokens. The prefix tells a Jupyter server to let the orchestrator judge the request."""

from __future__ import annotations

import hashlib
import secrets

PREFIX = "jg_"
OWNER_PREFIX = "jg_owner_"
INVITE_PREFIX = "jg_invite_"
RUNNER_PREFIX = "jg_runner_"


def new_token(prefix: str) -> str:
    return prefix + secrets.token_hex(24)


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_bearer(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() in ("bearer", "token") else ""


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def may_give_settings(token: str) -> bool:
    """Settings hold cloud tokens, and only the owner's are read. Jupyter's login is the owner's."""
    return token.startswith(OWNER_PREFIX) or not token.startswith(PREFIX)
