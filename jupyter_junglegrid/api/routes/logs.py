"""The routes by which a client that polls reads a job's output."""

from __future__ import annotations

from ...errors import NotFoundError
from ...model.job import Job
from ...model.security.keys import Scope
from ...orchestrator.logs.pages import Cursor, Line, LogPages
from ...text.units import format_time
from ...wire import describe
from ...wire.omitting import pruned
from .handler import Handler

_TAIL_LINES = 200
_TAIL_CHARS = 32 << 10
# About as far back as LogPages looks for a tail.
_TAIL_REACH_BYTES = 4 << 20


class LogsHandler(Handler):
    """Gives one page of a job's output."""

    scopes = {"GET": Scope.LOGS}  # noqa: RUF012

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        log = self.state.jobs.files(job).log
        stream = self.read_choice("stream", "all", "stdout", "stderr") or "all"
        pages = LogPages(log, stream, is_complete=job.has_ended)
        limit, tail = self.read_number("limit", 1, 1000), self.read_number("tail", 1, 1000)
        cursor = self.get_query_argument("cursor", "")
        if tail and not cursor:
            page = pages.tail(tail)
        else:
            page = pages.page(Cursor.parse(cursor or "0", log), limit or 1000)
        answer = {
            "job_id": job.id,
            "items": [_describe(line) for line in page.lines],
            "next_cursor": str(page.next_cursor),
            "has_more": page.has_more,
            "failure_highlight": job.status_message if job.status == "failed" else None,
        }
        self.answer(pruned(answer))


class RuntimeHandler(Handler):
    """Gives a job's exit code and the end of its output."""

    scopes = {"GET": Scope.LOGS}  # noqa: RUF012

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        if job.status in ("queued", "assigned"):
            # One client matches these words.
            raise NotFoundError(f"{job.id}: runtime not available yet. Ask again once it runs.")
        facts = describe.job(job)
        notices = [event.message for event in job.events if event.type == "notice"]
        availability = {"exit_code": _exit_code_state(job, "exit_code" in facts)}
        answer = {
            **{k: v for k, v in facts.items() if k in ("status", "exit_code", "timed_out")},
            "job_id": job.id,
            "diagnostics": notices + ([job.status_message] if job.status == "failed" else []),
            "runtime_availability": availability,
        }
        for stream in ("stdout", "stderr"):
            answer[f"{stream}_tail"], availability[f"{stream}_tail"] = self._tail(job, stream)
        self.answer(answer)

    def _tail(self, job: Job, stream: str) -> tuple[str, dict[str, str]]:
        log = self.state.jobs.files(job).log
        lines = LogPages(log, stream, is_complete=job.has_ended).tail(_TAIL_LINES + 1).lines
        text = "".join(f"{line.text}\n" for line in lines[-_TAIL_LINES:])
        if len(lines) > _TAIL_LINES or len(text) > _TAIL_CHARS or log.size > _TAIL_REACH_BYTES:
            state = {"state": "truncated", "reason": "This is the end. The logs route has all."}
        else:
            state = {"state": "available", "reason": "This is all so far."}
        return text[-_TAIL_CHARS:], state


def _exit_code_state(job: Job, is_known: bool) -> dict[str, str]:
    if is_known:
        return {"state": "available", "reason": "The job has ended."}
    if job.has_ended:
        return {"state": "unsupported", "reason": "The job ended without a process's exit code."}
    return {"state": "delayed", "reason": "The job has not ended."}


def _describe(line: Line) -> dict[str, str]:
    time = format_time(line.time)
    return {
        "message": line.text,
        "stream": line.stream,
        "category": f"workload_{line.stream}",
        # Progress bars and warnings go to stderr, so a stream says nothing of severity.
        "level": "info",
        "created_at": time,
        "timestamp": time,
    }
