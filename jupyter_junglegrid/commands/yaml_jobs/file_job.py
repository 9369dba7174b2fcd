"""A job that a YAML file describes. An option on the command line beats the file's own field."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ... import wire
from ...display.printing import say
from ...model.ports import MAX_FORWARDS, read_port
from ...submit.frontend import Frontend
from ...submit.job_options import JobOptions
from ...submit.tasks.task import Variables
from ...wire.omitting import if_known, pruned
from ..launch import launch


class Invocation(NamedTuple):
    """Which file is run, with what options, and where that was typed."""

    path: Path
    typed: JobOptions
    frontend: Frontend

    def options(self, own: JobOptions) -> JobOptions:
        """Put a file's own options between the defaults and what was typed.

        Variables are left out, since reading the file has settled them.
        """
        options = self.frontend.defaults.overridden_by(own).overridden_by(self.typed)
        return dataclasses.replace(options, env=None, env_file=None, secret=None)


@dataclasses.dataclass
class FileJob:
    """A request, with the settings that it needs and what to tell the user first."""

    request: wire.Request
    options: JobOptions
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)

    def add_variables(self, variables: Variables) -> None:
        fields: wire.Request = {
            "environment": if_known(variables.environment or None),
            "secrets": if_known(variables.secrets or None),
        }
        self.request |= pruned(fields)

    def forward(self, ports: list[int]) -> None:
        """Add a file's ports to those of ``--port``, which may give one another local number."""
        given = self.request.get("ports") or []
        taken = {read_port(port).remote for port in given}
        wanted = [*given, *(str(port) for port in dict.fromkeys(ports) if port not in taken)]
        if wanted:
            self.request["ports"] = wanted[:MAX_FORWARDS]
        if wanted[MAX_FORWARDS:]:
            self.notices.append(f"Only the first {MAX_FORWARDS} ports are forwarded.")

    def leave_out(self, path: Path, names: list[str], why: str = "are not supported") -> None:
        if names:
            self.notices.append(f"{path}: these fields {why}, and left out: {', '.join(names)}.")

    def estimate(self, frontend: Frontend) -> wire.Estimate:
        with self._settings_applied():
            return frontend.client.api.estimate_job(self.request)

    def launch(self, grid: dict[str, list[Any]], frontend: Frontend, *, detach: bool) -> int:
        say(*self.notices)
        with self._settings_applied():
            return launch(self.request, grid, self.options, frontend, detach=detach)

    @contextlib.contextmanager
    def _settings_applied(self) -> Iterator[None]:
        """Settings go with each request, from this process's environment."""
        previous = {name: os.environ[name] for name in self.settings if name in os.environ}
        os.environ.update(self.settings)
        try:
            yield
        finally:
            for name in self.settings:
                del os.environ[name]
            os.environ.update(previous)
