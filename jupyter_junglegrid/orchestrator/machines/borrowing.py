"""The borrowed machines that we call: adds them, links them again, and notices resets."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...errors import ConflictError, ProviderError
from ...links.base import Link, LinkError
from ...model.access import Access
from ...model.job import Outcome
from ...model.lifecycles import WAITING_PHASES, MachineState
from ...model.machine import Machine, Problem, RemoteFolder
from ...model.save import name_some
from ...model.security.tokens import new_id
from ...providers.base import NotYetError
from ...providers.byo import ByoProvider, calling
from ...runner.protocol.frames import ProtocolError
from ...runner.protocol.streams import StreamError
from ...text.plain_text import printable
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.private_file import PrivateFile
from ..state.sessions import Sessions
from ..state.store import Store
from .fleet import Fleet

_FIRST_LINK_S = 900
_REPORT_WAIT_S = 20
_POLL_S = 0.01
_LISTING_WAIT_S = 10
ANOTHER_NAME = "choose another name"
# Hosts ban an address whose logins fail often.
_RETRY_AFTER_S = {"LOGIN_REFUSED": 300, "HOST_KEY": 60}


@dataclass(eq=False, repr=False)
class Borrowing:
    """Manages the machines that are reached through Jupyter or SSH."""

    _home: Path
    _store: Store
    _jobs: Jobs
    _machines: Machines
    _sessions: Sessions
    _fleet: Fleet
    _gone_timeout_s: float

    def __post_init__(self) -> None:
        # By name. Two calls at once would take the kernel and the runner from each other.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._calls: dict[str, asyncio.Timeout] = {}
        self._gone_since: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}

    async def add(self, name: str, access: Access) -> tuple[Machine, list[str]]:
        """Start our runner there; return the machine, and what to tell the user.

        A name that was added before keeps its machine's id, and so its folder. If that folder is
        still there, as when only the token has changed, jobs and variables carry on.
        """
        if not any(machine.url for machine in self._machines.named(name)):
            await self._refuse_to_replace_joined(name)
        try:
            access = await calling.locate(access)
            async with self._turns[name.lower()]:
                machine, notices = await self._adopt(name, access)
        except LinkError as error:
            raise ProviderError(f"{error} {error.fix}", code=error.code) from None
        await _wait_until(lambda: machine.state is MachineState.READY or not machine.is_usable)
        if not machine.is_usable:
            raise ProviderError(machine.release_reason, code="NO_RUNNER")
        return machine, notices

    async def refuse_if_in_use(self, name: str, way_out: str) -> None:
        """Raise if a runner that answers under this name has a job, or files of its own."""
        for machine in self._machines.named(name):
            if machine.provider != ByoProvider.name:
                continue
            files = await self._list_own_files(machine)
            if files is None:
                continue
            held = [f"still has {job.id}" for job in self._jobs.on_machine(machine)[:1]]
            if files:
                held.append(f"has files that exist only there: {name_some(files)}")
            if held:
                first = "Fetch them with `junglegrid get`" if files else "Wait or cancel it"
                raise ConflictError(
                    f"{machine.name} {', and '.join(held)}. {first}, or {way_out}.", code="IN_USE"
                )

    async def _list_own_files(self, machine: Machine) -> list[str] | None:
        """Return None if it does not answer, as when it has been wiped."""
        if (connection := self._fleet.connection(machine)) is None:
            return None
        try:
            with contextlib.closing(connection.open_stream({"kind": "own files"})) as stream:
                async with asyncio.timeout(_LISTING_WAIT_S):
                    async for frame in stream.read_frames():
                        paths = msgspec.json.decode(frame.body, type=list[str])
                        return [printable(path[:200]) for path in paths]
        except TimeoutError:
            return None
        except (ConflictError, StreamError, ProtocolError, ValueError):
            pass  # An older runner cannot say.
        return [] if self._fleet.connection(machine) is connection else None

    async def connect(self, machine: Machine) -> Link:
        if self._turns[machine.name.lower()].locked():
            raise NotYetError("It is being added again")
        try:
            async with asyncio.timeout(None) as self._calls[machine.id]:
                link = await calling.link_runner(self._read_access(machine), machine.id)
        except LinkError as error:
            self._note_problem(machine, error)
            raise NotYetError(str(error), _RETRY_AFTER_S.get(error.code, 0)) from None
        finally:
            del self._calls[machine.id]
        self._note_arrival(machine, link.arrival)
        return link

    async def release(self, machine: Machine) -> None:
        """Try once: a machine that is out of reach has most often been wiped."""
        machine.problem = None
        try:
            await calling.remove_runner(self._read_access(machine), machine.id)
        except LinkError as error:
            machine.problem = Problem(error.code, str(error), error.fix)
        self._access_file(machine.id).delete()
        for table in (self._gone_since, self._failed_at):
            table.pop(machine.id, None)

    async def examine(self, machine: Machine) -> None:
        """Bring the machine's ``problem`` up to date."""
        if machine.state is MachineState.READY:
            try:
                async with asyncio.timeout(_REPORT_WAIT_S):
                    await calling.verify(self._read_access(machine))
                machine.problem = None
            except LinkError as error:
                machine.problem = Problem(error.code, str(error), error.fix)
            except TimeoutError:
                self._fleet.disconnect(machine)  # Its link is dead, and would be slow to say so.
            return
        began_at = time.monotonic()
        self._fleet.retry_now()
        await _wait_until(
            lambda: (
                machine.state is MachineState.READY or self._failed_at.get(machine.id, 0) > began_at
            )
        )

    async def _adopt(self, name: str, access: Access) -> tuple[Machine, list[str]]:
        machines = self._machines
        known = next((m for m in machines.named(name) if m.url), None)
        machine_id = known.id if known else new_id("mac")
        if (call := self._calls.get(machine_id)) and not call.expired():
            call.reschedule(0)  # It is to the old address.
        earlier = self._read_access(known) if known else access
        access.python, access.folder = (
            access.python or earlier.python,
            access.folder or earlier.folder,
        )
        try:
            link = await calling.link_runner(access, machine_id)
        except LinkError:
            if not known or access.url != known.url:
                with contextlib.suppress(LinkError):
                    await calling.stop_kernel(access, machine_id)
            raise
        if known and not known.is_usable:
            link.close()
            raise ConflictError(f"{name} was removed meanwhile. Add it again.")
        if known and known.state is MachineState.READY and not _is_same(known, link.arrival):
            await self._leave_for(known, earlier, access, link)
        self._access_file(machine_id).write(msgspec.to_builtins(access))
        machine = known or machines.add(
            name, ByoProvider.name, MachineState.STARTING, _FIRST_LINK_S, machine_id
        )
        machine.url = access.url
        machines.replace_namesakes(machine)
        self._fleet.disconnect(machine)
        notices = self._note_arrival(machine, link.arrival)
        self._fleet.attach(machine, link)
        self._fleet.retry_now()
        return machine, notices

    async def _refuse_to_replace_joined(self, name: str) -> None:
        await self.refuse_if_in_use(name, ANOTHER_NAME)
        for machine in self._machines.named(name):
            for job in self._jobs.on_machine(machine):
                raise ConflictError(
                    f"{machine.name} is offline, and may still be running {job.id}. "
                    f"Remove it first, or {ANOTHER_NAME}.",
                    code="IN_USE",
                )

    async def _leave_for(self, known: Machine, old: Access, new: Access, link: Link) -> None:
        """Give a name up to another machine while the one that has it still answers."""
        if (old.url, old.folder) == (new.url, new.folder):
            return  # It is the same one, wiped a moment ago.
        try:
            await calling.verify(old)
        except LinkError:
            return  # Its link has died without a word.
        try:
            await self.refuse_if_in_use(known.id, ANOTHER_NAME)
        except ConflictError as error:
            link.close()
            with contextlib.suppress(LinkError):
                await calling.remove_runner(new, known.id)
            raise ConflictError(f"That is another machine. {error}", code=error.code) from None
        with contextlib.suppress(LinkError):
            await calling.remove_runner(old, known.id)

    def _note_arrival(self, machine: Machine, arrival: calling.MachineProbe) -> list[str]:
        cause = ""
        with self._store.transaction():
            if machine.foothold and not _is_same(machine, arrival):
                cause = f"{machine.name} was wiped or replaced."
                self._fail_jobs(machine, f"{cause} The job was lost with it; run it again.")
            elif machine.foothold and not arrival.was_running:
                cause = f"{machine.name} was restarted."
            for session in self._sessions.open:
                if cause and session.machine_name == machine.name and session.worker_id:
                    self._sessions.note_loss(session, cause)
            machine.foothold, machine.problem = RemoteFolder(arrival.folder, arrival.mark), None
            self._machines.save(machine)
        self._gone_since.pop(machine.id, None)
        told = f"{cause} Its variables are gone; files and packages come back with the next cell."
        return [told] if cause else []

    def _note_problem(self, machine: Machine, error: LinkError) -> None:
        now = self._failed_at[machine.id] = time.monotonic()
        if (problem := Problem(error.code, str(error), error.fix)) != machine.problem:
            machine.problem = problem
            self._machines.save(machine)
        # Silence or a refused token may hide a job that is doing well, so only this ends one.
        if error.code != "GONE":
            self._gone_since.pop(machine.id, None)
        elif now - self._gone_since.setdefault(machine.id, now) >= self._gone_timeout_s:
            self._fail_jobs(machine, f"{machine.name} was shut down or wiped. {error} {error.fix}")

    def _fail_jobs(self, machine: Machine, message: str) -> None:
        for job in self._jobs.on_machine(machine):
            if job.phase not in WAITING_PHASES:
                self._jobs.end(job, Outcome("machine_lost", message))

    def _read_access(self, machine: Machine) -> Access:
        return msgspec.convert({"url": machine.url, **self._access_file(machine.id).read()}, Access)

    def _access_file(self, machine_id: str) -> PrivateFile:
        return PrivateFile(self._home / "borrowed" / f"{machine_id}.json")


def _is_same(machine: Machine, arrival: calling.MachineProbe) -> bool:
    return machine.foothold is not None and machine.foothold.mark == arrival.mark


async def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _REPORT_WAIT_S
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110 - brief, and rare
        await asyncio.sleep(_POLL_S)
