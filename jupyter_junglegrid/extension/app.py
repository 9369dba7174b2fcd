"""Registers the routes, and starts the orchestrator along with Jupyter."""

from __future__ import annotations

import os
import shlex
import sys

from jupyter_server.extension.application import ExtensionApp
from jupyter_server.serverapp import ServerApp

from ..errors import JungleGridError
from .feed import FeedSocket
from .gateway import Gateway
from .handler import GatewayHandler

_PATHS = (
    r"/junglegrid/v1/.*",
    # One client appends the path of complete_url to its base URL, which doubles the prefix.
    r"/junglegrid/.+/v1/job-inputs/[^/]+/complete",
)


class JungleGridExtension(ExtensionApp):
    """The Jupyter server extension."""

    name = "jupyter_junglegrid"

    def initialize_settings(self) -> None:
        # A job names its notebook by the whole path, which the panel has to make relative.
        page = self.settings.setdefault("page_config_data", {})
        page["junglegridRoot"] = os.path.realpath(self.serverapp.root_dir)  # type: ignore[union-attr]
        page["junglegridProgram"] = _spell_program()

    def initialize_handlers(self) -> None:
        self._gateway = Gateway()
        arguments = {"gateway": self._gateway}
        self.handlers = [
            (r"/junglegrid/feed", FeedSocket, arguments),
            *((path, GatewayHandler, arguments) for path in _PATHS),
        ]

    async def _start_jupyter_server_extension(self, serverapp: ServerApp) -> None:
        # Jobs and machines left from last time are seen to before anyone opens a notebook.
        try:
            await self._gateway.locate(may_start=True)
        except (JungleGridError, OSError) as error:
            self.log.warning("%s", error)

    async def stop_extension(self) -> None:
        """Close our connections. The orchestrator goes on, since it owns the jobs."""
        await self._gateway.close()


def _spell_program() -> str:
    """Return what runs our command in a terminal, whose path may lack this environment."""
    if os.name == "nt":  # Jupyter's terminals run PowerShell there.
        return "& '{}' -Pm jupyter_junglegrid".format(sys.executable.replace("'", "''"))
    return shlex.join([sys.executable, "-Pm", "jupyter_junglegrid"])
