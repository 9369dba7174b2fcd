"""Answers about the orchestrator itself: errors, keys, settings and the panel's feed."""

from typing import Literal, NotRequired, TypedDict

from .jobs import Job, Problem
from .machines import Cluster, Machine
from .spending import SpendingTotals
from .sweeps import Sweep


class Error(Problem):
    """A refusal."""

    ok: bool
    error: Problem


class Removal(TypedDict):
    """What was deleted."""

    removed: str


class ServiceStatus(TypedDict):
    """The orchestrator's process, and how busy it is."""

    pid: int
    url: str
    version: str
    unfinished_jobs: int
    machines: int


class Key(TypedDict):
    """An API key."""

    id: str
    name: str
    targets: list[str]
    scopes: list[str]
    created_at: str
    # Its token, only in the answer that makes it.
    key: NotRequired[str]


class SettingNames(TypedDict):
    """What a client must know to send its settings."""

    # For each variable: the setting's own name, and whether it holds text, paths or either.
    variables: dict[str, tuple[str, str]]
    targets: list[str]


class Setting(TypedDict):
    """One field of the panel's form."""

    name: str
    help: str
    kind: Literal["text", "secret", "switch", "duration"]
    default: str
    value: str
    is_set: bool
    is_from_environment: bool


class Update(TypedDict):
    """One line of the panel's feed."""

    time: float
    machines: list[Machine]
    clusters: list[Cluster]
    orphans: list[str]
    # A sentence for each machine that has our tags, and that this home has no record of.
    strangers: list[str]
    spending: SpendingTotals
    # Those that are running, and those that changed since the last update.
    jobs: list[Job]
    # At first the newest, and from then on those that changed.
    sweeps: list[Sweep]
