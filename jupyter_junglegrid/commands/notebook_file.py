"""Runs a whole notebook as one job, and writes an executed copy of it."""

from __future__ import annotations

import argparse
import contextlib
import copy
import dataclasses
import hashlib
import json
import os
import shlex
import signal
from pathlib import Path

from ..client.events import EventStream
from ..client.job import Job
from ..client.sweep import Sweep
from ..display.executed_copy import ExecutedCopy
from ..display.printing import say
from ..display.results import print_estimate
from ..errors import InvalidRequestError, JungleGridError
from ..submit.frontend import Frontend
from ..submit.notebook_cells import NotebookCells
from ..submit.notebook_reader import MAX_NOTEBOOK_BYTES, make_valid, parse_notebook
from ..submit.parsing import UsageError
from ..submit.source import read_text
from ..submit.submission import add_files, build_request
from .launch import start_detached
from .signals import handling


class NotebookFile:
    """A notebook on disk that is to be run, or whose job is attached to."""

    def __init__(self, path: Path, copy_path: Path | None) -> None:
        self._path = path
        self._notebook = make_valid(parse_notebook(read_text(path, MAX_NOTEBOOK_BYTES), path), path)
        self._cells = NotebookCells(self._notebook, path)
        self._digest = hashlib.sha256(json.dumps(self._cells.sources).encode()).hexdigest()
        self._copy_path = copy_path or path.with_name(f"{path.stem}.executed.ipynb")
        self._check_copy_path(is_named=copy_path is not None)

    def run(self, arguments: argparse.Namespace, frontend: Frontend) -> int:
        cells, folder = self._cells, self._path.absolute().parent
        options = dataclasses.replace(frontend.defaults, **cells.options.given)
        options = options.overridden_by(arguments)
        if options.grid:
            raise UsageError("--grid is for a cell, a script or a task, and not a whole notebook.")
        if cells.ignored:
            say(
                "The whole notebook runs in one process, where this command says. "
                f"These options in its cells have no effect: {', '.join(sorted(cells.ignored))}."
            )
        request = build_request(dataclasses.replace(options, file=None), frontend, code=cells.code)
        add_files(request, options, frontend, folder, cells.imports, [str(folder)])
        request |= {
            "name": self._path.name[:200],
            "cells": cells.layout,
            "metadata": {"notebook_sha256": self._digest},
        }
        if options.dry_run:
            return print_estimate(frontend.client.api.estimate_job(request))
        if arguments.detach:
            return start_detached(request, frontend, f" --notebook {shlex.quote(str(self._path))}")
        return self._watch(EventStream(frontend.client.api, request=request), frontend)

    def attach(self, job: Job | Sweep, frontend: Frontend) -> int:
        if isinstance(job, Sweep) or job.info["metadata"].get("notebook_sha256") != self._digest:
            raise InvalidRequestError(
                f"{job.id} did not run the code that is in {self._path} now. "
                "Give the notebook as it was, or leave --notebook out."
            )
        return self._watch(EventStream(frontend.client.api, job_id=job.id), frontend)

    def _watch(self, stream: EventStream, frontend: Frontend) -> int:
        frontend = copy.copy(frontend)
        frontend.folder = self._path.absolute().parent  # Where its artifacts go.
        try:
            # Have SIGTERM, as from timeout(1) or a CI service, also end the job and leave a copy.
            with handling(lambda *_: signal.raise_signal(signal.SIGINT), "SIGTERM"):
                return frontend.watch(stream)
        finally:
            if stream.job_id:
                self._save_copy(stream.job_id, frontend)

    def _save_copy(self, job_id: str, frontend: Frontend) -> None:
        # From the job's log, which holds all the output however the watching ended.
        log = EventStream(frontend.client.api, job_id=job_id, follow=False)
        try:
            executed = ExecutedCopy(self._notebook, (event for batch in log for event in batch))
            if executed.last_index is None:
                say(f"No cell ran, so {self._copy_path} is not written.")
                return
            executed.save(self._copy_path)
        except JungleGridError as error:
            again = f"{frontend.program} attach {job_id} --notebook {self._path}"
            raise JungleGridError(f"{error} The outputs are kept: `{again}`.") from None
        stop = "" if executed.is_complete else f", which stops at cell {executed.last_index + 1}"
        frontend.report(f"Saved {self._copy_path}{stop}")

    def _check_copy_path(self, *, is_named: bool) -> None:
        path = self._copy_path
        if os.path.exists(path) and path.samefile(self._path):
            problem = "is the notebook itself, which is never overwritten"
        elif os.path.isdir(path):
            problem = "is a folder"
        elif not os.access(path.parent, os.W_OK):
            problem = "is in a folder that is missing or cannot be written to"
        elif os.path.exists(path) and not is_named and not _is_executed_copy(path):
            problem = "exists, and no job wrote it"
        else:
            return
        raise InvalidRequestError(f"{path} {problem}. Name the executed copy with --save-as.")


def _is_executed_copy(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return "junglegrid" in json.loads(path.read_bytes())["metadata"]
    return False
