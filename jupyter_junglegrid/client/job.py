"""A handle on one job."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from .. import wire
from ..errors import JungleGridError
from ..text.plain_text import output_as_text
from .api import Api
from .artifacts import Artifact
from .events import EventStream, Reader
from .values import fetch_values

if TYPE_CHECKING:
    from ..runner.protocol.machine_report import Diagnostics


class Job:
    """A cell or a command. It lives in the orchestrator, and outlasts this object."""

    def __init__(
        self,
        api: Api,
        info: wire.Job,
        *,
        trust: bool = False,
        secrets: dict[str, str] | None = None,
    ) -> None:
        self._trust = trust
        # Sent again while we wait, should a restart of the orchestrator have lost them.
        self._secrets = secrets
        self._api = api
        self.id: str = info["id"]
        #: The job as the API last described it.
        self.info = info

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.info['status']} on {self.info['machine']}>"

    @property
    def status(self) -> str:
        """One of queued, assigned and running; in the end, completed, failed or cancelled."""
        if "completed_at" not in self.info:
            self.info = self._api.job(self.id)
        return str(self.info["status"])

    @property
    def exit_code(self) -> int | None:
        """The exit code, once the job has ended and if its process gave one."""
        return self.info.get("exit_code") if self.status else None

    def wait(self, timeout: float | None = None) -> Job:
        """Return this job once it has ended, in whatever way, or raise TimeoutError."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        stream = EventStream(self._api, job_id=self.id, cursor="end", secrets=self._secrets)
        with contextlib.closing(Reader(stream)) as reader:
            while "completed_at" not in self.info:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{self.id} is still {self.info['status']}.")
                for event in reader.get(deadline - time.monotonic()):
                    if event.name in ("status", "terminal"):
                        self.info = event.job
        return self

    def result(self, timeout: float | None = None, *, trust: bool = False) -> dict[str, Any]:
        """Wait for the job, and return the variables that it was asked for with ``-o``.

        Raise JungleGridError unless it completed and all arrived. ``trust`` accepts pickles from
        a borrowed machine, which can run code here.
        """
        if self.wait(timeout).status != "completed":
            message = f"{self.id} did not complete. {self.info['status_message']}"
            raise JungleGridError(message, code="JOB_FAILED")
        namespace = vars(sys.modules["__main__"])
        arrival = fetch_values(self._api, self.info, namespace, trust=trust or self._trust)
        arrival.raise_if_partial()
        return arrival.values

    def logs(self, stream: Literal["all", "stdout", "stderr"] = "all") -> str:
        """Return all the output so far, as text."""
        return "".join(text for name, text in self.output() if stream in ("all", name))

    def output(self, *, follow: bool = False) -> Iterator[tuple[str, str]]:
        """Yield ``(stream, text)`` pieces of the output; with ``follow``, until the job ends."""
        for events in EventStream(self._api, job_id=self.id, follow=follow, secrets=self._secrets):
            yield from filter(None, (output_as_text(*event) for event in events))

    def events(self) -> list[wire.Event]:
        """Return the job's changes of phase and its notices, oldest first."""
        return self._api.events(self.id)["items"]

    def diagnostics(self) -> Diagnostics:
        """Return what the job's machine reported of itself before the job began."""
        return self._api.diagnostics(self.id)

    def cancel(self, *, force: bool = False) -> bool:
        """Interrupt the job; ``force`` or a second call kills it. Return False if it had ended."""
        return self._api.cancel_job(self.id, force=force)["cancelled"]

    def artifacts(self) -> list[Artifact]:
        """Return the files that the job wrote under ``artifacts/`` and that have arrived."""
        answer = self._api.artifacts(self.id)
        return [Artifact(self._api, info) for info in answer["artifacts"] if info["ready"]]
