"""The routes by which a cell finds its job again, once no kernel's output reaches its page."""

from __future__ import annotations

import asyncio
import functools
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ... import wire
from ...client.events import Event
from ...model.request import JobRequest, Origin
from ...orchestrator.logs.files import JobFiles, read_output
from ...wire import describe
from ...wire.omitting import if_known, pruned
from .handler import Handler

if TYPE_CHECKING:
    from ...display.cell_outputs import Output, RebuiltCell

_RECENT = 200
_BATCH_BYTES = 1 << 20


class _Replay:
    """A job's cell, which takes in only what the log has gained since it was last asked for."""

    def __init__(self, files: JobFiles, cell: RebuiltCell) -> None:
        self._log = files.log
        self._cell = cell
        self._offset = 0
        self._turn = threading.Lock()

    def outputs(self, job: wire.Job, warnings: list[str]) -> list[Output]:
        with self._turn:
            end = self._log.size  # Or a job that prints without rest would never be answered.
            while self._offset < end and (lines := self._log.read(self._offset, _BATCH_BYTES)):
                for _, line in lines:
                    record = read_output(line)
                    self._cell.add(Event(record["kind"], record))
                self._offset = lines[-1][0]
            return self._cell.outputs(job, warnings)


@functools.lru_cache(maxsize=8)
def _replay_of(home: Path, job_id: str, number: int | None, is_background: bool) -> _Replay:
    from ...display.cell_outputs import RebuiltCell  # noqa: PLC0415 - keeps the start quick

    return _Replay(JobFiles(home, job_id), RebuiltCell(number, is_background=is_background))


class _CellHandler(Handler):
    def request_of(self, subject_id: str) -> JobRequest:
        if subject_id.startswith("sweep_"):
            return self.orchestrator.sweeps.request_of(self.find_sweep(subject_id).id).job
        return self.state.jobs.request_of(self.find_job(subject_id))

    def describe_origin(self, subject_id: str) -> wire.CellOrigin:
        request = self.request_of(subject_id)
        origin = request.origin or Origin()
        answer: wire.CellOrigin = {
            "id": subject_id,
            "notebook": origin.notebook or "",
            "cell_id": if_known(origin.cell_id),
            "code": request.code or "",
            "is_background": bool(request.background),
        }
        return pruned(answer)


class CellsHandler(_CellHandler):
    """Lists the last that each cell of a notebook has started since a time, as since its saving."""

    def get(self) -> None:
        notebook = self.get_query_argument("notebook", "", strip=False)
        since_s = (self.read_number("since_ms", 0, 1 << 53) or 0) / 1000
        jobs = [job for _, job in self.state.jobs.newest(_RECENT) if job.notebook == notebook]
        sweeps = [sweep for _, sweep in self.orchestrator.sweeps.newest(_RECENT, None, None)]
        own = [job for job in jobs if not (job.sweep_id or job.gang_id)]
        started = sorted((each.created_at, each.id) for each in (*own, *sweeps))  # type: ignore[attr-defined]
        origins = (self.describe_origin(id_) for at, id_ in started if at > since_s)
        latest = {o["cell_id"]: o for o in origins if "cell_id" in o and o["notebook"] == notebook}
        self.answer({"cells": list(latest.values())})


class OriginHandler(_CellHandler):
    """Tells which cell started a job or a sweep."""

    def get(self, subject_id: str) -> None:
        self.answer(self.describe_origin(subject_id))


class OutputsHandler(_CellHandler):
    """Gives the outputs of a job's or a sweep's cell."""

    async def get(self, subject_id: str) -> None:
        origin = self.request_of(subject_id).origin or Origin()
        if subject_id.startswith("sweep_"):
            outputs, has_ended = self._show_sweep(subject_id)
        else:
            outputs, has_ended = await self._show_job(subject_id, origin.cell_number)
        view: wire.CellView = {
            "outputs": outputs,
            "has_ended": has_ended,
            "execution_count": origin.cell_number,
            "kernel": origin.kernel,
        }
        self.answer(view)

    def _show_sweep(self, sweep_id: str) -> tuple[list[Output], bool]:
        from ...display.sweep_table import render_sweep  # noqa: PLC0415 - keeps the start quick

        sweep = self.find_sweep(sweep_id)
        facts = self.orchestrator.sweeps.describe(sweep)
        data, metadata = render_sweep(facts, [])
        table = {"output_type": "display_data", "data": data, "metadata": metadata}
        return [table], facts["status"] != "running"

    async def _show_job(self, job_id: str, number: int | None) -> tuple[list[Output], bool]:
        job = self.find_job(job_id)
        replay = _replay_of(self.state.home, job.id, number, self.read_flag("background"))
        warnings = [e.message for e in job.events if e.type == "notice" and e.level != "info"]
        # Before the log is read, so that a job which is said to have ended has all its lines.
        facts, has_ended = describe.job(job), job.has_ended
        return await asyncio.to_thread(replay.outputs, facts, warnings), has_ended
