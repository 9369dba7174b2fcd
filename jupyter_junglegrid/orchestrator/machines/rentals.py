"""The reconciler's part for rented machines: when to order one, and every reason to let it go."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from ...errors import ConflictError, JungleGridError, NoCapacityError
from ...model.job import Job, Outcome
from ...model.lifecycles import WAITING_PHASES, MachineState, MachineStep, Phase
from ...model.machine import Machine
from ...model.rental import Rental, WindDown
from ...text.units import format_duration
from ..deadlines import Deadlines
from ..saving.saver import Saver
from ..spend.billing import stop_meter
from ..spend.budgets import Budgets
from ..state.gang_members import is_behind_another_gang, is_needed_by_gang, members_of
from ..state.state import State
from .fleet import Fleet
from .parcels import Parcels

# An answer from the provider within this time shows that the network is up.
_ONLINE_S = 45.0
# Saving stops this long before a lifetime ends, which leaves time to ask for the release.
_LAST_MOMENT_S = 10.0
_FIRST_LINK_S = 30.0
_AFTER_PARCEL = "It is rented once its session has come from the bucket. See `junglegrid machines`."


@dataclass(eq=False, repr=False)
class Rentals:
    """Applies the idle time, the lifetime and the boot timeout to rented machines."""

    _state: State
    _fleet: Fleet
    budgets: Budgets
    _saver: Saver
    parcels: Parcels
    _deadlines: Deadlines
    _collect_grace_s: float

    def __post_init__(self) -> None:
        self._leases = self._fleet.leases
        self._winding_since: dict[str, float] = {}
        self._state.jobs.on_end.insert(0, self._on_job_end)

    def step(self, machine: Machine, rental: Rental) -> None:
        self._deadlines.watch_clock()
        if rental.is_gone and rental.wind_down:
            self.parcels.collect(machine, rental, rental.wind_down.message)
            return
        jobs = [job for job in self._state.jobs.on_machine(machine) if not job.is_save]
        end = None if rental.wind_down else rental.jobs_end_at
        if end and self._deadlines.due_or_schedule(end - time.time()):
            self.wind_down(machine, rental, _explain_end(machine, rental))
        if rental.wind_down:
            self._finish_winding_down(machine, rental, rental.wind_down, jobs)
        elif not jobs and (cause := self._why_unwanted(machine, rental)):
            self._state.machines.release(machine, cause)
        elif (
            machine.state is MachineState.PLANNED
            and jobs
            and all(map(self._waits_for_parcel, jobs))
        ):
            self._state.machines.note_wait(machine, _AFTER_PARCEL)
        elif machine.state is MachineState.PLANNED and rental.offer.is_billed:
            self._order_within_limit(machine, rental)
        elif machine.state is MachineState.PLANNED:
            self._order_in_turn(machine, rental)
        elif machine.state in (MachineState.RENTING, MachineState.STARTING):
            if not rental.is_queued and (rental.rented_at or self._fit(machine, rental)):
                self._enforce_boot_deadline(machine, rental, jobs)
        else:
            self._track_idleness(machine, rental, is_busy=bool(jobs))
        self._arm_self_delete(machine, rental)
        self._fleet.keep_expiry_marked(machine, rental)
        self.parcels.arm(machine, rental)
        if machine.holdings and machine.is_usable:
            self._leases[machine].follow_holdings()

    def wind_down(self, machine: Machine, rental: Rental, why: WindDown) -> None:
        """Stop the machine's jobs, and release it once their results are back."""
        rental.wind_down = rental.wind_down or why
        if rental.save_timeout_s:
            self._saver.hold_sessions(machine)
        # Now, so that a cell that comes in the meantime goes to another machine.
        self._state.sessions.close_all_on(machine, rental.wind_down.message)
        self._state.machines.save(machine)

    def follow_limit(self, max_machines: int) -> None:
        """Hold the machines that are yet to be ordered to a new limit on their number."""
        for machine in self._state.machines.rented:
            if machine.rental and machine.state is MachineState.PLANNED:
                machine.rental.max_machines = max_machines
                self._state.machines.save(machine)

    def is_delivering(self, machine: Machine) -> bool:
        return self._state.machines.quiet_s(machine) < self._collect_grace_s

    async def extend(self, machine: Machine, seconds: float) -> None:
        for member in members_of(machine, self._state.machines) or [machine]:
            await self._extend(member, seconds)

    async def _extend(self, machine: Machine, seconds: float) -> None:
        rental = machine.rental
        if rental is None:
            raise ConflictError(f"{machine.name} is not rented, so it has no deadline to move.")
        if rental.wind_down or not (
            rental.ends_at and rental.rented_at and rental.provider_id is not None
        ):
            raise ConflictError(
                f"{machine.name} is being created or released, and cannot be extended."
            )
        ends_at = rental.ends_at + seconds
        if cutoff := self.budgets.cutoff_if_extended(rental, ends_at):
            left = format_duration(max(0, cutoff.at - time.time()))
            raise ConflictError(
                f"{machine.name} was not extended, since {cutoff} runs out in {left}. "
                + cutoff.advice,
                code="OVER_BUDGET",
            )
        try:
            # First, since a Droplet with the old expiry on it could be reaped from elsewhere.
            await self._fleet.renter(machine).renew(self._leases[machine], ends_at)
        except (OSError, JungleGridError) as error:
            raise ConflictError(f"{machine.name} was not extended. {error}") from None
        rental.ends_at, rental.budget_usd, rental.cutoff = ends_at, None, None
        rental.max_lifetime_s, rental.marked_until = ends_at - rental.rented_at, ends_at
        self._leases[machine].save()

    def _why_unwanted(self, machine: Machine, rental: Rental) -> str | None:
        if rental.is_held or is_needed_by_gang(machine, self._state.machines, self._state.jobs):
            return None
        if rental.is_dedicated:
            return "Its job has ended."
        if machine.diagnostics is None:
            return "No job waits for it any more." if rental.job_id else None
        return None if machine.has_amd_gpu else f"{machine.name} has no working AMD GPU."

    def _waits_for_parcel(self, job: Job) -> bool:
        """That has no time limit, so no machine should bill meanwhile."""
        last = self._state.machines.saving_for(job)
        return last is not None and last.is_gone

    def _fit(self, machine: Machine, rental: Rental) -> bool:
        """Tell whether the budgets still pay for an order. If not, give the machine up."""
        try:
            self.budgets.fit(rental)
        except NoCapacityError as error:
            self.wind_down(machine, rental, WindDown("budget", error.message))
        return rental.wind_down is None

    def _order(self, machine: Machine, rental: Rental) -> None:
        machine.expires_at, rental.status_message = time.time() + rental.boot_timeout_s, ""
        self._state.machines.advance(machine, MachineStep.RENT)

    def _order_in_turn(self, machine: Machine, rental: Rental) -> None:
        if not is_behind_another_gang(machine, self._state.machines):
            self._order(machine, rental)
        elif not rental.status_message:
            self._state.machines.note_wait(
                machine, "An earlier job on several nodes gets its nodes first."
            )

    def _order_within_limit(self, machine: Machine, rental: Rental) -> None:
        machines = self._state.machines
        # One that is being released counts too, as it does against the provider's own quota.
        billing = [
            m.name
            for m in machines.rented
            if m.rental and m.rental.offer.is_billed and m.state is not MachineState.PLANNED
        ]
        waiting = (
            f"The limit of {rental.max_machines} machines is reached ({', '.join(billing)}). "
            "Free one with `junglegrid down NAME`, or raise JUNGLEGRID_MAX_MACHINES."
        )
        if len(billing) < rental.max_machines:
            if self._fit(machine, rental):
                self._order(machine, rental)
        elif self._deadlines.due_or_schedule(machine.expires_at - time.time()):
            machines.release(machine, waiting)
        else:
            machines.note_wait(machine, waiting)

    def _enforce_boot_deadline(self, machine: Machine, rental: Rental, jobs: list[Job]) -> None:
        # It may have booted while we slept, so it gets a moment to show that.
        reprieve_s = min(self._collect_grace_s, rental.boot_timeout_s) - self._deadlines.awake_s
        if not self._deadlines.due_or_schedule(max(machine.expires_at - time.time(), reprieve_s)):
            return
        cause = (
            f"{machine.name} was not ready within {format_duration(rental.boot_timeout_s)}. "
            f"{rental.status_message} Run again with --keepalive to look into it."
        )
        if not any(job.keepalive for job in jobs) and not rental.is_held:
            self._state.machines.release(machine, cause)
        for job in jobs:
            self._state.jobs.end(job, Outcome("boot_timeout", cause))

    def _track_idleness(self, machine: Machine, rental: Rental, *, is_busy: bool) -> None:
        if is_busy != (rental.idle_since is None):
            rental.idle_since = None if is_busy else time.time()
            self._state.machines.save(machine)
        if rental.idle_since and rental.idle_since > time.time():  # The clock was set back.
            rental.idle_since = time.time()
        # It gets a moment to show whether it has a job that the store has lost.
        is_unheard = machine.id in self._state.machines.unheard
        reprieve_s = is_unheard * _FIRST_LINK_S - self._deadlines.awake_s
        if rental.idle_until and self._deadlines.due_or_schedule(
            max(rental.idle_until - time.time(), reprieve_s)
        ):
            idle = format_duration(rental.idle_timeout_s)
            self._save_and_release(
                machine, rental, f"{machine.name} was released after {idle} idle."
            )
        else:
            self._saver.call_off(machine)

    def _save_and_release(self, machine: Machine, rental: Rental, cause: str) -> None:
        # If we slept through the end, it is overdue anyway, and this is our first chance.
        left_s = (rental.ends_at or math.inf) - time.time()
        allowed_s = (
            max(left_s - _LAST_MOMENT_S, left_s / 2) if left_s > 0 else self._collect_grace_s
        )
        limit_s = min(rental.save_timeout_s, allowed_s)
        is_online = self._is_online(machine)
        if (
            is_online
            and self._saver.is_overdue(machine)
            and self._turn_to_bucket(machine, rental, cause)
        ):
            return
        news = self._saver.finish(machine, limit_s, is_online=is_online)
        if news is not None:
            self._winding_since.pop(machine.id, None)
            self._state.machines.release(machine, cause + news)

    def _finish_winding_down(
        self, machine: Machine, rental: Rental, why: WindDown, jobs: list[Job]
    ) -> None:
        for job in jobs:
            if not (job.stop or self._awaits_word_of(job, rental, why)):
                with self._deadlines.containing(job.id):  # The release must come all the same.
                    self._state.jobs.cancel(job, why.message, reason=why.reason)
        now = time.monotonic()
        # The wait counts only while we are awake and online; otherwise we could not delete the
        # machine anyway, and would only do so at the very moment that its results can be had.
        since = self._winding_since.get(machine.id, now) if self._is_online(machine) else now
        self._winding_since[machine.id] = since
        if all(job.has_ended for job in jobs):
            self._save_and_release(machine, rental, why.message)
            return
        waited_s = min(now - since, self._deadlines.awake_s)
        if not self._deadlines.due_or_schedule(self._collect_grace_s - waited_s):
            return
        if self.is_delivering(machine) and time.time() < (rental.ends_at or 0):
            for job in jobs:  # One that will not stop could go on sending for ever.
                if job.phase is Phase.STOPPING and job.stop != "kill":
                    with self._deadlines.containing(job.id):
                        self._state.jobs.cancel(job, why.message, force=True)
            return
        del self._winding_since[machine.id]
        if self._turn_to_bucket(machine, rental, why.message):
            return
        if machine.holdings and rental.save_timeout_s:
            machine.losses.append(
                f"No session on {machine.name} was saved, since a job did not end."
            )
        self._state.machines.release(machine, why.message)

    def _awaits_word_of(self, job: Job, rental: Rental, why: WindDown) -> bool:
        """A machine whose time has run out gets a moment to show that it has run a waiting job."""
        is_overdue = rental.rented_at and why.reason in ("lifetime", "budget")
        if not (
            is_overdue and job.phase in WAITING_PHASES and self._state.machines.may_have_run(job)
        ):
            return False
        return not self._deadlines.due_or_schedule(_FIRST_LINK_S - self._deadlines.awake_s)

    def _turn_to_bucket(self, machine: Machine, rental: Rental, cause: str) -> bool:
        """A machine that does not answer may have left there what we were waiting for."""
        if not rental.has_parcel or machine.state is MachineState.READY:
            return False
        self.parcels.collect(machine, rental, cause)
        return True

    def _is_online(self, machine: Machine) -> bool:
        quiet_s = time.monotonic() - self._leases[machine].answered_at
        return machine.state is MachineState.READY or quiet_s < _ONLINE_S

    def _arm_self_delete(self, machine: Machine, rental: Rental) -> None:
        connection = self._fleet.connection(machine)
        if connection and rental.can_delete_itself and rental.ends_at:
            access = self._fleet.renter(machine).self_delete_terms(self._leases[machine])
            kept_until = rental.ends_at if rental.is_held else rental.kept_until
            connection.sync_self_delete(
                access or {}, rental.ends_at, kept_until, rental.idle_timeout_s
            )

    def _on_job_end(self, job: Job) -> None:
        machine = self._state.machines.unreleased.get(job.machine_id)
        if machine is None or (rental := machine.rental) is None:
            return
        stop_meter(job, machine, self._state.jobs)
        if not (job.keepalive and job.status == "failed" and machine.is_usable) or rental.wind_down:
            return
        # Holding a machine that others rented would outrun this job's budget.
        if job.budget_usd is not None and rental.job_id != job.id:
            return
        is_known = machine.provider in self._state.providers
        if commands := is_known and self._fleet.renter(machine).post_mortem(self._leases[machine]):
            if rental.is_queued:  # There is nothing to look into, and no lifetime to end it.
                return
            rental.is_held = True
            if not machine.has_amd_gpu:
                self._state.sessions.close_all_on(machine, job.status_message)
            self._state.machines.save(machine)
            left = format_duration(max(0, (rental.ends_at or 0) - time.time()))
            price = f" at ${rental.offer.price_per_hour:.2f}/h" if rental.offer.is_billed else ""
            self._state.jobs.notify(
                job,
                f"{machine.name} is kept for {left} more{price}. "
                f"Release it with `junglegrid down {machine.name}`. To look into it:\n{commands}",
            )


def _explain_end(machine: Machine, rental: Rental) -> WindDown:
    if (cutoff := rental.cutoff) and rental.is_cut_off:
        return WindDown("budget", f"{machine.name} was released to keep {cutoff}. {cutoff.advice}")
    if rental.is_ended_by_budget:
        return WindDown(
            "budget",
            f"{machine.name} used up its budget of ${rental.budget_usd:.2f}. Raise --budget.",
        )
    lifetime = format_duration(rental.max_lifetime_s)
    return WindDown(
        "lifetime",
        f"{machine.name} reached the end of its lifetime of {lifetime}. "
        "Give a longer --timeout, or use `junglegrid extend` beforehand.",
    )
