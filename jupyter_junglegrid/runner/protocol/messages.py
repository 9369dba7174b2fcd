"""What a runner is told of its jobs, and what a cell has changed. These names are the protocol.

A reader ignores fields that it does not know. A shape with ``total=False`` has fields that are sent
only when they apply, or that an older orchestrator does not send.
"""

from __future__ import annotations

from typing import TypedDict


class Install(TypedDict, total=False):
    """Packages that pip gets together. A framework's ``check`` is code that proves it works."""

    name: str
    requirements: list[str]
    index_url: str | None
    is_framework: bool
    check: str


class Setup(TypedDict, total=False):
    """What a job runs in, and what is installed for it first."""

    image: str | None
    installs: list[Install]
    index_url: str | None
    is_rented: bool
    is_pod: bool
    has_rocm: bool
    # Frameworks that must be ROCm builds, should any package come to need them.
    on_demand: dict[str, Install]
    # What the session had installed on its last machine.
    pins: list[str]
    program_folders: list[str]
    warnings: list[str]


class Upload(TypedDict):
    """An uploaded file, and its place in the workspace."""

    path: str
    size_bytes: int
    sha256: str


class FileGroup(TypedDict):
    """The files that one pattern chose, by the digest of their manifest."""

    pattern: str
    manifest: str
    size: int
    # If not, an earlier job of the session named it.
    is_named: bool


class BlobSource(TypedDict):
    """Whose blobs a job uses, and their folder if the runner is on the orchestrator's computer."""

    owner: str
    spool: str | None


class Variable(TypedDict, total=False):
    """A notebook's variable, and whether the session should take it."""

    name: str
    verdict: str
    blob: str | None
    size: int
    is_bundled: bool
    is_forced: bool
    secret: str | None
    problem: str | None
    # The blob that holds its labels.
    labels: str | None
    labels_size: int
    # The notebook knows that a session may have changed its own copy.
    is_behind: bool
    is_deleted: bool
    # Code that works out again the parts of it that depend on the hardware.
    refit: str | None
    # The runner adds these for the worker.
    is_due: bool
    is_changed: bool


class Variables(TypedDict):
    """A cell's variables. Their verdicts hold for the worker that has this id."""

    worker: str | None
    entries: list[Variable]


class NotebookCell(TypedDict, total=False):
    """One cell's share of a whole notebook's code."""

    lines: int
    may_fail: bool


class Auto(TypedDict, total=False):
    """What keeps a session and its notebook alike; ``model.auto`` explains each field."""

    reads: list[str]
    reads_all: bool
    is_trusted: bool
    is_local: bool
    is_every_cell: bool
    settings: str | None
    settings_size: int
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
    outside: list[str]


class Fetch(TypedDict):
    """A job that runs no code, and only sends back what a notebook's cell is about to read."""

    # The process that had the variables, and the fingerprints of the notebook's copies.
    worker: str | None
    fingerprints: dict[str, str]


class Change(TypedDict, total=False):
    """A variable that a cell has changed, or may have."""

    size: int
    is_deleted: bool
    # The name stands for another object than before.
    is_replaced: bool
    # Another name among the changes that stands for the same object.
    same_as: str
    # The variables whose memory it views, if it travels as a copy.
    views: list[str]
    # A small value comes at once, in base64, with the modules that unpacking it imports.
    packed: str
    modules: list[str]


class Changes(TypedDict, total=False):
    """All that a cell has changed, which its journal's ``changes`` record holds."""

    values: dict[str, Change]
    # Packed objects that variables let go of in the cell, but that the notebook may hold elsewhere.
    nameless: list[str]
    # Of the names and fields that depended on the hardware, those that no longer do.
    overridden: list[str]
    settings: str
    # Paths in the workspace, with their sizes. A folder's ends with a slash.
    written: dict[str, int]
    deleted: list[str]
    # Paths that the cell did not find there, folders that it listed, and its globs.
    sought: list[str]


# Among what a save offers, the name of the session's settings. No variable can have it.
SETTINGS = "the settings"


class Saved(TypedDict, total=False):
    """A file or some variables, on the way home or back. ``model.save.Entry`` explains most."""

    path: str
    names: list[str]
    size: int
    sha256: str
    number: int
    problem: str
    needs: list[str]
    link: str
    modified: float
    is_executable: bool
    base: str
    is_bundle: bool
    is_trusted: bool
    # The session's present process has not had it yet.
    is_away: bool
    is_waiting: bool


class Restore(TypedDict):
    """What a job is given of what was saved."""

    source: BlobSource
    files: list[Saved]
    # How many files are not given, since their machine was not trusted.
    withheld: int
    # Whether large files may be left until they are needed.
    may_wait: bool
    variables: list[Saved]
    # For a new process.
    settings: Saved | None


class NamedArtifacts(TypedDict):
    """What a cell names under artifacts/, and its notebook's folder has from elsewhere."""

    source: BlobSource
    # One with a problem is not given.
    files: list[Saved]


class Staged(TypedDict):
    """An input that a bucket has."""

    url: str
    sha256: str


class RunSpec(TypedDict, total=False):
    """The ``spec`` of a ``run`` frame: all that the runner is told of a job."""

    code: str | None
    cells: list[NotebookCell] | None
    command: list[str]
    script: dict[str, str] | None
    env: dict[str, str]
    secrets: dict[str, str] | None
    timeout_s: float | None
    setup: Setup
    session: str | None
    workspace: str
    cell_number: int | None
    # The client's interpreter and GPU variables, for a job on its own computer.
    python: str | None
    gpu_variables: dict[str, str] | None
    gpu_count: int | None
    # The GPUs that fit the job, and whether it asked for a kind.
    gpus: list[str]
    insists_on_gpus: bool
    inputs: list[Upload]
    blobs: BlobSource
    files: list[FileGroup]
    variables: Variables | None
    import_paths: list[str] | None
    assigns: list[str] | None
    outputs: list[str] | None
    output_mates: list[str] | None
    output_paths: list[str] | None
    # Whether a large value gets a checksum, by which the orchestrator may find that it has it.
    sums_values: bool
    auto: Auto | None
    fetch: Fetch | None
    # After how long to say that a job which computes has left its GPUs idle.
    idle_gpu_s: float | None
    # Whether to tell of the ports that its processes listen on.
    watches_ports: bool
    # For its artifacts, above those of an earlier attempt on another machine.
    first_number: int
    # It is a fetch that saves its session; or it has none, and this much of what it leaves is kept.
    is_save: bool
    kept_bytes: int
    restore: Restore | None
    named_artifacts: NamedArtifacts
    # Nothing is saved of its workspace, so no file can wait to come.
    has_no_save: bool
    # By an upload's place in the inputs, or a blob's digest.
    staged: dict[str, Staged]
    shows_widgets: bool
    # How long a prompt waits with no word from its kernel. With none, nobody can answer.
    prompt_patience_s: float | None


class SelfDeleteTerms(TypedDict, total=False):
    """When a rented machine deletes itself, and with which address and token."""

    url: str
    token: str
    ends_in_s: float
    kept_for_s: float
    idle_timeout_s: float
    # The runner adds these, on its own clock.
    ends_at: float
    kept_until: float


class ParcelTerms(TypedDict):
    """How a rented machine leaves its work in the bucket."""

    # One for each slot, and last the index's.
    urls: list[str]
    # How long before it deletes itself at its lifetime's end its jobs are stopped.
    wind_down_s: float
    save_timeout_s: float
