"""Lists a workspace's files, and sends one."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..files.synced_files import read_placed_times
from ..files.waiting import WaitingFiles
from ..files.written_files import PASSED_OVER
from ..protocol.door_messages import FileEntry
from ..protocol.frames import MAX_ARTIFACTS, PIECE_BYTES, encode, to_json
from ..protocol.messages import Saved
from ..protocol.streams import Stream, StreamError

# Where values are handed to a worker. It holds nothing of the user's.
_OURS = ".junglegrid"
_MAX_OWN = 1000


async def list_files(
    stream: Stream, workspace: Path, waiting: WaitingFiles, path: str, *, is_deep: bool
) -> None:
    entries = await asyncio.to_thread(_list, workspace, waiting, path, is_deep)
    await stream.write(encode("files", to_json(entries)))


async def list_own_files(stream: Stream, workspaces: Path) -> None:
    """Name the files that jobs have made in any workspace, and that are not sent home."""
    paths = await asyncio.to_thread(list, itertools.islice(_find_own(workspaces), _MAX_OWN))
    await stream.write(encode("files", to_json(paths)))


async def send_file(stream: Stream, workspace: Path, waiting: WaitingFiles, path: str) -> None:
    """Send the file as long as it is now, so that one which grows comes to an end."""
    if saved := waiting.within((workspace / path).parent).get(Path(path).name):
        await stream.write(encode("saved", path=saved["path"]))
        return
    if not _find(workspace, path).is_file():
        raise StreamError(f"{path} is not an ordinary file.")
    with (workspace / path).open("rb") as file:
        before = os.fstat(file.fileno())
        left = before.st_size
        await stream.write(encode("size", size=left))
        while left and (piece := await asyncio.to_thread(file.read, min(left, PIECE_BYTES))):
            left -= len(piece)
            now = os.fstat(file.fileno())
            if now.st_mtime_ns != before.st_mtime_ns and now.st_size <= before.st_size:
                break
            await stream.write(encode("piece", piece))
        else:
            if not left:
                return
    raise StreamError(f"{path} was rewritten while it was being sent. Fetch it again.")


def _find(workspace: Path, path: str) -> Path:
    if path and not (workspace / path).exists():
        raise StreamError(f"There is no {path} in the workspace.")
    return workspace / path


def _list(workspace: Path, waiting: WaitingFiles, path: str, is_deep: bool) -> list[FileEntry]:
    if saved := waiting.within((workspace / path).parent).get(Path(path).name):
        return [_describe(workspace / path, workspace, saved)]
    start = _find(workspace, path)
    if not start.is_dir():
        return [_describe(start, workspace)] if path else []
    entries: list[FileEntry] = []
    # The walk follows no link to a folder, which could lead in a circle.
    for folder, folders, files in os.walk(start):
        folders[:] = sorted(name for name in folders if not name.startswith(_OURS))
        absent = waiting.within(Path(folder))
        for name in (*folders, *sorted({*files, *absent})):
            with contextlib.suppress(OSError):  # It has just gone, or is a broken link.
                entries.append(_describe(Path(folder, name), workspace, absent.get(name)))
        if len(entries) > MAX_ARTIFACTS:
            raise StreamError(
                f"{path or 'The workspace'} holds more than {MAX_ARTIFACTS:,} files. "
                "Name a part of it, or pack it with `junglegrid shell -- tar`."
            )
        if not is_deep:
            break
    return entries


def _describe(path: Path, workspace: Path, saved: Saved | None = None) -> FileEntry:
    if saved:
        is_folder, size, modified = False, saved["size"], saved.get("modified", 0)
    else:
        facts = path.stat()
        is_folder, size, modified = stat.S_ISDIR(facts.st_mode), facts.st_size, facts.st_mtime
    return {
        "path": path.relative_to(workspace).as_posix(),
        "is_folder": is_folder,
        "is_link": path.is_symlink(),
        "size_bytes": 0 if is_folder else size,
        "modified": modified,
    }


def _find_own(workspaces: Path) -> Iterator[str]:
    for workspace in sorted(workspaces.glob("*")):
        placed = read_placed_times(workspace)
        for folder, folders, files in os.walk(workspace):
            is_top = folder == str(workspace)
            folders[:] = sorted(set(folders) - {*PASSED_OVER, "artifacts" if is_top else ""})
            for file in (Path(folder, name) for name in sorted(files)):
                path = file.relative_to(workspace).as_posix()
                with contextlib.suppress(OSError):
                    if placed.get(path) != file.lstat().st_mtime_ns:
                        yield path
