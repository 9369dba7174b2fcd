"""The routes under ``/v1/jobs``."""

from __future__ import annotations

import contextlib
import re
from urllib.parse import quote

from msgspec import Struct
from tornado.iostream import StreamClosedError

from ..model.errors import ConflictError, InvalidRequestError, NotFoundError
from ..model.job import STATUSES
from ..model.request import JobRequest, Label
from ..model.units import format_time
from ..orchestrator.log_pages import Cursor, LogPages
from .handler import Handler
from .live import EVENT_STREAM, FIRST_WAIT_S, StreamingHandler

_MAX_KEY_CHARS = 200
_DOWNLOAD_BYTES = 1 << 20


class JobsHandler(StreamingHandler):
    def get(self) -> None:
        limit = self.read_number("limit", 1, 100) or 20
        found = self.state.store.newest_jobs(
            limit + 1,
            before=self.read_number("cursor", 0, 1 << 62),
            status=self.read_choice("status", *STATUSES),
        )
        has_more = len(found) > limit
        self.answer(
            {
                "jobs": [job.to_json() for _, job in found[:limit]],
                "limit": limit,
                "has_more": has_more,
                "next_cursor": str(found[limit - 1][0]) if has_more else None,
            }
        )

    async def post(self) -> None:
        key = self.request.headers.get("Idempotency-Key")
        if key and len(key) > _MAX_KEY_CHARS:
            raise InvalidRequestError(f"Idempotency-Key is over {_MAX_KEY_CHARS} characters.")
        job = await self.orchestrator.submit(
            self.read_body(JobRequest), self.read_settings(), key or None
        )
        # A cell submits and watches in one request, since a second would slow each one down.
        if self.request.headers.get("Accept") == EVENT_STREAM:
            await self.stream_job(job, first_wait_s=FIRST_WAIT_S)
        else:
            self.answer(job.to_json(), 202)


class JobHandler(Handler):
    def get(self, reference: str) -> None:
        self.answer(self.state.jobs.find(reference).to_json())


class _CancelRequest(Struct):
    reason: Label | None = None
    force: bool = False


class CancelHandler(Handler):
    def post(self, reference: str) -> None:
        job, request = self.state.jobs.find(reference), self.read_body(_CancelRequest)
        had_ended = job.has_ended
        message = f"Cancelled: {request.reason}" if request.reason else "Cancelled."
        self.state.jobs.cancel(job, message, force=request.force)
        self.answer(
            {
                "job_id": job.id,
                "status": job.status,
                "cancelled": not had_ended,
                "message": "The job had already ended." if had_ended else job.status_message,
            }
        )


class LogsHandler(Handler):
    def get(self, reference: str) -> None:
        job = self.state.jobs.find(reference)
        log = self.state.jobs.files(job).log
        stream = self.read_choice("stream", "all", "stdout", "stderr") or "all"
        pages = LogPages(log, stream, is_complete=job.has_ended)
        limit, tail = self.read_number("limit", 1, 1000), self.read_number("tail", 1, 1000)
        cursor = self.get_query_argument("cursor", "")
        if tail and not cursor:
            page = pages.tail(tail)
        else:
            page = pages.page(Cursor.parse(cursor or "0", log), limit or 1000)
        items = [
            {
                "message": line.text,
                "stream": line.stream,
                "category": f"workload_{line.stream}",
                "created_at": format_time(line.time),
            }
            for line in page.lines
        ]
        self.answer(
            {
                "job_id": job.id,
                "items": items,
                "next_cursor": str(page.next_cursor),
                "has_more": page.has_more,
            }
        )


class EventsHandler(Handler):
    def get(self, reference: str) -> None:
        job = self.state.jobs.find(reference)
        sequences = range(len(job.events))[: self.read_number("limit", 1, 1000)]
        items = [job.event_to_json(sequence) for sequence in sequences]
        phase = job.to_json()["phase"]
        self.answer({"job_id": job.id, "status": job.status, "phase": phase, "items": items})


class DiagnosticsHandler(Handler):
    def get(self, reference: str) -> None:
        job = self.state.jobs.find(reference)
        diagnostics = self.state.store.diagnostics(job.diagnostics_id or "")
        if diagnostics is None:
            raise NotFoundError(f"{job.id} has not reached a machine, so it has no diagnostics.")
        self.answer(diagnostics)


class ArtifactsHandler(Handler):
    def get(self, reference: str) -> None:
        job = self.state.jobs.find(reference)
        artifacts = [artifact.to_json(job.id) for artifact in self.state.store.artifacts(job.id)]
        self.answer({"job_id": job.id, "artifacts": artifacts})


class ArtifactContentHandler(Handler):
    async def get(self, reference: str, artifact_id: str) -> None:
        job = self.state.jobs.find(reference)
        match = re.fullmatch(r"art_([0-9]{1,18})", artifact_id)
        artifact = self.state.store.artifact(job.id, int(match[1])) if match else None
        if artifact is None:
            raise NotFoundError(f"{job.id} has no artifact {artifact_id!r}.")
        if artifact.status != "ready":
            raise ConflictError(f"artifacts/{artifact.path} is {artifact.status}, not ready.")
        # Always a download: shown inline, a runner's HTML would run in Jupyter's origin.
        self.set_header("Content-Type", "application/octet-stream")
        filename = quote(artifact.path.rpartition("/")[2], safe="")
        self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{filename}")
        self.set_header("Content-Length", artifact.size_bytes)
        path = self.state.jobs.files(job).artifact(artifact.number)
        with path.open("rb") as file, contextlib.suppress(StreamClosedError):
            while piece := file.read(_DOWNLOAD_BYTES):
                self.write(piece)
                await self.flush()
