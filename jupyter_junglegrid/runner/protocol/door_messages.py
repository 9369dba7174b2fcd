"""What opens a stream to a machine, and what is said over one. These names are the protocol."""

from __future__ import annotations

from typing import TypedDict


class Question(TypedDict):
    """A press of Tab, which is ``complete``, or of Shift+Tab, which is ``inspect``."""

    kind: str
    code: str
    cursor: int
    detail_level: int


class Completion(TypedDict):
    """Text that could replace a range of the code."""

    start: int
    end: int
    text: str
    type: str


class Reply(TypedDict):
    """What a worker knows about a question."""

    completions: list[Completion]
    help: str


class Answer(TypedDict, total=False):
    """What ends a worker's prompt. With neither a text nor a refusal, it is the end of input."""

    text: str
    # The text is masked from now on.
    is_secret: bool
    refusal: str


class Door(TypedDict, total=False):
    """What a new stream leads to. Each kind reads its own fields."""

    kind: str
    # A session with its workspace, or else a job that has none.
    session: str
    workspace: str
    job: str
    port: int
    path: str
    is_deep: bool
    command: list[str]
    # Columns and rows.
    terminal: list[int] | None
    # Whose widgets, and the last change of theirs that the kernel has.
    worker: str | None
    version: int
    question: Question
    # A prompt's number, and its answer if there is one yet.
    number: int
    answer: Answer | None


class FileEntry(TypedDict):
    """A file or a folder of a workspace."""

    path: str
    is_folder: bool
    is_link: bool
    size_bytes: int
    modified: float
