"""The orchestrator: what clients can ask for, and the loop that carries it out."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from traitlets import Int
from traitlets.config import LoggingConfigurable

from ..model.caller import OWNER, Caller
from ..model.errors import ConflictError, InvalidRequestError
from ..model.inputs import InputFile
from ..model.job import Job
from ..model.lifecycles import MachineState
from ..model.machine import Machine
from ..model.request import JobRequest
from ..model.settings import Duration, Settings
from ..model.tokens import new_id
from ..providers.base import load_providers
from ..providers.byo import ByoProvider
from .fleet import Fleet
from .preferences import Preferences
from .reconciler import Patience, Reconciler
from .routing import Router
from .state import State

_STOP_WAIT_S = 25.0


class Orchestrator(LoggingConfigurable):
    kernel_grace_s = Duration(
        15, help="How long a default session is kept once its kernel is out of reach."
    ).tag(config=True)
    offline_timeout_s = Duration(
        6 * 3600, help="How long a running job's machine may be offline before the job fails."
    ).tag(config=True)
    offline_grace_s = Duration(
        10, help="How long a machine may be offline before a cell is told, or a cancel gives up."
    ).tag(config=True)
    max_unfinished_jobs = Int(
        10_000, help="How many jobs may be queued or running before more are refused."
    ).tag(config=True)

    def __init__(self, home: Path, variables: Mapping[str, str], **traits: Any) -> None:
        super().__init__(**traits)
        self._loop = asyncio.get_running_loop()
        self._next_pass: asyncio.Handle | None = None
        self._is_pass_due = False
        self._is_closed = False
        self._passed = asyncio.Event()
        self.preferences = Preferences(home, variables)
        providers = load_providers(home)
        self.state = State(home, self._wake)
        self.fleet = Fleet(self.state, providers)
        self.router = Router(self.state, providers)
        patience = Patience(self.kernel_grace_s, self.offline_timeout_s, self.offline_grace_s)
        self._reconciler = Reconciler(self.state, self.fleet, patience)
        self._wake()

    @property
    def is_idle(self) -> bool:
        """Whether there is no work, no client, and no machine that relies on us."""
        state = self.state
        others = any(m.provider != "local" for m in state.machines.unreleased.values())
        return not (
            state.jobs.unfinished or state.sessions.open or state.sessions.has_clients or others
        )

    async def submit(
        self,
        request: JobRequest,
        settings: Settings,
        idempotency_key: str | None = None,
        *,
        caller: Caller = OWNER,
        inputs: Sequence[InputFile] = (),
    ) -> Job:
        state = self.state
        if idempotency_key and (earlier := state.store.job_with_key(idempotency_key)):
            if state.store.request(earlier.id) != request:
                raise ConflictError("This Idempotency-Key was used for a different request.")
            return state.jobs.unfinished.get(earlier.id, earlier)
        if len(state.jobs.unfinished) >= self.max_unfinished_jobs:
            message = f"{self.max_unfinished_jobs:,} jobs are unfinished, which is the limit."
            raise ConflictError(f"{message} Wait, or cancel some.", code="QUEUE_FULL")
        provider, machine, needs_amd, notices = self.router.route(request, settings)
        if request.image:
            notices += (f"The image {request.image} is not used: the job runs on the machine.",)
        with state.store.transaction():
            machine = machine or state.machines.add(
                provider.name, provider.name, MachineState.STARTING, settings.boot_timeout_s
            )
            session = state.sessions.open_for(request, machine.name)
            job = Job(
                id=new_id("job"),
                name=request.title,
                workload_type=request.workload_type or "batch",
                metadata=request.metadata or {},
                notebook=request.origin.notebook if request.origin else None,
                key_id=caller.key_id,
                inputs=list(inputs),
                created_at=time.time(),
                updated_at=time.time(),
                provider=provider.name,
                machine_id=machine.id,
                machine_name=machine.name,
                needs_amd=needs_amd,
                session_id=session.id if session else None,
                session_name=request.session,
                timeout_s=request.timeout_seconds,
                boot_timeout_s=settings.boot_timeout_s,
            )
            state.jobs.add(job, request, idempotency_key)
            for notice in notices:
                state.jobs.notify(job, notice)
        # At once, so that a warm cell is on its way before its answer is written.
        self._reconcile()
        return job

    def reset_session(self, session_id: str) -> None:
        for job in self.state.jobs.unfinished.values():
            if job.session_id == session_id:
                raise ConflictError(
                    f"{job.id} still uses this session. Wait, or run `junglegrid cancel {job.id}`."
                )
        self.state.sessions.delete(session_id)

    def dismiss_client(self, client_id: str) -> None:
        """End the default sessions of a kernel that is exiting. Its jobs run on."""
        in_use = {job.session_id for job in self.state.jobs.unfinished.values()}
        for session in self.state.sessions.of_client(client_id):
            if session.id not in in_use:
                self.state.sessions.delete(session.id)

    def invite(self, name: str, lifetime_s: float) -> tuple[Machine, str]:
        if not re.fullmatch(r"\w[\w.-]{0,62}", name):
            raise InvalidRequestError(
                f"{name!r} cannot name a runner. Use up to 63 letters, digits, '.', '_' and '-'."
            )
        if name.lower() in self.router.provider_names:
            raise InvalidRequestError(f"{name!r} names a target already. Choose another name.")
        # A machine that joins again keeps the spelling by which its sessions know it.
        name = next((machine.name for machine in self.state.machines.named(name)), name)
        return self.state.machines.invite(name, ByoProvider.name, lifetime_s)

    def remove_machine(self, name: str, *, force: bool) -> None:
        machines = self.state.machines.find(name)
        busy = self._jobs_on(machines)
        if busy and not force:
            raise ConflictError(
                f"{name} still has {busy[0].id}. Wait, cancel it, or remove it with --force."
            )
        self._release(machines, f"{machines[0].name} was removed.")

    async def stop_local_runner(self) -> None:
        machines = [m for m in self.state.machines.unreleased.values() if m.provider == "local"]
        cause = "The local runner was stopped."
        for job in self._jobs_on(machines):
            self.state.jobs.cancel(job, cause, force=True)
        # The jobs' last output and artifacts come in first.
        await self._wait_until(lambda: not self._jobs_on(machines))
        self._release([machine for machine in machines if machine.is_usable], cause)
        await self._wait_until(lambda: all(m.state is MachineState.RELEASED for m in machines))

    async def close(self) -> None:
        """Let go of everything. Runners keep working, and the next orchestrator picks them up."""
        self._is_closed = True
        await self.fleet.close()
        self.state.store.close()

    def _release(self, machines: list[Machine], cause: str) -> None:
        for machine in machines:
            self.state.machines.release(machine, cause)
            for session in self.state.sessions.open:
                if session.machine_name == machine.name:
                    self.state.sessions.close(session, cause)
        self._reconcile()

    def _jobs_on(self, machines: list[Machine]) -> list[Job]:
        ids = {machine.id for machine in machines}
        return [job for job in self.state.jobs.unfinished.values() if job.machine_id in ids]

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_WAIT_S):
                while not condition():
                    self._passed.clear()
                    await self._passed.wait()

    def _wake(self) -> None:
        if not self._is_pass_due:
            self._is_pass_due = True
            self._loop.call_soon(self._reconcile)

    def _reconcile(self) -> None:
        self._is_pass_due = False
        if self._next_pass:
            self._next_pass.cancel()
        if self._is_closed:
            return
        delay_s = self._reconciler.reconcile()
        if delay_s < math.inf:
            self._next_pass = self._loop.call_later(delay_s, self._reconcile)
        self._passed.set()
