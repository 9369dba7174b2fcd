"""What has crossed a machine's links, so that it need not cross again.

This is only a guess, and is kept in memory. A wrong one costs time, and never a wrong file.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...model.job import Artifact, Job
from ...model.save import Entry
from ...runner.protocol import messages
from ...runner.protocol.frames import PIECE_BYTES
from ...runner.protocol.pieces import Allowance, Number
from ...spool import digest_of
from ..state.blobs import Blobs
from ..state.saves import Saves

_MAX_KNOWN_BLOBS = 100_000
_MAX_KNOWN_RESULTS = 1000
_MAX_KEPT_VALUE_BYTES = 256 << 20


class _Copy(NamedTuple):
    path: Path
    sha256: str


class Cargo:
    """One machine's, across its links."""

    def __init__(self, home: Path, blobs: Blobs, saves: Saves) -> None:
        self._home = home
        self._stored = blobs
        self._saves = saves
        self._blobs: set[tuple[str | None, str]] = set()
        self._results: dict[tuple[str | None, bool, bool, str], _Copy] = {}

    def pack(self, job: Job, spec: messages.RunSpec) -> Iterator[tuple[Number, bytes]]:
        """Yield the small inputs that the runner is likely to ask for, in that order."""
        allowance, spool = Allowance(), self._stored.spool(job.key_id).folder
        for number, upload in enumerate(job.inputs):
            if content := allowance.read(self._home / upload.source):
                yield number, content
        if len(self._blobs) > _MAX_KNOWN_BLOBS:
            self._blobs.clear()
        manifests = [d for d in job.files.values() if (job.key_id, d) not in self._blobs]
        listed = self._stored.of_manifests(manifests, job.key_id)
        for digest in (*manifests, *_due_values(spec), *listed):
            if (job.key_id, digest) not in self._blobs:
                self._blobs.add((job.key_id, digest))
                if content := allowance.read(spool / digest):
                    yield digest, content

    def note_result(self, job: Job, result: Artifact, path: Path) -> None:
        if result.size_bytes <= PIECE_BYTES:
            return
        is_variable = result.is_value and result.path in job.values
        with contextlib.suppress(OSError):
            self._spare_path(job, result, "remnant").unlink(missing_ok=True)
            if is_variable and result.size_bytes <= _MAX_KEPT_VALUE_BYTES:
                path = _keep(path, self._spare_path(job, result, "result"))
        if len(self._results) >= _MAX_KNOWN_RESULTS:
            del self._results[next(iter(self._results))]
        self._results[_name(job, result)] = _Copy(path, result.sha256)

    def note_remnant(self, job: Job, result: Artifact, path: Path) -> None:
        """Keep what has come of a download that was stopped, for when it is asked for again."""
        remnant = self._spare_path(job, result, "remnant")
        with contextlib.suppress(OSError):
            if path.stat().st_size > (remnant.stat().st_size if remnant.exists() else 0):
                _keep(path, remnant)
            path.unlink()

    def older_copies(self, job: Job, result: Artifact) -> list[Path]:
        """Only what this machine sent, since it is told the digests of their pieces."""
        if result.size_bytes <= PIECE_BYTES:
            return []
        last = self._results.get(_name(job, result))
        return [self._spare_path(job, result, "remnant"), *([last.path] if last else [])]

    def same_copy(self, job: Job, result: Artifact) -> Path | None:
        last = self._results.get(_name(job, result))
        if last and result.sha256 and last.sha256 == result.sha256:
            return last.path
        # A saved file that is waiting to go to the machine can come from nowhere else.
        entry = Entry(size=result.size_bytes, sha256=result.sha256)
        is_saved = entry.size > PIECE_BYTES and self._saves.has(entry, job.key_id)
        return self._saves.content(entry, job.key_id) if is_saved else None

    def _spare_path(self, job: Job, result: Artifact, kind: str) -> Path:
        """Among the blobs a file outlives its job's copy, and is pruned as a spare one."""
        name = digest_of([repr((job.machine_id, _name(job, result))).encode()])
        return self._stored.spool(job.key_id).folder / f"{name}.{kind}"


def _keep(path: Path, spare: Path) -> Path:
    spare.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    spare.unlink(missing_ok=True)
    os.link(path, spare)
    return spare


def _name(job: Job, result: Artifact) -> tuple[str | None, bool, bool, str]:
    return job.key_id, result.is_value, result.is_output, result.path


def _due_values(spec: messages.RunSpec) -> Iterator[str]:
    variables, auto = spec.get("variables"), spec.get("auto")
    for entry in variables["entries"] if variables else ():
        if entry["verdict"] in ("send", "held"):
            yield from filter(None, (entry["blob"], entry["labels"]))
    if auto and (settings := auto.get("settings")):
        yield settings
