"""Answers about machines, sessions, clusters and providers."""

from typing import NotRequired, TypedDict

from ..runner.protocol.machine_report import Diagnostics


class Trouble(TypedDict):
    """What is wrong, and what to do about it."""

    message: str
    fix: str
    name: NotRequired[str]


class Arriving(TypedDict):
    """How much of its finished jobs' results a machine has sent."""

    done_bytes: int
    total_bytes: int


class Machine(TypedDict):
    """Something that a runner runs on."""

    id: str
    name: str
    provider: str
    state: str
    created_at: str
    expires_at: NotRequired[str]
    release_reason: NotRequired[str]
    # What its jobs had yet to hand over when it was released.
    losses: NotRequired[list[str]]
    # What its last save brought home, a sentence for each session.
    saved: NotRequired[list[str]]
    # Only in the answer about one machine.
    arriving: NotRequired[Arriving]
    device: NotRequired[str]
    diagnostics: NotRequired[Diagnostics]
    problem: NotRequired[Trouble]
    # Of a borrowed machine that we call.
    url: NotRequired[str]
    folder: NotRequired[str]
    # Of a machine that was made for us. A pod is one, though it is not billed.
    size: NotRequired[str]
    region: NotRequired[str]
    gpu_model: NotRequired[str]
    gpu_count: NotRequired[int]
    price_per_hour_usd: NotRequired[float]
    cost_usd: NotRequired[float]
    worst_case_usd: NotRequired[float]
    is_billed: NotRequired[bool]
    is_held: NotRequired[bool]
    can_delete_itself: NotRequired[bool]
    may_still_be_billing: NotRequired[bool]
    image: NotRequired[str]
    ends_at: NotRequired[str]
    idle_until: NotRequired[str]
    status_message: NotRequired[str]
    address: NotRequired[str]
    provider_id: NotRequired[int | str]
    # Only in the answer that adds it.
    notices: NotRequired[list[str]]
    # Only in the panel's feed.
    job_count: NotRequired[int]
    is_spot: NotRequired[bool]
    jobs_end_at: NotRequired[str]
    seconds_in_state: NotRequired[float]
    console_name: NotRequired[str]
    console_url: NotRequired[str]
    # Whether it went, or goes, for a reason that its user has not been told of.
    is_end_news: NotRequired[bool]


class Invitation(Machine):
    """A machine that is yet to join, and the program that joins it, in two forms."""

    python: str
    shell: str


class Node(TypedDict):
    """A machine, as the jobs API lists it."""

    node_id: str
    name: str
    provider: str
    status: str
    has_amd_gpu: bool
    device: NotRequired[str]


class NodeList(TypedDict):
    """The machines within a caller's reach."""

    nodes: list[Node]


class Session(TypedDict):
    """A process that keeps its variables between jobs."""

    id: str
    machine: str
    name: NotRequired[str]
    client_id: NotRequired[str]


class SessionList(TypedDict):
    """The open sessions."""

    sessions: list[Session]


class ClusterPlan(TypedDict):
    """What `cluster up` would order."""

    name: str
    region: str
    version: str
    size: str
    gpu_model: str
    gpu_count: int
    min_nodes: int
    max_nodes: int
    description: str
    is_pool_only: bool
    system_size: str | None
    system_price_per_hour_usd: float
    min_price_per_hour_usd: float
    max_price_per_hour_usd: float
    lifetime_seconds: NotRequired[float | None]
    # Only in a preview.
    notices: NotRequired[list[str]]


class Cluster(ClusterPlan):
    """A Kubernetes cluster that we rent, or our pool in another."""

    id: str
    provider_id: str | None
    state: str
    created_at: str
    # When its lifetime or a budget ends it, if either does.
    ends_at: NotRequired[str | None]
    endpoint: str
    node_count: int
    price_per_hour_usd: float
    cost_usd: float
    may_still_be_billing: bool
    status_message: str
    release_reason: str


class Kubeconfig(TypedDict):
    """A rented cluster's credentials."""

    path: str
    kubeconfig: str


class MachineList(TypedDict):
    """All that is in use, and all that may be billing."""

    machines: list[Machine]
    clusters: list[Cluster]
    orphans: list[str]
    # What has our tags, and is on another home's books or on none.
    strangers: NotRequired[list[str]]
    problems: NotRequired[list[str]]


class Offer(TypedDict):
    """One size of machine in one region."""

    provider: str
    size: str
    region: str
    gpu_model: str
    gpu_count: int
    vram_gb: NotRequired[float]
    disk_gb: NotRequired[float]
    cpus: NotRequired[float]
    memory_gb: NotRequired[float]
    price_per_hour: float
    minimum_billed_s: float
    is_billed: bool
    is_spot: bool
    is_listed: bool
    available: bool


class Host(TypedDict):
    """A computer on which a provider places machines, such as a cluster's node."""

    provider: str
    node: str
    gpu_model: str
    resource: str
    vram_gb: NotRequired[float]
    gpu_count: int
    free_count: NotRequired[int]
    problem: NotRequired[str]


class OfferList(TypedDict):
    """The GPUs at hand, and those for rent."""

    offers: list[Offer]
    nodes: list[Host]
    machines: list[Machine]
    problems: list[str]


class Context(TypedDict):
    """One context of a kubeconfig."""

    name: str
    is_used: bool


class CheckReport(TypedDict):
    """Whether a provider can run a job now, and if not, how to mend that."""

    status: str
    message: str
    fix: str
    offers: NotRequired[list[Offer]]
    contexts: NotRequired[list[Context]]
    missing_scope: NotRequired[str]
    missing_rights: NotRequired[list[str]]


class ProviderCheck(CheckReport):
    """A provider's report, and the troubles of its machines."""

    name: str
    machines: list[Trouble]


class Reaped(TypedDict):
    """A machine whose time was up, and what became of it."""

    id: int | str
    name: str
    expired_at: str
    outcome: str
    problem: NotRequired[str]
