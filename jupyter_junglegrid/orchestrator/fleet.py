"""Does the slow work for machines: keeps each one linked, and releases those that must go."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from ..links.base import Link
from ..model.errors import JungleGridError
from ..model.lifecycles import MachineState, MachineStep
from ..model.machine import Machine
from ..providers.base import Provider
from .connection import Connection
from .state import State

log = logging.getLogger(__name__)

_FIRST_RETRY_S = 0.05
_LAST_RETRY_S = 10.0
_MAX_FALSE_STARTS = 3


class Fleet:
    def __init__(self, state: State, providers: dict[str, Provider]) -> None:
        self._state = state
        self._providers = providers
        self._connections: dict[str, Connection] = {}
        self._dialers: dict[str, asyncio.Task[None]] = {}
        self._releasing: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def connection(self, machine: Machine) -> Connection | None:
        """Return the connection over which the machine can be given work."""
        return self._connections.get(machine.id) if machine.state is MachineState.READY else None

    def tend(self, machine: Machine) -> None:
        """Start the work that the machine's state calls for, unless it is under way."""
        if machine.is_usable and machine.id not in self._dialers:
            self._dialers[machine.id] = self._spawn(self._dial(machine))
        elif machine.state is MachineState.RELEASING and machine.id not in self._releasing:
            self._releasing.add(machine.id)
            self._spawn(self._release(machine))

    def attach(self, machine: Machine, link: Link) -> asyncio.Task[None]:
        """Serve a machine over a new link, in place of any other, until the link ends."""
        self._disconnect(machine)
        connection = self._connections[machine.id] = Connection(machine, link, self._state)
        return self._spawn(connection.serve())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _dial(self, machine: Machine) -> None:
        delay_s, loop = _FIRST_RETRY_S, asyncio.get_running_loop()
        false_starts = 0
        while machine.is_usable:
            dialed_at = loop.time()
            try:
                link = await self._providers[machine.provider].connect(machine)
            except JungleGridError as error:
                self._state.machines.release(machine, error.message)
                return
            except OSError as error:
                log.warning("Cannot reach %s: %s", machine.name, error)
            else:
                if link is None:
                    return
                await asyncio.wait([self.attach(machine, link)])
                false_starts += machine.state is MachineState.STARTING
            if false_starts == _MAX_FALSE_STARTS:
                cause = f"The runner on {machine.name} exits as it starts. See its runner.log."
                self._state.machines.release(machine, cause)
            was_steady = loop.time() - dialed_at > _LAST_RETRY_S
            delay_s = _FIRST_RETRY_S if was_steady else min(delay_s * 2, _LAST_RETRY_S)
            await asyncio.sleep(delay_s if machine.is_usable else 0)

    async def _release(self, machine: Machine) -> None:
        self._disconnect(machine)
        # A dialer in mid-call could otherwise start the runner again behind our back.
        if dialer := self._dialers.pop(machine.id, None):
            await asyncio.wait([dialer])
        while True:
            try:
                await self._providers[machine.provider].release(machine)
                break
            except (JungleGridError, OSError) as error:
                log.warning("%s is not released yet: %s", machine.name, error)
                await asyncio.sleep(_LAST_RETRY_S)
        self._state.machines.advance(machine, MachineStep.CONFIRM_GONE)
        self._releasing.discard(machine.id)

    def _disconnect(self, machine: Machine) -> None:
        if connection := self._connections.pop(machine.id, None):
            connection.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
