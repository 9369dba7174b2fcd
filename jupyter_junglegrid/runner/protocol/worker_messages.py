"""What a runner and its workers say to each other."""

from __future__ import annotations

from typing import Any, TypedDict

from .door_messages import Reply
from .messages import Auto, Changes, Fetch, NotebookCell, Saved, Variable

# Within a workspace: the record of the saved files that have yet to come, and where to ask.
WAITING, ASKS = ".junglegrid/waiting.json", ".junglegrid/asks"


class CellSpec(TypedDict):
    """The ``run`` frame that a runner sends to a worker."""

    code: str
    cells: list[NotebookCell] | None
    cell_number: int | None
    env: dict[str, str]
    # Within the workspace, where packed values are handed over.
    folder: str
    variables: list[Variable]
    # Each local module's digest, or None if none has changed.
    modules: dict[str, str] | None
    import_paths: list[str]
    assigns: list[str]
    outputs: list[str]
    output_mates: list[str]
    auto: Auto | None
    fetch: Fetch | None
    # Whether the process outlives the cell, and the values that must not come back unasked.
    is_session: bool
    secrets: list[str]
    saved: list[Saved]
    saved_settings: Saved | None
    has_waiting_files: bool
    accepts_input: bool
    shows_widgets: bool


class Value(TypedDict, total=False):
    """A variable that a cell sends back: its file, or else the problem with it."""

    name: str
    file: str
    number: int
    size: int
    sha256: str
    is_bundle: bool
    is_unchanged: bool
    preview: Any
    problem: str


class WorkerReport(TypedDict, total=False):
    """The ``finished`` frame that a worker sends when a cell has ended."""

    outcome: Ending
    received: list[str]
    assigned: list[str]
    values: list[Value]
    changes: Changes
    # It has more open than before, so one may be a server's socket.
    has_opened_files: bool
    reply: Reply
    saved: list[Saved]
    restored: list[str]
    failed_lines: list[str]


class Ending(TypedDict):
    """How a cell ended."""

    reason: str
    exit_code: int | None
    message: str
