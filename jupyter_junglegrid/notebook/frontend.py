"""The front end of the magics: shows jobs and sweeps in cells, and binds what comes back."""

from __future__ import annotations

import contextlib
import functools
import getpass
import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell

from .. import wire
from ..client.artifact_sync import ArtifactSync
from ..client.client import Client
from ..client.doors import Doors
from ..client.events import EventStream, Reader
from ..client.job import Job
from ..client.sweep import Sweep
from ..client.values import fetch_values
from ..client.watching import watch
from ..commands.launch import watch_sweep
from ..display.printing import say, write
from ..display.progress_bar import ProgressBar
from ..display.results import TerminalViewer, deliver_artifacts, summarize
from ..submit.job_options import JobOptions
from ..submit.parsing import UsageError
from ..text.plain_text import output_as_text
from .background import BackgroundViewer
from .cell import CellViewer, failure_of
from .every_cell import EveryCell, SilentStatus
from .relay import Relay
from .status import Status, load_widget
from .sweep_view import SweepTable, SweepValues, raise_if_sweep_failed
from .variables import NotebookVariables

if TYPE_CHECKING:
    from ..runner.protocol.messages import Changes
    from .auto.arrivals import Batch
    from .auto.one_notebook import OneNotebook
    from .remote_widgets import RemoteWidgets

_CONNECTION_VARIABLES = ("JUNGLEGRID_HOME", "JUNGLEGRID_URL", "JUNGLEGRID_TOKEN")


class NotebookFrontend:
    """One kernel's front end. It fails a cell where a terminal would give an exit status."""

    program = "%junglegrid"
    saves_output = True

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._clients: dict[tuple[str | None, ...], Client] = {}
        self.defaults = JobOptions()
        self.client_id: str | None = uuid.uuid4().hex
        self.variables = NotebookVariables(shell)
        self.every_cell = EveryCell(shell, self._catch_up_for)
        # By the id of their worker.
        self._widgets: dict[str, RemoteWidgets] = {}
        # When each job that was left in the background began, on the kernel's clock of cells.
        self.background_ticks: dict[str, int] = {}
        # A kernel starts in its notebook's folder, and may be moved later by %cd.
        self.folder = Path(shell.starting_dir)
        self.sweep_values = SweepValues(shell, self.variables)
        self.notebook = str(self.folder / Path(os.environ.get("JPY_SESSION_NAME", "")).name)

    @functools.cached_property
    def one_notebook(self) -> OneNotebook:
        from .auto.one_notebook import OneNotebook  # noqa: PLC0415 - keeps %load_ext quick

        return OneNotebook(self._shell, self, self.variables)

    @property
    def client(self) -> Client:
        # Looked up each time, so that %env takes effect with no restart.
        key = tuple(map(os.environ.get, _CONNECTION_VARIABLES))
        if key not in self._clients:
            self._clients[key] = Client()
        return self._clients[key]

    def watch(self, stream: EventStream) -> int:
        self.run_to_end(stream)
        return 0

    def report(self, news: str) -> None:
        write("stdout", f"{news}\n")

    def print_log(self, job: Job, *, follow: bool) -> None:
        """Print within a notebook's limits, since the server would drop a flood."""
        relay = Relay(self._shell, lambda _: None)
        relay.job_id = job.id
        reader = Reader(EventStream(self.client.api, job_id=job.id, follow=follow))
        try:
            while not reader.is_exhausted:
                for event in reader.get(relay.tick()):
                    if output := output_as_text(*event):
                        relay.add_text(*output)
        finally:
            reader.close()
            relay.finish()

    def ask_secret(self, prompt: str) -> str:
        # The second is a front end that cannot ask, such as nbclient.
        with contextlib.suppress(EOFError, NotImplementedError):
            return getpass.getpass(prompt).strip()
        return ""

    def print_variables(self) -> None:
        from .auto.listing import print_variables  # noqa: PLC0415

        self.one_notebook.settle_ended()
        print_variables(self.one_notebook)

    def set_defaults(self, options: JobOptions, *, every_cell: bool | None = None) -> None:
        if every_cell is not None:
            self.every_cell.turn(on=every_cell)
        self.defaults = options

    def run_server(self, argv: list[str]) -> int:
        raise UsageError("`serve` is for a terminal. A notebook starts the orchestrator by itself.")

    def attach(self, handle: Job | Sweep, options: JobOptions) -> int:
        if isinstance(handle, Sweep):
            self._show_sweep(handle, options)
        elif options.background:
            self.leave_in_background(handle, options, None)
        else:
            try:
                stream = EventStream(self.client.api, job_id=handle.id)
                job = self.run_to_end(stream, trust=bool(options.trust))
            finally:
                if handle.id in self.background_ticks:
                    self.one_notebook.settle_ended()
            self.take_values(job, options, self.background_ticks.get(job.id))
        return 0

    def run_to_end(
        self,
        stream: EventStream,
        on_end: Callable[[Job, list[Path]], None] | None = None,
        *,
        trust: bool = False,
    ) -> Job:
        """``on_end`` is given the job and the files that it left here, even if it has failed."""
        reader, sync = Reader(stream), self._new_sync()
        if self._has_cells:
            load_widget()  # While the job is on its way.
            job, error = self._watch_in_cell(reader, sync, trust)
        else:
            job, error = watch(reader, TerminalViewer(), sync), None
            say(summarize(job.info))
        deliver_artifacts(job, sync, self.program, self.report)
        if on_end:
            on_end(job, sync.paths)
        if job.status != "completed":
            raise failure_of(job.info, error)
        return job

    def _watch_in_cell(
        self, reader: Reader, sync: ArtifactSync, trust: bool
    ) -> tuple[Job, wire.Traceback | None]:
        # Programs that run somebody else's notebook expect its cells' outputs, and no others.
        is_plain = self.every_cell.is_implied and not self.every_cell.is_on_a_page
        status = (SilentStatus if is_plain else Status)(self._shell, reader.stream.api)
        viewer = CellViewer(
            self._shell, reader.stream, status, functools.partial(self._widgets_of, trust)
        )
        job = None
        try:
            job = watch(reader, viewer, sync)
        finally:
            viewer.finish(job.info if job else None)
        return job, viewer.error

    def _widgets_of(self, trust: bool, job: wire.Job) -> RemoteWidgets:
        from .remote_widgets import RemoteWidgets  # noqa: PLC0415 - keeps %load_ext quick

        def note_changes(changes: Changes) -> None:
            if "one_notebook" in vars(self):
                self.one_notebook.changed_between_cells.append((job["session_id"], changes))

        if (worker := job.get("worker_id", "")) not in self._widgets:
            doors = Doors(self.client.api, {"job": job["id"]})
            self._widgets[worker] = RemoteWidgets(self._shell, doors, note_changes)
        self._widgets[worker].is_trusted |= trust or job.get("trusts_pickles", False)
        return self._widgets[worker]

    def _catch_up_for(self, expression: str) -> None:
        if "one_notebook" in vars(self):
            self.one_notebook.catch_up().bring_variables(self.variables.analyse(expression).reads)

    def has_newer_in_session(self, names: Iterable[str]) -> bool:
        ledger = self.one_notebook.ledger.variables if "one_notebook" in vars(self) else {}
        return any(name in ledger for name in names)

    def take_values(
        self, job: Job, options: JobOptions, tick: int | None, batch: Batch | None = None
    ) -> None:
        """With a ``batch``, the values refresh the objects that they are copies of."""
        api, trust = self.client.api, bool(options.trust)
        landing = batch.landing if batch else None
        with ProgressBar("Fetching variables") as progress:
            arrival = fetch_values(
                api, job.info, self._shell.user_ns, trust=trust, progress=progress, landing=landing
            )
        mates = self.variables.mates_of(list(arrival.values))
        values = arrival.values | {name: v for name, v in arrival.mates.items() if name in mates}
        if batch:
            self.one_notebook.arrivals.bind(values, batch, tick, is_asked=True)
        else:
            self.variables.take(values, tick)
        arrival.raise_if_partial()

    def leave_in_background(
        self, job: Job, options: JobOptions, secrets: dict[str, str] | None
    ) -> None:
        api, name = self.client.api, str(options.background)
        self._shell.user_ns[name] = Job(api, job.info, trust=bool(options.trust))
        if self._has_cells:
            stream = EventStream(api, job_id=job.id, secrets=secrets)
            BackgroundViewer(self._shell, stream, self._new_sync()).start(job.info)
        else:
            say(f"{name} is {job.id}. To see it: %junglegrid attach {job.id}")

    def _show_sweep(self, sweep: Sweep, options: JobOptions) -> None:
        table, api = SweepTable(self._shell), self.client.api
        table.show(sweep.info)
        if name := options.background:
            self._shell.user_ns[name] = sweep
            if self._has_cells:
                table.follow(sweep, api, self.folder / "artifacts")
            return
        watch_sweep(sweep, self, table.show)
        if outputs := sweep.info["outputs"]:
            self.sweep_values.bind(sweep, outputs, trust=bool(options.trust))
        raise_if_sweep_failed(sweep.info)

    @property
    def root(self) -> str:
        """The folder that a job's workspace stands for."""
        return self.one_notebook.root if "one_notebook" in vars(self) else os.getcwd()

    @property
    def wish(self) -> wire.Wish:
        return {
            "kernel": str(self.client_id),
            "notebook": self.notebook,
            "session": self.defaults.session or "",
            "target": self.defaults.target or "",
        }

    @property
    def _has_cells(self) -> bool:
        return hasattr(self._shell, "kernel")

    def _new_sync(self) -> ArtifactSync:
        return ArtifactSync(self.client.api, self.folder / "artifacts", Path(self.root))
