"""The routes for a workspace's files: on its machine, or else as they were saved."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Iterable

from tornado.iostream import StreamClosedError

from ... import wire
from ...errors import ConflictError, InvalidRequestError, NotFoundError
from ...model.job import Job
from ...model.paths import is_contained_path
from ...model.save import Entry
from ...model.session import Session
from ...orchestrator.doors.places import Place
from ...runner.protocol.door_messages import Door, FileEntry
from ...runner.protocol.frames import PIECE_BYTES, Frame
from ...wire import describe
from ...wire.omitting import if_known, pruned
from .doors import DoorHandler, read_answer
from .handler import Handler


class _WorkspaceHandler(DoorHandler):
    def find_departed(self) -> Job | None:
        return self.orchestrator.places.find_departed(self.read_wish(), self.caller)

    def saved_files(self, job: Job | Session, path: str) -> list[Entry]:
        """Return those at or below a path."""
        save = self.state.saves.get(job.save_key, job.key_id) if job.save_key else None
        files = save.files if save else {}
        found = [
            entry for name, entry in files.items() if f"{name}/".startswith(f"{path}/".lstrip("/"))
        ]
        if path and not found:
            raise NotFoundError(
                f"The workspace of {job.id} is gone, and no {path} was kept of it. "
                f"`junglegrid ls --job {job.id}` lists what was."
            )
        return found

    def read_path(self) -> str:
        path = self.get_query_argument("path", "", strip=False)
        if path and not is_contained_path(path):
            raise InvalidRequestError(
                f"{path[:200]!r} is not a path inside the workspace. Give one such as out/a.pt."
            )
        return path


class FilesHandler(_WorkspaceHandler):
    """Lists a folder of a workspace."""

    async def get(self) -> None:
        path, is_deep = self.read_path(), self.read_flag("deep")
        if job := self.find_departed():
            files = _list_saved(self.saved_files(job, path), path, is_deep)
            self.answer({"machine": job.machine_name, "files": files, "job_id": job.id})
            return
        place = self.find_place()
        frame = await self.knock(place, {"kind": "list", "path": path, "is_deep": is_deep})
        listing: wire.WorkspaceFiles = {
            "machine": place.machine.name,
            "files": read_answer(frame, list[FileEntry]),
            "job_id": if_known(place.job.id if place.job else None),
        }
        self.answer(pruned(listing))


class FileHandler(_WorkspaceHandler):
    """Sends one file of a workspace, as a download that no browser shows as a page."""

    async def get(self) -> None:
        path = self.read_path()
        job = self.find_departed()
        source = self._read_saved(job, path) if job else self._read_live(self.find_place(), path)
        async with contextlib.aclosing(source) as frames:
            left = (await anext(frames, Frame("", {}, b""))).fields.get("size")
            if not isinstance(left, int) or left < 0:
                raise ConflictError("The runner misbehaved: it gave no size for the file.")
            self.start_download(path, left)
            with contextlib.suppress(ConflictError, StreamClosedError):
                while left and (frame := await anext(frames, None)):
                    self.write(frame.body[:left])
                    left -= len(frame.body[:left])
                    await self.flush()
        if left:  # The client knows by the length that the file is short.
            self.detach().close()

    async def _read_live(self, place: Place, path: str) -> AsyncGenerator[Frame]:
        door: Door = {"kind": "file", "path": path}
        async with contextlib.aclosing(self.read_door(place, door)) as frames:
            async for frame in frames:
                self.state.machines.note_use(place.machine)
                if frame.kind == "saved" and place.session:  # It has yet to go to the machine.
                    async for piece in self._read_saved(
                        place.session, str(frame.fields.get("path"))
                    ):
                        yield piece
                else:
                    yield frame

    async def _read_saved(self, job: Job | Session, path: str) -> AsyncGenerator[Frame]:
        entry = next(
            (e for e in self.saved_files(job, path) if e.path == path and not e.link), None
        )
        if entry is None or not self.state.saves.has(entry, job.key_id):
            raise NotFoundError(f"{path} was not kept as a file. It may be a link or a folder.")
        yield Frame("size", {"size": entry.size}, b"")
        with self.state.saves.content(entry, job.key_id).open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                yield Frame("piece", {}, piece)


class SaveHandler(_WorkspaceHandler):
    """Saves a session now, or deletes the files that were saved of its workspace."""

    def post(self) -> None:
        machine, session, _ = self.find_place()
        job = self.orchestrator.saver.save_now(machine, session.save_key if session else None)
        self.answer(describe.job(job), 202)

    def delete(self) -> None:
        job = self.orchestrator.places.last_job(self.read_wish(), self.caller)
        if job is None or job.save_key is None:
            raise NotFoundError("Nothing is saved for that. Name a job that used it with --job.")
        self.state.saves.put(job.save_key, job.key_id, None)
        self.answer({"removed": job.id})


def _list_saved(entries: Iterable[Entry], path: str, is_deep: bool) -> list[FileEntry]:
    depth, listed = path.count("/") + 1 + bool(path), dict[str, FileEntry]()
    for entry in (entry for entry in entries if not entry.link):
        parts = str(entry.path).rstrip("/").split("/")
        shown = "/".join(parts if is_deep else parts[:depth])
        is_folder = shown != entry.path
        listed[shown] = {
            "path": shown,
            "is_folder": is_folder,
            "is_link": False,
            "size_bytes": 0 if is_folder else entry.size,
            "modified": entry.modified,
        }
    return sorted(listed.values(), key=lambda facts: (not facts["is_folder"], facts["path"]))


ROUTES: dict[str, type[Handler]] = {
    "workspace/files": FilesHandler,
    "workspace/content": FileHandler,
    "workspace/save": SaveHandler,
}
