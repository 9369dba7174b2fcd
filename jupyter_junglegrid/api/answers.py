"""The shapes of the jobs API's answers, for the OpenAPI document. An answer may hold more."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from ..model.uploads import Kind

Status = Literal["queued", "assigned", "running", "completed", "failed", "cancelled"]


class Problem(Struct):
    code: str
    message: str


class Error(Problem):
    ok: bool
    error: Problem


class CostRange(Struct):
    min: float
    max: float


class Job(Struct):
    job_id: str
    id: str
    name: str
    workload_type: str
    metadata: dict[str, Any]
    status: Status
    status_message: str
    phase: str
    execution_phase: str
    created_at: str
    queued_at: str
    updated_at: str
    timed_out: bool
    artifacts_ready: bool
    status_reason: str | UnsetType = UNSET
    started_at: str | UnsetType = UNSET
    completed_at: str | UnsetType = UNSET
    exit_code: int | UnsetType = UNSET
    provider: str | UnsetType = UNSET
    assigned_node_id: str | UnsetType = UNSET
    gpu_type: str | UnsetType = UNSET
    selected_region: str | UnsetType = UNSET
    route_reason: str | UnsetType = UNSET
    estimated_cost_usd: CostRange | UnsetType = UNSET
    actual_cost_usd: float | UnsetType | None = UNSET


class _Page(Struct):
    limit: int
    has_more: bool
    next_cursor: str | None


class JobPage(_Page):
    jobs: list[Job]


class Finding(Struct):
    severity: str
    message: str
    line: int | UnsetType = UNSET
    fix: str | UnsetType = UNSET


class Screening(Struct):
    can_submit: bool
    findings: list[Finding]


class Estimate(Struct):
    available: bool
    can_submit: bool
    screening: Screening
    unavailable_code: str | UnsetType = UNSET
    unavailable_reason: str | UnsetType = UNSET
    warnings: list[str] | UnsetType = UNSET
    estimated_cost_usd: CostRange | UnsetType = UNSET
    estimated_hourly_rate_usd: float | UnsetType = UNSET
    likely_gpu_type: str | UnsetType = UNSET
    routing: dict[str, Any] | UnsetType = UNSET
    capacity: dict[str, Any] | UnsetType = UNSET


class Cancellation(Struct):
    job_id: str
    status: Status
    cancelled: bool
    message: str


class LogLine(Struct):
    message: str
    stream: Literal["stdout", "stderr"]
    category: str
    level: str
    created_at: str
    timestamp: str


class LogPage(Struct):
    job_id: str
    items: list[LogLine]
    next_cursor: str
    has_more: bool
    failure_highlight: str | UnsetType = UNSET


class Event(Struct):
    id: str
    sequence: int
    type: str
    title: str
    message: str
    phase: str
    level: str
    created_at: str


class EventList(Struct):
    job_id: str
    status: Status
    phase: str
    items: list[Event]


class Availability(Struct):
    state: Literal["available", "delayed", "truncated", "unsupported"]
    reason: str


class Runtime(Struct):
    job_id: str
    status: Status
    timed_out: bool
    stdout_tail: str
    stderr_tail: str
    diagnostics: list[str]
    runtime_availability: dict[str, Availability]
    exit_code: int | UnsetType = UNSET


class Artifact(Struct):
    artifact_id: str
    job_id: str
    filename: str
    content_type: str
    size_bytes: int
    sha256: str
    status: Literal["pending", "ready", "failed"]
    ready: bool
    created_at: str


class ArtifactList(Struct):
    job_id: str
    artifacts: list[Artifact]


class DownloadLink(Struct):
    url: str
    download_url: str
    expires_at: str
    artifact: Artifact


class Input(Struct):
    input_id: str
    filename: str
    content_type: str
    kind: Kind
    status: Literal["pending", "uploaded"]
    ready: bool
    size_bytes: int | None
    mount_path: str
    created_at: str
    expires_at: str
    sha256: str | UnsetType = UNSET


class InputPage(_Page):
    inputs: list[Input]


class UploadTicket(Struct):
    input_id: str
    filename: str
    method: Literal["PUT"]
    upload_url: str
    token: str
    expires_at: str
    complete_url: str
    max_size_bytes: int


class UploadLimit(Struct):
    max_size_bytes: int


class NewInput(Struct):
    input_id: str
    upload: UploadTicket


class Removal(Struct):
    removed: str


class Node(Struct):
    node_id: str
    name: str
    provider: str
    status: str
    has_amd_gpu: bool
    device: str | UnsetType = UNSET


class NodeList(Struct):
    nodes: list[Node]
