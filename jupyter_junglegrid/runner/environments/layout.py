"""An environment on disk: a venv that is written by hand, since that takes under a millisecond.

Imports find its own packages first, then those of its layers, then the machine's. A layer is an
environment that is built once and never changed, so that any number of others can share it.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib
import json
import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

from ..protocol.messages import Install

# Holds the PackageSettings, as JSON.
SETTINGS_VARIABLE = "JUNGLEGRID_PACKAGES"

_LIBRARY = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}{sys.abiflags.strip('d')}"
# Python reads .pth files in order of name, and those of installed packages must come first.
_LAYERS_FILE, _MACHINE_FILE = "zz-1-layers.pth", "zz-2-machine.pth"
_PIP_SHIM = """\
import os, sys
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
if __name__ == "__main__":
    sys.path[:] = [{archive!r}, *(entry for entry in sys.path if entry != os.getcwd())]
    from {package}.guard import main
    sys.exit(main(sys.argv[1:]))
del sys.modules["pip"]
import pip
"""


class BasePython(TypedDict):
    """The machine's own Python, over which environments are layered."""

    executable: str
    home: str
    sites: list[str]


class PackageSettings(TypedDict, total=False):
    """What a job's process is told about its environment. It adds ``base`` itself."""

    folder: str
    shared: str
    workspace: str
    base: BasePython
    on_demand: dict[str, Install]
    recipe: Install


class Order(TypedDict, total=False):
    """One install: the framework of the settings' recipe, a session's pins, or requirements."""

    is_framework: bool
    pins: Sequence[str]
    requirements: Sequence[str]
    # Names the shared layer that the requirements go into.
    layer: str | None


class Environment:
    """The folder of one environment, layered over the machine's Python."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / "bin" / "python"
        self.site = folder / _LIBRARY / "site-packages"
        self.shim = folder / "shim"
        self.receipts = folder / "receipts"

    def create(self, base: BasePython) -> None:
        """Make the environment, or bring it up to date with the base Python."""
        archive = Path(__file__).parents[len(__name__.split(".")) - 1]
        shim = _PIP_SHIM.format(folder=str(self.shim), archive=str(archive), package=__package__)
        # pip's isolated builds leave out only the folders that are listed plainly.
        paths = list(base["sites"])
        # A worker reads this file too, and has read those of the machine already.
        if_ours = f"import site, sys; sys.prefix == {str(self.folder)!a} and"
        paths += [f"{if_ours} site.addsitedir({folder!a})" for folder in base["sites"]]
        paths.append(f"{if_ours} sys.path.insert(0, {str(self.shim)!a})")
        pip = f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -m pip "$@"\n'
        files = {
            self.folder / "pyvenv.cfg": (
                f"home = {base['home']}\ninclude-system-site-packages = false\n"
                f"version = {'.'.join(map(str, sys.version_info[:3]))}\n"
            ),
            self.site / _MACHINE_FILE: "\n".join(paths),
            self.shim / "pip.py": shim,
            **{self.folder / "bin" / name: pip for name in _spellings("pip")},
        }
        if self.python.exists() and not self.site.exists():  # It was another Python's.
            shutil.rmtree(self.folder, ignore_errors=True)
        for path, text in files.items():
            write_file(path, text)
        links = {f"bin/{name}": base["executable"] for name in _spellings("python")}
        for name, target in {**links, "lib64": "lib"}.items():
            link = self.folder / name
            if link.is_symlink() and os.readlink(link) != target:
                link.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError):
                link.symlink_to(target)

    def read_pins(self) -> dict[str, str]:
        """Map names to the arguments of a ``pip install`` that gets the same, oldest first."""
        try:
            return dict(json.loads((self.folder / "pins.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def write_pins(self, pins: dict[str, str]) -> None:
        write_file(self.folder / "pins.json", json.dumps(pins))
        os.utime(self.site)  # A worker watches only this.

    def seal(self) -> None:
        """Finish a layer. Its users reach the machine's packages themselves, after all layers."""
        (self.site / _MACHINE_FILE).unlink()
        (self.folder / "sealed").touch()

    @property
    def is_sealed(self) -> bool:
        return (self.folder / "sealed").exists()

    @property
    def layers(self) -> list[Environment]:
        try:
            lines = (self.site / _LAYERS_FILE).read_text(encoding="utf-8").splitlines()
        except OSError:
            return []
        return [Environment(Path(json.loads(line[1:]))) for line in lines if line[0] == "#"]

    def add_layer(self, layer: Environment) -> None:
        """Put a layer, and the layers that it has, above those that are there."""
        lines = {}
        for each in (layer, *layer.layers, *self.layers):
            folder, packages = json.dumps(str(each.folder)), ascii(str(each.site))
            lines[folder] = f"#{folder}\n{each.site}\nimport site; site.addsitedir({packages})\n"
        write_file(self.site / _LAYERS_FILE, "".join(lines.values()))

    def search_path(self, base: BasePython) -> list[str]:
        return [str(each.site) for each in (self, *self.layers)] + list(base["sites"])

    def join_search_path(self, base: BasePython) -> None:
        """Have this process import as the environment's own Python would."""
        before = list(sys.path)
        for each in (self, *self.layers):
            site.addsitedir(str(each.site))
        ours = [str(each.site) for each in (self, *self.layers)]
        ours[1:1] = [entry for entry in sys.path if entry not in (*before, *ours)]
        rest = [entry for entry in before if entry not in ours]
        place = next((n for n, entry in enumerate(rest) if entry in base["sites"]), len(rest))
        sys.path[:] = rest[:place] + ours + rest[place:]
        importlib.invalidate_caches()

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def read_settings() -> PackageSettings:
    settings: PackageSettings = json.loads(os.environ.get(SETTINGS_VARIABLE) or "{}")
    return settings


def describe_base() -> BasePython:
    """Describe the Python that is running, which must not be that of one of our environments."""
    executable = os.path.realpath(sys.executable)
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return {
        "executable": executable,
        "home": getattr(sys, "_home", None) or os.path.dirname(executable),
        "sites": [folder for folder in (*user, *site.getsitepackages()) if folder in sys.path],
    }


def enter() -> Environment | None:
    """Move this process, and those that it starts, into the environment that it was given."""
    if not (settings := read_settings()):
        return None
    environment, base = Environment(Path(settings["folder"])), describe_base()
    try:
        environment.create(base)
    except OSError:
        # The job may need no packages. If it does, the machine's own must still stay as they are.
        os.environ["PIP_TARGET"] = str(environment.site)
        return None
    os.environ[SETTINGS_VARIABLE] = json.dumps({**settings, "base": base})
    os.environ["VIRTUAL_ENV"] = str(environment.folder)
    os.environ["PATH"] = f"{environment.python.parent}:{os.environ.get('PATH', os.defpath)}"
    sys.executable = str(environment.python)
    environment.join_search_path(base)
    return environment


def write_file(path: Path, text: str) -> None:
    """Write all or nothing, since other processes read these. A script is made executable."""
    with contextlib.suppress(OSError, UnicodeError):
        if path.read_text(encoding="utf-8") == text:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}")
    partial.write_text(text, encoding="utf-8")
    if text.startswith("#!"):
        partial.chmod(0o755)
    partial.replace(path)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _spellings(program: str) -> tuple[str, ...]:
    return program, f"{program}3", f"{program}3.{sys.version_info[1]}"
