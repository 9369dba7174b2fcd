"""The contract that every provider keeps, and how providers are found."""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib.metadata import entry_points
from pathlib import Path
from typing import ClassVar

from ..links.base import Link
from ..model.machine import Machine


class Provider(ABC):
    """A source of machines. Each call may be repeated after a crash, so each must allow that."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # Naming this target is a request for an AMD GPU, never for a CPU.
    is_amd_target: ClassVar[bool] = True
    # Whether a job may have a machine made for it, as opposed to using one that has joined.
    makes_machines: ClassVar[bool] = True

    def __init__(self, home: Path) -> None:
        self.home = home

    @abstractmethod
    async def connect(self, machine: Machine) -> Link | None:
        """Return a link to the machine's runner, starting the runner if need be.

        Return None if the runner calls us instead. Raise OSError if another try may work, and
        JungleGridError, with the reason for the user, if none will.
        """

    @abstractmethod
    async def release(self, machine: Machine) -> None:
        """Give the machine back, and return only when that is certain.

        A machine that is gone already, or never came to be, counts as released.
        """


def load_providers(home: Path) -> dict[str, Provider]:
    found = [point.load() for point in entry_points(group="jupyter_junglegrid.providers")]
    return {provider.name: provider(home) for provider in found}
