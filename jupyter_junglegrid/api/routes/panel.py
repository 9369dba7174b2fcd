"""The routes that only the panel uses. They change with it, and no API key opens them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from tornado.iostream import StreamClosedError
from traitlets import TraitType

from ...errors import InvalidRequestError
from ...model.job import STATUSES
from ...orchestrator.logs.files import JobFiles, RecordFile
from ...orchestrator.logs.index import LogIndex
from ...settings import Duration, clean_value
from ...text.units import format_duration
from ...wire import describe
from . import providers
from .feed import FeedHandler
from .handler import Handler
from .panel_cells import CellsHandler, OriginHandler, OutputsHandler
from .panel_machines import MachineHandler, StartHandler

MAX_MATCHES = 10_000
_MAX_SEARCH_CHARS = 200
_CHART_POINTS = 300


@functools.lru_cache(maxsize=16)
def _index_of(home: Path, job_id: str) -> LogIndex:
    return LogIndex(JobFiles(home, job_id).log)


class _PanelHandler(Handler):
    def read_search(self) -> str:
        text = self.get_query_argument("text", "", strip=False)
        if len(text) > _MAX_SEARCH_CHARS:
            raise InvalidRequestError(f"Search for at most {_MAX_SEARCH_CHARS} characters.")
        return text

    def find_log(self, reference: str) -> LogIndex:
        return _index_of(self.state.home, self.find_job(reference).id)


class JobsHandler(_PanelHandler):
    """Gives one page of the panel's job list."""

    def get(self) -> None:
        """List jobs, but for the trials of sweeps, which have tables of their own."""
        limit, before = self.read_page(default_limit=25)
        status = self.read_choice("status", "unfinished", *STATUSES)
        statuses = {None: STATUSES, "unfinished": ("queued", "assigned", "running")}
        found = self.state.jobs.search(
            self.read_search().strip(), statuses.get(status) or [str(status)], limit + 1, before
        )
        self.answer_page("jobs", found, limit, describe.job)


class JobHandler(_PanelHandler):
    """Gives all that a job's tab shows."""

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        request = self.state.jobs.request_of(job)
        source = request.script.text if request.script else request.code
        self.answer(
            {
                "job": describe.job(job),
                "source": shlex.join(request.argv) if source is None else source,
                "events": [describe.event(job, sequence) for sequence in range(len(job.events))],
                "findings": job.findings,
                "diagnostics": self.state.jobs.diagnostics_of(job),
            }
        )


class LinesHandler(_PanelHandler):
    """Gives a window of a job's log, by line number."""

    async def get(self, reference: str) -> None:
        start, count = self.read_number("start", 0, 1 << 53), self.read_number("count", 1, 1000)
        window = await asyncio.to_thread(self.find_log(reference).window, start, count or 200)
        self.answer(window._asdict())


class MatchesHandler(_PanelHandler):
    """Searches a job's log."""

    async def get(self, reference: str) -> None:
        log, text = self.find_log(reference), self.read_search()
        found = await asyncio.to_thread(log.search, text, MAX_MATCHES + 1)
        self.answer({"lines": found[:MAX_MATCHES], "has_more": len(found) > MAX_MATCHES})


class LogFileHandler(_PanelHandler):
    """Gives a job's whole log as a text file."""

    async def get(self, reference: str) -> None:
        job = self.find_job(reference)
        blocks = self.find_log(job.id).plain_blocks()
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f'attachment; filename="{job.id}.log"')
        with contextlib.suppress(StreamClosedError):
            while block := await asyncio.to_thread(next, blocks, ""):
                self.write(block)
                await self.flush()


class ReadingsHandler(_PanelHandler):
    """Gives a job's GPU readings for its charts."""

    def get(self, reference: str) -> None:
        readings = []
        for line in _sample(self.state.jobs.files(self.find_job(reference)).readings):
            with contextlib.suppress(msgspec.DecodeError):  # A crash may have cut it short.
                readings.append(msgspec.json.decode(line))
        self.answer({"readings": readings})


class SettingsHandler(providers.SettingsHandler):
    """Shows and changes the stored settings."""

    def get(self) -> None:
        """Describe each setting for a form."""
        stored, in_force = self.orchestrator.resolver.stored, self.read_settings().variables
        fields = [
            {
                "name": name,
                "is_set": name in in_force,
                "is_from_environment": in_force.get(name) != stored.get(name),
                **_describe_setting(trait, in_force.get(name, "")),
            }
            for name, trait in self.orchestrator.resolver.traits.items()
        ]
        self.answer({"fields": fields})

    def post(self) -> None:
        """Store them, unless the default target is none that a job could run on."""
        targets = clean_value(self.read_body(dict[str, str]).get("JUNGLEGRID_TARGET", ""))
        for target in filter(None, map(str.strip, targets.split(","))):
            self.orchestrator.router.provider_of(target)
        super().post()
        for listener in self.state.on_change:  # The feed shows budgets.
            listener(self.orchestrator.resolver)


def _describe_setting(trait: TraitType[Any, Any], text: str) -> dict[str, str]:
    default = None if trait.default() == math.inf else trait.default()
    if trait.metadata.get("is_secret"):
        kind, text = "secret", ""
    elif isinstance(default, bool):
        kind, text = "switch", str(trait.metadata["read"](text) if text else default).lower()
    else:
        kind = "duration" if isinstance(trait, Duration) else "text"
    hint = format_duration(float(str(default))) if kind == "duration" else default or ""
    return {"kind": kind, "value": text, "help": trait.help, "default": str(hint)}


def _sample(file: RecordFile) -> Iterator[bytes]:
    """Yield evenly spaced lines, so that a day's readings cost no more than five minutes'."""
    offset, step = 0, file.size // _CHART_POINTS
    while lines := file.read(offset, 1):
        end, line = lines[0]
        yield line
        # Jump ahead, then on to the end of whichever line that lands in.
        landing = file.read(max(offset + step, end) - 1, 1)
        offset = landing[0][0] if landing else file.size


ROUTES: dict[str, type[Handler]] = {
    "panel/cells": CellsHandler,
    "panel/cells/{}": OriginHandler,
    "panel/cells/{}/outputs": OutputsHandler,
    "panel/feed": FeedHandler,
    "panel/jobs": JobsHandler,
    "panel/jobs/{}": JobHandler,
    "panel/jobs/{}/lines": LinesHandler,
    "panel/jobs/{}/matches": MatchesHandler,
    "panel/jobs/{}/log": LogFileHandler,
    "panel/jobs/{}/readings": ReadingsHandler,
    "panel/machines": StartHandler,
    "panel/machines/{}": MachineHandler,
    "panel/settings": SettingsHandler,
}
