"""Makes what pip installs importable at once, and tells the orchestrator what the session has."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import sys
from pathlib import Path

from ..environments.inventory import list_packages
from ..environments.layout import Environment, read_settings
from .channel import Channel
from .system import run_shell_command

# A shell would take the rest of `numpy>=2` for a file to write to.
_UNQUOTED_RANGE = re.compile(r"""("[^"]*"|'[^']*')|(?<!\S)([A-Za-z][\w.\[\],-]*[<>][\w.,<>=!*]+)""")


class PipError(Exception):
    """pip failed, and has printed why."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone; our own frames would not help."""
        return [f"PipError: {self}"]


class SessionPackages:
    """The packages of the environment that this worker runs in."""

    def __init__(self, channel: Channel) -> None:
        settings = read_settings()
        self._channel = channel
        self._base = settings.get("base")
        self._environment = Environment(Path(settings["folder"])) if self._base else None
        self._site = str(self._environment.site) if self._environment else ""
        # conda, and whoever owns the machine, install beneath the environment.
        self._watched = [self._site, *self._base["sites"]] if self._base else []
        self._wants_rocm_torch = "torch" in settings.get("on_demand", ())
        self._has_other_torch = self._wants_rocm_torch and self._find_other_torch() is not None
        self._version = self._read_version()
        self._installed = self._list()

    def run_shell_command(self, command: str) -> int:
        try:
            return run_shell_command(command)
        finally:
            self.refresh()

    def run_pip(self, line: str) -> None:
        """Run pip in this session's environment: ``%pip install NAME``."""
        line = _UNQUOTED_RANGE.sub(lambda found: found[1] or shlex.quote(found[2]), line)
        if code := self.run_shell_command(f"{shlex.quote(sys.executable)} -m pip {line}"):
            raise PipError(f"pip exited with code {code}; its output says why.")

    def refresh(self) -> None:
        """Catch up with any change. With none, this costs a ``stat`` of each folder."""
        if (version := self._read_version()) == self._version:
            return
        self._version = version
        if not (self._environment and self._base):
            return
        self._environment.join_search_path(self._base)
        before, self._installed = self._installed, self._list()
        if stale := self._find_stale(before):
            message = (
                f"This session had already imported {', '.join(stale)}, and keeps that version. "
                "For the new one, run `%junglegrid reset`, which clears the session's variables."
            )
            self._channel.record("notice", level="warning", message=message)
        if self._wants_rocm_torch:
            self._warn_of_other_torch()
        self._channel.record("packages", pins=list(self._environment.read_pins().values()))

    def _warn_of_other_torch(self) -> None:
        """uv and conda get past the guard on pip, and do not see the ROCm build as installed."""
        version = self._find_other_torch()
        if version and not self._has_other_torch:
            message = (
                f"torch is now {version}, which is not a ROCm build and cannot use this GPU. "
                "Run `%pip uninstall torch torchvision torchaudio triton`, and then install with "
                "%pip, which keeps the ROCm build."
            )
            self._channel.record("notice", level="warning", message=message)
        self._has_other_torch = version is not None

    def _find_other_torch(self) -> str | None:
        torch = list_packages(sys.path, "torch").get("torch")
        return torch.version if torch and not torch.is_rocm_torch else None

    def _find_stale(self, before: set[str]) -> list[str]:
        replaced = {info.partition("-")[0] for info in before - self._installed}
        stale = set()
        for info in self._installed - before:
            with contextlib.suppress(OSError, UnicodeError):
                record = Path(self._site, info, "RECORD").read_text(encoding="utf-8")
                # Not private ones, such as the shim that setuptools has Python import as it starts.
                for name in set(re.findall(r"(?m)^([^\W_]\w*)(?:/__init__)?\.py,", record)):
                    origin = getattr(sys.modules.get(name), "__file__", None)
                    was_replaced = info.partition("-")[0] in replaced
                    if origin and (was_replaced or not origin.startswith(self._site)):
                        stale.add(name)
        return sorted(stale)

    def _read_version(self) -> list[int]:
        versions = []
        for folder in self._watched:
            with contextlib.suppress(OSError):
                versions.append(os.stat(folder).st_mtime_ns)
        return versions

    def _list(self) -> set[str]:
        try:
            return {name for name in os.listdir(self._site) if name.endswith(".dist-info")}
        except OSError:
            return set()
