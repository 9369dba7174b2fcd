"""Reads notebooks, scripts and requirements files, however they were saved, and screens them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import InvalidRequestError, blaming
from ..screening import Finding, Verdict, Workload, screen, screen_notebook, screen_shell_script
from ..screening.requirements import logical_lines
from ..submit.requirements_file import MAX_FILES, find_included
from ..submit.source import read_text

_INCLUDE = re.compile(r"(?:-r\s*|--requirement[=\s]\s*)(.+)", re.IGNORECASE)


class FileFinding(NamedTuple):
    """A finding, with the file that it is in."""

    path: Path
    finding: Finding


class _Entry(NamedTuple):
    path: Path
    line: int
    text: str


def screen_file(path: Path) -> list[FileFinding]:
    suffix = path.suffix.lower()
    if suffix in (".txt", ".in", ".pip") or path.name.lower() == "requirements":
        return _screen_requirements(path)
    verdict = screen_notebook(_read_cells(path)) if suffix == ".ipynb" else _screen_script(path)
    return [FileFinding(path, finding) for finding in verdict.findings]


def _screen_script(path: Path) -> Verdict:
    text, suffix = read_text(path), path.suffix.lower()
    interpreter = text.partition("\n")[0] if text.startswith("#!") else ""
    if suffix == ".ipy":
        return screen(Workload(code=text))
    if suffix in (".py", ".pyw") or "python" in interpreter:
        return screen(Workload(script=text))
    if suffix in (".sh", ".bash") or re.search(r"\b(ba|da|z|k)?sh\b", interpreter):
        return screen_shell_script(text)
    raise InvalidRequestError(
        f"Cannot tell what {path} holds. Give a notebook (.ipynb), a script (.py, .ipy, .sh) "
        "or a requirements file (.txt, .in)."
    )


def _read_cells(path: Path) -> list[str]:
    # Imported late, since nbformat is slow to import.
    from ..submit.notebook_reader import MAX_NOTEBOOK_BYTES, parse_notebook  # noqa: PLC0415

    cells = parse_notebook(read_text(path, MAX_NOTEBOOK_BYTES), path)["cells"]
    return [cell["source"] if cell["cell_type"] == "code" else "" for cell in cells]


def _screen_requirements(path: Path) -> list[FileFinding]:
    # Screened as one list, because an index named in one file serves the others too.
    entries = list(_entries(path, set()))
    verdict = screen(Workload(requirements=[entry.text for entry in entries]))
    places = [entries[(finding.line or 1) - 1] for finding in verdict.findings]
    return [
        FileFinding(entry.path, dataclasses.replace(finding, line=entry.line))
        for entry, finding in zip(places, verdict.findings, strict=True)
    ]


def _entries(path: Path, seen: set[str]) -> Iterator[_Entry]:
    text = read_text(path)
    if (identity := os.path.realpath(path)) in seen:
        return
    seen.add(identity)
    if len(seen) > MAX_FILES:
        raise InvalidRequestError(f"{path} is over the limit of {MAX_FILES} included files.")
    for line, entry in logical_lines(text):
        if include := _INCLUDE.fullmatch(entry):
            with blaming(f"{path}, line {line}"):
                yield from _entries(find_included(path, include[1]), seen)
        else:
            yield _Entry(path, line, entry)
