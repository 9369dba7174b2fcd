"""The routes that submit, price, list, show and cancel jobs."""

from __future__ import annotations

import contextlib

from msgspec import Struct

from ...errors import InvalidRequestError, NotFoundError
from ...model.job import STATUSES
from ...model.machine import Machine
from ...model.request import Label
from ...model.security.keys import Scope
from ...orchestrator.protocol.leaving import stop_waiting
from ...orchestrator.state.job_secrets import declare_secrets
from ...wire import describe
from ...wire.aliases import read_submission
from .handler import Handler
from .live import EVENT_STREAM, StreamingHandler

# The status and phase that each filter stands for.
FILTERS: dict[str, tuple[str, str | None]] = {
    **{status: (status, None) for status in STATUSES},
    "pending": ("queued", None),
    "provisioning": ("queued", "provisioning"),
    "starting": ("assigned", None),
    "canceled": ("cancelled", None),
    # Finds nothing, since a job that is refused is never stored.
    "rejected": ("rejected", None),
}


class JobsHandler(StreamingHandler):
    """Lists jobs, and submits one."""

    scopes = {"GET": Scope.READ, "POST": Scope.SUBMIT}  # noqa: RUF012

    def get(self) -> None:
        limit, before = self.read_page(default_limit=20)
        status, phase = FILTERS.get(self.read_choice("status", *FILTERS) or "", (None, None))
        found = self.state.jobs.newest(
            limit + 1, before=before, status=status, phase=phase, key_id=self.key_id
        )
        self.answer_page("jobs", found, limit, describe.job)

    async def post(self) -> None:
        # A cell submits and watches in one request, since a second would slow each one down.
        wants_stream = self.request.headers.get("Accept") == EVENT_STREAM
        if wants_stream:
            self.require(Scope.LOGS)
        idempotency_key = self.read_idempotency_key()
        request, callback = read_submission(self.request.body)
        self.require(Scope.ACCESS if request.ports else None)
        request, undeclared = declare_secrets(request)
        has_files = request.input_files or request.script_files
        job = await self.orchestrator.submit(
            request,
            self.read_settings(),
            idempotency_key,
            caller=self.caller,
            inputs=self.service.uploads.resolve(request, self.key_id) if has_files else (),
        )
        self.state.secrets.save(job, undeclared)
        if callback:
            self.service.callbacks.register(job, callback)
        if wants_stream:
            await self.stream_job(job, is_new=True)
        else:
            facts = describe.job(job)
            self.answer({**facts, "submitted_at": facts["created_at"]}, 202)


class EstimateHandler(Handler):
    """Says where a job would run and what it could cost, without submitting it."""

    scopes = {"POST": Scope.ESTIMATE}  # noqa: RUF012

    async def post(self) -> None:
        request = read_submission(self.request.body).request
        settings = self.read_settings()
        self.answer(await self.orchestrator.estimate(request, settings, caller=self.caller))


class JobHandler(Handler):
    """Shows one job."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    def get(self, reference: str) -> None:
        self.answer(describe.job(self.find_job(reference)))


class RerunHandler(Handler):
    """Submits an earlier job's request again."""

    scopes = {"POST": Scope.SUBMIT}  # noqa: RUF012

    async def post(self, reference: str) -> None:
        earlier, settings = self.find_job(reference), self.read_settings()
        job = await self.orchestrator.rerun(earlier, settings, caller=self.caller)
        self.answer(describe.job(job), 202)


class CancelRequest(Struct):
    """Why a job is cancelled, and whether to kill it at once."""

    reason: Label | None = None
    force: bool = False


class CancelHandler(Handler):
    """Cancels a job."""

    scopes = {"POST": Scope.WRITE}  # noqa: RUF012

    def post(self, reference: str) -> None:
        job, request = self.find_job(reference), self.read_body(CancelRequest)
        had_ended = job.has_ended
        message = f"Cancelled: {request.reason}" if request.reason else "Cancelled."
        key = self.read_idempotency_key()
        if not stop_waiting(job, self.state):
            self.state.jobs.cancel(job, message, force=request.force, key=key)
        self.answer(
            {
                "job_id": job.id,
                "status": job.status,
                "cancelled": not had_ended,
                "message": "The job had already ended." if had_ended else job.status_message,
            }
        )


class EventsHandler(Handler):
    """Lists the steps that a job has gone through."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        sequences = range(len(job.events))[: self.read_number("limit", 1, 1000)]
        items = [describe.event(job, sequence) for sequence in sequences]
        phase = describe.job(job)["phase"]
        self.answer({"job_id": job.id, "status": job.status, "phase": phase, "items": items})


class DiagnosticsHandler(Handler):
    """Shows the machine that a job ran on, as its runner reported it."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    def get(self, reference: str) -> None:
        job = self.find_job(reference)
        diagnostics = self.state.jobs.diagnostics_of(job)
        if diagnostics is None:
            raise NotFoundError(f"{job.id} has not reached a machine, so it has no diagnostics.")
        self.answer(diagnostics)


class NodesHandler(Handler):
    """Lists the GPUs that jobs can ask for."""

    # Clients call it to test their connection, whatever their key may do.
    scopes = {"GET": None}  # noqa: RUF012

    def get(self) -> None:
        nodes = [
            {
                "node_id": machine.id,
                "name": machine.name,
                "provider": machine.provider,
                "status": machine.state,
                "has_amd_gpu": machine.has_amd_gpu,
                **({"device": machine.diagnostics.device} if machine.diagnostics else {}),
            }
            for machine in self._reachable_machines()
        ]
        self.answer({"nodes": nodes})

    def _reachable_machines(self) -> list[Machine]:
        if self.key is None:
            return self.state.machines.usable
        found: dict[str, Machine] = {}
        for target in self.key.targets:
            # A key may name a runner that has since been removed.
            with contextlib.suppress(InvalidRequestError):
                found |= {m.id: m for m in self.orchestrator.router.machines_of(target)}
        return list(found.values())
