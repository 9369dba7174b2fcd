"""A job in a cell: routes its events to the output and the status, and fails as it fails."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.doors import Doors
from ..client.events import Event, EventStream
from ..errors import JungleGridError
from ..runner.protocol.widget_messages import WIDGET_VIEW
from .pages import lead_frames_home, render_link
from .prompts import answer_prompt
from .relay import Relay
from .status import Status

if TYPE_CHECKING:
    from .remote_widgets import RemoteWidgets

_OUTPUT_KINDS = frozenset({"stdout", "stderr", "display", "update", "result", "clear"})
# As when a pickle in a file needs one of the notebook's classes.
_MISSING_FROM_MAIN = re.compile(
    r"'(\w+)' on <module '__main__'|'__main__' has no attribute '(\w+)'"
)
_WORKSPACE = re.compile(r"^(.*/workspaces/\w+|/workspace)/")
_FAILURE_NAMES = {
    "cancelled": "KeyboardInterrupt",
    "timed_out": "TimeoutError",
    "out_of_memory": "MemoryError",
    "exit_code": "CalledProcessError",
}


class CellViewer:
    """Shows a job in the cell that is waiting for it."""

    def __init__(
        self,
        shell: InteractiveShell,
        stream: EventStream,
        status: Status,
        widgets_of: Callable[[wire.Job], RemoteWidgets],
    ) -> None:
        self.status = status
        self.relay = Relay(shell, status.make_room, status.is_placed)
        self.error: wire.Traceback | None = None
        self._api = stream.api
        self._is_attached = not stream.is_own
        self._job = cast("wire.Job", {})
        self._widgets_of = widgets_of
        self._widgets: RemoteWidgets | None = None

    def show(self, event: Event) -> None:
        name, data = event
        if name in _OUTPUT_KINDS:
            if "data" not in data or self._prepare_display(event.display):
                self.relay.add(event)
            if "text" in data:
                self.status.note_text(data["text"])
        elif name == "error":
            self.relay.clear_if_waiting()
            self.error = event.traceback
        elif name == "status":
            self._job, self.relay.job_id = event.job, data["id"]
        elif name == "prompt":
            self._ask(event.prompt)
        elif name == "notice" and "url" in data:
            link = render_link(data["message"], data["url"])
            self.relay.add_display({"data": link, "metadata": {}})
        elif name == "notice" and data["level"] != "info":
            self._warn(data["message"])
        self.status.note(event)

    def tick(self) -> float:
        return min(self.relay.tick(), self.status.tick())

    def finish(self, job: wire.Job | None) -> None:
        if job and self._widgets:
            with contextlib.suppress(JungleGridError):  # A notebook may be saved straight after.
                self._widgets.catch_up()
        self.relay.finish()
        self.status.finish(job)

    def _prepare_display(self, display: wire.Display) -> bool:
        """Return False for a widget that has been closed already."""
        for problem in lead_frames_home(display, Doors(self._api, {"job": self.relay.job_id})):
            self._warn(problem)
        if not isinstance(view := display["data"].get(WIDGET_VIEW), dict):
            return True
        self._widgets = self._widgets or self._widgets_of(self._job)
        try:
            return self._widgets.open(str(view.get("model_id")))
        except JungleGridError as error:
            del display["data"][WIDGET_VIEW]
            self._warn(error.message)
            return True

    def _ask(self, prompt: wire.Prompt) -> None:
        self.relay.clear_if_waiting()
        self.status.make_room(was_cleared=False)
        while (wait_s := self.relay.tick()) < math.inf:  # What the question is about comes first.
            time.sleep(wait_s)
        self.status.catch_up()
        answer_prompt(self._api, self.relay.job_id, prompt, may_be_old=self._is_attached)

    def _warn(self, message: str) -> None:
        self.relay.add_text("stderr", f"junglegrid: {message}\n")


class JobFailedError(JungleGridError):
    """Fails the local cell. IPython names an error after its class, so each gets a subclass."""

    code = "JOB_FAILED"

    # Whether the job's own code raised it, and if that was in a session, how to run more there.
    is_from_code = False
    run_there: Callable[[str], None] | None = None

    def __init__(self, message: str, traceback: list[str]) -> None:
        super().__init__(message)
        self._traceback = traceback

    def _render_traceback_(self) -> list[str]:
        return self._traceback


def failure_of(job: wire.Job, error: wire.Traceback | None) -> JobFailedError:
    """Return the exception that fails a cell as its job failed, under the remote name."""
    traceback = list(error["traceback"]) if error else []
    if error and job["status_reason"] == "exception":
        name, message = error["ename"], error["evalue"]
        if hint := _find_hint(name, message):
            traceback.append(f"\x1b[31mjunglegrid:\x1b[0m {hint}")
    else:
        name, message = _FAILURE_NAMES.get(job["status_reason"], "JobFailed"), job["status_message"]
        traceback.append(f"\x1b[31mjunglegrid:\x1b[0m {message}")
    failure = make_failure(name, message, traceback)
    failure.is_from_code = job["status_reason"] == "exception"
    return failure


def _find_hint(name: str, message: str) -> str | None:
    """Explain an exception that the cell would not have raised here."""
    if name == "FileNotFoundError" and (path := _find_local_file(message)):
        is_inside = Path(path).resolve().is_relative_to(Path.cwd().resolve())
        option = shlex.quote(path if is_inside else f"{path}:{Path(path).name}")
        return f"{path} is here, but not on the machine. Add --file {option}."
    if name == "KeyError" and (variable := message.strip("'")) in os.environ:
        return f"{variable} is set here, but not in the job. Add --secret {variable} or --env."
    if name == "AttributeError" and (found := _MISSING_FROM_MAIN.search(message)):
        return f"A cell is sent only what it names. Add -i {found[1] or found[2]}."
    return None


def _find_local_file(message: str) -> str | None:
    quoted = re.findall(r"'([^'\0]{1,500})'", message) or message.split()[:1]
    paths = (_WORKSPACE.sub("", path) for path in quoted)
    return next((path for path in paths if os.path.exists(path)), None)


def make_failure(name: str, message: str, traceback: list[str]) -> JobFailedError:
    kind = type(name if name.isidentifier() else "JobFailed", (JobFailedError,), {})
    failure: JobFailedError = kind(message, traceback)
    return failure
