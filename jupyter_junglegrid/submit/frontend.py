"""What a command needs of the place where it was typed."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from .. import wire
from ..client.client import Client
from ..client.events import EventStream
from ..client.job import Job
from ..client.sweep import Sweep
from .job_options import JobOptions


class Frontend(Protocol):
    """A terminal or a notebook. The methods that show something return the exit status."""

    # How the user calls us there, for messages.
    program: str
    # What is typed and printed there is saved in a file, which people share.
    saves_output: bool
    # Whose default sessions `reset` clears.
    client_id: str | None
    defaults: JobOptions
    # Where artifacts go.
    folder: Path

    @property
    def client(self) -> Client: ...

    @property
    def root(self) -> str:
        """The folder that a job's workspace stands for."""

    @property
    def wish(self) -> wire.Wish:
        """Which machine and workspace a command means if it names none."""

    def watch(self, stream: EventStream) -> int:
        """Show a job until it ends, and fetch its artifacts."""

    def attach(self, handle: Job | Sweep, options: JobOptions) -> int:
        """Show a job or a sweep that has been started, as if it had been started here."""

    def print_log(self, job: Job, *, follow: bool) -> None:
        """Print a job's output, and leave the job alone."""

    def report(self, news: str) -> None:
        """Tell of something that went well."""

    def ask_secret(self, prompt: str) -> str:
        """Ask without echo. The answer is empty if there is nobody to ask."""

    def print_variables(self) -> None:
        """List the variables, with where the newest value of each is."""

    def set_defaults(self, options: JobOptions, *, every_cell: bool | None = None) -> None:
        """Use these options for the jobs that follow, and perhaps make every cell one."""

    def run_server(self, argv: list[str]) -> int:
        """Run a program that stays in the foreground."""
