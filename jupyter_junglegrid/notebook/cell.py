"""A job in a cell: routes its events to the output and the status, and fails as it fails."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.api import Api
from ..client.doors import Doors
from ..client.events import Event
from ..errors import JungleGridError
from .pages import lead_frames_home, render_link
from .relay import Relay
from .status import Status

_OUTPUT_KINDS = frozenset({"stdout", "stderr", "display", "update", "result", "clear"})
_FAILURE_NAMES = {
    "cancelled": "KeyboardInterrupt",
    "timed_out": "TimeoutError",
    "out_of_memory": "MemoryError",
    "exit_code": "CalledProcessError",
}


class CellViewer:
    """Shows a job in the cell that is waiting for it."""

    def __init__(self, shell: InteractiveShell, api: Api) -> None:
        self._api = api
        self.status = Status(shell, api)
        self.relay = Relay(shell, self.status.make_room)
        self.error: dict[str, Any] | None = None

    def show(self, event: Event) -> None:
        name, data = event
        if name in _OUTPUT_KINDS:
            if "data" in data:
                for problem in lead_frames_home(data, self._doors):
                    self._warn(problem)
            self.relay.add(name, data)
            if "text" in data:
                self.status.note_text(data["text"])
        elif name == "error":
            self.relay.clear_if_waiting()
            self.error = data
        elif name == "status":
            self.relay.job_id = data["id"]
        elif name == "notice" and "url" in data:
            self.relay.add(
                "display", {"data": render_link(data["message"], data["url"]), "metadata": {}}
            )
        elif name == "notice" and data["level"] != "info":
            self._warn(data["message"])
        self.status.note(event)

    @property
    def _doors(self) -> Doors:
        return Doors(self._api, {"job": self.relay.job_id})

    def _warn(self, message: str) -> None:
        self.relay.add("stderr", {"text": f"junglegrid: {message}\n"})

    def tick(self) -> float:
        return min(self.relay.tick(), self.status.tick())


class JobFailedError(JungleGridError):
    """Fails the local cell. IPython names an error after its class, so each gets a subclass."""

    code = "JOB_FAILED"

    def __init__(self, message: str, traceback: list[str]) -> None:
        super().__init__(message)
        self._traceback = traceback

    def _render_traceback_(self) -> list[str]:
        return self._traceback


def failure_of(job: wire.Job, error: dict[str, Any] | None) -> JobFailedError:
    """Return the exception that fails a cell as its job failed, under the remote name."""
    traceback = list(error["traceback"]) if error else []
    if error and job["status_reason"] == "exception":
        name, message = error["ename"], error["evalue"]
        if name == "FileNotFoundError" and (path := _find_local_file(message)):
            is_inside = Path(path).resolve().is_relative_to(Path.cwd().resolve())
            option = shlex.quote(path if is_inside else f"{path}:{Path(path).name}")
            hint = f"{path} is here, but not on the machine. Add --file {option}."
            traceback.append(f"\x1b[31mjunglegrid:\x1b[0m {hint}")
        elif name == "KeyError" and (variable := message.strip("'")) in os.environ:
            hint = f"{variable} is set here, but not in the job. Add --secret {variable} or --env."
            traceback.append(f"\x1b[31mjunglegrid:\x1b[0m {hint}")
    else:
        name, message = _FAILURE_NAMES.get(job["status_reason"], "JobFailed"), job["status_message"]
        traceback.append(f"\x1b[31mjunglegrid:\x1b[0m {message}")
    return make_failure(name, message, traceback)


def _find_local_file(message: str) -> str | None:
    quoted = re.findall(r"'([^'\0]{1,500})'", message) or message.split()[:1]
    return next((path for path in quoted if os.path.exists(path)), None)


def make_failure(name: str, message: str, traceback: list[str]) -> JobFailedError:
    kind = type(name if name.isidentifier() else "JobFailed", (JobFailedError,), {})
    failure: JobFailedError = kind(message, traceback)
    return failure
