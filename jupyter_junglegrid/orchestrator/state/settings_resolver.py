"""The settings in force for a request: the client's own, then the server's, then those stored."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import InvalidRequestError
from ...providers.loading import Providers
from ...settings import Settings
from ...settings.bucket import BucketSettings
from ...settings.header import names_of, pick_settings
from .private_file import PrivateFile


class SettingsResolver:
    """Knows every provider's settings, and the accounts that requests have come with."""

    def __init__(
        self, home: Path, server_variables: Mapping[str, str], providers: Providers
    ) -> None:
        self._providers = providers
        self._kinds: list[type[Settings]] = list(
            dict.fromkeys(
                [Settings, BucketSettings, *(p.settings_class for p in providers.values())]
            )
        )
        self.names = names_of(self._kinds)
        self.traits = {name: trait for k in self._kinds for name, trait in k.declared().items()}
        self._file = PrivateFile(home / "settings.json")
        self._server_variables = pick_settings(server_variables, self.names)
        self.stored: dict[str, str] = self._file.read()
        self.on_new_credentials: list[Callable[[], None]] = []
        # In memory only: for each provider, the last that named an account of its.
        self._latest: dict[str, Settings] = {}
        self._seen: set[tuple[str, ...]] = set()
        self.last: Settings | None = None
        # Whoever started the orchestrator may have the token for a machine left from last time.
        with contextlib.suppress(InvalidRequestError):
            self.resolve(pick_settings(os.environ, self.names))

    def resolve(self, client_variables: Mapping[str, str]) -> Settings:
        stored = pick_settings(self.stored, self.names)
        settings = Settings.from_variables({**stored, **self._server_variables, **client_variables})
        if settings is not self.last:  # Most requests repeat the last one's.
            self._check(settings)
            self.last = settings
            self._note_accounts(settings)
        return settings

    @functools.cached_property
    def standing(self) -> Settings:
        """Those of a request that brings none, less any that cannot be read."""
        sound: dict[str, str] = {}
        for name, text in (pick_settings(self.stored, self.names) | self._server_variables).items():
            with contextlib.suppress(InvalidRequestError):
                sound |= Settings.from_variables({name: text}).variables
        return Settings.from_variables(sound)

    def is_secret(self, name: str) -> bool:
        """A setting whose provider is gone counts as one."""
        return name not in self.traits or bool(self.traits[name].metadata.get("is_secret"))

    def with_credentials(self, provider_name: str) -> list[Settings]:
        """Return the settings last in force, and those stored if they are for the same host."""
        if (latest := self._latest.get(provider_name)) is None:
            return []
        kind = self._providers[provider_name].settings_class
        with contextlib.suppress(InvalidRequestError):
            stored = kind.from_variables(pick_settings(self.stored, self.names))
            is_same_host = stored.tagged("is_host") == latest.of(kind).tagged("is_host")
            if is_same_host and any(stored.tagged("is_secret").values()):
                return [latest, stored]
        return [latest]

    def store(self, changes: Mapping[str, str], client_variables: Mapping[str, str]) -> None:
        """Change the stored settings, all or none. An empty value removes one."""
        if unknown := sorted(changes.keys() - self.names.keys() - self.stored.keys()):
            known = ", ".join(self.traits)
            raise InvalidRequestError(f"There is no setting {unknown[0]}. There are: {known}.")
        given = pick_settings(changes, self.names)
        exported = {**self._server_variables, **client_variables}
        for blank in (kind() for kind in self._kinds):
            # A secret is stored with its host, or a later request could take it to another.
            if given.keys() & blank.tagged("is_secret").keys():
                hosts = blank.tagged("is_host").keys() & exported.keys() - changes.keys()
                given |= {name: exported[name] for name in hosts}
        variables = {k: v for k, v in self.stored.items() if k not in changes} | given
        self._check(Settings.from_variables(variables))
        self._file.write(variables)
        self.stored = variables
        vars(self).pop("standing", None)
        # What is stored is sound, whatever may be wrong with the client's own variables.
        with contextlib.suppress(InvalidRequestError):
            self.resolve(client_variables)

    def _check(self, settings: Settings) -> None:
        for kind in self._kinds:
            settings.of(kind)

    def _note_accounts(self, settings: Settings) -> None:
        for provider in self._providers.renters:
            key = provider.account_key(settings)
            if key or not settings.of(provider.settings_class).tagged("is_secret"):
                self._latest[provider.name] = settings
            if key and key not in self._seen:
                self._seen.add(key)
                for listener in self.on_new_credentials:
                    listener()
