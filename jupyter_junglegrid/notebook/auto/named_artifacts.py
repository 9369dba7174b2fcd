"""Lists the artifacts that a cell names, each with the job that wrote it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Container, Iterator
from pathlib import Path

from ...client.artifacts import find_writer
from ...client.project.walk import is_ordinary
from ...runner.files.output_paths import fixed_start, is_output
from ...submit.frontend import Frontend

_MAX_FILES = 1000


def list_named_artifacts(
    frontend: Frontend, patterns: Collection[str], sent: Container[str], tell: Callable[[str], None]
) -> dict[str, str]:
    """The orchestrator has their contents, and knows which machine may be given them."""
    found = (path for path in _list(frontend.folder, patterns) if path not in sent)
    paths = list(itertools.islice(found, _MAX_FILES + 1))
    if paths[_MAX_FILES:]:
        tell(
            f"Only {_MAX_FILES:,} of the files under artifacts/ that a cell names follow it to "
            "another workspace. If it needs them all, add --file artifacts."
        )
    api = frontend.client.api
    return {path: find_writer(api, frontend.folder / path) for path in paths[:_MAX_FILES]}


def _list(folder: Path, patterns: Collection[str]) -> Iterator[str]:
    starts = set(map(fixed_start, patterns))
    for start in sorted(s for s in starts if not is_output(s, starts - {s})):
        inner = (Path(at, name) for at, _, names in os.walk(folder / start) for name in names)
        for whole in [folder / start] if os.path.isfile(folder / start) else inner:
            path = whole.relative_to(folder).as_posix()
            if is_output(path, patterns) and all(map(is_ordinary, path.split("/"))):
                yield path
