"""Judges what pip would install: its arguments, and the lines of a requirements file."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote

from .amd_machine import HOLE
from .context import Context, quoted
from .findings import Severity
from .options import names, split_options
from .rules import Kind, Rule, find_rule, matching_rules
from .settings import INDEX_VARIABLES, check_build_flags, check_variable

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_MAX_REQUIREMENT_CHARS = 2000
_INDEX_OPTIONS = names("-i --index-url --extra-index-url -f --find-links --index --default-index")
_FILE_OPTIONS = names("-r --requirement --requirements")
_OPTIONS_WITH_VALUE = (
    _INDEX_OPTIONS
    | _FILE_OPTIONS
    | names(
        "-c --constraint -e --editable -t --target --prefix --root --src -C --config-settings "
        "--config-setting --no-binary --only-binary --platform --python-version --python -p "
        "--trusted-host --cache-dir --log --proxy --timeout --retries --progress-bar --hash "
        "--upgrade-strategy --root-user-action --torch-backend --index-strategy --group -w "
        "--wheel-dir --global-option --no-build-isolation-package --source --extra --optional"
    )
)
_UPGRADE_OPTIONS = names("-U --upgrade --force-reinstall -I --ignore-installed --reinstall")
_ROCM_SOURCE = re.compile(r"rocm|radeon\.com|amd\.com|_HIP(BLAS)?=|\[amd\]", re.IGNORECASE)
_COMMENT = re.compile(r"(^|\s)#.*")
_ARCHIVE = re.compile(r"(.+?)-(\d[^-]*?)(-.*\.whl|\.tar\.gz|\.zip)", re.IGNORECASE)
_MACHINE = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "extra": "",
}


@dataclass(frozen=True)
class _Install:
    has_rocm_source: bool = False
    upgrades: bool = False


def check_pip_install(context: Context, arguments: Sequence[str]) -> None:
    install = _Install(
        has_rocm_source=_has_rocm_source(context, arguments),
        upgrades=not _UPGRADE_OPTIONS.isdisjoint(arguments),
    )
    if "--dry-run" not in arguments:
        _check_arguments(context, arguments, install)


def check_requirements(context: Context, text: str, first_line: int | None = None) -> None:
    lines = list(logical_lines(text))
    install = _Install(_has_rocm_source(context, [line for _, line in lines if line[0] == "-"]))
    with context.nested(text):
        for number, line in lines:
            if first_line:
                context.line = first_line + number - 1
            # Options, such as hashes, may follow a requirement.
            requirement, *options = re.split(r"(?:^|\s)(?=--?[A-Za-z])", line, maxsplit=1)
            if requirement.strip():
                _check_requirement(context, requirement.strip(), install)
            if options:
                _check_arguments(context, _split(options[0]), install)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield a requirements file's entries, joined and without comments, with their lines."""
    pieces: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        piece = _COMMENT.sub("", line.lstrip("\ufeff")).rstrip()
        pieces.append(piece.removesuffix("\\"))
        if not piece.endswith("\\"):
            if entry := " ".join("".join(pieces).split()):
                yield number - len(pieces) + 1, entry
            pieces = []


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _has_rocm_source(context: Context, options: Sequence[str]) -> bool:
    settings = [str(context.environment.get(name, "")) for name in (*INDEX_VARIABLES, "CMAKE_ARGS")]
    return any(
        ("/" in word or "=" in word) and _ROCM_SOURCE.search(word) for word in (*settings, *options)
    )


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line[:_MAX_REQUIREMENT_CHARS])
    except ValueError:
        return line.split()


def _check_arguments(context: Context, arguments: Sequence[str], install: _Install) -> None:
    options, requirements = split_options(arguments, _OPTIONS_WITH_VALUE)
    for name, value in options:
        option = name.lower() if name.startswith("--") else name
        if option in _INDEX_OPTIONS:
            context.check(Kind.SOURCE, unquote(value))
        elif option in _FILE_OPTIONS and (text := context.read_file(value)):
            check_requirements(context, text)
        elif option in ("-e", "--editable"):
            requirements.append(value)
        elif option == "--torch-backend":
            check_variable(context, "UV_TORCH_BACKEND", value)
        else:
            check_build_flags(context, value)
    for requirement in requirements:
        _check_requirement(context, requirement, install)


def _check_requirement(context: Context, text: str, install: _Install) -> None:
    context.spend()
    requirement, location = _read(text[:_MAX_REQUIREMENT_CHARS])
    if requirement and not _applies_to_linux(requirement):
        return
    rule = _rule_for_package(requirement) if requirement else None
    if location and not (rule and rule.severity is Severity.BLOCK):
        rule = find_rule(Kind.SOURCE, location) or rule
    if not (requirement or location or HOLE in text or "${" in text):
        context.warn(
            f"{quoted(text)} is not a requirement that pip can read.",
            "Write it like name==1.0, with one requirement on each line.",
        )
    if not rule:
        return
    is_from_rocm = install.has_rocm_source or bool(_ROCM_SOURCE.search(text))
    may_replace = install.upgrades or bool(requirement and requirement.specifier)
    is_satisfied = context.is_rocm_image and not may_replace
    if not (rule.is_fine_on_rocm and (is_from_rocm or is_satisfied)):
        context.report(rule, text)


def _read(text: str) -> tuple[Requirement | None, str | None]:
    """Return what a requirement names, and the URL or path that it comes from."""
    requirement = None if text.lower().endswith((".whl", ".tar.gz", ".zip")) else _parse(text)
    if requirement and not requirement.url:
        return requirement, None
    if not requirement and not re.search(r"[/\\]|^\.|\.(whl|gz|zip)$", text, re.IGNORECASE):
        # Such as torch==2.4.1+cu121 with a part that is known only at run time.
        known = re.match(r"([\w.-]+(?:\[[\w, .-]*\])?)\s*[=<>~!][^+]*(\+\w+)?", text)
        if not (known and (HOLE in text or known[2])):
            return None, None
        return _parse(known[1] + (f"==0{known[2]}" if known[2] else "")), None
    location = unquote((requirement and requirement.url) or text)
    return _name_from_location(requirement, location), location


def _name_from_location(requirement: Requirement | None, location: str) -> Requirement | None:
    path, _, fragment = location.partition("#")
    filename = re.split(r"[/\\]", path.partition("?")[0].rstrip("/"))[-1]
    if archive := _ARCHIVE.fullmatch(filename):
        named = _parse(f"{archive[1]}=={archive[2]}")
        if named and requirement:
            named.marker, named.extras = requirement.marker, requirement.extras
        return named or requirement
    if egg := re.search(r"egg=([^&]+)", fragment):
        return requirement or _parse(egg[1])
    if location.startswith("git+"):
        return requirement or _parse(filename.partition("@")[0].removesuffix(".git"))
    return requirement


def _parse(text: str) -> Requirement | None:
    # Imported here because it takes longer than the rest of screening, and few cells need it.
    from packaging.requirements import Requirement  # noqa: PLC0415

    try:
        return Requirement(text)
    except (ValueError, SyntaxError, RecursionError):
        return None


def _applies_to_linux(requirement: Requirement) -> bool:
    if not (marker := requirement.marker):
        return True
    try:
        # The job's Python is not known yet, so any supported one counts.
        return any(
            marker.evaluate(_MACHINE | {"python_version": v, "python_full_version": f"{v}.0"})
            for v in ("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
        )
    except (ValueError, KeyError):
        return True


def _rule_for_package(requirement: Requirement) -> Rule | None:
    name = normalise(requirement.name)
    pins = [(pin.operator, pin.version) for pin in requirement.specifier]
    is_old = functools.partial(_stays_below, pins)
    by_name = (
        rule
        for rule in matching_rules(Kind.PACKAGE, name)
        if not rule.before_version or is_old(rule.before_version)
    )
    candidates = [
        # What a pin says of the build beats what the name says of the default one.
        *(find_rule(Kind.BUILD, version.partition("+")[2]) for op, version in pins if op != "!="),
        next(by_name, None),
        *(
            find_rule(Kind.EXTRA, f"{name}[{normalise(extra)}]")
            for extra in sorted(requirement.extras)
        ),
    ]
    rules = [rule for rule in candidates if rule and rule.severity]
    return min(rules, key=lambda rule: rule.severity is not Severity.BLOCK, default=None)


def _stays_below(pins: list[tuple[str, str]], version: str) -> bool:
    limit = _release(version)
    for operator, pinned in pins:
        release = _release(pinned)
        if operator == "~=" or pinned.endswith("*"):
            prefix = release[:-1] if operator == "~=" else release
            is_below = operator != "!=" and prefix < limit[: len(prefix)]
        elif operator == "<":
            is_below = release <= (*limit, 0)
        else:
            is_below = operator in ("==", "===", "<=") and release < limit
        if is_below and "rocm" not in pinned:
            return True
    return False


def _release(version: str) -> tuple[int, ...]:
    numbers = re.split(r"[^\d.]", version.removeprefix("v"))[0]
    return tuple(int(number) for number in numbers.split(".") if number)
