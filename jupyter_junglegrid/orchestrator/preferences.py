"""The settings in force for a request: the client's own, then the server's, then those stored."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from ..model.errors import InvalidRequestError
from ..model.settings import ALL_NAMES, VARIABLES, Settings, pick_settings
from .private_file import PrivateFile


class Preferences:
    def __init__(self, home: Path, server_variables: Mapping[str, str]) -> None:
        self._file = PrivateFile(home / "settings.json")
        self._server_variables = pick_settings(server_variables)
        self.stored = self._file.read()
        self.on_new_credentials: list[Callable[[], None]] = []
        # In memory only: the last that came with a token, for finding orphans and for deleting.
        self._latest: Settings | None = None
        self._seen: set[tuple[str, ...]] = set()
        # Whoever started the orchestrator may have the token for a machine left from last time.
        with contextlib.suppress(InvalidRequestError):
            self.resolve(pick_settings(os.environ))

    def resolve(self, client_variables: Mapping[str, str]) -> Settings:
        settings = Settings.from_variables(
            {**self.stored, **self._server_variables, **client_variables}
        )
        if settings.credentials:
            self._latest = settings
            if settings.credentials not in self._seen:
                self._seen.add(settings.credentials)
                for listener in self.on_new_credentials:
                    listener()
        return settings

    def with_credentials(self) -> list[Settings]:
        found = [self._latest, Settings.from_variables(self.stored)]
        return [settings for settings in found if settings and settings.credentials]

    def store(self, changes: Mapping[str, str]) -> None:
        """Change the stored settings, all or none. An empty value removes one."""
        if unknown := sorted(set(changes) - set(ALL_NAMES)):
            known = ", ".join(VARIABLES)
            raise InvalidRequestError(f"There is no setting {unknown[0]}. There are: {known}.")
        variables = {k: v for k, v in self.stored.items() if k not in changes} | pick_settings(
            changes
        )
        Settings.from_variables(variables)
        self._file.write(variables)
        self.stored = variables
        self.resolve({})
