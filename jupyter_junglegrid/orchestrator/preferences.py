"""The settings in force for a request: the client's own, then the server's, then those stored."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..model.errors import InvalidRequestError
from ..model.settings import VARIABLES, Settings, pick_settings
from .private_file import PrivateFile


class Preferences:
    def __init__(self, home: Path, server_variables: Mapping[str, str]) -> None:
        self._file = PrivateFile(home / "settings.json")
        self._server_variables = pick_settings(server_variables)
        self.stored = self._file.read()

    def resolve(self, client_variables: Mapping[str, str]) -> Settings:
        return Settings.from_variables(
            {**self.stored, **self._server_variables, **client_variables}
        )

    def store(self, changes: Mapping[str, str]) -> None:
        """Change the stored settings, all or none. An empty value removes one."""
        if unknown := sorted(set(changes) - set(VARIABLES)):
            known = ", ".join(VARIABLES)
            raise InvalidRequestError(f"There is no setting {unknown[0]}. There are: {known}.")
        variables = pick_settings({**self.stored, **changes})
        Settings.from_variables(variables)
        self._file.write(variables)
        self.stored = variables
