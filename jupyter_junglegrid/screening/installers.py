"""Judges what package managers are asked to install. Removing and listing are always fine."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from .context import Context
from .findings import Severity
from .options import names, split_options
from .requirements import check_pip_install, normalise
from .rules import Kind, find_rule

_PIP_OPTIONS = names("--python --log --proxy --timeout --retries --cache-dir --trusted-host")
_CONDA_OPTIONS = names("-n --name -p --prefix -c --channel -f --file -r --root-prefix --solver")
_SYSTEM_OPTIONS = names("-o -t -c --option --target-release --repo --enablerepo")


def _pip(context: Context, arguments: Sequence[str]) -> None:
    match split_options(arguments, _PIP_OPTIONS, stop_at_operand=True)[1]:
        case ["install" | "wheel" | "add", *rest]:
            check_pip_install(context, rest)
            if "." in rest:
                context.check(Kind.SOURCE, str(context.environment.get("PWD", "")))
        case ["config", *_, "set", key, url] if key.endswith(("index-url", "find-links")):
            context.check(Kind.SOURCE, url)


def _conda(context: Context, arguments: Sequence[str]) -> None:
    action, *specifications = split_options(arguments, _CONDA_OPTIONS)[1] or [""]
    if action not in ("install", "create", "update", "upgrade", "add"):
        return
    for specification in specifications:
        # channel::name=version=build
        name, *pins = re.split(r"[=<>!~\s\[\]]+", specification.rpartition("::")[2])
        rules = [find_rule(Kind.BUILD, pin.strip("*'\"")) for pin in pins]
        rules.insert(0, find_rule(Kind.CONDA | Kind.PACKAGE, normalise(name)))
        found = [rule for rule in rules if rule]
        if found:
            worst = min(found, key=lambda rule: rule.severity is not Severity.BLOCK)
            context.report(worst, specification)


def _system(context: Context, arguments: Sequence[str]) -> None:
    options, operands = split_options(arguments, _SYSTEM_OPTIONS)
    flags = dict(options).keys()
    installs = {"install", "reinstall", "add", "in"} & set(operands[:2])
    if (installs or flags & {"-i", "--install"}) and not flags & {"-s", "--dry-run", "--simulate"}:
        for package in operands:
            # A name with an optional version or architecture, or a package's file.
            filename = package.rpartition("/")[2] if package.endswith((".deb", ".rpm")) else package
            context.check(Kind.SYSTEM, re.split(r"[=:/_*]", filename)[0])


INSTALLERS: dict[str, Callable[[Context, Sequence[str]], None]] = {
    **dict.fromkeys(("pip", "pipx", "pipenv", "poetry", "pdm"), _pip),
    **dict.fromkeys(("conda", "mamba", "micromamba", "pixi"), _conda),
    **dict.fromkeys(
        ("apt", "apt-get", "aptitude", "dpkg", "dnf", "microdnf", "yum", "zypper", "apk", "rpm"),
        _system,
    ),
}
