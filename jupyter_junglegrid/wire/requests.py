"""What our own clients send. The orchestrator checks it against the structs in ``model``."""

from typing import TypedDict

from .jobs import Scalar


class Origin(TypedDict, total=False):
    """Who submits a job."""

    python: str
    notebook: str
    kernel: str
    gpu_variables: dict[str, str]
    cell_number: int | None
    cell_id: str | None
    tick: int


class Variable(TypedDict, total=False):
    """A notebook's variable; ``model.variables`` explains each field."""

    name: str
    digest: str
    same_as: str | None
    bundle: str
    secret: str
    problem: str
    size: int
    set_at: int
    fetched_at: int
    is_forced: bool
    is_module: bool
    is_object: bool
    labels: str
    is_behind: bool
    is_deleted: bool
    refit: str


class Auto(TypedDict, total=False):
    """What keeps a session and its notebook alike; ``model.auto`` explains each field."""

    reads: list[str]
    reads_all: bool
    trust: bool
    settings: str
    settings_known_to: str | None
    variables: list[str]
    attributes: list[str]
    set_attributes: list[str]
    imported: list[str]
    homes: dict[str, list[tuple[str, str]]]
    checks: dict[str, str]
    places: dict[str, str]
    folders: list[str]
    newer_there: list[str]
    newer_here: list[str]
    deleted_here: list[str]
    artifacts: dict[str, str]
    outside: list[str]
    unsent: str
    is_every_cell: bool


class Fetch(TypedDict):
    """The session that has what a local cell is about to read."""

    session_id: str
    worker: str | None
    fingerprints: dict[str, str]


class Request(TypedDict, total=False):
    """The fields of a job that a client's code names. Options add others by their table."""

    name: str
    code: str
    client_id: str
    gpu_vendor: str
    execution_mode: str
    image: str
    script: dict[str, str]
    environment: dict[str, str]
    secrets: dict[str, str]
    files: dict[str, str]
    metadata: dict[str, str]
    command: list[str]
    args: list[str]
    requirements: list[str]
    imports: list[str]
    import_paths: list[str]
    assigns: list[str]
    outputs: list[str]
    output_mates: list[str]
    output_paths: list[str]
    ports: list[str]
    auto: Auto
    fetch: Fetch
    cells: list[dict[str, int]]
    variables: list[Variable]
    origin: Origin
    background: bool
    trust: bool
    accepts_input: bool
    shows_widgets: bool
    own_machine: bool
    nodes: int
    gpu_count: int
    cpus: float
    memory_gb: float
    min_vram_gb: float
    disk_gb: float
    max_price_per_hour: float


class Point(TypedDict, total=False):
    """One value of a sweep's parameter."""

    label: Scalar
    digest: str
    size: int


class SweepBody(TypedDict):
    """A job, and the values to run it with."""

    job: Request
    grid: dict[str, list[Point]]
    parallel: int | None
