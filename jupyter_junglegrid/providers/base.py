"""The contract that every provider keeps."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Protocol

from traitlets.config import Configurable

from .. import wire
from ..links.base import Link
from ..model.diagnostics import Diagnostics
from ..model.machine import Machine
from ..model.rental import Offer, Rental
from ..model.request import JobRequest
from ..settings import Settings


class NotYetError(ConnectionError):
    """The call should be made again later. The message says what it waits for."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Lease(Protocol):
    """A rented machine, as its provider sees it."""

    machine: Machine
    rental: Rental
    # Those that it was rented with. Like `secrets`, they are kept until it is confirmed gone.
    settings: Settings
    secrets: dict[str, str]
    # When the provider's API last answered about it, on the monotonic clock.
    answered_at: float

    def save(self) -> None:
        """Store the rental, the settings and the secrets, so that they survive a loss of power."""

    def note_ordered(self) -> None:
        """Start the meter and save. Call this before each request that may create the machine."""

    def note_queued(self) -> None:
        """Stop the machine's clocks while it waits in the provider's own queue, and save."""

    def note_scheduled(self) -> None:
        """Count its boot time and its lifetime from now, and save."""

    def tell(self, message: str) -> None:
        """Warn whoever waits for this machine."""

    def issue_invite(self) -> str:
        """Return a single-use token with which the machine's runner registers."""

    def newer_settings(self) -> list[Settings]:
        """Return the settings that the user has given since, in case a token was replaced."""


class Provider(Configurable):
    """A source of machines. Any call may be repeated after a crash, so each must allow that.

    A call raises OSError if another try may work, and JungleGridError, with the reason and the
    fix, if none will.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # A subclass of Settings that declares its own. It reads them with `settings.of(...)`.
    settings_class: ClassVar[type[Settings]] = Settings
    # Its machine is the one that the orchestrator runs on, so the two share a disk.
    is_this_computer: ClassVar[bool] = False
    # Others use its machines too, so a job that names no number gets one GPU.
    shares_gpus: ClassVar[bool] = False
    # Only the user controls its machines, so what they send may run code in the notebook.
    trusts_pickles: ClassVar[bool] = False
    # Naming this target is a request for an AMD GPU, never for a CPU.
    is_amd_target: ClassVar[bool] = True
    # It queues what it has no room for, so everything can be handed to it at once.
    has_own_queue: ClassVar[bool] = False
    # Each machine is a container of the job's image, and so runs no other.
    boots_images: ClassVar[bool] = False
    # Why it can never work on this computer, and what to do instead.
    obstacle: ClassVar[tuple[str, str] | None] = None
    # It can start several machines as one gang, whose members reach each other.
    runs_gangs: ClassVar[bool] = False

    def __init__(self, home: Path, **traits: Any) -> None:
        super().__init__(**traits)
        self.home = home


class FreeProvider(Provider):
    """Its machines exist without us, and cost nothing."""

    async def describe(self) -> Diagnostics | None:
        """Report on the machine that can be started for a job; None if machines have to join."""
        return None

    async def connect(self, machine: Machine) -> Link | None:
        """Return a link to the machine's runner, starting it if need be; None if it calls us."""
        return None

    async def release(self, machine: Machine) -> None:
        """Stop using the machine."""


class RentingProvider(Provider):
    """Its machines are made for us, and hold money or GPUs until they are confirmed gone.

    Whether one costs money is told by its offer's ``is_billed``. The abstract methods are all that
    a provider needs; each of the others adds an ability.
    """

    @abstractmethod
    def is_configured(self, settings: Settings) -> bool:
        """Tell whether these settings name an account. It does no I/O."""
        raise NotImplementedError

    @abstractmethod
    async def check(self, settings: Settings) -> wire.CheckReport:
        """Say whether a machine could be rented now. It rents nothing, and never raises."""
        raise NotImplementedError

    @abstractmethod
    async def offers(self, settings: Settings, request: JobRequest) -> list[Offer]:
        """List the AMD machines that this account can rent, one offer for each region."""
        raise NotImplementedError

    @abstractmethod
    async def create(self, lease: Lease) -> None:
        """Order ``rental.offer``, and put its id in ``rental.handle["id"]``.

        A repeated call finds the machine that an earlier one ordered. Raise NoCapacityError if
        another offer may work.
        """
        raise NotImplementedError

    @abstractmethod
    async def connect(self, lease: Lease, waited_s: float) -> Link:
        """Return a link to the runner, which has had none for ``waited_s``. Each call makes one."""
        raise NotImplementedError

    @abstractmethod
    async def renew(self, lease: Lease, ends_at: float) -> None:
        """Mark the machine as in use until then, for whoever reaps it. A repeat changes nothing."""
        raise NotImplementedError

    @abstractmethod
    async def release(self, lease: Lease) -> None:
        """Return only once the machine is certainly gone, or never was. A repeat returns too."""
        raise NotImplementedError

    @abstractmethod
    async def remove_orphans(
        self, settings: Settings, find: Callable[[str], Machine | None]
    ) -> list[str]:
        """Delete our machines that ``find`` does not know; name those not yet confirmed gone.

        It is called every few minutes, and again soon while it names any.
        """
        raise NotImplementedError

    def account_key(self, settings: Settings) -> tuple[str, ...]:
        """Return what tells one account from another; nothing if no secret is set."""
        own = settings.of(self.settings_class)
        secrets = own.tagged("is_secret").values()
        return (*own.tagged("is_host").values(), *secrets) if any(secrets) else ()

    def accounts(self, known: list[Settings]) -> list[Settings]:
        """Return settings for each account in which machines of ours may have been left."""
        return list({self.account_key(s): s for s in known if self.is_configured(s)}.values())

    def default_image(self, settings: Settings) -> str:
        """Return the user's choice of image for jobs that name none, if it ``boots_images``."""
        return ""

    def may_reuse(self, rental: Rental, settings: Settings) -> bool:
        """Tell whether a warm machine will do for a new session that has these settings."""
        return True

    def can_delete_itself(self, settings: Settings) -> bool:
        return False

    def preferred_region(self, settings: Settings) -> str:
        return ""

    async def inventory(self, settings: Settings) -> list[wire.Host]:
        """Describe the hosts that machines are placed on, if the provider lets them be seen."""
        return []

    async def list_strangers(
        self, settings: Settings, is_known: Callable[[str], bool]
    ) -> list[str]:
        """Describe what other installations have in the account, one of which may have been lost.

        ``is_known`` takes the id of a machine or a cluster.
        """
        return []

    async def reap(self, settings: Settings, *, dry_run: bool) -> list[wire.Reaped]:
        """Delete and describe the machines of any installation whose time is up."""
        return []

    def self_delete_terms(self, lease: Lease) -> dict[str, str] | None:
        """Return the ``url`` and ``token`` by which the machine can delete itself, if it may.

        A machine that ends with its runner needs neither.
        """
        return None

    def post_mortem(self, lease: Lease) -> str:
        """Return the commands with which to look into the machine."""
        return ""

    async def close(self) -> None:
        """Close any connections."""
