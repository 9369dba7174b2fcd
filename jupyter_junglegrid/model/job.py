"""A job as it is stored."""

from __future__ import annotations

import time
from typing import Any, Literal

from msgspec import Struct, field

from ..runner.protocol.frames import ARTIFACTS
from .demand import Demand
from .lifecycles import WAITING_PHASES, Phase
from .rental import Offer
from .save import Kept
from .variables import Fetched

STATUSES = ("queued", "assigned", "running", "completed", "failed", "cancelled")


class Outcome(Struct):
    """Why a job ended. Its final status follows from the reason."""

    reason: str
    message: str = ""
    exit_code: int | None = None


class Event(Struct):
    """A change of phase, or a notice that the user should read."""

    type: Literal["phase", "notice"]
    time: float
    phase: Phase
    message: str
    level: str = "info"
    # A notice of a forwarded port has its address.
    url: str | None = None


class InputFile(Struct):
    """Where the file comes from, and its place in the workspace."""

    # Where the orchestrator keeps it, relative to the home.
    source: str
    # Where the job finds it, relative to its workspace: inputs/NAME or scripts/NAME.
    path: str
    size_bytes: int
    sha256: str


class Artifact(Struct):
    """A file or a variable that a job sends back."""

    number: int
    path: str
    size_bytes: int
    sha256: str
    created_at: float
    status: Literal["pending", "ready", "failed"] = "pending"
    # A variable travels as an artifact does, but is not listed as one.
    is_value: bool = False
    is_withdrawn: bool = False
    # It is one of the job's --output files, whose path starts from the workspace.
    is_output: bool = False
    # The checksum of what the job found at that path, or "" if nothing.
    base: str | None = None

    @property
    def place(self) -> str:
        """A file's path from the workspace."""
        return self.path if self.is_output else ARTIFACTS + self.path


class Setup(Struct, omit_defaults=True):
    """What a job runs in, and what is installed for it first."""

    image: str | None = None
    # The image that the machine itself is a container of, in which the job then runs directly.
    machine_image: str | None = None
    frameworks: list[str] = []
    pip_index_url: str | None = None
    torch_index_url: str | None = None


class Meter(Struct, kw_only=True, frozen=True):
    """A job's share of what a rented machine costs."""

    offer: Offer
    since: float
    # How long the machine stays after the job; None if it was the job's alone.
    warm_for_s: float | None
    final_usd: float | None = None
    share: float = 1

    @property
    def cost_usd(self) -> float:
        if self.final_usd is not None:
            return self.final_usd
        return self.share * self.offer.cost_of(max(0, time.time() - self.since))


class Job(Struct, kw_only=True, omit_defaults=True):
    """One run of some code. Change it only through ``Jobs``, which logs and stores it."""

    id: str
    name: str
    workload_type: str
    optimize_for: str | None = None
    metadata: dict[str, Any] = {}
    notebook: str | None = None
    kernel_id: str | None = None
    # The API key that submitted it, if the owner did not.
    key_id: str | None = None
    inputs: list[InputFile] = []
    # Its own manifests, after those that its session was given before.
    files: dict[str, str] = {}
    secret_names: list[str] = []
    is_background: bool = False
    sweep_id: str | None = None
    trial: int | None = None
    # A job on several nodes lists its rank jobs in `rank_ids`; each points back through `gang_id`.
    rank_ids: list[str] = []
    gang_id: str | None = None
    # Trials that run side by side divide their machine's price.
    share: float = 1
    created_at: float
    updated_at: float
    phase: Phase = Phase.QUEUED
    status_message: str = ""
    # The bytes moved and to move, during a transfer.
    progress: tuple[int, int] | None = None
    queue_place: int | None = None
    events: list[Event] = []

    provider: str
    machine_id: str
    machine_name: str
    # Whether its provider's machines may send pickles. Unknown for a job from before 0.2.
    trusts_pickles: bool | None = None
    route_reason: str = ""
    # What screening warned of.
    findings: list[dict[str, Any]] = []
    # The targets to try if the machine that is being rented for it cannot be had.
    fallbacks: list[str] = []
    demand: Demand = field(default_factory=Demand)
    setup: Setup = field(default_factory=Setup)
    estimated_usd: tuple[float, float] = (0, 0)
    meter: Meter | None = None
    budget_usd: float | None = None
    keepalive: bool = False
    session_id: str | None = None
    session_name: str | None = None
    timeout_s: float | None = None
    boot_timeout_s: float
    diagnostics_id: str | None = None
    device: str | None = None

    # Set once someone asks: "interrupt" lets the job clean up, and "kill" does not.
    stop: Literal["interrupt", "kill"] | None = None
    # The Idempotency-Key of the last cancel, so that one which is resent does not kill.
    stop_key: str | None = None
    stop_reason: str = "cancelled"
    stop_message: str = ""
    # Its user has stopped waiting, so large results are left in its session.
    is_given_up: bool = False
    # The end of the last journal record that changed this job; the log notes the same for output.
    journal_offset: int = 0
    journal_is_complete: bool = False
    # By the runner's clock, which goes on while a laptop sleeps.
    runner_started_at: float | None = None
    run_s: float | None = None
    artifact_count: int = 0
    # Grows whenever an artifact arrives or is withdrawn.
    artifact_revision: int = 0
    received: list[str] = []
    failed_lines: list[str] = []
    outputs: list[str] = []
    values: dict[str, Fetched] = {}
    expected_artifacts: list[str] = []
    output_paths: list[str] = []
    ports: list[str] = []
    # It is a notebook's cell that is told what it has changed; and it has changed something.
    is_auto: bool = False
    has_changes: bool = False
    # It only brings what a local cell is about to read, and so is in no list of jobs.
    is_fetch: bool = False
    # It is a fetch that saves a session.
    is_save: bool = False
    # The save that its workspace's files belong to; whether it has offered any; and what was kept.
    save_key: str | None = None
    has_saved: bool = False
    kept: Kept | None = None
    # The save that it was sent, and the variables that it took from there.
    restores: str | None = None
    restored: list[str] = []
    # Its session had saved variables when it began, and so goes on as the same session.
    is_resumed: bool = False
    # How many times it has been started again after losing its machine.
    attempt: int = 0
    # Where the present attempt's output begins in the log, and what the earlier ones cost.
    log_start: int = 0
    earlier_cost_usd: float = 0
    # Its record was lost, and made anew from what its runner had. Its code is not known.
    is_adopted: bool = False
    worker_id: str | None = None
    outcome: Outcome | None = None

    @property
    def has_ended(self) -> bool:
        return self.phase is Phase.ENDED

    @property
    def has_results(self) -> bool:
        return bool(self.artifact_count or self.values or self.has_saved)

    @property
    def status(
        self,
    ) -> Literal["queued", "assigned", "running", "completed", "failed", "cancelled"]:
        if self.has_ended and self.outcome:
            if self.outcome.reason == "completed":
                return "completed"
            return "cancelled" if self.outcome.reason == "cancelled" else "failed"
        if self.phase in WAITING_PHASES:
            return "queued"
        return "assigned" if self.phase is Phase.STARTING else "running"
