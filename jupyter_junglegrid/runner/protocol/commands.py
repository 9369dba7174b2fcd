"""The frames that a runner is sent. Its ``Connection._on_KIND`` takes each one's fields."""

from __future__ import annotations

from typing import Literal, TypedDict, Union

from .door_messages import Door
from .frames import encode
from .messages import ParcelTerms, RunSpec, SelfDeleteTerms
from .pieces import Number


class Ping(TypedDict):
    """Asks for a ``pong``."""

    kind: Literal["ping"]


class Pace(TypedDict):
    """Has the runner treat the link as a slow one."""

    kind: Literal["pace"]
    least_window_bytes: int


class Run(TypedDict):
    """Starts a job, and follows its journal."""

    kind: Literal["run"]
    job: str
    spec: RunSpec


class Position(TypedDict):
    """Asks for a job's journal from this offset, or says that it is stored up to there."""

    kind: Literal["follow", "ack"]
    job: str
    offset: int


class Cancel(TypedDict):
    """Interrupts a job, or kills it. Nothing more is wanted of one that is disowned."""

    kind: Literal["cancel"]
    job: str
    force: bool
    is_disowned: bool


class Read(TypedDict):
    """Asks for a piece of a result, ``unless`` it has the digest of one that we hold."""

    kind: Literal["read"]
    job: str
    number: Number
    offset: int
    unless: str | None


class Input(TypedDict):
    """Answers a ``want``, with the piece as its body or with the digest of the runner's own."""

    kind: Literal["input"]
    job: str
    number: Number
    offset: int
    same_as: str | None


class File(TypedDict):
    """Has a whole small input as its body, before that is asked for."""

    kind: Literal["file"]
    job: str
    number: Number


class Collected(TypedDict):
    """Lets the runner delete its copies of these results."""

    kind: Literal["collected"]
    job: str
    numbers: list[int]


class Forget(TypedDict):
    """Lets the runner delete all of these jobs."""

    kind: Literal["forget"]
    jobs: list[str]


class Sessions(TypedDict):
    """Closes every session but these."""

    kind: Literal["sessions"]
    keep: list[str]


class Upgrade(TypedDict):
    """Has the zipapp to restart as for its body. With ``force``, sessions are closed for that."""

    kind: Literal["upgrade"]
    force: bool


class SelfDelete(TypedDict):
    """Arms a rented machine to delete itself."""

    kind: Literal["self_delete"]
    terms: SelfDeleteTerms


class Parcel(TypedDict):
    """Arms a rented machine to leave its work in the bucket."""

    kind: Literal["parcel"]
    parcel: ParcelTerms


class Open(TypedDict):
    """Opens a stream to what the door names."""

    kind: Literal["open"]
    stream: int
    door: Door


_OfAJob = Union[Run, Position, Cancel, Read, Input, File, Collected]
Command = Union[_OfAJob, Ping, Pace, Forget, Sessions, Upgrade, SelfDelete, Parcel, Open]


def encode_command(command: Command, body: bytes = b"") -> bytes:
    return encode(command["kind"], body, **command)
