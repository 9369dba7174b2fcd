"""Answers about jobs."""

from typing import Any, Literal, NotRequired, TypedDict

from ..runner.protocol.machine_report import Diagnostics, Gpu

Status = Literal["queued", "assigned", "running", "completed", "failed", "cancelled"]
Scalar = bool | int | float | str | None


class Problem(TypedDict):
    """A reason, for programs and for people."""

    code: str
    message: str


class CostRange(TypedDict):
    """In USD."""

    min: float
    max: float


class Phase(TypedDict):
    """One stretch of a job's life."""

    phase: str
    started_at: str
    message: str


class Progress(TypedDict):
    """How far a transfer has come."""

    done_bytes: int
    total_bytes: int


class Value(TypedDict):
    """A variable that a job was asked to send back."""

    number: NotRequired[int]
    size_bytes: NotRequired[int]
    is_bundle: NotRequired[bool]
    is_unchanged: NotRequired[bool]
    preview: NotRequired[Scalar]
    problem: NotRequired[str]


class Reading(TypedDict):
    """Every GPU of a machine at one moment."""

    time: float
    gpus: list[Gpu]


class Kept(TypedDict):
    """What a job saved, or left in a workspace of its own."""

    message: str
    # The outermost paths, up to ten.
    paths: list[str]
    size_bytes: int
    is_whole: bool


class Job(TypedDict):
    """A cell or a command. Some facts have two names, since clients of the jobs API differ."""

    job_id: str
    id: str
    name: str
    workload_type: str
    metadata: dict[str, Any]
    notebook: NotRequired[str]
    status: Status
    status_reason: NotRequired[str]
    status_message: str
    phase: str
    execution_phase: str
    phases: list[Phase]
    phase_started_at: str
    created_at: str
    queued_at: str
    updated_at: str
    last_status_update: str
    started_at: NotRequired[str]
    completed_at: NotRequired[str]
    wait_duration_seconds: float
    delay_reason: NotRequired[Problem]
    startup_diagnostics: dict[str, bool]
    estimated_cost_usd: CostRange
    run_seconds: NotRequired[float]
    exit_code: NotRequired[int]
    timed_out: bool
    failure: NotRequired[dict[str, str]]
    provider: str
    trusts_pickles: NotRequired[bool]
    # A job on several nodes has none.
    assigned_node_id: NotRequired[str]
    machine: str
    device: NotRequired[str]
    gpu_name: NotRequired[str]
    execution_route: str
    route_reason: str
    execution_mode: str
    image: NotRequired[str]
    optimize_for: NotRequired[str]
    session: NotRequired[str]
    session_id: NotRequired[str]
    # The process that ran it. Another one has none of its variables.
    worker_id: NotRequired[str]
    artifact_count: int
    artifacts_ready: bool
    artifact_revision: int
    progress: NotRequired[Progress]
    queue_place: NotRequired[int]
    background: NotRequired[bool]
    sweep_id: NotRequired[str]
    trial: NotRequired[int]
    rank_ids: NotRequired[list[str]]
    gang_id: NotRequired[str]
    received: NotRequired[list[str]]
    # A sentence for each `!` line that failed, which as in Jupyter does not fail its cell.
    failed_lines: NotRequired[list[str]]
    # Whether its session goes on from a save, and which variables it took from there.
    is_resumed: NotRequired[bool]
    restored: NotRequired[list[str]]
    kept: NotRequired[Kept]
    outputs: NotRequired[list[str]]
    values: NotRequired[dict[str, Value]]
    actual_cost_usd: float
    # These are for a job on a rented machine.
    billing: NotRequired[dict[str, float]]
    price_per_hour_usd: NotRequired[float]
    machine_warm_seconds: NotRequired[float]
    gpu_type: NotRequired[str]
    gpu_vendor: NotRequired[str]
    selected_region: NotRequired[str]
    # Only in the answer to a submit.
    submitted_at: NotRequired[str]
    # Only in the panel's feed.
    log_bytes: NotRequired[int]
    reading: NotRequired[Reading]


class Page(TypedDict):
    """Where a list goes on."""

    limit: int
    has_more: bool
    next_cursor: str | None


class JobPage(Page):
    """Jobs, newest first."""

    jobs: list[Job]


class Finding(TypedDict):
    """Something that screening blocks or warns of."""

    severity: str
    message: str
    fix: str
    part: NotRequired[str]
    line: NotRequired[int]
    cell: NotRequired[int]


class Screening(TypedDict):
    """Whether a job may run on an AMD GPU."""

    can_submit: bool
    findings: list[Finding]


class Estimate(TypedDict):
    """What would happen to a job or a sweep."""

    available: bool
    can_submit: bool
    screening: Screening
    classification: dict[str, str | bool]
    warnings: list[str]
    explanation: str
    candidate_count: int
    capacity_status: dict[str, str | bool]
    routing: dict[str, str]
    unavailable_code: NotRequired[str]
    unavailable_reason: NotRequired[str]
    estimated_cost_usd: NotRequired[CostRange]
    estimated_cost_min_usd: NotRequired[float]
    estimated_cost_max_usd: NotRequired[float]
    estimated_hourly_rate_usd: NotRequired[float]
    likely_gpu_type: NotRequired[str]
    selected_region: NotRequired[str]
    trial_count: NotRequired[int]


class Cancellation(TypedDict):
    """What came of a cancel."""

    job_id: str
    status: Status
    cancelled: bool
    message: str


class LogLine(TypedDict):
    """One line of a job's output."""

    message: str
    stream: str
    category: str
    level: str
    created_at: str
    timestamp: str


class LogPage(TypedDict):
    """Lines of output, oldest first."""

    job_id: str
    items: list[LogLine]
    next_cursor: str
    has_more: bool
    failure_highlight: NotRequired[str]


class LogWindow(TypedDict):
    """The lines that the panel shows, each with its stream."""

    start: int
    lines: list[tuple[str, str]]
    total: int


class Event(TypedDict):
    """A change of phase, or a notice."""

    id: str
    sequence: int
    type: str
    title: str
    message: str
    phase: str
    level: str
    created_at: str
    # Where a forwarded port is reached.
    url: NotRequired[str]


class EventList(TypedDict):
    """A job's events, oldest first."""

    job_id: str
    status: Status
    phase: str
    items: list[Event]


class Availability(TypedDict):
    """Whether one part of a Runtime is complete."""

    state: Literal["available", "delayed", "truncated", "unsupported"]
    reason: str


class Runtime(TypedDict):
    """A job's exit code, and the end of each stream."""

    job_id: str
    status: Status
    timed_out: bool
    stdout_tail: str
    stderr_tail: str
    diagnostics: list[str]
    runtime_availability: dict[str, Availability]
    exit_code: NotRequired[int]


class JobDetail(TypedDict):
    """All that the panel shows of a job."""

    job: Job
    source: str
    events: list[Event]
    findings: list[Finding]
    diagnostics: Diagnostics | None
