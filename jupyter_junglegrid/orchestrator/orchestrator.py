"""The orchestrator: what clients can ask for, and the loop that carries it out."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from .. import wire
from ..errors import ConflictError, InvalidRequestError
from ..model.cluster import Cluster, ClusterRequest
from ..model.job import InputFile, Job
from ..model.lifecycles import MachineState, Phase
from ..model.machine import Machine
from ..model.rental import WindDown
from ..model.request import JobRequest
from ..model.security.caller import OWNER, Caller
from ..providers.byo import ByoProvider
from ..providers.loading import Providers
from ..settings import Settings
from .bucket.pruning import Pruning
from .deadlines import Deadlines
from .doors.forwards import Forwards
from .doors.places import Places
from .jobs.admission import Admission, without_secrets
from .jobs.fetches import admit_fetch
from .jobs.gangs import Gangs, is_for_gang
from .jobs.reassigning import Reassigner
from .jobs.retention import Retention
from .machines.borrowing import Borrowing
from .machines.cluster_pods import ClusterPods
from .machines.clusters import Clusters
from .machines.fleet import Fleet
from .machines.leases import Leases
from .machines.losses import note_losses
from .machines.orphans import Orphans
from .machines.parcels import Parcels
from .machines.rentals import Rentals
from .planning.planner import Planner
from .planning.routing import RequestContext, Router
from .reconciler import GracePeriods, Reconciler
from .saving.adopting import adopt
from .saving.saver import Saver
from .spend.budgets import Budgets
from .spend.ledger import Ledger
from .spend.report import describe_totals
from .state.session_variables import refuse_stale_rerun
from .state.settings_resolver import SettingsResolver
from .state.state import State
from .sweeps.sweeps import Sweeps
from .sweeps.trials import Trials
from .tasks import Tasks, wait_for
from .tuning import Tuning

_AFTER_FAULT_S = 0.25


class Orchestrator(Tuning):
    """Wires the parts together, and offers the operations that routes call."""

    def __init__(self, home: Path, variables: Mapping[str, str], **traits: Any) -> None:
        """``variables`` are settings for every client that does not give its own."""
        super().__init__(**traits)
        self._loop = asyncio.get_running_loop()
        self._next_pass: asyncio.Handle | None = None
        self._woken_pass: asyncio.Handle | None = None
        self._is_pass_due = False
        self._is_closed = False
        self._passed = asyncio.Event()
        self.providers = Providers(home, self)
        self._tasks = tasks = Tasks()
        self.resolver = SettingsResolver(home, variables, self.providers)
        self.state = state = State(home, self.providers, self.wake)
        state.idle_gpu_s, state.prompt_patience_s = self.idle_gpu_s, self.prompt_patience_s
        store, jobs, machines, sessions = state.store, state.jobs, state.machines, state.sessions
        leases, deadlines = Leases(home, store, jobs, machines, self.resolver), Deadlines()
        self.ledger = Ledger(home, store, machines)
        self.budgets = budgets = Budgets(
            home, jobs, machines, self.ledger, self.resolver, self.collect_grace_s
        )
        self.fleet = Fleet(state, leases, self.ledger, tasks)
        self.borrowing = Borrowing(
            home, store, jobs, machines, sessions, self.fleet, self.gone_timeout_s
        )
        cast("ByoProvider", self.providers[ByoProvider.name]).dialler = self.borrowing
        self.router = Router(jobs, machines, sessions, self.providers, budgets)
        self.saver = Saver(jobs, sessions, deadlines, state.wake, lambda job: adopt(job, state))
        self.places = Places(jobs, machines, sessions, self.providers, self.fleet, self.router)
        self.forwards = Forwards(jobs, machines, sessions, self.places, tasks)
        parcels = Parcels(state, self.fleet, self.saver, tasks)
        self.rentals = Rentals(
            state, self.fleet, budgets, self.saver, parcels, deadlines, self.collect_grace_s
        )
        self.clusters = Clusters(
            home, self.providers, self.resolver, self.ledger, budgets, parent=self
        )
        self.clusters.pods = ClusterPods(machines, self.providers, self.fleet, self.rentals)
        self._deadlines = deadlines
        self._planner = Planner(sessions, self.router)
        self._admission = Admission(state, self._planner, leases, self.rentals)
        self.trials = Trials(
            store, jobs, machines, state.secrets, self.providers, self._admission, deadlines
        )
        self.sweeps = Sweeps(state, self.router, self._planner, self._admission, self.trials)
        self._gangs = Gangs(
            store, jobs, machines, state.secrets, self._admission, self._tasks.spawn
        )
        grace = GracePeriods(
            self.kernel_grace_s,
            self.offline_timeout_s,
            self.offline_grace_s,
            self.silent_kill_s,
            self.silent_start_s,
        )
        self._reconciler = Reconciler(
            state, self.fleet, self.rentals, self.clusters, self.trials, deadlines, grace
        )
        self.orphans = orphans = Orphans(
            machines, self.providers.renters, leases, self.resolver, self.ledger.running_clusters
        )
        jobs.on_end.append(lambda job: note_losses(job, store, jobs, machines))
        reassigner = Reassigner(state, self._planner, self._admission, leases)
        self.fleet.on_sold_out, self.fleet.on_lost = reassigner.fall_back, reassigner.recover
        parcels.on_gone = reassigner.move_waiting
        tasks.supervise(
            "The search for orphans", lambda: orphans.keep_looking(self.orphan_interval_s)
        )
        self.resolver.on_new_credentials += [orphans.look_now, self.fleet.retry_now]
        retention = Retention(state, self.job_retention_s, self.prune_interval_s)
        tasks.supervise("Pruning", retention.keep_pruning)
        pruning = Pruning(state.home, store, machines, self.resolver, self.prune_interval_s)
        self.fleet.on_released = pruning.note_release
        tasks.supervise("Pruning the bucket", pruning.keep_pruning)
        tasks.supervise("The cluster", self.clusters.keep)
        self.wake()

    @property
    def is_idle(self) -> bool:
        """Whether there is no work, no client, and no machine that relies on us."""
        jobs, sessions = self.state.jobs, self.state.sessions
        others = self.orphans.unconfirmed or any(
            not self._is_here(m) for m in self.state.machines.unreleased.values()
        )
        is_relied_on = others or self.clusters.unreleased
        return not (jobs.unfinished or sessions.open or sessions.has_clients or is_relied_on)

    def look_at_clock(self) -> None:
        """Come before anything that notes a time, which must not be moved with the earlier ones."""
        if self._deadlines.has_clock_jumped:
            self._reconcile()

    async def submit(
        self,
        request: JobRequest,
        settings: Settings,
        idempotency_key: str | None = None,
        *,
        caller: Caller = OWNER,
        inputs: Sequence[InputFile] = (),
    ) -> Job:
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        if len(self.state.jobs.unfinished) >= self.max_unfinished_jobs:
            message = f"{self.max_unfinished_jobs:,} jobs are unfinished, which is the limit."
            raise ConflictError(f"{message} Wait, or cancel some.", code="QUEUE_FULL")
        if request.fetch:
            job = admit_fetch(request, request.fetch, caller, idempotency_key, self.state)
            self._reconcile()
            return job
        context = RequestContext(request, settings, caller)
        admission = self._gangs if is_for_gang(request) else self._admission
        plan = await admission.plan(context)
        # The same request may have been admitted while this one was being planned.
        if earlier := self._find_repeat(request, idempotency_key):
            return earlier
        job = admission.admit(context, plan, idempotency_key, inputs)
        if any(machine.id == job.machine_id for machine in self.state.machines.rented):
            self.budgets.adopt(settings)
        # At once, so that a warm cell is on its way before its answer is written.
        self._reconcile()
        return job

    async def rerun(self, job: Job, settings: Settings, *, caller: Caller = OWNER) -> Job:
        """Submit a job again, with the code, files and variables that it had."""
        if job.secret_names:
            raise ConflictError(
                f"{job.id} used {', '.join(job.secret_names)}, which is never stored. "
                "Run its cell or command again."
            )
        if job.is_adopted:
            raise ConflictError(f"The code of {job.id} was lost. Run its cell or command again.")
        request = self.state.store.request(job.id)
        refuse_stale_rerun(job, request, self.state.sessions.get(job.session_id))
        return await self.submit(request, settings, caller=caller, inputs=job.inputs)

    async def estimate(
        self, request: JobRequest, settings: Settings, *, caller: Caller = OWNER
    ) -> wire.Estimate:
        return await self._planner.estimate(RequestContext(request, settings, caller))

    async def warm_up(self, request: JobRequest, settings: Settings) -> tuple[Machine, list[str]]:
        """Start or rent a machine with no job for it yet; return it, and what to tell the user."""
        machine, notices = await self._admission.warm_up(RequestContext(request, settings, OWNER))
        if machine.rental:
            self.budgets.adopt(settings)
            notices += self.budgets.warnings()
        return machine, notices

    async def order_cluster(self, request: ClusterRequest, settings: Settings) -> Cluster:
        cluster = await self.clusters.order(request, settings)
        self.wake()
        return cluster

    async def extend(self, name: str, seconds: float, settings: Settings) -> Machine:
        """Move both of a rented machine's deadlines: the idle one, and the end of its life."""
        machine = self.state.machines.find(name)[0]
        rental = machine.rental
        self.budgets.adopt(settings)
        try:
            await self.rentals.extend(machine, seconds)
        except ConflictError as error:
            # A budget that runs out only later is no reason to let an idle machine go now.
            idle_until = (rental and rental.idle_until) or math.inf
            if error.code != "OVER_BUDGET" or idle_until + seconds > (
                (rental and rental.ends_at) or 0
            ):
                raise
        if rental:
            rental.kept_until = (rental.idle_until or time.time()) + seconds
            self.state.machines.save(machine)
        return machine

    def wind_down(self, name: str, *, forget: bool = False, save_s: float = 0) -> Machine:
        """Stop a machine's jobs, and release it once their results are back.

        ``save_s`` is how long saving its sessions may take.
        """
        unreleased = self.state.machines.unreleased.values()
        releasing = [m for m in unreleased if m.rental and name.lower() in (m.name, m.id)]
        machine = (releasing or self.state.machines.find(name))[0]
        cause = f"{machine.name} was released with `junglegrid down`."
        if forget and machine.is_gone and machine.is_usable:
            self.state.machines.release(machine, f"What {machine.name} left was given up.")
        elif forget:
            if not (machine.rental and machine.state is MachineState.RELEASING):
                raise ConflictError("Only a machine that may still be billing can be forgotten.")
            self.fleet.forget(machine)
        elif machine.rental:
            machine.rental.save_timeout_s = save_s
            self.rentals.wind_down(machine, machine.rental, WindDown("cancelled", cause))
            self.fleet.retry_now()
        elif self._is_here(machine):
            self._tasks.spawn(self.stop_local_runner())
        else:
            self._tasks.spawn(self._stop_runner(machine, cause, save_s))
        return machine

    def spending_totals(self, settings: Settings | None = None) -> wire.SpendingTotals:
        return describe_totals(self.ledger, self.budgets.describe(settings))

    def reset_session(self, session_id: str) -> None:
        for job in self.state.jobs.unfinished.values():
            if job.session_id == session_id:
                raise ConflictError(
                    f"{job.id} still uses this session. Wait, or run `junglegrid cancel {job.id}`."
                )
        self.state.sessions.delete(session_id)

    def dismiss_client(self, client_id: str, key_id: str | None = None) -> None:
        """End the default sessions of a kernel that is exiting. Its jobs run on."""
        in_use = {job.session_id for job in self.state.jobs.unfinished.values()}
        for session in self.state.sessions.of_client(client_id):
            if session.id not in in_use and session.key_id == key_id:
                self.state.sessions.delete(session.id)

    def invite(self, name: str, lifetime_s: float) -> tuple[Machine, str]:
        return self.state.machines.invite(self.name_runner(name), ByoProvider.name, lifetime_s)

    def name_runner(self, name: str) -> str:
        """Check the name that a borrowed machine is to have."""
        if not re.fullmatch(r"\w[\w.-]{0,62}", name):
            raise InvalidRequestError(
                f"{name!r} cannot name a runner. Use up to 63 letters, digits, '.', '_' and '-'."
            )
        namesakes = self.state.machines.named(name)
        if name.lower() in self.router.provider_names or any(m.rental for m in namesakes):
            raise InvalidRequestError(f"{name!r} names a target already. Choose another name.")
        # A machine that joins again keeps the spelling by which its sessions know it.
        return namesakes[0].name if namesakes else name

    def remove_machine(self, name: str, *, force: bool) -> None:
        """Release a machine at once, without waiting for its jobs' results."""
        machines = self.state.machines.find(name)
        busy = [job for machine in machines for job in self.state.jobs.on_machine(machine)]
        if busy and not force:
            raise ConflictError(
                f"{name} still has {busy[0].id}. Wait, cancel it, or remove it with --force."
            )
        for machine in machines:
            self.state.machines.release(machine, f"{machine.name} was removed.")
        self._reconcile()

    async def stop_local_runner(self) -> None:
        """Stop the local runner, as the orchestrator does before it exits for good."""
        for machine in [m for m in self.state.machines.unreleased.values() if self._is_here(m)]:
            await self._stop_runner(machine, "The local runner was stopped.")

    async def _stop_runner(self, machine: Machine, cause: str, save_s: float = 0) -> None:
        jobs, machines = self.state.jobs, self.state.machines
        if save_s and machine.id in machines.leaving:
            return  # A second `down` would cancel the first one's save.
        machines.leaving.add(machine.id)
        try:
            # The jobs' last output and artifacts come in first, for as long as they keep coming.
            while True:
                for job in jobs.on_machine(machine):
                    if job.phase is not Phase.COLLECTING and job.stop != "kill":
                        jobs.cancel(job, cause, force=True)
                await self._wait_until(lambda: not jobs.on_machine(machine))
                if not (jobs.on_machine(machine) and self.rentals.is_delivering(machine)):
                    break
            if save_s and machine.holdings:
                cause += await self._save_borrowed(machine, save_s)
        finally:
            machines.leaving.discard(machine.id)
        if machine.is_usable or machine.state is MachineState.INVITED:
            self.state.machines.release(machine, cause)
        await self._wait_until(lambda: machine.state is MachineState.RELEASED)

    async def _save_borrowed(self, machine: Machine, save_s: float) -> str:
        await self._wait_until(lambda: machine.state is not MachineState.OFFLINE)
        if machine.state is not MachineState.READY:
            machine.losses.append(f"No session on {machine.name} was saved, since it is offline.")
            return f" {machine.losses[-1]}"
        while (news := self.saver.finish(machine, save_s)) is None:
            self._passed.clear()
            await wait_for(self._passed, 1)
        return news

    def refuse_if_renting(self) -> None:
        clusters = [f"The cluster {cluster.plan.name}" for cluster in self.clusters.unreleased]
        if names := ", ".join(clusters + [machine.name for machine in self.state.machines.rented]):
            is_billed = any(
                m.rental and m.rental.offer.is_billed for m in self.state.machines.rented
            )
            risk = "may be billing, and only the orchestrator can end that"
            raise ConflictError(
                f"{names} {risk if clusters or is_billed else 'would go on holding GPUs'}. "
                "Run `junglegrid down --all` first."
            )

    async def close(self) -> None:
        """Let go of everything. Runners keep working, and the next orchestrator picks them up."""
        self._is_closed = True
        await self._tasks.close()
        await self._planner.close()
        for provider in self.providers.renters:
            await provider.close()
        self.state.store.close()

    def _is_here(self, machine: Machine) -> bool:
        return self.providers.facts(machine.provider).is_this_computer

    def _find_repeat(self, request: JobRequest, idempotency_key: str | None) -> Job | None:
        earlier = self.state.store.job_with_key(idempotency_key) if idempotency_key else None
        if earlier is None:
            return None
        if self.state.store.request(earlier.id) != without_secrets(request):
            raise ConflictError("This Idempotency-Key was used for a different request.")
        if not earlier.has_ended:
            self.state.secrets.keep(earlier.id, request.secrets)
        return self.state.jobs.get(earlier.id)

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.stop_wait_s):
                while not condition():
                    self._passed.clear()
                    await self._passed.wait()

    def wake(self) -> None:
        if not self._is_pass_due:
            self._is_pass_due = True
            self._woken_pass = self._loop.call_soon(self._reconcile)

    def _reconcile(self) -> None:
        self._is_pass_due = False
        if self._next_pass:
            self._next_pass.cancel()
        if self._is_closed:
            return
        try:  # First, so that a job whose port is taken fails before it is sent.
            self.forwards.step()
        except Exception:
            self.log.exception("Forwarding ports failed.")
        try:
            delay_s = self._reconciler.reconcile()
        except Exception:  # With no next pass, nothing would release a rented machine.
            self.log.exception("A pass of the reconciler failed.")
            delay_s = 1
        if self._deadlines.has_faults and self._is_pass_due and self._woken_pass:
            # A step that failed has asked for this pass, and would fail in it too.
            self._woken_pass.cancel()
            self._is_pass_due, delay_s = False, min(delay_s, _AFTER_FAULT_S)
        if delay_s < math.inf:
            self._next_pass = self._loop.call_later(delay_s, self._reconcile)
        self._passed.set()
