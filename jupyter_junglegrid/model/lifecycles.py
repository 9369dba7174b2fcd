"""The life cycles of jobs, machines, sessions and clusters, as tables. No I/O and no clock."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar


class Phase(StrEnum):
    """Where a job is in its life."""

    QUEUED = "queued"
    PROVISIONING = "provisioning"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    COLLECTING = "collecting"
    ENDED = "ended"


class JobStep(StrEnum):
    """What moves a job from one phase to another."""

    WAIT_FOR_MACHINE = "wait for machine"
    WAIT_FOR_TURN = "wait for turn"
    DISPATCH = "dispatch"
    START = "start"
    CANCEL = "cancel"
    EXIT = "exit"
    RECOVER = "recover"
    END = "end"


WAITING_PHASES = frozenset({Phase.QUEUED, Phase.PROVISIONING})

JOB_TRANSITIONS: Mapping[tuple[Phase, JobStep], Phase] = {
    **{(phase, JobStep.WAIT_FOR_MACHINE): Phase.PROVISIONING for phase in WAITING_PHASES},
    **{(phase, JobStep.WAIT_FOR_TURN): Phase.QUEUED for phase in WAITING_PHASES},
    **{(phase, JobStep.DISPATCH): Phase.STARTING for phase in WAITING_PHASES},
    **{(phase, JobStep.CANCEL): Phase.ENDED for phase in WAITING_PHASES},
    (Phase.STARTING, JobStep.START): Phase.RUNNING,
    # From STARTING on the runner may have the job, so only it can say that the job has stopped.
    (Phase.STARTING, JobStep.CANCEL): Phase.STOPPING,
    (Phase.STARTING, JobStep.EXIT): Phase.COLLECTING,
    # Its machine was taken away, and it starts again on another.
    **{(phase, JobStep.RECOVER): Phase.QUEUED for phase in (Phase.STARTING, Phase.RUNNING)},
    (Phase.RUNNING, JobStep.CANCEL): Phase.STOPPING,
    (Phase.RUNNING, JobStep.EXIT): Phase.COLLECTING,
    (Phase.STOPPING, JobStep.START): Phase.STOPPING,  # The cancel and the start crossed.
    (Phase.STOPPING, JobStep.CANCEL): Phase.STOPPING,
    (Phase.STOPPING, JobStep.EXIT): Phase.COLLECTING,
    (Phase.COLLECTING, JobStep.CANCEL): Phase.COLLECTING,  # Its code has finished already.
    **{(phase, JobStep.END): Phase.ENDED for phase in Phase if phase is not Phase.ENDED},
    # A runner that we gave up on may come back and report.
    (Phase.ENDED, JobStep.START): Phase.ENDED,
    (Phase.ENDED, JobStep.EXIT): Phase.ENDED,
}


class MachineState(StrEnum):
    """Where a machine is in its life."""

    INVITED = "invited"
    # Wanted, but not ordered yet, as when the limit on machines is reached.
    PLANNED = "planned"
    RENTING = "renting"
    STARTING = "starting"
    READY = "ready"
    OFFLINE = "offline"
    RELEASING = "releasing"
    RELEASED = "released"


class MachineStep(StrEnum):
    """What moves a machine from one state to another."""

    JOIN = "join"
    RENT = "rent"
    CONFIRM_CREATED = "confirm created"
    LINK = "link"
    UNLINK = "unlink"
    RELEASE = "release"
    CONFIRM_GONE = "confirm gone"


MACHINE_TRANSITIONS: Mapping[tuple[MachineState, MachineStep], MachineState] = {
    (MachineState.INVITED, MachineStep.JOIN): MachineState.STARTING,
    (MachineState.PLANNED, MachineStep.RENT): MachineState.RENTING,
    (MachineState.RENTING, MachineStep.CONFIRM_CREATED): MachineState.STARTING,
    (MachineState.STARTING, MachineStep.LINK): MachineState.READY,
    (MachineState.OFFLINE, MachineStep.LINK): MachineState.READY,
    (MachineState.READY, MachineStep.UNLINK): MachineState.OFFLINE,
    **{
        (state, MachineStep.RELEASE): MachineState.RELEASING
        for state in MachineState
        if state is not MachineState.RELEASED
    },
    # The only way to RELEASED: the provider has confirmed it.
    (MachineState.RELEASING, MachineStep.CONFIRM_GONE): MachineState.RELEASED,
}


class SessionState(StrEnum):
    """Whether a session has variables. It is derived from the stored fields."""

    # No job has started in it yet.
    NEW = "new"
    LIVE = "live"
    # Its worker has gone with the variables, and its next job starts another.
    LOST = "lost"
    # It is bound to no machine, and is remembered for its packages and to explain the loss.
    CLOSED = "closed"


class SessionStep(StrEnum):
    """What can happen to a session."""

    OPEN = "open"
    START_WORKER = "start worker"
    LOSE_WORKER = "lose worker"
    CLOSE = "close"


_OPEN_STATES = (SessionState.NEW, SessionState.LIVE, SessionState.LOST)
SESSION_TRANSITIONS: Mapping[tuple[SessionState, SessionStep], SessionState] = {
    (SessionState.NEW, SessionStep.OPEN): SessionState.NEW,
    (SessionState.CLOSED, SessionStep.OPEN): SessionState.LOST,
    **{(state, SessionStep.START_WORKER): SessionState.LIVE for state in _OPEN_STATES},
    **{(state, SessionStep.LOSE_WORKER): SessionState.LOST for state in _OPEN_STATES},
    **{(state, SessionStep.CLOSE): SessionState.CLOSED for state in SessionState},
    # A job that was on its way when the session closed still reports.
    (SessionState.CLOSED, SessionStep.START_WORKER): SessionState.CLOSED,
    (SessionState.CLOSED, SessionStep.LOSE_WORKER): SessionState.CLOSED,
}


class ClusterState(StrEnum):
    """A cluster is RELEASED only once it is confirmed gone."""

    RENTING = "renting"
    STARTING = "starting"
    READY = "ready"
    RELEASING = "releasing"
    RELEASED = "released"


CLUSTER_TRANSITIONS: Mapping[tuple[ClusterState, MachineStep], ClusterState] = {
    (ClusterState.RENTING, MachineStep.CONFIRM_CREATED): ClusterState.STARTING,
    (ClusterState.STARTING, MachineStep.LINK): ClusterState.READY,
    (ClusterState.RENTING, MachineStep.RELEASE): ClusterState.RELEASING,
    (ClusterState.STARTING, MachineStep.RELEASE): ClusterState.RELEASING,
    (ClusterState.READY, MachineStep.RELEASE): ClusterState.RELEASING,
    (ClusterState.RELEASING, MachineStep.CONFIRM_GONE): ClusterState.RELEASED,
}

State = TypeVar("State", bound=StrEnum)
Step = TypeVar("Step", bound=StrEnum)


class IllegalTransitionError(RuntimeError):
    """A fault in our own code: a runner's misbehaviour is caught before it gets here."""


def advance(table: Mapping[tuple[State, Step], State], state: State, step: Step) -> State:
    if (state, step) not in table:
        raise IllegalTransitionError(f"cannot {step} while {state}")
    return table[state, step]
