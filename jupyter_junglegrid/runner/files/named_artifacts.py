"""Puts in place the artifacts that a cell names, and that other workspaces' jobs wrote."""

from __future__ import annotations

import shlex
from collections.abc import Container
from pathlib import Path

from ..job import Job
from ..protocol.messages import NamedArtifacts, Saved
from .blobs import Blobs
from .restoring import name_some, restore_files


class NamedArtifactFiles:
    """Each version is dealt with once, so that one which a cell deletes stays deleted."""

    def __init__(self, workspace: Path, blobs: Blobs) -> None:
        self._workspace = workspace
        self._blobs = blobs
        self._seen: set[tuple[str | None, ...]] = set()

    async def bring(self, job: Job, named: NamedArtifacts, waiting: Container[str]) -> list[Saved]:
        """Return those that were put in place, and name those that could not be."""
        new = [f for f in named["files"] if _identity(f) not in self._seen and self._is_newer(f)]
        given = [file for file in new if "problem" not in file]
        placed = await restore_files(
            job, named["source"], given, self._workspace, self._blobs, are_newer=True
        )
        self._seen.update(map(_identity, named["files"]))
        if paths := [file["path"] for file in placed]:
            message = f"This cell starts with the {name_some(paths)} of an earlier job."
            job.record("notice", level="info", message=message)
        unsent: dict[str, list[str]] = {}
        for file in new:
            if "problem" in file and ("modified" in file or file["path"] not in waiting):
                unsent.setdefault(file["problem"], []).append(file["path"])
        for problem, paths in unsent.items():
            message = (
                f"Your {name_some(paths)} is not sent, since {problem}. If the cell needs it, add "
                f"--file {'artifacts' if paths[1:] else shlex.quote(paths[0])}."
            )
            job.record("notice", level="warning", message=message)
        return [file for file in placed if (self._workspace / file["path"]).is_file()]

    def _is_newer(self, file: Saved) -> bool:
        try:
            written_at = (self._workspace / file["path"]).lstat().st_mtime
        except OSError:
            return True
        return written_at < file.get("modified", written_at)


def _identity(file: Saved) -> tuple[str | None, ...]:
    return file["path"], file.get("sha256"), file.get("problem")
