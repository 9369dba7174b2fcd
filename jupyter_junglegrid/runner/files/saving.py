"""Offers the orchestrator what exists only here: a session's variables, and a workspace's files.

The first ``saved`` record lists everything. Each later one completes some of its entries, from the
smallest up, so that the orchestrator can name whatever it did not get in time.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import math
import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ..job import Job
from ..protocol.frames import MAX_ARTIFACTS, to_json
from ..protocol.messages import RunSpec, Saved
from ..worker_handle import Worker
from .output_paths import is_output
from .synced_files import OWN_FOLDER, SyncedFiles

# What can be downloaded or built again: by its name, or by a file that marks such a folder.
_CACHES = (OWN_FOLDER, "__pycache__", ".cache", ".ipynb_checkpoints", "node_modules", ".triton")
_CACHE_MARKS = frozenset(("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"))
_HUB_FOLDERS = ("models--", "datasets--")
_NOT_UTF8 = re.compile("[\\udc80-\\udcff]")
_PIECE_BYTES = 1 << 20
_ENTRIES_AT_ONCE = 200


class Saving:
    """One job's offer."""

    def __init__(
        self,
        job: Job,
        folder: Path,
        synced: SyncedFiles,
        worker: Worker | None,
        secrets: Collection[str] = (),
    ) -> None:
        self._job = job
        self._folder = folder
        self._synced = synced
        self._worker = worker
        # The worker's last cell knew nothing of a password that was typed into a widget since.
        self._secrets = [*secrets]
        # A job that was stopped has left files too.
        self._earlier_stop = job.stop_reason

    @property
    def _is_called_off(self) -> bool:
        return self._job.stop_reason != self._earlier_stop

    async def offer(self, spec: RunSpec, waiting: Collection[Saved] = ()) -> None:
        job, limit_bytes = self._job, spec.get("kept_bytes", math.inf)
        given = {upload["path"] for upload in spec.get("inputs", ())}
        given.update(f"{folder}/" for folder in (spec.get("auto") or {}).get("folders", ()))
        given.update(file["path"].rpartition("/")[0] + "/" for file in waiting)
        given.add((spec.get("script") or {}).get("filename", ""))
        results = [] if spec.get("is_save") else ["artifacts", *(spec.get("output_paths") or ())]

        def is_known(path: str) -> bool:
            """The orchestrator has it already."""
            return path in given or is_output(path, results) or self._synced.is_as_placed(path)

        self._synced.load()
        files = await asyncio.to_thread(lambda: [*_list_files(self._folder, is_known)])
        files.sort(key=lambda file: file["size"])
        for number, file in enumerate(files):
            limit_bytes -= file["size"]
            if base := self._synced.base_of(file["path"]):
                file["base"] = base
            if limit_bytes < 0 or number >= MAX_ARTIFACTS:
                file["problem"] = "It is over the limit."
            elif _NOT_UTF8.search(file["path"] + file.get("link", "")):
                file["problem"] = "Its name is not UTF-8."
        if rest := files[2 * MAX_ARTIFACTS :]:
            rest[0]["path"] = f"{len(rest):,} more files"
            rest[0]["size"] = sum(file["size"] for file in rest)
            del files[2 * MAX_ARTIFACTS + 1 :]
        groups = await self._ask_worker({"names": None}) if self._worker else []
        if not (files or spec.get("is_save")):
            return
        absent = [{"path": f["path"], "size": f["size"], "is_waiting": True} for f in waiting]
        job.record("saved", entries=[*files, *groups, *absent])
        due = [entry for entry in (*groups, *files) if "problem" not in entry]
        due.sort(key=lambda entry: entry["size"])
        job.outbox.mkdir(exist_ok=True)
        while due and not self._is_called_off:
            if "names" in due[0]:
                done = [await self._pack(due.pop(0))]
            else:
                done = await asyncio.to_thread(self._freeze_some, due)
            job.record("saved", entries=done)

    async def _ask_worker(self, order: dict[str, object]) -> list[Saved]:
        worker = self._worker
        if worker is None or worker.process.has_exited:
            return []
        body = to_json({**order, "secrets": self._secrets})
        return (await worker.run_errand("save", body, None)).get("saved", [])

    async def _pack(self, group: Saved) -> Saved:
        draft = f"{OWN_FOLDER}/{self._job.id}.saved"
        packed = await self._ask_worker({"names": group["names"], "file": draft})
        entry = packed[0] if packed else group
        if "sha256" in entry:
            entry["number"] = next(self._job.numbers)
            shutil.move(str(self._folder / draft), self._job.outbox / str(entry["number"]))
        return entry

    def _freeze_some(self, due: list[Saved]) -> list[Saved]:
        """Take files off the front, until a record's worth is ready."""
        done: list[Saved] = []
        size = 0
        while due and "path" in due[0] and len(done) < _ENTRIES_AT_ONCE and size < _PIECE_BYTES:
            done.append(file := due.pop(0))
            size += file["size"]
            try:
                self._freeze(file)
            except OSError as error:
                file["problem"] = f"It could not be read: {error.strerror}."
        return done

    def _freeze(self, file: Saved) -> None:
        source, digest, size = self._folder / file["path"], hashlib.sha256(), 0
        if "link" not in file and not file["path"].endswith("/"):
            frozen = self._job.outbox / str(number := next(self._job.numbers))
            try:  # No job runs meanwhile, and the checksum would show any other writer.
                os.link(source, frozen)
            except OSError:
                shutil.copyfile(source, frozen)
            with frozen.open("rb") as reader:
                while piece := reader.read(_PIECE_BYTES):
                    if self._is_called_off:
                        return
                    digest.update(piece)
                    size += len(piece)
            file["number"] = number
        file["size"], file["sha256"] = size, digest.hexdigest()


def _list_files(root: Path, is_known: Callable[[str], bool]) -> Iterator[Saved]:
    """A link is kept as a link, and an empty folder as a path that ends with a slash."""
    folders = [""]
    for folder in folders:
        try:
            names = os.listdir(root / folder)
        except OSError:
            continue
        if folder and not _CACHE_MARKS.isdisjoint(names):
            continue
        if not names and folder not in ("", "artifacts/") and not is_known(folder):
            yield {"path": folder, "size": 0}
        for name in names:
            if name in _CACHES or name.startswith(_HUB_FOLDERS):
                continue
            with contextlib.suppress(OSError):
                facts = os.lstat(root / (path := folder + name))
                if stat.S_ISDIR(facts.st_mode):
                    folders.append(f"{path}/")
                elif is_known(path):
                    continue
                elif stat.S_ISLNK(facts.st_mode):
                    link = os.readlink(root / path)
                    yield {"path": path, "size": 0, "link": link, "modified": facts.st_mtime}
                elif stat.S_ISREG(facts.st_mode):
                    yield {
                        "path": path,
                        "size": facts.st_size,
                        "modified": facts.st_mtime,
                        "is_executable": bool(facts.st_mode & stat.S_IXUSR),
                    }
