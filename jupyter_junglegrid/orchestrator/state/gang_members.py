"""What a gang's machines need to know of each other: when to start, where, and when to go."""

from __future__ import annotations

from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...text.units import format_count
from .jobs import Jobs
from .machines import Machines

_MASTER_PORT = "29500"
_JAX_PORT = "29501"


def members_of(machine: Machine, machines: Machines) -> list[Machine]:
    """Return the machine's gang in the order of their ranks; nobody, if it is in none."""
    if not (machine.rental and (seat := machine.rental.seat)):
        return []
    seated = {
        other.rental.seat.rank: other
        for other in machines.rented
        if other.rental and other.rental.seat and other.rental.seat.gang_id == seat.gang_id
    }
    return [seated[rank] for rank in sorted(seated)]


def is_behind_another_gang(machine: Machine, machines: Machines) -> bool:
    """Two gangs that were queued together could each get half of the nodes, and wait for ever."""
    if not ((own := machine.rental) and own.seat):
        return False
    for other in machines.usable:  # Oldest first.
        rental = other.rental
        if not (rental and rental.seat and rental.offer.region == own.offer.region):
            continue
        if rental.seat.gang_id == own.seat.gang_id:
            break
        if rental.is_queued or other.state in (MachineState.PLANNED, MachineState.RENTING):
            return True
    return False


def is_needed_by_gang(machine: Machine, machines: Machines, jobs: Jobs) -> bool:
    """Releasing one member releases them all, so each stays until the last is done."""
    return any(
        member.is_usable and member.rental and (member.rental.is_held or jobs.on_machine(member))
        for member in members_of(machine, machines)
    )


def wait_for_gang(machine: Machine, machines: Machines) -> str | None:
    """Return what a job on this machine still waits for, since all ranks start together."""
    missing = [member for member in members_of(machine, machines) if member.diagnostics is None]
    return f"Waiting for {format_count(len(missing), 'more node')}." if missing else None


def with_rank_variables(
    env: dict[str, str], machine: Machine, machines: Machines
) -> dict[str, str]:
    """Add what torch.distributed, torchrun, jax.distributed and SkyPilot's tasks look for."""
    if not ((rental := machine.rental) and rental.seat):
        return env
    members = members_of(machine, machines)
    addresses = [str(m.rental.address) for m in members if m.rental]
    rank, size, gpus = str(rental.seat.rank), str(rental.seat.size), str(rental.offer.gpu_count)
    master, port = addresses[0], env.get("MASTER_PORT", _MASTER_PORT)
    host = f"[{master}]" if ":" in master else master
    choices = {
        "LOCAL_RANK": "0",
        "PET_NPROC_PER_NODE": gpus,
        "JAX_COORDINATOR_ADDRESS": f"{host}:{_JAX_PORT}",
    }
    facts = {
        **dict.fromkeys(("RANK", "NODE_RANK", "PET_NODE_RANK", "SKYPILOT_NODE_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "PET_NNODES", "SKYPILOT_NUM_NODES"), size),
        **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), master),
        **dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), port),
        "SKYPILOT_NODE_IPS": "\n".join(addresses),
        "SKYPILOT_NUM_GPUS_PER_NODE": gpus,
    }
    return choices | env | facts
