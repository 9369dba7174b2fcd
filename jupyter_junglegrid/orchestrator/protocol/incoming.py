"""The shapes that a runner's frames are checked against, before any of them is believed."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from ...model.diagnostics import Diagnostics
from ...model.variables import Digest

_Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Hello(Struct):
    """A runner's first frame on each link."""

    protocol: int
    jobs: list[str]
    diagnostics: Diagnostics
    build: str | None = None
    has_doors: bool = False
    can_pace: bool = False


class StreamFrame(Struct):
    """Any frame of a stream."""

    stream: int
    size: Annotated[int, Meta(ge=0)] = 0
    problem: str = ""


class Listening(Struct):
    """The open ports, by the id of their session, or of the job that has none."""

    ports: dict[str, list[Annotated[int, Meta(ge=1, le=65535)]]]


class Records(Struct):
    """The place of a piece of a job's journal."""

    job: str
    offset: int


class Missing(Struct):
    """A runner does not have a job that it was asked about."""

    job: str
    cause: str


class Want(Struct):
    """A runner asks for a piece of an upload, by its place in the job's inputs, or of a blob."""

    job: str
    number: Annotated[int, Meta(ge=0)] | Digest
    offset: _Count
    unless: Annotated[str, Meta(max_length=64)] | None = None


class Piece(Struct):
    """A runner's answer about a job, a result's number and an offset."""

    of: tuple[str, int, int]
    same_as: str | None = None


class SmallFile(Struct):
    """A whole result that a runner sends unasked."""

    job: str
    number: _Count
