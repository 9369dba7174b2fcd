"""The front end of the ``junglegrid`` program."""

from __future__ import annotations

import contextlib
import functools
import getpass
import os
import subprocess
import sys
from pathlib import Path

from .. import wire
from ..client.artifact_sync import ArtifactSync
from ..client.client import Client
from ..client.events import EventStream, Reader
from ..client.job import Job
from ..client.sweep import Sweep
from ..client.watching import watch
from ..display.printing import say, write
from ..display.results import TerminalViewer, deliver_artifacts, summarize
from ..display.sweep_table import print_trials
from ..submit.job_options import JobOptions
from ..submit.parsing import UsageError
from .launch import watch_sweep

# As a shell gives for Ctrl-C, and as timeout(1) does.
_EXIT_CODES = {"cancelled": 130, "timed_out": 124}


class Terminal:
    """Keeps stdout for a job's own output, so that it can be piped."""

    program = "junglegrid"
    saves_output = False
    client_id: str | None = None

    def __init__(self) -> None:
        self.defaults = JobOptions()
        self.folder = Path.cwd()
        self.root = str(self.folder)
        self.wish: wire.Wish = {}

    @functools.cached_property
    def client(self) -> Client:
        return Client()

    def watch(self, stream: EventStream) -> int:
        sync = ArtifactSync(self.client.api, self.folder / "artifacts", self.folder)
        job = watch(Reader(stream), TerminalViewer(), sync)
        is_delivered = deliver_artifacts(job, sync, self.program, self.report)
        if job.status != "completed" and job.info["status_reason"] != "exception":
            say(job.info["status_message"])
        say(summarize(job.info))
        if job.status == "completed":
            return 0 if is_delivered else 1
        return _EXIT_CODES.get(job.info["status_reason"], job.exit_code or 1)

    def attach(self, handle: Job | Sweep, options: JobOptions) -> int:
        if options.background:
            raise UsageError("-b is for notebooks. In a shell, a job runs on with nobody attached.")
        if isinstance(handle, Job):
            return self.watch(EventStream(self.client.api, job_id=handle.id))
        told: set[str] = set()

        def tell(info: wire.Sweep) -> None:
            for news in (*info["notices"], info["status_message"]):
                if news not in told:
                    told.add(news)
                    say(news)

        watch_sweep(handle, self, tell)
        print_trials(handle.info)
        return int(handle.info["status"] != "completed")

    def print_log(self, job: Job, *, follow: bool) -> None:
        for stream, text in job.output(follow=follow):
            write(stream, text)

    def report(self, news: str) -> None:
        say(news)

    def ask_secret(self, prompt: str) -> str:
        with contextlib.suppress(EOFError):
            return (getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline()).strip()
        return ""

    def print_variables(self) -> None:
        raise UsageError("`vars` is for notebooks. Run %junglegrid vars in a cell.")

    def set_defaults(self, options: JobOptions, *, every_cell: bool | None = None) -> None:
        raise UsageError("`use` is for notebooks. In a shell, set JUNGLEGRID_TARGET instead.")

    def run_server(self, argv: list[str]) -> int:
        if os.name == "posix":
            os.execv(argv[0], argv)  # noqa: S606 - so that systemd's signals reach the orchestrator
        return subprocess.call(argv)
