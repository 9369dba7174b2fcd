"""The routes that start, show, cancel and retry sweeps."""

from __future__ import annotations

from msgspec import Struct

from ...model.job import Job
from ...model.request import check_secrets
from ...model.security.keys import Scope
from ...wire.aliases import read_sweep
from .handler import Handler
from .jobs import CancelRequest
from .live import StreamingHandler


class SweepsHandler(Handler):
    """Lists sweeps, and starts one."""

    scopes = {"GET": Scope.READ, "POST": Scope.SUBMIT}  # noqa: RUF012

    def get(self) -> None:
        limit, before = self.read_page(default_limit=20)
        found = self.orchestrator.sweeps.newest(limit + 1, before, self.key_id)
        described = (self.orchestrator.sweeps.describe(sweep) for _, sweep in found[:limit])
        self.answer(
            {
                "sweeps": [{k: v for k, v in s.items() if k != "trials"} for s in described],
                "next_cursor": str(found[limit - 1][0]) if len(found) > limit else None,
            }
        )

    async def post(self) -> None:
        request, settings = read_sweep(self.request.body), self.read_settings()
        self.require(Scope.ACCESS if request.job.ports else None)
        sweep = await self.orchestrator.sweeps.submit(
            request, settings, self.caller, self.read_idempotency_key()
        )
        self.orchestrator.wake()
        self.answer(self.orchestrator.sweeps.describe(sweep), 202)


class EstimateHandler(Handler):
    """Says what a sweep could cost, without starting it."""

    scopes = {"POST": Scope.ESTIMATE}  # noqa: RUF012

    async def post(self) -> None:
        request, settings = read_sweep(self.request.body), self.read_settings()
        self.answer(await self.orchestrator.sweeps.estimate(request, settings, self.caller))


class SweepHandler(StreamingHandler):
    """Shows one sweep with its trials."""

    scopes = {"GET": Scope.READ}  # noqa: RUF012

    async def get(self, reference: str) -> None:
        """With ``wait``, answer at the sweep's next change, or after that many seconds."""
        sweep, wait_s = self.find_sweep(reference), self.read_number("wait", 0, 20)

        def note(saved: object) -> None:
            if saved is sweep or (isinstance(saved, Job) and saved.sweep_id == sweep.id):
                self._changed.set()

        if wait_s and not sweep.has_ended:
            with self.listening(note):
                await self._wait_for_change(wait_s)
        self.answer(self.orchestrator.sweeps.describe(sweep))


class CancelHandler(Handler):
    """Cancels a sweep's running and waiting trials."""

    scopes = {"POST": Scope.WRITE}  # noqa: RUF012

    def post(self, reference: str) -> None:
        sweep, request = self.find_sweep(reference), self.read_body(CancelRequest)
        had_ended = sweep.has_ended
        self.orchestrator.trials.cancel(sweep, "Cancelled.", force=request.force)
        self.orchestrator.wake()
        self.answer({**self.orchestrator.sweeps.describe(sweep), "cancelled": not had_ended})


class RetryRequest(Struct):
    """Which trials to run again, and the secrets that they need."""

    trials: list[int] | None = None
    secrets: dict[str, str] = {}


class RetryHandler(Handler):
    """Runs some of a sweep's trials again."""

    scopes = {"POST": Scope.SUBMIT}  # noqa: RUF012

    async def post(self, reference: str) -> None:
        sweep, request = self.find_sweep(reference), self.read_body(RetryRequest)
        check_secrets(request.secrets)
        sweep = await self.orchestrator.sweeps.retry(
            sweep, request.trials, request.secrets, self.read_settings(), self.caller
        )
        self.orchestrator.wake()
        self.answer(self.orchestrator.sweeps.describe(sweep), 202)


ROUTES: dict[str, type[Handler]] = {
    "sweeps": SweepsHandler,
    "sweeps/estimate": EstimateHandler,
    "sweeps/{}": SweepHandler,
    "sweeps/{}/cancel": CancelHandler,
    "sweeps/{}/retry": RetryHandler,
}
