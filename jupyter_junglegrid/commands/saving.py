"""The command ``save``."""

from __future__ import annotations

import argparse

from ..client.blobs import Progress
from ..client.events import Event, EventStream, Reader
from ..client.watching import watch
from ..display.progress_bar import ProgressBar
from ..errors import JungleGridError
from ..submit.frontend import Frontend
from .declaring import command, option
from .doors import PLACE, doors_of


class _Progress:
    def __init__(self, bar: Progress) -> None:
        self._bar = bar

    def show(self, event: Event) -> None:
        if event.name == "status" and (moved := event.job.get("progress")):
            self._bar(moved["done_bytes"], moved["total_bytes"])

    def tick(self) -> float:
        return 1


@command(
    "save",
    "keep a session's variables and files here",
    *PLACE,
    option("--discard", "delete its saved files, and save nothing"),
)
def save(arguments: argparse.Namespace, frontend: Frontend) -> None:
    doors = doors_of(arguments, frontend)
    if arguments.discard:
        doors.discard_save()
        frontend.report("The saved files are discarded. A new machine starts without them.")
        return
    stream = EventStream(doors.api, job_id=doors.save()["id"])
    with ProgressBar("Saving") as bar:
        job = watch(Reader(stream), _Progress(bar)).info
    if (kept := job.get("kept")) is None:
        cause = "Its runner is an older version." if job["status"] == "completed" else ""
        raise JungleGridError(f"Nothing was saved. {cause or job['status_message']}")
    if not kept["is_whole"]:
        raise JungleGridError(kept["message"])
    frontend.report(kept["message"])
