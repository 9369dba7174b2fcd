"""A workspace's large saved files, which are left at home until something here needs them.

They are absent until then. Any process asks for some by putting a list of their paths in a folder,
and they have come once the record lacks them. Only a running job has a way to fetch them.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from ..disk import require_room, write_private
from ..job import Job, Outcome, SetupError
from ..protocol.messages import Restore, Saved
from ..protocol.worker_messages import ASKS, WAITING
from .blobs import Blobs
from .restoring import fetch_saved, name_some, write_saved
from .synced_files import OWN_FOLDER

_LEAST_BYTES = 16 << 20
# Compiled code reads other kinds by the folder, or makes them if they are absent, and would never
# miss one. Databases, Parquet and HDF5 are among those.
_MAY_WAIT = re.compile(
    r"\.(pth?|ckpt|safetensors|bin|distcp|gguf|onnx|keras|msgpack|np[yz]|pkl|pickle|joblib|tar|zip)$"
)
_LOOK_INTERVAL_S = 0.05
# A cell this long may be left to run while its computer sleeps, and must not stall then.
_LONG_CELL_S = 60
_SHELL_GRACE_S = 5

OnArrival = Callable[[Saved], None]


class WaitingFiles:
    """All the sessions of a workspace share one."""

    def __init__(self, workspace: Path, blobs: Blobs) -> None:
        self._workspace = workspace
        self._blobs = blobs
        self._is_wanted_by_shell = False
        self.files: dict[str, Saved] = {}
        self._owner = ""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self._owner, self.files = json.loads((workspace / WAITING).read_bytes())

    def hold_back(self, restore: Restore, *, may_wait: bool) -> list[Saved]:
        """Choose anew which files wait, and return the others."""
        files = restore["files"]
        # A listing tells that a link is broken without any call that we could notice.
        linked = {os.path.basename(file["link"]) for file in files if "link" in file}
        chosen = {
            file["path"]: file
            for file in (files if may_wait else ())
            if file["size"] >= _LEAST_BYTES and _MAY_WAIT.search(file["path"])
            if not (file.get("base") or os.path.basename(file["path"]) in linked)
            if not os.path.lexists(self._workspace / file["path"])
        }
        if chosen or self.files:
            self._owner = restore["source"]["owner"]
            self._record(chosen)
        return [file for file in files if file["path"] not in chosen]

    def settle(self, deleted: Iterable[str] = ()) -> None:
        """Forget those that were deleted, or whose place something newer has taken."""
        gone = self.files.keys() & {*deleted, *filter(self._has_no_place, self.files)}
        if gone or (self.files and not (self._workspace / WAITING).exists()):
            self._record({path: f for path, f in self.files.items() if path not in gone})

    def describe(self, among: list[str] | None = None) -> str:
        paths = sorted(self.files.keys() & (among or self.files))
        size = sum(self.files[path]["size"] for path in paths)
        return f"{name_some(paths)} ({size >> 20:,} MiB)" if paths else ""

    def within(self, folder: Path) -> dict[str, Saved]:
        """Return those that are right in a folder, by their names."""
        place = os.path.realpath(folder) if self.files else ""
        wholes = ((self._workspace.resolve() / path, file) for path, file in self.files.items())
        return {p.name: f for p, f in wholes if str(p.parent) == place and not os.path.lexists(p)}

    async def bring(self, job: Job, paths: Iterable[str], on_arrival: OnArrival) -> None:
        self.settle()
        # A job can fetch each content only once.
        contents = {self.files[path]["sha256"] for path in paths if path in self.files}
        due = [file for file in self.files.values() if file["sha256"] in contents]
        if not due:
            return
        title = f"Restoring {name_some([file['path'] for file in due])}"
        source = await fetch_saved(
            job, {"owner": self._owner, "spool": None}, due, self._blobs, title
        )
        draft = self._workspace / OWN_FOLDER / f"{job.id}.restoring"
        for file in due:
            job.raise_if_stopped()
            require_room(self._workspace, file["size"])
            try:
                await asyncio.to_thread(write_saved, file, source, draft)
                if self.files.get(file["path"]) == file and not self._has_no_place(file["path"]):
                    _place(draft, self._workspace / file["path"])
                    on_arrival(file)
            except FileExistsError:  # A newer one was written at this very moment.
                pass
            finally:
                draft.unlink(missing_ok=True)
            self.settle()

    async def serve_during(
        self, cell: Awaitable[Outcome], job: Job, on_arrival: OnArrival
    ) -> Outcome:
        server = asyncio.ensure_future(self._serve(job, on_arrival))
        try:
            outcome = await cell
        finally:
            server.cancel()
            await asyncio.wait([server])
        with contextlib.suppress(OSError):  # On a full disk, the next job does it.
            self.settle()
        missed = [path for path in self.files if os.path.basename(path) in outcome.message]
        if missed and not outcome.message.startswith("SavedFileError"):
            message = f"{name_some(missed)} is saved, and has not come here yet. "
            job.record("notice", level="warning", message=f"{message}Name that path in the cell.")
        return outcome

    async def serve_shell(self, job: Job, on_arrival: OnArrival) -> None:
        while self.files and self._is_wanted_by_shell:
            await self.bring(job, [next(iter(self.files))], on_arrival)

    async def wait_as_shell(self, has_job: Callable[[], bool]) -> None:
        """Have all of them brought by the session's job, or by the one that is sent for this."""
        self._is_wanted_by_shell, due_at = True, time.monotonic() + _SHELL_GRACE_S
        try:
            while self.files and self._is_wanted_by_shell:
                if not has_job() and time.monotonic() > due_at:
                    return
                await asyncio.sleep(_LOOK_INTERVAL_S)
        finally:
            self._is_wanted_by_shell = False

    async def _serve(self, job: Job, on_arrival: OnArrival) -> None:
        long_at, failures = time.monotonic() + _LONG_CELL_S, dict[str, str]()

        async def try_to_bring(paths: list[str]) -> str:
            if failure := next(filter(None, map(failures.get, paths)), ""):
                return failure
            try:
                self.settle()
                if due := self.describe(paths):  # Progress is shown only until a job starts.
                    job.record("notice", level="warning", message=f"Restoring {due}.")
                await self.bring(job, paths, on_arrival)
            except (SetupError, OSError) as error:
                job.raise_if_stopped()
                failure = f"{name_some(paths)} could not be restored: {error}"
                failures.update(dict.fromkeys(self.files.keys() & paths, failure))
                job.record("notice", level="warning", message=failure)
            return failure

        with contextlib.suppress(SetupError):  # The job was stopped, which its process is told.
            while self.files:
                for ask in (self._workspace / ASKS).glob("*.json"):
                    with contextlib.suppress(OSError, ValueError):  # Withdrawn, or not yet whole.
                        if failure := await try_to_bring(json.loads(ask.read_bytes())):
                            ask.write_text(json.dumps(failure))
                            ask.replace(ask.with_suffix(".failed"))
                wants_all = self._is_wanted_by_shell or time.monotonic() > long_at
                if wants_all and await try_to_bring([*self.files][:1]):
                    self._is_wanted_by_shell, long_at = False, math.inf
                await asyncio.sleep(_LOOK_INTERVAL_S)

    def _has_no_place(self, path: str) -> bool:
        """Its folder is made meanwhile, since only the file is to be absent."""
        target = self._workspace / path
        if not target.parent.resolve().is_relative_to(self._workspace.resolve()):
            return True
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            return True
        return os.path.lexists(target)

    def _record(self, files: dict[str, Saved]) -> None:
        """Synced, since a file that is neither here nor listed counts as deleted."""
        (asks := self._workspace / ASKS).mkdir(parents=True, exist_ok=True)
        content = json.dumps([self._owner, files]).encode()
        # A container may run as another user.
        asks.chmod(0o777)
        write_private(self._workspace / WAITING, content, sync=True, mode=0o644)
        self.files = files


def _place(draft: Path, target: Path) -> None:
    """Code that resumes may look for the newest folder, so that keeps its time."""
    folder = target.parent.stat()
    try:
        os.link(draft, target)
    except FileExistsError:
        raise
    except OSError:  # This file system has no hard links.
        draft.replace(target)
    os.utime(target.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))
