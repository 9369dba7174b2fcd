"""A job's files: its log and GPU readings, one JSON record a line, and its artifacts."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...model.records import AnyOutput, Stderr
from ...runner.disk import write_private

_SCAN_BYTES = 256 << 10


_DAMAGED = msgspec.json.encode(
    Stderr(time=0, text="junglegrid: Part of this log is damaged on disk, and is left out.\n")
)
_decode_output = msgspec.json.Decoder(AnyOutput).decode


def sound_line(line: bytes) -> bytes:
    """Return a log's line, or a notice in place of one that a crash or a bad disk has damaged."""
    try:
        _decode_output(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _DAMAGED
    return line


def read_output(line: bytes) -> dict[str, Any]:
    output: dict[str, Any] = msgspec.json.decode(sound_line(line))
    return output


def sync_file(path: str | Path) -> None:
    """Make a file survive a loss of power."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


def _make_folder(path: str) -> None:
    if not os.path.isdir(path):
        os.makedirs(path, mode=0o700, exist_ok=True)


class RecordFile:
    """An append-only file of lines, addressed by byte offset. A missing file is an empty one."""

    def __init__(self, path: str | Path) -> None:
        self._path = path

    @property
    def size(self) -> int:
        try:
            return os.stat(self._path).st_size
        except FileNotFoundError:
            return 0

    def append(self, lines: Iterable[bytes]) -> None:
        _make_folder(os.path.dirname(self._path))
        with open(self._path, "ab") as file:
            file.write(b"".join(line + b"\n" for line in lines))

    def sync(self) -> None:
        if self.size:
            sync_file(self._path)

    def repair(self) -> None:
        """Drop a last line that a crash cut short."""
        if self.end < self.size:
            os.truncate(self._path, self.end)

    @property
    def end(self) -> int:
        """The offset after the last whole line."""
        return next(self._line_starts(self.size), 0)

    def is_line_start(self, offset: int) -> bool:
        if not 0 < offset <= self.size:
            return offset == 0
        with open(self._path, "rb") as file:
            file.seek(offset - 1)
            return file.read(1) == b"\n"

    def read(self, offset: int, max_bytes: int) -> list[tuple[int, bytes]]:
        """Return whole lines, each with the offset after it: about ``max_bytes``, at least one."""
        if offset >= self.size:
            return []
        with open(self._path, "rb") as file:
            file.seek(offset)
            lines = file.readlines(max_bytes)
        return [(offset := offset + len(line), line[:-1]) for line in lines if line[-1:] == b"\n"]

    def read_backwards(self) -> Iterator[tuple[int, bytes]]:
        """Yield whole lines from the last to the first, each with the offset before it."""
        starts = self._line_starts(self.size)
        if not (end := next(starts, 0)):
            return
        with open(self._path, "rb") as file:
            for start in starts:
                file.seek(start)
                yield start, file.read(end - start - 1)
                end = start

    def _line_starts(self, end: int) -> Iterator[int]:
        if end == 0:
            return
        with open(self._path, "rb") as file:
            while end > 0:
                start = max(0, end - _SCAN_BYTES)
                file.seek(start)
                block = file.read(end - start)
                position = len(block)
                while (position := block.rfind(b"\n", 0, position)) >= 0:
                    yield start + position + 1
                end = start
        yield 0


class JobFiles:
    """The paths inside one job's folder."""

    def __init__(self, home: Path, job_id: str) -> None:
        # As text, since making these paths would be a twentieth of our work for a warm cell.
        self._folder = f"{home}/jobs/{job_id}"
        self.log = RecordFile(f"{self._folder}/log.jsonl")
        self.readings = RecordFile(f"{self._folder}/gpus.jsonl")
        self.saved = RecordFile(f"{self._folder}/saved.jsonl")
        self._changes = f"{self._folder}/changes.json"

    def prepare(self) -> None:
        """Make the folder while the job is on its way, so that its first output need not."""
        with contextlib.suppress(OSError):  # Writing tries again, and tells.
            os.mkdir(self._folder, 0o700)

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def write_changes(self, changes: object) -> None:
        _make_folder(self._folder)
        with open(self._changes, "wb") as file:
            file.write(msgspec.json.encode(changes))

    def add_written(self, sizes: dict[str, int]) -> None:
        """Add files to the changes. If this fails, those are as they were."""
        changes = msgspec.json.decode(self.read_changes() or b"{}")
        changes["written"] = changes.get("written", {}) | sizes
        write_private(Path(self._changes), msgspec.json.encode(changes))

    def read_changes(self) -> bytes:
        try:
            with open(self._changes, "rb", buffering=0) as file:
                return file.readall()
        except OSError:
            return b""

    def delete_changes(self) -> None:
        Path(self._changes).unlink(missing_ok=True)

    def artifact(self, number: int) -> Path:
        # By number: no path from a runner is ever joined to one of ours.
        return Path(self._folder, "artifacts", str(number))
