"""A session, as it is stored and as the API shows it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from .variables import Holding


class Session(Struct, kw_only=True, omit_defaults=True):
    id: str
    # A session has a name, or else is the default one of a client on a machine.
    name: str | None = None
    client_id: str | None = None
    # A name rather than an id, since the session is remembered across that machine's resets.
    machine_name: str
    provider: str = ""
    # The API key that it belongs to, if not the owner.
    key_id: str | None = None
    image: str | None = None
    workspace: str
    # What it has installed, to be restored on a new machine.
    pins: list[str] = []
    is_open: bool = True
    # The process that holds the variables. A job that starts in another has lost them.
    worker_id: str | None = None
    loss_reason: str = ""
    last_loss: str = ""
    variables: dict[str, Holding] = {}
    # The manifests that its jobs were given, oldest first, to be restored on a new machine.
    files: dict[str, str] = {}
    gpu_count: int | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {"id": self.id, "name": self.name, "client_id": self.client_id}
        return {"machine": self.machine_name, **{k: v for k, v in fields.items() if v}}
