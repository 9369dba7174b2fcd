"""A session as it is stored."""

from __future__ import annotations

from msgspec import Struct

from ..runner.protocol.messages import SETTINGS
from .lifecycles import SessionState
from .variables import SavedValue, SessionVariable


class Session(Struct, kw_only=True, omit_defaults=True):
    """A namespace and a workspace on one machine, which successive cells share."""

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
    frameworks: list[str] = []
    is_open: bool = True
    # The process that holds the variables. A job that starts in another has lost them.
    worker_id: str | None = None
    loss_reason: str = ""
    last_loss: str = ""
    variables: dict[str, SessionVariable] = {}
    # The manifests that its jobs were given, oldest first, to be restored on a new machine.
    files: dict[str, str] = {}
    gpu_count: int | None = None
    # The ports that were asked for, as the local and the remote number.
    ports: list[tuple[int, int]] = []

    # Its workspace's save, and when its variables were last saved.
    save_key: str | None = None
    saved_at: float | None = None
    saved_settings: SavedValue | None = None
    has_run_since_save: bool = False
    # A command changes only files, and the next save has those even if no process is there.
    has_newer_files: bool = False
    # The machine that keeps its process alive, only to save it.
    saving_on: str | None = None

    # When it was closed, by which a dead kernel's session is pruned.
    closed_at: float | None = None

    def __post_init__(self) -> None:
        if holding := self.variables.pop(SETTINGS, None):  # As an earlier version stored them.
            self.saved_settings = holding.saved

    def list_saved(self) -> list[SavedValue]:
        values = (self.saved_settings, *(holding.saved for holding in self.variables.values()))
        return [value for value in values if value]

    @property
    def state(self) -> SessionState:
        if not self.is_open:
            return SessionState.CLOSED
        if self.loss_reason:
            return SessionState.LOST
        return SessionState.LIVE if self.worker_id else SessionState.NEW
