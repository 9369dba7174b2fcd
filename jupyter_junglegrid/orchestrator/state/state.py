"""Everything that the orchestrator remembers, in one piece to hand to its parts."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ...providers.loading import Providers
from ...runner.protocol.messages import Staged
from .blobs import Blobs
from .job_secrets import JobSecrets
from .jobs import Jobs
from .machines import Machines
from .saves import Saves
from .sessions import Sessions
from .store import open_store


class State:
    """The records, and the providers whose declared facts their rules depend on."""

    def __init__(self, home: Path, providers: Providers, wake: Callable[[], None]) -> None:
        """Load the state. ``wake`` is called whenever a change may give the reconciler work."""
        self.home = home
        self.idle_gpu_s: float | None = None
        self.prompt_patience_s: float | None = None
        self.providers = providers
        self.store = open_store(home / "store.sqlite")
        self.on_change = self.store.on_change
        self.jobs = Jobs(home, self.store, providers, wake)
        self.sessions = Sessions(self.store, providers, wake)
        self.machines = Machines(self.store, self.sessions, wake)
        self.blobs = Blobs(home)
        self.saves = Saves(home)
        # For each job, its inputs that are in the bucket.
        self.staged: dict[str, dict[str, Staged]] = {}
        self.wake = wake
        self.secrets = JobSecrets(home / "secrets", self.jobs.unfinished, wake)
        self.jobs.on_end.append(lambda job: self.secrets.drop(job.id))
