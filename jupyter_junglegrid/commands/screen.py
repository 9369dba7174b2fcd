"""The command that checks a project's files for what needs NVIDIA, and starts nothing."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ..display.printing import print_json, say
from ..errors import InvalidRequestError
from ..submit.frontend import Frontend
from ..text.units import format_count
from .declaring import JSON, command, operand

if TYPE_CHECKING:
    from .screened_files import FileFinding


@command(
    "screen",
    "check notebooks, scripts and requirements files for what needs NVIDIA",
    operand("files", "FILE", type=Path, nargs="+"),
    JSON,
)
def screen(arguments: argparse.Namespace, frontend: Frontend) -> int:
    # Loading the magic imports every command, and should not pay for screening or nbformat.
    from .screened_files import screen_file  # noqa: PLC0415

    paths: list[Path] = list(dict.fromkeys(arguments.files))
    found: dict[FileFinding, None] = {}
    errors = []
    for path in paths:
        try:
            found |= dict.fromkeys(screen_file(path))
        except InvalidRequestError as error:
            errors.append(error.message)
            say(error.message)
    counts = Counter(finding.severity.value for _, finding in found)
    can_submit = not (counts["block"] or errors)
    if arguments.json:
        findings = [{"file": str(path), **finding.to_json()} for path, finding in found]
        print_json({"can_submit": can_submit, "findings": findings, "errors": errors})
        return int(not can_submit)
    for path, finding in found:
        place = [
            path,
            finding.cell and f"cell {finding.cell}",
            finding.line and f"line {finding.line}",
        ]
        where = ", ".join(str(part) for part in place if part)
        print(f"{where}: {finding.severity}: {finding.message}\n    {finding.fix}")
    if screened := len(paths) - len(errors):
        outcome = format_count(counts["block"], "block") if counts["block"] else "nothing blocked"
        warnings = format_count(counts["warning"], "warning")
        print(f"Screened {format_count(screened, 'file')}: {outcome}, {warnings}.")
    return int(not can_submit)
