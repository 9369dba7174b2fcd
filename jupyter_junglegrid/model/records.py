"""The records of a job's journal. A runner is not trusted, so each is checked against these."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ..runner.protocol import messages
from .save import Entry
from .variables import Name, Preview

_Word = Annotated[str, Meta(max_length=100)]
_Message = Annotated[str, Meta(max_length=10_000)]
_Names = Annotated[list[Name], Meta(max_length=10_000)]
_Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Record(Struct, tag_field="kind", tag=str.lower, kw_only=True):
    """One entry of a journal. Its class's name is its kind on the wire."""

    time: Annotated[float, Meta(ge=0, le=1e10)]


class Output(Record, kw_only=True):
    """What the job showed. These go to its log; all other records change the job itself."""

    # Where this record ends in the runner's journal, which is where to resume after it.
    journal_offset: int = 0


class Stdout(Output):
    """Text that the job printed."""

    text: str


class Stderr(Stdout):
    """Text that the job wrote to standard error."""


class Display(Output):
    """A rich output, as a MIME bundle."""

    data: dict[str, Any]
    metadata: dict[str, Any]
    display_id: str | None = None


class Update(Display):
    """New content for an earlier display."""


class Result(Display):
    """The value of a cell's last expression."""


class Clear(Output):
    """A call of ``clear_output``."""

    wait: bool


class Error(Output):
    """An exception that the job's code did not catch."""

    ename: str
    evalue: str
    traceback: list[str]


class Cell(Output):
    """In a whole notebook, what follows is this cell's."""

    index: _Count
    execution_count: _Count


class Prompt(Output):
    """The job waits for its user to type something. The answer is never recorded."""

    number: _Count
    prompt: str
    is_password: bool


class Started(Record):
    """The job's own code has begun to run."""

    worker: _Word | None


class Notice(Record):
    """Something that the runner has to tell the user."""

    level: Literal["info", "warning"]
    message: _Message


class Progress(Record):
    """How far the runner is with preparing the job."""

    message: _Message
    done_bytes: _Count = 0
    total_bytes: _Count = 0


class Packages(Record):
    """All that the session has installed, as arguments for pip."""

    pins: Annotated[list[Annotated[str, Meta(max_length=2000)]], Meta(max_length=2000)]


class Artifact(Record):
    """A file under ``artifacts/`` is ready to be collected."""

    number: _Count
    path: Annotated[str, Meta(max_length=4096)]
    size: _Count
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    # Its path starts from the workspace, and not from artifacts/.
    is_output: bool = False
    # The checksum of what the job found at that path, or "" if nothing. Older runners do not say.
    base: Annotated[str, Meta(pattern="^([0-9a-f]{64})?$")] | None = None


class Withdrawn(Record):
    """The job deleted an artifact that it had announced."""

    path: Annotated[str, Meta(max_length=4096)]
    is_output: bool = False


class Value(Record):
    """A variable is ready to be collected, or could not be packed."""

    name: Name
    number: _Count | None = None
    size: _Count = 0
    # Only of a large one that crosses a network.
    sha256: Annotated[str, Meta(pattern="^([0-9a-f]{64})?$")] = ""
    is_bundle: bool = False
    is_unchanged: bool = False
    preview: Preview = None
    problem: _Message | None = None


class Saved(Record):
    """Files and variables that are offered for keeping, or more about some that were."""

    entries: Annotated[list[Entry], Meta(max_length=50_000)]


class Changes(Record):
    """What a notebook's cell has changed. The notebook decides how much of it to believe."""

    changes: messages.Changes


class Ended(Record):
    """The last record of every job."""

    reason: _Word
    exit_code: Annotated[int, Meta(ge=0, le=255)] | None
    message: _Message
    worker_died: bool
    received: _Names = []
    assigned: _Names = []
    restored: _Names = []
    failed_lines: Annotated[list[_Message], Meta(max_length=100)] = []
    # Those that came back with its changes. An older runner says nothing.
    returned: _Names | None = None


AnyOutput = Stdout | Stderr | Display | Update | Result | Clear | Error | Cell | Prompt
AnyRecord = (
    AnyOutput
    | Started
    | Notice
    | Progress
    | Packages
    | Artifact
    | Withdrawn
    | Value
    | Saved
    | Changes
    | Ended
)
