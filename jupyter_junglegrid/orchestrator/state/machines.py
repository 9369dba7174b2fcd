"""The machines: their records, and the invites and tokens by which runners join."""

from __future__ import annotations

import hashlib
import itertools
import logging
import math
import secrets
import time
from collections.abc import Callable

import msgspec

from ...errors import ConflictError, MachineReleasedError, NotFoundError, UnauthorizedError
from ...model.diagnostics import Diagnostics, LinkReport
from ...model.job import Job
from ...model.lifecycles import MACHINE_TRANSITIONS, MachineState, MachineStep, advance
from ...model.machine import Machine
from ...model.save import Holding
from ...model.security.tokens import INVITE_PREFIX, RUNNER_PREFIX, hash_token, new_id, new_token
from .sessions import Sessions
from .store import Store

log = logging.getLogger(__name__)

# How long a runner that has just joined has to open its first link.
_FIRST_LINK_S = 900
_FAILURE_SHOWN_S = 86_400
# Traffic is not written to the store more often than this.
_USE_STEP_S = 5.0
_COLLECTING = "It is gone, and its work is being collected from the bucket."


class Machines:
    """Holds those that are not confirmed gone. Every change of state goes through here."""

    def __init__(self, store: Store, sessions: Sessions, wake: Callable[[], None]) -> None:
        self._store = store
        self._sessions = sessions
        self._wake = wake
        self.unreleased = {machine.id: machine for machine in store.unreleased_machines()}
        # On the monotonic clock and never stored, so that a sleeping laptop or a stopped
        # orchestrator does not use up the time that a machine has to come back.
        self.changed_at = dict.fromkeys(self.unreleased, time.monotonic())
        # Told where the processes of each of a machine's sessions and jobs listen.
        self.on_listening: list[Callable[[Machine, dict[str, list[int]]], None]] = []
        # When each last sent part of a job's results, or was kept from it by our own full disk.
        self.delivered_at: dict[str, float] = {}
        # Those that have not linked since we started, and so may have jobs that the store lost.
        self.unheard = {id_ for id_, machine in self.unreleased.items() if machine.is_usable}
        self._started_at = time.time()
        # Those that are not rented, and are released once their jobs' results are back.
        self.leaving: set[str] = set()
        store.on_undo.append(self._undo)
        for machine in self.usable:
            if machine.state is MachineState.READY:
                self.advance(machine, MachineStep.UNLINK)

    @property
    def usable(self) -> list[Machine]:
        return [machine for machine in self.unreleased.values() if machine.is_usable]

    @property
    def rented(self) -> list[Machine]:
        """Those that are billing or may soon be, down to one whose release is not confirmed."""
        return [machine for machine in self.unreleased.values() if machine.rental]

    def holding(self, job: Job) -> list[Machine]:
        """Return the other machines on which the workspace of a job's session has been used."""
        return [m for m in self.usable if job.save_key in m.holdings and m.id != job.machine_id]

    def saving_for(self, job: Job) -> Machine | None:
        """Return a machine on its way out, whose save and artifacts a job has to start from."""
        if (session := self._sessions.get(job.session_id)) is None:
            return None
        # A new kernel has a session of its own, and the same files as its notebook's last.
        others = self.holding(job)
        leaving = (m for m in others if m.id in self.leaving or (m.rental and m.rental.wind_down))
        return self.unreleased.get(session.saving_on or "") or next(leaving, None)

    def explain_last_failure(self) -> list[str]:
        """Say so if the last machine rented with no job never came up, as no job can tell it."""
        recent = self._store.machines_since(time.time() - _FAILURE_SHOWN_S)
        last = [m for m in recent if m.rental and not m.rental.job_id][-1:]
        return [
            f"{machine.name} never came up. {machine.release_reason}"
            for machine in last
            if machine.release_reason
            and not (machine.diagnostics_id or (machine.rental and machine.rental.wind_down))
        ]

    def unused_name(self, stem: str) -> str:
        taken = {machine.name.lower() for machine in self.unreleased.values()}
        return next(
            name
            for _ in itertools.count()
            if (name := f"{stem}-{secrets.token_hex(2)}") not in taken
        )

    def named(self, name: str) -> list[Machine]:
        """Return the machine of that name, and any invite that would replace it."""
        return [
            machine
            for machine in self.unreleased.values()
            if name.lower() in (machine.name.lower(), machine.id)
            and machine.state is not MachineState.RELEASING
        ]

    def get(self, machine_id: str) -> Machine | None:
        """Return a machine by its id, even one that is gone."""
        return self.unreleased.get(machine_id) or self._store.machine(machine_id)

    def find(self, name: str) -> list[Machine]:
        if found := self.named(name):
            return found
        raise NotFoundError(f"There is no machine {name!r}. `junglegrid machines` lists them.")

    def add(
        self, name: str, provider: str, state: MachineState, lifetime_s: float, machine_id: str = ""
    ) -> Machine:
        now = time.time()
        machine = Machine(
            id=machine_id or new_id("mac"),
            name=name,
            provider=provider,
            state=state,
            created_at=now,
            expires_at=now + lifetime_s,
        )
        self.unreleased[machine.id], self.changed_at[machine.id] = machine, time.monotonic()
        self.save(machine)
        return machine

    def recover(self, machine: Machine) -> None:
        """Put a rented machine back on the books. It stays for the jobs that it may have."""
        log.warning("%s (%s) was missing from the store.", machine.name, machine.id)
        if rental := machine.rental:
            rental.job_id, rental.is_dedicated, rental.is_private = None, False, True
            rental.idle_since, machine.expires_at = None, time.time() + rental.boot_timeout_s
        if machine.state is MachineState.READY:
            machine.state = MachineState.OFFLINE
        self.unreleased[machine.id], self.changed_at[machine.id] = machine, time.monotonic()
        self.unheard.add(machine.id)
        self.save(machine)

    def may_have_run(self, job: Job) -> bool:
        """Tell whether a waiting job's start may be among what a power cut took from the store."""
        return job.machine_id in self.unheard and job.created_at < self._started_at

    def quiet_s(self, machine: Machine) -> float:
        """Return how long ago any of its jobs' results last arrived."""
        return time.monotonic() - self.delivered_at.get(machine.id, -math.inf)

    def advance(self, machine: Machine, step: MachineStep) -> None:
        before, machine.state = machine.state, advance(MACHINE_TRANSITIONS, machine.state, step)
        log.info("%s (%s): %s -> %s", machine.name, machine.id, before, machine.state)
        self.changed_at[machine.id] = time.monotonic()
        if machine.state is MachineState.RELEASED:
            del self.unreleased[machine.id], self.changed_at[machine.id]
            self.delivered_at.pop(machine.id, None)
        self.save(machine)

    def release(self, machine: Machine, reason: str) -> None:
        if machine.is_usable:
            self._sessions.close_all_on(machine, reason)
        machine.release_reason = machine.release_reason or reason
        self._sessions.note_release(machine)
        self.advance(machine, MachineStep.RELEASE)

    def note_link(self, machine: Machine, diagnostics: Diagnostics, link: LinkReport) -> None:
        # A runner reports the same facts on each link, so they are stored once.
        machine.diagnostics_id = hashlib.sha256(msgspec.json.encode(diagnostics)).hexdigest()[:16]
        machine.diagnostics = msgspec.structs.replace(diagnostics, link=link)
        self._store.save_diagnostics(machine.diagnostics_id, machine.diagnostics)
        machine.problem = None
        if machine.rental:
            machine.rental.status_message = _COLLECTING if machine.is_gone else ""
        self.advance(machine, MachineStep.LINK)

    def note_holding(self, machine: Machine, key: str, holding: Holding) -> None:
        if machine.holdings.get(key) != holding:
            machine.holdings[key] = holding
            self.save(machine)

    def note_wait(self, machine: Machine, message: str) -> None:
        """Show what a rented machine waits for."""
        if machine.rental and machine.rental.status_message != message:
            machine.rental.status_message = message
            self.save(machine)

    def note_use(self, machine: Machine) -> None:
        """Start a rented machine's idle time afresh, for work that is no job."""
        if (rental := machine.rental) and rental.idle_since and machine.is_usable:
            is_due = time.time() - rental.idle_since > min(_USE_STEP_S, rental.idle_timeout_s / 10)
            if is_due:
                rental.idle_since = time.time()
                self.save(machine)

    def note_listening(self, machine: Machine, ports: dict[str, list[int]]) -> None:
        for listener in self.on_listening:
            listener(machine, ports)

    def invite(self, name: str, provider: str, lifetime_s: float) -> tuple[Machine, str]:
        for earlier in self.named(name):
            if earlier.state is MachineState.INVITED:
                self.release(earlier, "A newer invite replaced this one.")
        machine = self.add(name, provider, MachineState.INVITED, lifetime_s)
        return machine, self.issue_invite(machine)

    def issue_invite(self, machine: Machine) -> str:
        return self._issue_token(machine, INVITE_PREFIX)

    def with_invite(self, invite: str) -> Machine:
        machine = self._store.machine_with_token(hash_token(invite))
        is_awaited = machine and (
            machine.is_usable if machine.rental else machine.state is MachineState.INVITED
        )
        if (
            not (machine and is_awaited and invite.startswith(INVITE_PREFIX))
            or machine.expires_at < time.time()
        ):
            raise UnauthorizedError(
                "This invite is used, expired or unknown. "
                "Make a new one with `junglegrid runner invite NAME`."
            )
        return self.unreleased[machine.id]

    def join(self, machine: Machine) -> str:
        """Spend a machine's invite, and return the token that takes its place."""
        if machine.rental:
            return self._issue_token(machine, RUNNER_PREFIX)
        with self._store.transaction():
            self.replace_namesakes(machine)
            machine.expires_at = time.time() + _FIRST_LINK_S
            self.advance(machine, MachineStep.JOIN)
            return self._issue_token(machine, RUNNER_PREFIX)

    def replace_namesakes(self, machine: Machine) -> None:
        for earlier in self.named(machine.name):
            if earlier is not machine:
                self.release(earlier, f"{machine.name} was wiped or replaced, and joined anew.")

    def with_token(self, token: str) -> Machine:
        machine = self._store.machine_with_token(hash_token(token))
        if machine is None or not token.startswith(RUNNER_PREFIX):
            raise UnauthorizedError("This route needs the token of a joined runner.")
        if not machine.is_usable or machine.is_gone:
            raise MachineReleasedError(machine.release_reason)
        if machine.state is MachineState.RENTING:
            raise ConflictError("This machine's order is not confirmed yet. Call again.")
        return self.unreleased[machine.id]

    def _undo(self, record: object, is_stored: bool) -> None:
        if isinstance(record, Machine) and not is_stored:
            self.unreleased.pop(record.id, None)
            self.changed_at.pop(record.id, None)

    def _issue_token(self, machine: Machine, prefix: str) -> str:
        token = new_token(prefix)
        machine.token_sha256 = hash_token(token)
        self.save(machine)
        return token

    def save(self, machine: Machine) -> None:
        self._store.save_machine(machine)
        self._wake()
