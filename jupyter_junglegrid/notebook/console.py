"""The console that commands get when they run as a magic."""

from __future__ import annotations

import os
import uuid
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from ..client.client import Client
from ..client.events import EventStream, Reader
from ..client.job import Job
from ..client.presence import hold_presence
from ..client.watching import watch
from ..commands.console import Console, TerminalViewer, say, summarize, write
from ..model.plain_text import output_as_text
from .cell import CellViewer, failure_of
from .relay import Relay
from .status import load_widget

_CONNECTION_VARIABLES = ("JUNGLEGRID_HOME", "JUNGLEGRID_URL", "JUNGLEGRID_TOKEN")


class NotebookConsole(Console):
    program = "%junglegrid"
    is_notebook = True

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__()
        self._shell = shell
        self._clients: dict[tuple[str | None, ...], Client] = {}
        self._present_at: set[Client] = set()
        # On the shell, so that reloading the extension keeps the kernel's sessions.
        self.client_id = shell.meta.setdefault("junglegrid_client_id", uuid.uuid4().hex)
        # A kernel starts in its notebook's folder, and may be moved later by %cd.
        self.folder = Path(shell.starting_dir)
        self._notebook = str(self.folder / Path(os.environ.get("JPY_SESSION_NAME", "")).name)

    @property
    def client(self) -> Client:
        # Looked up each time, so that %env takes effect with no restart.
        key = tuple(map(os.environ.get, _CONNECTION_VARIABLES))
        if key not in self._clients:
            self._clients[key] = Client()
        return self._clients[key]

    def run_cell(self, request: dict[str, Any]) -> None:
        client = self.client
        if "client_id" in request and client not in self._present_at:
            self._present_at.add(client)
            hold_presence(client.transport, request["client_id"])
        request["origin"] = {
            "notebook": self._notebook,
            "cell_number": self._cell_number(),
            **client.describe_origin(),
        }
        self.watch(EventStream(client.transport, request=request))

    def watch(self, stream: EventStream) -> int:
        reader = Reader(stream)
        if hasattr(self._shell, "kernel"):
            load_widget()  # While the job is on its way.
            job, error = self._watch_in_cell(reader)
        else:
            job, error = watch(reader, TerminalViewer()), None
            say(summarize(job.info))
        self.deliver_artifacts(job, self.folder / "artifacts")
        if job.status != "completed":
            raise failure_of(job.info, error)
        return 0

    def report(self, news: str) -> None:
        write("stdout", f"{news}\n")

    def print_log(self, job: Job, *, follow: bool) -> None:
        """Print within a notebook's limits, since the server would drop a flood."""
        relay = Relay(self._shell, lambda _: None)
        relay.job_id = job.id
        reader = Reader(EventStream(self.client.transport, job_id=job.id, follow=follow))
        try:
            while not reader.is_exhausted:
                for event in reader.get(relay.tick()):
                    if output := output_as_text(*event):
                        relay.add(output[0], {"text": output[1]})
        finally:
            reader.close()
            relay.finish()

    def _watch_in_cell(self, reader: Reader) -> tuple[Job, dict[str, Any] | None]:
        viewer = CellViewer(self._shell, reader.stream.transport)
        job = None
        try:
            job = watch(reader, viewer)
        finally:
            viewer.relay.finish()
            viewer.status.finish(job.info if job else None)
        return job, viewer.error

    def _cell_number(self) -> int | None:
        result = self._shell.displayhook.exec_result
        return result.execution_count if result else None
