"""Chooses the machine for a job, or says why there is none."""

from __future__ import annotations

import difflib
from collections import Counter
from typing import NamedTuple

from ..model.errors import ConflictError, InvalidRequestError, NoCapacityError
from ..model.lifecycles import MachineState
from ..model.machine import Machine
from ..model.request import JobRequest
from ..model.settings import Settings
from ..providers.base import Provider
from .state import State

_INVITE_HINT = "Join a machine with `junglegrid runner invite NAME`."


class Route(NamedTuple):
    provider: Provider
    # None if the provider has to make one.
    machine: Machine | None
    needs_amd: bool
    notices: tuple[str, ...] = ()


class Router:
    def __init__(self, state: State, providers: dict[str, Provider]) -> None:
        self._state = state
        self._providers = providers
        self.provider_names = {
            name: provider
            for provider in providers.values()
            for name in (provider.name, *provider.aliases)
        }

    def route(self, request: JobRequest, settings: Settings) -> Route:
        """Decide without changing anything."""
        session = self._state.sessions.named(request.session)
        pinned = session.machine_name if session and session.is_open else None
        spelled = request.provider_target or pinned or settings.target or self._default(request)
        targets = [target.strip().lower() for target in spelled.split(",") if target.strip()]
        for target in targets or [spelled]:
            self._check_known(target)
        route = self._first_with_capacity(targets, request)
        chosen = route.machine.name if route.machine else route.provider.name
        if pinned and chosen.lower() != pinned.lower():
            raise ConflictError(
                f"The session {request.session!r} lives on {pinned}, not on {chosen}. Use another "
                f"session name, or clear it with `junglegrid reset --session {request.session}`."
            )
        return route

    def machines_of(self, target: str) -> list[Machine]:
        """Return the usable machines that a provider's or a machine's name stands for."""
        self._check_known(target := target.lower())
        machines = self._state.machines
        if provider := self.provider_names.get(target):
            return [machine for machine in machines.usable if machine.provider == provider.name]
        return [machine for machine in machines.named(target) if machine.is_usable]

    def _default(self, request: JobRequest) -> str:
        with_gpu = [machine for machine in self._state.machines.usable if machine.has_amd_gpu]
        if request.asks_for_amd and with_gpu and all(m.provider != "local" for m in with_gpu):
            return with_gpu[0].provider
        return "local"

    def _check_known(self, target: str) -> None:
        if target in self.provider_names or self._state.machines.named(target):
            return
        machines = (machine.name for machine in self._state.machines.usable)
        known = list(dict.fromkeys([*self.provider_names, *machines]))
        guess = difflib.get_close_matches(target, known, n=1)
        hint = f"Did you mean {guess[0]!r}?" if guess else _INVITE_HINT
        raise InvalidRequestError(
            f"There is no target {target!r}; there are {', '.join(known)}. {hint}",
            code="UNKNOWN_TARGET",
        )

    def _first_with_capacity(self, targets: list[str], request: JobRequest) -> Route:
        refusals: list[str] = []
        for target in targets:
            try:
                route = self._route_to(target, request)
            except NoCapacityError as error:
                refusals.append(error.message)
            else:
                notices = [f"Falling back to {target}. {refusal}" for refusal in refusals]
                return route._replace(notices=tuple(notices))
        raise NoCapacityError(" ".join(refusals))

    def _route_to(self, target: str, request: JobRequest) -> Route:
        candidates = self.machines_of(target)
        if provider := self.provider_names.get(target):
            needs_amd = request.asks_for_amd or provider.is_amd_target
            if not candidates and provider.makes_machines:
                return Route(provider, None, needs_amd)
            if not candidates:
                raise NoCapacityError(f"No runner has joined {provider.name}. {_INVITE_HINT}")
        else:
            needs_amd = request.asks_for_amd
            if not candidates:
                raise NoCapacityError(
                    f"{target} is invited but has not joined. Run the invite on that machine."
                )
        # A machine that has not reported yet is judged when the job's turn comes.
        able = [m for m in candidates if m.has_amd_gpu or not (needs_amd and m.diagnostics)]
        if not able:
            raise NoCapacityError(explain_no_gpu(candidates[0]))
        machine = self._best(able, request)
        return Route(self._providers[machine.provider], machine, needs_amd)

    def _best(self, machines: list[Machine], request: JobRequest) -> Machine:
        """Prefer the machine that has the session's variables, then a linked and idle one."""
        if len(machines) == 1:
            return machines[0]
        sessions = self._state.sessions
        own = (
            [sessions.named(request.session)]
            if request.session
            else sessions.of_client(request.client_id)
        )
        homes = {session.machine_name for session in own if session and session.is_open}
        load = Counter(job.machine_id for job in self._state.jobs.unfinished.values())
        return min(
            machines,
            key=lambda m: (m.name not in homes, m.state is not MachineState.READY, load[m.id]),
        )


def explain_no_gpu(machine: Machine) -> str:
    problem = machine.diagnostics.telemetry.problem if machine.diagnostics else None
    return (
        f"The job asks for an AMD GPU, and {machine.name} has none ({problem}). "
        f"To use its CPU, name it with --target {machine.name} and ask for no GPU."
    )
