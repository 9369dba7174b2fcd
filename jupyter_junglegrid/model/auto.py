"""What a notebook adds to a cell's request, so that the session and the notebook stay alike."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from .variables import Digest, Name

_Path = Annotated[str, Meta(max_length=4096)]
_Names = Annotated[list[Name], Meta(max_length=10_000)]
_Paths = Annotated[list[_Path], Meta(max_length=20_000)]


class Auto(Struct, kw_only=True, omit_defaults=True):
    """A request that has this is told what its cell has changed."""

    # The names from which the cell can reach the values that it may change.
    reads: _Names = []
    reads_all: bool = False
    # The notebook takes pickles and settings from this machine, whoever controls it.
    trust: bool = False
    # The blob of the libraries' settings, and the worker that has them as they are now.
    settings: Digest | None = None
    settings_known_to: Name | None = None
    # The environment variables and the modules' attributes that count among those settings.
    variables: _Names = []
    attributes: _Names = []
    # Those of them that cells have set, which outlast a reload of their module.
    set_attributes: _Names = []
    # Those of the project's modules that are sent, and that the notebook has imported already.
    imported: _Paths = []
    # For each variable that is a global of the project's modules too, those modules and its names.
    homes: Annotated[dict[Name, list[tuple[_Path, Name]]], Meta(max_length=10_000)] = {}
    # For each name or field that depends on the hardware, code that checks its recipe.
    checks: Annotated[dict[_Path, str], Meta(max_length=10_000)] = {}
    # The notebook's folders, and where each is in the workspace.
    places: Annotated[dict[_Path, _Path], Meta(max_length=1000)] = {}
    # Folders that the notebook has, and in which the cell may write.
    folders: _Paths = []
    # Files that the session wrote: those whose copy there stays, and those since changed here.
    newer_there: _Paths = []
    newer_here: _Paths = []
    # Those that came here and were then deleted, and the folders that went with them.
    deleted_here: _Paths = []
    # The artifacts that the cell names, each with the job whose file the notebook has, or "".
    artifacts: Annotated[dict[_Path, _Path], Meta(max_length=1000)] = {}
    # Paths outside the project that the cell names and the notebook has. The machine may not.
    outside: _Paths = []
    # Every cell is remote, so nobody needs telling that a setting stays on the machine.
    is_every_cell: bool = False
    # Why some files that the cell names were not sent. Only the notebook's computer can do without.
    unsent: Annotated[str, Meta(max_length=2000)] | None = None


class Fetch(Struct, kw_only=True, omit_defaults=True):
    """Makes a job that runs no code, and only sends back its ``outputs`` and ``output_paths``."""

    session_id: Name
    # The process that had the variables, and the fingerprints of the notebook's copies.
    worker: Name | None = None
    fingerprints: Annotated[dict[Name, Name], Meta(max_length=100)] = {}
