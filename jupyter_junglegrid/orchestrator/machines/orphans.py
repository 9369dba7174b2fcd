"""Finds machines that a provider bills us for and that the store does not account for."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from ...errors import JungleGridError, ProviderError
from ...model.cluster import Cluster
from ...providers.base import RentingProvider
from ...settings import Settings
from ..state.machines import Machines
from ..state.settings_resolver import SettingsResolver
from ..tasks import log_fault, wait_for
from .leases import Leases

log = logging.getLogger(__name__)

_RETRY_S = 10.0
# The panel warns of a stranger until we have seen that it is gone.
_STRANGER_S = 60.0
_PATIENCE_S = 10.0


@dataclass(eq=False, repr=False)
class Orphans:
    """Searches each known account at intervals."""

    _machines: Machines
    _renters: list[RentingProvider]
    _leases: Leases
    _resolver: SettingsResolver
    _clusters: Callable[[], list[Cluster]]

    def __post_init__(self) -> None:
        self._is_due = asyncio.Event()
        self._is_current = asyncio.Event()
        self._has_failed = False
        self.unconfirmed: list[str] = []
        # What has our tags and was not made from this home, and so is never deleted unasked.
        self.strangers: list[str] = []
        # Why the last search was not made. Finding nothing then proves nothing.
        self.problems: list[str] = []

    def look_now(self) -> None:
        self._is_due.set()
        self._is_current.clear()

    async def wait_for_search(self) -> None:
        """Just after a start or a new token, finding nothing would only mean not having looked."""
        if self.strangers:  # The user may have deleted them since.
            self.look_now()
        await wait_for(self._is_current, _PATIENCE_S)

    async def keep_looking(self, interval_s: float) -> None:
        while True:
            self._is_due.clear()
            leased = [self._leases[machine].settings for machine in self._machines.rented]
            leased += self._leases.unclaimed.values()
            self._has_failed = False
            strangers: list[str] = []
            found: list[str] = []
            problems: list[str] = []
            for renter in self._renters:
                known = [*self._resolver.with_credentials(renter.name), *leased]
                try:
                    found += await self._look(renter, known, strangers, problems)
                except Exception as error:  # One provider's fault must not end another's search.
                    self._has_failed = True
                    log_fault(f"The search for orphans at {renter.name}", error)
            self.unconfirmed = list(dict.fromkeys(found))
            self.problems = list(dict.fromkeys(problems))
            self.strangers = list(dict.fromkeys(strangers))
            while self._leases.unclaimed and not (found or self._has_failed):
                self._leases.unclaimed.popitem()[0].unlink(missing_ok=True)
            if not self._is_due.is_set():
                self._is_current.set()
            is_unsettled = found or (self._leases.unclaimed and not problems)
            pause_s = _RETRY_S if is_unsettled else _STRANGER_S if strangers else interval_s
            await wait_for(self._is_due, min(interval_s, pause_s))

    async def _look(
        self,
        provider: RentingProvider,
        known: list[Settings],
        strangers: list[str],
        problems: list[str],
    ) -> list[str]:
        unconfirmed = []
        for settings in provider.accounts(known):
            try:
                unconfirmed += await provider.remove_orphans(
                    settings, self._machines.unreleased.get
                )
                strangers += await provider.list_strangers(settings, self._is_known)
            except (OSError, JungleGridError) as error:
                self._has_failed = True
                log.warning("Cannot look for orphans at %s: %s", provider.name, error)
                unconfirmed += self.unconfirmed
                if isinstance(error, ProviderError):  # A refusal, which will not pass by itself.
                    problems.append(f"We cannot look for machines left at {provider.name}. {error}")
            except Exception:  # An odd answer must not end the search for good.
                self._has_failed = True
                log.exception("Cannot look for orphans at %s", provider.name)
        return unconfirmed

    def _is_known(self, record_id: str) -> bool:
        return record_id in self._machines.unreleased or any(
            c.id == record_id for c in self._clusters()
        )
