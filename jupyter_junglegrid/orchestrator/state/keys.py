"""The API keys. Only a key's hash is stored, so its token is shown once."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ...errors import ConflictError, InvalidRequestError, NotFoundError
from ...model.security.keys import KEY_PREFIX, ApiKey, Scope
from ...model.security.tokens import hash_token, new_id, new_token
from .store import Store


class Keys:
    """Makes, finds and revokes keys."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_hash = {key.token_sha256: key for key in store.api_keys()}

    def __iter__(self) -> Iterator[ApiKey]:
        return iter(self._by_hash.values())

    def with_token(self, token: str) -> ApiKey | None:
        return self._by_hash.get(hash_token(token))

    def is_valid(self, key_id: str) -> bool:
        return any(key.id == key_id for key in self)

    def create(self, name: str, targets: list[str], scopes: list[Scope]) -> tuple[ApiKey, str]:
        """Return a new key and its token."""
        if not re.fullmatch(r"\w[\w.-]{0,62}", name):
            raise InvalidRequestError(
                f"{name!r} cannot name a key. Use up to 63 letters, digits, '.', '_' and '-'."
            )
        if self._named(name):
            raise ConflictError(f"A key is named {name!r} already. Revoke it, or use another name.")
        token = new_token(KEY_PREFIX)
        key = ApiKey(
            id=new_id("key"),
            name=name,
            token_sha256=hash_token(token),
            targets=tuple(dict.fromkeys(targets)),
            scopes=tuple(scope for scope in Scope if scope in scopes),
            created_at=time.time(),
        )
        self._store.add_key(key)
        self._by_hash[key.token_sha256] = key
        return key, token

    def revoke(self, name: str) -> ApiKey:
        key = self._named(name)
        if key is None:
            raise NotFoundError(f"There is no key {name!r}. `junglegrid key list` lists them.")
        self._store.delete_key(key.id)
        # A loss of power must not bring a revoked key back.
        self._store.flush_to_disk()
        return self._by_hash.pop(key.token_sha256)

    def _named(self, name: str) -> ApiKey | None:
        return next((key for key in self if key.name.lower() == name.lower()), None)
