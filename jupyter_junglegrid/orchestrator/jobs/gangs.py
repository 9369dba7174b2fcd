"""Runs a job on several nodes.

Each rank is an ordinary job on a machine of its own, so files, packages, secrets and resumption
work for it as for any other. The job that the user watches has no machine: it gathers the ranks'
output and results, and ends when the last of them has.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import sqlite3
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from msgspec import structs

from ...errors import InvalidRequestError
from ...model.job import InputFile, Job, Outcome
from ...model.lifecycles import WAITING_PHASES, JobStep, Phase
from ...model.rental import GangMember
from ...model.request import JobRequest
from ..logs.gang_log import LINE_WAIT_S, GangLog
from ..planning.planner import Plan
from ..planning.routing import RequestContext
from ..state.job_secrets import JobSecrets
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.saves import share
from ..state.store import Store
from ..tasks import wait_for
from .admission import Admission, new_job, without_secrets

log = logging.getLogger(__name__)

_ROOM_CHECK_S = 1.0

_READINGS_BYTES = 1 << 20


def is_for_gang(request: JobRequest) -> bool:
    return (request.nodes or 1) > 1


class Gangs:
    """Starts the ranks of multi-node jobs together, and ends them together."""

    def __init__(
        self,
        store: Store,
        jobs: Jobs,
        machines: Machines,
        secrets: JobSecrets,
        admission: Admission,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self._store = store
        self._machines = machines
        self._secrets = secrets
        self._jobs = jobs
        self._admission = admission
        self._spawn = spawn
        jobs.on_end.append(self._on_job_end)
        for job in jobs.unfinished.values():
            if job.rank_ids:
                spawn(self._follow(job))

    async def plan(self, context: RequestContext) -> Plan:
        if context.request.session:
            raise InvalidRequestError(
                "A job on several nodes gets clean processes, so it cannot have a --session."
            )
        return await self._admission.plan(_ask_for_rank(context, 0))

    def admit(
        self,
        context: RequestContext,
        plan: Plan,
        idempotency_key: str | None,
        inputs: Sequence[InputFile],
    ) -> Job:
        request, settings, caller = context
        size, machines = request.nodes or 1, self._machines
        gang = new_job(request, caller.key_id, settings.boot_timeout_s, inputs)
        with self._store.transaction():
            ranks = [
                self._admission.admit(_ask_for_rank(context, number), plan, None, inputs)
                for number in range(size)
            ]
            for number, rank in enumerate(ranks):
                machine = machines.unreleased[rank.machine_id]
                if machine.rental:
                    machine.rental.seat = GangMember(ranks[0].machine_id, number, size)
                    machines.save(machine)
            self._jobs.add_gang(gang, ranks, without_secrets(request), idempotency_key)
        self._secrets.keep(gang.id, request.secrets)
        self._spawn(self._follow(gang))
        return gang

    async def _follow(self, gang: Job) -> None:
        while not gang.has_ended:
            try:
                await self._gather(gang, self._ranks_of(gang))
            except (OSError, sqlite3.Error) as error:
                self._jobs.note_no_room(gang, error)
                await asyncio.sleep(_ROOM_CHECK_S)
                self._jobs.note_room(gang)
            except Exception as error:  # Its ranks must not run on with nobody to end them.
                log.exception("Giving up on %s", gang.id)
                self._jobs.end(gang, Outcome("lost", f"The ranks could not be followed: {error}."))

    async def _gather(self, gang: Job, ranks: list[Job]) -> None:
        files, changed = self._jobs.files, asyncio.Event()
        merged = GangLog(files(gang).log, [files(rank).log for rank in ranks])
        with contextlib.ExitStack() as watching:
            for job in (gang, *ranks):
                watching.enter_context(self._jobs.watch(job, changed))
            while not gang.has_ended:
                self._pass_on_stop(gang, ranks)
                self._mirror(gang, ranks)
                ended = {number for number, rank in enumerate(ranks) if rank.has_ended}
                has_output = merged.merge_some(ended)
                if self._copy_readings(gang, ranks[0]) or has_output:
                    self._jobs.announce(gang)
                    await asyncio.sleep(0)
                elif len(ended) == len(ranks):
                    self._finish(gang, ranks)
                else:
                    changed.clear()
                    await wait_for(changed, LINE_WAIT_S if merged.is_holding_back else None)

    def _pass_on_stop(self, gang: Job, ranks: list[Job]) -> None:
        for rank in ranks:
            if gang.stop and rank.stop not in (gang.stop, "kill"):
                is_kill = gang.stop == "kill"
                self._jobs.cancel(rank, gang.stop_message, force=is_kill, reason=gang.stop_reason)

    def _mirror(self, gang: Job, ranks: list[Job]) -> None:
        jobs, told = self._jobs, {event.message for event in gang.events}
        for event in itertools.chain.from_iterable(rank.events for rank in ranks):
            if event.type == "notice" and event.message not in told:
                told.add(event.message)
                jobs.notify(gang, event.message, event.level)
        if gang.phase in WAITING_PHASES:
            if first := next((rank for rank in ranks if rank.diagnostics_id), None):
                jobs.note(gang, diagnostics_id=first.diagnostics_id, device=first.device)
                jobs.advance(gang, JobStep.DISPATCH, f"Starting on {gang.machine_name}.")
            elif waiting := [n for n, r in enumerate(ranks) if r.phase is Phase.PROVISIONING]:
                message = f"Rank {waiting[-1]}: {ranks[waiting[-1]].status_message}"
                jobs.advance(gang, JobStep.WAIT_FOR_MACHINE, message)
        starts = [rank.runner_started_at for rank in ranks if rank.runner_started_at]
        if gang.phase is Phase.STARTING and starts:
            jobs.note(gang, runner_started_at=min(starts))
            jobs.advance(gang, JobStep.START, f"Running on {gang.machine_name}: {gang.device}.")

    def _copy_readings(self, gang: Job, first: Job) -> bool:
        copy = self._jobs.files(gang).readings
        lines = self._jobs.files(first).readings.read(copy.size, _READINGS_BYTES)
        if lines:
            copy.append(line for _, line in lines)
        return bool(lines)

    def _finish(self, gang: Job, ranks: list[Job]) -> None:
        with self._store.transaction():
            self._adopt_results(gang, ranks)
            self._jobs.end_gang(gang, ranks)

    def _adopt_results(self, gang: Job, ranks: list[Job]) -> None:
        """Rank 0's results keep their names and numbers; the others' go under rank-N/."""
        store, files = self._store, self._jobs.files
        numbers = itertools.count(
            max((a.number for a in store.artifacts(ranks[0].id)), default=0) + 1
        )
        for place, rank in enumerate(ranks):
            for artifact in store.artifacts(rank.id):
                if artifact.status != "ready":
                    continue
                source = files(rank).artifact(artifact.number)
                if place:
                    artifact.number, artifact.path = next(numbers), f"rank-{place}/{artifact.path}"
                share(source, files(gang).artifact(artifact.number))
                store.save_artifact(gang.id, artifact)
                self._jobs.count_artifact(gang, is_new=not artifact.is_value)

    def _on_job_end(self, job: Job) -> None:
        """Stop the other ranks in the same transaction, so that no crash can leave them running."""
        if job.rank_ids:
            self._kill(job, job.status_message)
        elif (gang := self._jobs.unfinished.get(job.gang_id or "")) and (outcome := job.outcome):
            if outcome.reason == "completed" or gang.outcome:
                return
            number = gang.rank_ids.index(job.id)
            message = outcome.message if gang.stop else f"Rank {number}: {outcome.message}"
            self._jobs.note(gang, outcome=structs.replace(outcome, message=message))
            self._jobs.save(gang)
            if not gang.stop:  # Killed, since a rank that waits for a lost peer hears no interrupt.
                self._kill(gang, f"Stopped, because rank {number} did not complete.")

    def _kill(self, gang: Job, message: str) -> None:
        for rank in self._ranks_of(gang):
            if rank.phase is not Phase.COLLECTING:
                self._jobs.cancel(rank, message, force=True)

    def _ranks_of(self, gang: Job) -> list[Job]:
        return [rank for rank in map(self._jobs.get, gang.rank_ids) if rank]


def _ask_for_rank(context: RequestContext, number: int) -> RequestContext:
    request = structs.replace(
        context.request,
        name=f"{context.request.title[:180]} [rank {number}]",
        client_id=None,
        # The gang holds these for all of its ranks.
        secrets=None,
        background=None,
        outputs=None if number else context.request.outputs,
        output_paths=None if number else context.request.output_paths,
    )
    return context._replace(request=request)
