"""The routes by which the owner makes, lists and revokes API keys."""

from __future__ import annotations

from ...model.security.keys import KeyRequest, Scope
from ...wire import describe
from .handler import Handler


class KeysHandler(Handler):
    """Lists API keys, and makes one."""

    def get(self) -> None:
        self.answer({"keys": [describe.key(key) for key in self.service.keys]})

    def post(self) -> None:
        request = self.read_body(KeyRequest)
        targets = [target.strip().lower() for target in request.targets]
        for target in targets:
            self.orchestrator.router.machines_of(target)  # Refuses one that is not known.
        scopes = request.scopes or [scope for scope in Scope if scope is not Scope.ACCESS]
        key, token = self.service.keys.create(request.name, targets, scopes)
        self.answer({**describe.key(key), "key": token}, 201)


class KeyHandler(Handler):
    """Revokes an API key."""

    def delete(self, name: str) -> None:
        key = self.service.keys.revoke(name)
        self.orchestrator.sweeps.stop_those_of(key.id)
        self.answer({"revoked": key.name})
