"""The routes about providers and their settings."""

from __future__ import annotations

import asyncio
import time

from ... import wire
from ...errors import ProviderError
from ...model.lifecycles import MachineState
from ...model.machine import Machine
from ...model.request import JobRequest
from ...orchestrator.bucket.folder import check_bucket, has_bucket
from ...orchestrator.machines.checks import check_borrowed, check_provider
from ...providers.base import FreeProvider, Provider, RentingProvider
from ...providers.byo import ByoProvider
from ...wire import describe
from .handler import Handler


class _ProviderHandler(Handler):
    def chosen_providers(self) -> list[Provider]:
        """Return the provider that the query's `target` names, or else all of them."""
        target = self.get_query_argument("target", "")
        everyone = list(self.orchestrator.providers.values())
        return [self.orchestrator.router.provider_of(target)] if target else everyone


class ProvidersHandler(_ProviderHandler):
    """Checks providers, and says what is wrong with each."""

    async def get(self) -> None:
        settings = self.read_settings()
        target, borrowing = self.get_query_argument("target", ""), self.orchestrator.borrowing
        is_bucket = target.lower() == "bucket" and not self.state.machines.named(target)
        problems = self.orchestrator.providers.problems
        checks = [
            await check_borrowed(target, self.state.machines, borrowing)
            if isinstance(provider, ByoProvider)
            else await check_provider(provider, settings, self.state.machines)
            for provider in (
                () if target.lower() in problems or is_bucket else self.chosen_providers()
            )
        ]
        fix = "Mend or remove its package, and run `junglegrid stop`."
        checks += [
            {"name": name, "status": "not_loaded", "message": problem, "fix": fix, "machines": []}
            for name, problem in problems.items()
            if target.lower() in ("", name)
        ]
        if is_bucket or (not target and has_bucket(settings)):
            checks.append(await asyncio.to_thread(check_bucket, settings, self.state.home))
        self.answer({"providers": checks})


class OffersHandler(_ProviderHandler):
    """Lists what a provider sells."""

    async def get(self) -> None:
        settings, providers = self.read_settings(), self.chosen_providers()
        offers: list[wire.Offer] = []
        nodes: list[wire.Host] = []
        problems = []
        for provider in providers:
            try:
                if isinstance(provider, RentingProvider):
                    offers += [
                        describe.offer(o) for o in await provider.offers(settings, JobRequest())
                    ]
                    nodes += await provider.inventory(settings)
            except Exception as error:  # One provider's fault must not hide the others' offers.
                problems.append(f"{provider.name}: {error}")
        chosen = {provider.name for provider in providers}
        machines = [describe.machine(m) for m in self.state.machines.usable if m.provider in chosen]
        for provider in providers:
            is_unstarted = all(machine["provider"] != provider.name for machine in machines)
            report = (
                is_unstarted and isinstance(provider, FreeProvider) and await provider.describe()
            )
            if report and (report.has_amd_gpu or len(providers) == 1):
                unstarted = Machine(
                    id="",
                    name=provider.name,
                    provider=provider.name,
                    state=MachineState.READY,
                    created_at=time.time(),
                    expires_at=0,
                    diagnostics=report,
                )
                machines.append(describe.machine(unstarted))
        self.answer({"offers": offers, "nodes": nodes, "machines": machines, "problems": problems})


class ReapHandler(Handler):
    """Deletes rented machines that have outlived their deadlines."""

    async def post(self) -> None:
        dry_run = self.read_flag("dry_run")
        settings, found = self.read_settings(), []
        try:
            for provider in self.orchestrator.providers.renters:
                found += await provider.reap(settings, dry_run=dry_run)
        except OSError as error:
            raise ProviderError(f"{error}. Try again soon.") from None
        self.answer({"machines": found})


class SettingNamesHandler(Handler):
    """Tells a client which environment variables the providers read."""

    def get(self) -> None:
        """Tell a client which variables to send, since it cannot import the providers."""
        names: wire.SettingNames = {
            "variables": self.orchestrator.resolver.names,
            "targets": list(self.orchestrator.router.provider_names),
        }
        self.answer(names)


class SettingsHandler(Handler):
    """Secrets can be written here, and never read."""

    def get(self) -> None:
        resolver, stored = self.orchestrator.resolver, self.orchestrator.resolver.stored
        hidden = {name: "(set)" for name in stored if resolver.is_secret(name)}
        self.answer({"settings": stored | hidden})

    def post(self) -> None:
        changes = self.read_body(dict[str, str])
        self.orchestrator.resolver.store(changes, self.read_client_variables())
        if "JUNGLEGRID_MAX_MACHINES" in changes:
            self.orchestrator.rentals.follow_limit(self.read_settings().max_machines)
        self.get()
