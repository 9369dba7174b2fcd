"""Finds another machine for the jobs of one that was sold out, or was taken away."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from msgspec import structs

from ...errors import JungleGridError
from ...model.job import Job
from ...model.lifecycles import WAITING_PHASES, JobStep, Phase
from ...model.machine import Machine
from ...model.security.caller import OWNER, Caller
from ..machines.leases import Leases
from ..planning.planner import Plan, Planner
from ..planning.routing import RequestContext
from ..saving.adopting import adopt
from ..state.state import State
from .admission import Admission


@dataclass
class Reassigner:
    """Plans a job again as its caller would, with the settings of the machine that it had."""

    _state: State
    _planner: Planner
    _admission: Admission
    _leases: Leases

    async def fall_back(self, sold_out: Machine, cause: str) -> None:
        """Move the jobs of a machine that could not be had to the next of their targets."""
        for job in self._state.jobs.on_machine(sold_out):
            if job.fallbacks:
                if session := self._state.sessions.get(job.session_id):
                    self._state.sessions.close(session, cause)
                await self._move(job, sold_out, ",".join(job.fallbacks), cause)

    async def move_waiting(self, gone: Machine) -> None:
        """Find another machine for the cells that came before we knew that this one had gone."""
        jobs, store = self._state.jobs.on_machine(gone), self._state.store
        if any(store.request(job.id).recover and job.phase not in WAITING_PHASES for job in jobs):
            return  # They would overtake the job that they wait for.
        for job in jobs:
            is_tied = job.is_fetch or job.sweep_id or job.gang_id
            if job.phase in WAITING_PHASES and not (
                is_tied or self._state.machines.may_have_run(job)
            ):
                target = store.request(job.id).provider_target or gone.provider
                await self._move(job, gone, target, f"{gone.name} is gone.")

    async def _move(self, job: Job, old: Machine, target: str, cause: str) -> None:
        if (caller := self._list_callers().get(job.key_id)) is None:
            return
        request = structs.replace(self._state.store.request(job.id), provider_target=target)
        context = RequestContext(request, self._leases[old].settings, caller)
        with contextlib.suppress(JungleGridError):  # Then the job fails, for the first cause.
            plan = await self._planner.plan(context)
            if job.has_ended:
                return
            with self._state.store.transaction():
                machine, news = self._admission.machine_for(plan.route, context, job.id)
                self._state.store.changing(job)
                self._admission.place(job, machine, plan, context)
                for notice in (f"Falling back to {machine.name}. {cause}", *news):
                    self._state.jobs.notify(job, notice)

    async def recover(self, lost: Machine, cause: str) -> None:
        """Start the jobs of a machine that was taken away again, if they ask for that."""
        state, settings = self._state, self._leases[lost].settings
        callers = self._list_callers()
        for job in state.jobs.on_machine(lost):
            request = state.store.request(job.id)
            if job.attempt >= (request.recover or 0) or not (
                job.save_key and job.key_id in callers
            ):
                continue
            spent_usd = job.earlier_cost_usd + (job.meter.cost_usd if job.meter else 0)
            budget_usd = request.budget_usd and max(0, request.budget_usd - spent_usd)
            request = structs.replace(request, budget_usd=budget_usd, own_machine=True)
            context = RequestContext(request, settings, callers[job.key_id])
            state.sessions.close_all_on(lost, cause)
            try:
                plan = await self._planner.plan(context)
                if job.phase in (Phase.STARTING, Phase.RUNNING):
                    self._start_again(job, plan, context, cause, spent_usd)
            except JungleGridError as error:
                state.jobs.notify(job, f"The job cannot start again. {error}")

    def _start_again(
        self, job: Job, plan: Plan, context: RequestContext, cause: str, spent_usd: float
    ) -> None:
        state = self._state
        with state.store.transaction():
            machine, news = self._admission.machine_for(plan.route, context, job.id)
            state.store.changing(job)
            adopt(job, state)
            for artifact in state.store.artifacts(job.id):
                if artifact.status != "ready":
                    state.store.delete_artifact(job.id, artifact.number)
            state.jobs.note_new_attempt(job, spent_usd)
            self._admission.place(job, machine, plan, context)
            state.jobs.advance(job, JobStep.RECOVER, f"Queued for {machine.name}.")
            again = f"Starting again ({job.attempt} of {context.request.recover})"
            for notice in (f"{cause} {again}, with the artifacts that have arrived.", *news):
                state.jobs.notify(job, notice)

    def _list_callers(self) -> dict[str | None, Caller]:
        """Return them by key id. A job whose key was revoked has none, and is not moved."""
        return {None: OWNER} | {key.id: key.caller for key in self._state.store.api_keys()}
