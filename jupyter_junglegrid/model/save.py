"""What is kept at home of a workspace and of a session, so that they outlive their machine."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from ..text.units import format_bytes, format_count
from .variables import Name, Size

FORMAT = 1
# Of what a job outside any session leaves in its workspace.
MAX_LEFT_BYTES = 1 << 30
_MAX_NAMED = 10

Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
_Path = Annotated[str, Meta(max_length=4096)]


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A file, or variables that were packed together. With no checksum, it was only listed."""

    path: _Path | None = None
    names: list[Name] = []
    size: Size
    sha256: Sha256 | None = None
    # Among its job's artifacts, until it has arrived.
    number: Size | None = None
    problem: Annotated[str, Meta(max_length=2000)] | None = None
    # The variables that must be there before it, or that its code reads.
    needs: list[Name] = []
    link: _Path | None = None
    modified: Annotated[float, Meta(ge=-1e10, le=1e11)] = 0
    is_executable: bool = False
    # The digest of the user's own file, of which it is a changed copy.
    base: Annotated[str, Meta(max_length=64)] | None = None
    # It never came to the machine, so what was saved of it stands.
    is_waiting: bool = False
    # We set this, by the machine that it came from.
    is_trusted: bool = False

    @property
    def title(self) -> str:
        return self.path or ", ".join(self.names)


class Save(Struct, kw_only=True):
    """One workspace's files."""

    format: int = FORMAT
    # Of the job that last changed it.
    id: str
    machine: str
    saved_at: float
    files: dict[str, Entry] = {}


class Holding(Struct, omit_defaults=True):
    """A workspace that is on a machine."""

    workspace: str
    key_id: str | None = None
    session_id: str | None = None
    # The save whose files the machine has.
    save_id: str | None = None
    # When its last cell began, by the machine's clock, if it can leave a save in the bucket.
    used_at: float = 0


class Kept(Struct):
    """How much a job saved, and a sentence for each thing that it could not."""

    variables: int = 0
    files: int = 0
    size_bytes: int = 0
    # The outermost of the files' paths.
    paths: list[str] = []
    # Those that cannot be copied at all, and those that only did not arrive.
    unfit: list[str] = []
    missed: list[str] = []

    def __str__(self) -> str:
        counts = (
            f"{format_count(self.variables, 'variable')} and {format_count(self.files, 'file')}"
        )
        unsaved = name_some([*self.missed, *self.unfit])
        return f"Saved {counts} ({format_bytes(self.size_bytes)})." + (
            f" Not saved: {unsaved}." if unsaved else ""
        )


def name_some(things: list[str]) -> str:
    more = f"; and {len(things) - _MAX_NAMED:,} more" if things[_MAX_NAMED:] else ""
    return "; ".join(things[:_MAX_NAMED]) + more
