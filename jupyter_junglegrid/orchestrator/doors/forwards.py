"""Listens on this computer's loopback for machines' ports, for as long as their sessions last."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections import deque
from dataclasses import dataclass, field

from ... import wire
from ...errors import ConflictError, JungleGridError
from ...model.job import Job, Outcome
from ...model.machine import Machine
from ...model.ports import MAX_FORWARDS, Port, read_port
from ...runner.protocol.streams import join
from ..state.jobs import Jobs
from ..state.machines import Machines
from ..state.sessions import Sessions
from ..tasks import Tasks
from .places import Place, Places
from .requests import Traffic

# Of those that a session's processes open unasked.
_MAX_OFFERED = 8


@dataclass
class Forward:
    """One port. On the machine that is this computer it may need no listener."""

    place: Place
    remote: int
    local: int
    is_offered: bool
    has_moved: bool = False
    # The runner has seen it listening, and so will tell when it stops.
    was_seen: bool = False
    server: asyncio.Task[None] | None = None
    recent_requests: deque[int] = field(default_factory=lambda: deque(maxlen=256))

    def __str__(self) -> str:
        text = f"Port {self.remote} of {self.place.machine.name} is at {self.url}"
        if self.local == self.remote or not (self.is_offered or self.has_moved):
            return text
        if self.has_moved:
            return f"{text} since {self.remote} is taken on this computer."
        return f"{text} For the same number here, run `%junglegrid forward {self.remote}`."

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.local}/"

    def describe(self) -> wire.Forward:
        return {
            "message": str(self),
            "machine": self.place.machine.name,
            "remote_port": self.remote,
            "local_port": self.local,
            "url": self.url,
        }


class Forwards:
    """Holds them all, by the id of their place and the machine's port."""

    def __init__(
        self, jobs: Jobs, machines: Machines, sessions: Sessions, places: Places, tasks: Tasks
    ) -> None:
        self._jobs = jobs
        self._machines = machines
        self._sessions = sessions
        self._places = places
        self._tasks = tasks
        self._all: dict[tuple[str, int], Forward] = {}
        self._served_jobs: dict[str, str] = {}
        # For a session's next job, of ports that opened while it had none.
        self._untold: dict[tuple[str, int], Forward] = {}
        machines.on_listening.append(self._offer_all)

    def on(self, machine: Machine) -> list[Forward]:
        return [forward for forward in self._all.values() if forward.place.machine is machine]

    def add(self, place: Place, port: Port) -> Forward:
        """With no local port named, take the machine's own number if it is free, or else any."""
        old = self._all.get((place.id, port.remote))
        wanted = port.remote if port.local is None else port.local
        if old and (old.local == wanted or (port.local is None and not old.is_offered)):
            forward, old.is_offered = old, False
        else:
            forward = self._start(place, port)
            self._close((place.id, port.remote))
            self._all[place.id, port.remote] = forward
        self._remember(place)
        return forward

    def offer(self, place: Place, remote: int) -> Forward:
        """Forward a port that the machine has told of, unless it is forwarded already."""
        if (place.id, remote) not in self._all:
            # A borrowed machine does not get to choose which of our ports it answers on.
            port = Port(None if place.machine.rental else 0, remote)
            self._all[place.id, remote] = self._start(place, port, is_offered=True)
        return self._all[place.id, remote]

    def remove(self, machine: Machine, port: int) -> int:
        """Stop forwarding the port that has this number at either end, and count those stopped."""
        found = [(k, f) for k, f in self._all.items() if f.place.machine is machine]
        found = [(key, f) for key, f in found if port in (f.local, f.remote)]
        for key, forward in found:
            self._close(key)
            self._remember(forward.place)
        return len(found)

    def _offer_all(self, machine: Machine, listening: dict[str, list[int]]) -> None:
        """Take a runner's word for where its sessions' and jobs' processes listen."""
        for key, forward in list(self._all.items()):
            has_stopped = forward.was_seen and forward.remote not in listening.get(key[0], ())
            if has_stopped and forward.is_offered and forward.place.machine is machine:
                self._close(key)
        for holder, ports in listening.items():
            self._offer(machine, holder, ports)
        self._tell()

    def _offer(self, machine: Machine, holder: str, ports: list[int]) -> None:
        session, job = self._sessions.get(holder), self._jobs.unfinished.get(holder)
        if session and session.is_open and session.machine_name == machine.name:
            place, key_id = Place(machine, session), session.key_id
        elif job and job.machine_id == machine.id:
            place, key_id = Place(machine, None, job), job.key_id
        else:
            return
        for port in ports[: 0 if key_id else _MAX_OFFERED]:
            with contextlib.suppress(JungleGridError):
                forward = self.offer(place, port)
                if forward.is_offered and not forward.was_seen:
                    self._untold[holder, port] = forward
                forward.was_seen = True

    def step(self) -> None:
        """Close the ports whose place has gone, and open those of new jobs and stored sessions."""
        for key, forward in list(self._all.items()):
            if forward.place.id != key[0] or not self._is_current(forward.place):
                self._close(key)
        for session in self._sessions.open:
            for local, remote in session.ports:
                machines = self._machines.named(session.machine_name)
                if (session.id, remote) not in self._all and machines and machines[0].is_usable:
                    with contextlib.suppress(JungleGridError):
                        place = Place(machines[0], session)
                        self._all[session.id, remote] = self._start(place, Port(local, remote))
        jobs = self._jobs.unfinished
        self._served_jobs = {id_: at for id_, at in self._served_jobs.items() if id_ in jobs}
        for job in [job for job in jobs.values() if job.ports and not job.rank_ids]:
            machine = self._machines.unreleased.get(job.machine_id)
            if machine and self._served_jobs.get(job.id) != machine.id:
                self._served_jobs[job.id] = machine.id
                self._serve_job(job, machine)
        self._tell()

    def _is_current(self, place: Place) -> bool:
        machine, session, job = place
        if session and session.is_open:
            is_kept = self._sessions.get(session.id) is session
            return machine.is_usable and is_kept and session.machine_name == machine.name
        return machine.is_usable and (job is None or job.machine_id == machine.id)

    def _serve_job(self, job: Job, machine: Machine) -> None:
        try:
            for port in map(read_port, job.ports):
                forward = self.add(self._places.of_job(job, machine), port)
                self._jobs.notify(job, str(forward), "info", forward.url)
        except JungleGridError as error:
            if job.runner_started_at is None:
                self._jobs.end(job, Outcome("start_failed", error.message))
            else:
                self._jobs.notify(job, error.message)

    def _tell(self) -> None:
        for job in self._jobs.unfinished.values() if self._untold else ():
            for key in [key for key in self._untold if key[0] in (job.id, job.session_id)]:
                if not job.is_fetch:
                    forward = self._untold.pop(key)
                    self._jobs.notify(job, str(forward), "info", forward.url)

    def _remember(self, place: Place) -> None:
        if session := place.session:
            asked = (f for (id_, _), f in self._all.items() if id_ == session.id)
            ports = [(forward.local, forward.remote) for forward in asked if not forward.is_offered]
            self._sessions.note_ports(session, ports)

    def _start(self, place: Place, port: Port, *, is_offered: bool = False) -> Forward:
        forward = Forward(place, port.remote, port.remote, is_offered)
        if self._places.is_this_computer(place.machine) and port.local in (None, 0, port.remote):
            return forward
        if len(self.on(place.machine)) >= MAX_FORWARDS:
            raise ConflictError(
                f"{place.machine.name} has the limit of {MAX_FORWARDS} forwarded ports. "
                "Free one with `junglegrid forward --stop PORT`."
            )
        listener = _listen(port)
        forward.local = listener.getsockname()[1]
        forward.has_moved = port.local is None and forward.local != port.remote
        forward.server = self._tasks.spawn(self._serve(forward, listener))
        forward.server.add_done_callback(lambda _: listener.close())
        return forward

    def _close(self, key: tuple[str, int]) -> None:
        self._untold.pop(key, None)
        if (forward := self._all.pop(key, None)) and forward.server:
            forward.server.cancel()

    async def _serve(self, forward: Forward, listener: socket.socket) -> None:
        carriers: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            carriers.add(task := self._tasks.spawn(self._carry(forward, reader, writer)))
            task.add_done_callback(carriers.discard)

        with contextlib.closing(await asyncio.start_server(accept, sock=listener, limit=1 << 18)):
            try:
                await asyncio.Future()
            finally:
                for task in carriers:
                    task.cancel()

    async def _carry(
        self, forward: Forward, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        machines, machine = self._machines, forward.place.machine
        traffic = Traffic(lambda: machines.note_use(machine), forward.recent_requests)
        with contextlib.closing(writer), contextlib.suppress(JungleGridError):
            stream = await self._places.open(
                Place(machine), {"kind": "port", "port": forward.remote}
            )
            await join(stream, reader, writer, traffic.filter, traffic.note_reply)


def _listen(port: Port) -> socket.socket:
    if port.local is None:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port.remote))
    try:
        return socket.create_server(("127.0.0.1", port.local or 0))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise ConflictError(
            f"Port {port.local} cannot be opened on this computer ({cause}). "
            f"Choose another, or give just {port.remote} for any that is free."
        ) from None
