"""Submits requests as they are, and finds jobs. ``submit.client`` adds files and packages."""

from __future__ import annotations

import difflib
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, cast

from .. import wire
from ..errors import InvalidRequestError
from ..home import Home
from ..runner.gpus.variables import pick_gpu_variables
from ..text.units import parse_duration
from .api import Api
from .job import Job
from .launcher import remote_address
from .sweep import Sweep

_PAGE_SIZE = 100
_KEYWORDS = ("target", "env", "timeout", "pip", "requirements_file", "env_file")


class Client:
    """A connection to one orchestrator."""

    def __init__(
        self,
        *,
        url: str | None = None,
        token: str | None = None,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        self.api = self.transport = Api(Home(home), remote_address(url, token))
        weakref.finalize(self, self.api.close)

    def submit(
        self,
        code: str | None = None,
        *,
        command: str | Sequence[str] | None = None,
        target: str | None = None,
        session: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | str | None = None,
        **fields: Any,
    ) -> Job:
        """Start a job, and return at once. Other keywords are fields of the request."""
        _refuse_unknown(fields)
        request = {
            "code": code,
            "command": command if command is None or isinstance(command, str) else list(command),
            "provider_target": target,
            "session": session,
            "environment": dict(env or {}),
            "timeout_seconds": parse_duration(timeout) if isinstance(timeout, str) else timeout,
            "origin": self.describe_origin(),
            **fields,
        }
        info = self.api.submit_job(cast("wire.Request", request))
        return Job(self.api, info, secrets=fields.get("secrets"))

    def describe_origin(self) -> wire.Origin:
        """Return what a job needs to run on this computer as this process itself would."""
        if self.api.remote:
            return {}
        return {"python": sys.executable, "gpu_variables": pick_gpu_variables(os.environ)}

    def job(self, reference: str) -> Job:
        """Return the job with this id or unique prefix of one, or the newest for ``"last"``."""
        return Job(self.api, self.api.job(reference))

    def jobs(self, *, limit: int = 20, status: str | None = None) -> list[Job]:
        """Return the newest jobs, newest first."""
        found: list[Job] = []
        cursor: str | None = ""
        while cursor is not None and len(found) < limit:
            size = min(_PAGE_SIZE, limit - len(found))
            page = self.api.jobs(size, status or "", cursor)
            found += [Job(self.api, info) for info in page["jobs"]]
            cursor = page["next_cursor"]
        return found

    def sweep(self, reference: str) -> Sweep:
        """Return the sweep with this id or unique prefix of one, or the newest for ``"last"``."""
        return Sweep(self.api, self.api.sweep(reference))

    def machines(self) -> list[wire.Machine]:
        """Return the machines that are in use, joined or invited."""
        return self.api.machines()["machines"]


def _refuse_unknown(fields: Mapping[str, object]) -> None:
    """The API ignores what it does not know, which would run a mistyped job in the wrong place."""
    from ..model.request import JobRequest  # noqa: PLC0415 - keeps %load_ext quick

    known = {
        *JobRequest.__struct_fields__,
        "callback_url",
        "callback_auth_token",
        "callback_metadata",
    }
    for name in fields.keys() - known:
        close = difflib.get_close_matches(name, [*known, *_KEYWORDS], cutoff=0.5)
        hint = f"Did you mean {' or '.join(close)}?" if close else "The API's manual lists them."
        raise InvalidRequestError(f"A job has no field {name!r}. {hint}")
