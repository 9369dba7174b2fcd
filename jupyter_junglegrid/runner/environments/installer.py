"""Runs pip in an environment so that a ROCm build of torch or JAX is never lost to another build.

A build that is there is held by a constraint. One that is not yet there gets a constraint to a
file that does not exist, so pip stops as soon as anything needs it, and before it downloads
gigabytes of CUDA. We then add the ROCm build as a layer and try again. Whatever gets past the
constraints, such as a wheel named by its URL, is removed afterwards.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .inventory import Package, group_pins, list_packages, update_pins
from .layout import Environment, PackageSettings, digest, write_file
from .real_pip import PipError, supply_pip

_ABSENT = "/needs-the-rocm-build"
_FAMILIES = {
    "torch": re.compile(r"torch(vision|audio)?|(pytorch-)?triton(-rocm)?"),
    "jax": re.compile(r"jax(lib|-rocm.*)?"),
}
_OWN_SOURCE = {
    "torch": re.compile(r"/\S*(rocm|radeon\.com|amd\.com)", re.IGNORECASE),
    "jax": re.compile(r"\bjax\S*rocm", re.IGNORECASE),
}
_FILE_OPTION = re.compile(r"^(?:-r|--requirement)[=\n]?(.+)", re.MULTILINE)
# A machine's pip settings must not lead out of the environment.
_OVERRIDES = {"PIP_USER": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1"}


class Installer:
    """Installs packages into one environment."""

    def __init__(self, environment: Environment, settings: PackageSettings) -> None:
        self.environment = environment
        self._settings = settings
        self._shared = Path(settings["shared"])

    def run_pip(self, arguments: Sequence[str], **env: str) -> int:
        return subprocess.call(self._pip(arguments), env=self._variables(env))

    def install(self, arguments: Sequence[str]) -> None:
        request = [" ".join(arguments), *_lines_of_files(arguments)]
        with self.recording(request):
            had, pins = _rocm_frameworks(self._list()), self.environment.read_pins()
            awaited = dict(self._settings.get("on_demand", {}))
            free = {name for name, regex in _OWN_SOURCE.items() if any(map(regex.search, request))}
            while needed := self._try_install(arguments, free, awaited):
                print(f"This needs {needed}, so its ROCm build is installed first.", flush=True)
                self.add_framework(awaited.pop(needed))
            self._evict_other_builds(had, pins)

    def restore(self, pins: Iterable[str]) -> None:
        failures = []
        for specs, options in group_pins(pins):
            try:
                try:
                    self.install([*specs, *options])
                except PipError:
                    # They were installed one after another, and may never have agreed.
                    self.install([*specs, *options, "--no-deps"])
            except PipError:
                failures += specs
        if failures:
            raise PipError(f"pip could not install {', '.join(failures)}.")

    def add_framework(self, recipe: Mapping[str, Any]) -> None:
        def build(layer: Installer) -> None:
            check = [str(layer.environment.python), "-c", recipe.get("check", "")]
            quiet = subprocess.DEVNULL
            # A snapshot may have it already.
            if "check" in recipe and not subprocess.call(check, cwd="/", stderr=quiet):
                return
            index = {"PIP_INDEX_URL": recipe["index_url"]} if recipe.get("index_url") else {}
            # Compiling every module would take longer than all else, and few are ever imported.
            options = ["--no-cache-dir", "--no-compile"]
            options += ["--ignore-installed"] if "check" in recipe else []
            if layer.run_pip(["install", *options, *recipe["requirements"]], **index):
                raise PipError(f"pip could not install {recipe['name']}.")
            if subprocess.call(check, cwd="/"):
                raise PipError(
                    f"What was installed is not a working build of {recipe['name']}, and would "
                    "not use the GPU. Check the index's address, or use a ROCm image with --image."
                )

        self.add_layer(recipe, build)

    def add_layer(self, key: object, build: Callable[[Installer], None]) -> None:
        base = self._settings["base"]
        layer = Environment(self._shared / f"layer-{digest(base, sys.version, key)}")
        with layer.lock():
            if not layer.is_sealed:
                shutil.rmtree(layer.folder, ignore_errors=True)
                layer.create(base)
                build(Installer(layer, self._settings))
                layer.seal()
        self.environment.add_layer(layer)
        self._mend_programs()

    @contextlib.contextmanager
    def recording(self, request: Sequence[str]) -> Iterator[None]:
        """Bring the pins, receipts and programs up to date with whatever is done meanwhile."""
        before = self._list()
        try:
            yield
        finally:
            after = self._list()
            if any(name not in after or after[name][:2] != before[name][:2] for name in before):
                shutil.rmtree(self.environment.receipts, ignore_errors=True)
            self._mend_programs()
            update_pins(self.environment, request, self._settings["workspace"])

    def _try_install(
        self, arguments: Sequence[str], free: set[str], awaited: Mapping[str, Any]
    ) -> str | None:
        """Install, or return the name of a framework that has to come first."""
        packages = self._list()
        held = [
            f"{name}=={package.version}"
            for framework in sorted(_rocm_frameworks(packages) - free)
            for name, package in packages.items()
            if _FAMILIES[framework].fullmatch(name)
        ]
        absent = [name for name in awaited if name not in packages and name not in free]
        traps = [f"{name} @ file://{_ABSENT}/{name}-0-py3-none-any.whl" for name in absent]
        with temporary_file(held + traps) as constraints:
            done = subprocess.run(
                self._pip(["install", f"--constraint={constraints}", *arguments]),
                env=self._variables({}),
                stderr=subprocess.PIPE,
                errors="replace",
                check=False,
            )
        if done.returncode:
            for name in absent:
                if f"{_ABSENT}/{name}-" in done.stderr:
                    return name
        print(done.stderr, end="", file=sys.stderr, flush=True)
        if done.returncode and held and re.search("Impossible|torch|jax|triton", done.stderr):
            raise PipError(
                f"pip failed. It must keep this machine's ROCm builds ({', '.join(held)}), since "
                "others would not use the GPU. Drop whatever asks for another version or for a "
                "reinstall, add --no-deps, or name a ROCm index with --index-url."
            )
        if done.returncode:
            raise PipError("pip failed, for the reason above.")
        return None

    def _evict_other_builds(self, had: set[str], pins: Mapping[str, str]) -> None:
        own = list_packages([str(self.environment.site)])
        lower = list_packages(self.environment.search_path(self._settings["base"])[1:])
        guarded = had | _rocm_frameworks(lower) | set(self._settings.get("on_demand", ()))
        intruders = [name for name in own if "jax" in guarded and name.startswith("jax-cuda")]
        if "torch" in guarded and "torch" in own and not own["torch"].is_rocm_torch:
            intruders += filter(_FAMILIES["torch"].fullmatch, own)
        if not intruders:
            return
        self.run_pip(["uninstall", "--yes", "--quiet", *intruders])
        for specs, options in group_pins(pins[n] for n in intruders if "rocm" in pins.get(n, "")):
            self.run_pip(["install", "--no-deps", *specs, *options])
        names = ", ".join(f"{name} {own[name].version}" for name in intruders)
        raise PipError(
            f"Removed {names} again: only a ROCm build can use this machine's GPU. "
            "Leave it out, or name a ROCm index, and no other, with --index-url."
        )

    def _mend_programs(self) -> None:
        """Have the programs of lower packages, such as torchrun, see this environment's too."""
        environment = self.environment
        environment.create(self._settings["base"])  # Installing pip overwrites our `pip`.
        for package in self._list().values():
            for entry in package.distribution.entry_points:
                program = environment.python.with_name(Path(entry.name).name or "python")
                if entry.group == "console_scripts" and not program.exists():
                    target = entry.value.partition("[")[0].replace(" ", "")
                    code = (
                        f"import sys; sys.argv[0] = {entry.name!r}; del sys.path[0]; "
                        f"import pkgutil; sys.exit(pkgutil.resolve_name({target!r})())"
                    )
                    argv = shlex.join([str(environment.python), "-c", code])
                    write_file(program, f'#!/bin/sh\nexec {argv} "$@"\n')

    def _list(self) -> dict[str, Package]:
        return list_packages(self.environment.search_path(self._settings["base"]))

    def _pip(self, arguments: Sequence[str]) -> list[str]:
        return [str(self.environment.python), *supply_pip(self._shared), *arguments]

    def _variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if k not in ("PIP_TARGET", "PIP_PREFIX")}
        return {"PIP_CACHE_DIR": str(self._shared / "cache"), **inherited, **_OVERRIDES, **extra}


@contextlib.contextmanager
def temporary_file(lines: Iterable[str]) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8-sig", suffix=".txt") as file:
        file.write("\n".join(lines))
        file.flush()
        yield file.name


def _rocm_frameworks(packages: Mapping[str, Package]) -> set[str]:
    has_torch = "torch" in packages and packages["torch"].is_rocm_torch
    has_jax = any(name.startswith("jax-rocm") for name in packages)
    return {name for name, is_there in (("torch", has_torch), ("jax", has_jax)) if is_there}


def _lines_of_files(arguments: Sequence[str]) -> list[str]:
    lines = []
    for name in _FILE_OPTION.findall("\n".join(arguments)):
        with contextlib.suppress(OSError):
            if os.path.isfile(name):
                text = Path(name).read_text(encoding="utf-8-sig", errors="replace")
                lines += [re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines()]
    return lines
