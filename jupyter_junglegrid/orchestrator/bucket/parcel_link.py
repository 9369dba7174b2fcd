"""Plays a runner that is gone, from the parcel that it left.

So what a machine put in the bucket is checked and stored by the same code as what it sends.
"""

from __future__ import annotations

import asyncio
import functools
import itertools
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ...model.machine import Machine
from ...runner.bucket.layout import FORMAT, JOURNAL, SLOTS
from ...runner.disk import workspace_name
from ...runner.protocol.frames import (
    PIECE_BYTES,
    PROTOCOL_VERSION,
    WINDOW_BYTES,
    Decoder,
    Frame,
    encode,
)
from .folder import INDEX, Folder

_MAX_INDEX_BYTES = 16 << 20
_MAX_JOBS = 10_000
_BLOCK_BYTES = 8 << 20
_BLOCKS_KEPT = 4

_Count = Annotated[int, Meta(ge=0, le=5 << 30)]
_Extents = Annotated[
    list[tuple[Annotated[int, Meta(ge=0, lt=SLOTS)], _Count, _Count]], Meta(max_length=SLOTS)
]
_JobId = Annotated[str, Meta(pattern=r"^\w{1,64}$")]


class Index(Struct):
    """What a parcel holds. ``runner.bucket.parcel`` writes it."""

    format: Annotated[int, Meta(le=FORMAT)] = FORMAT
    files: Annotated[dict[_JobId, dict[str, _Extents]], Meta(max_length=_MAX_JOBS)] = {}
    saves: dict[str, tuple[_JobId, float]] = {}


def read_index(folder: Folder, machine: Machine) -> Index:
    """Leave out what the bucket lacks. Raise ValueError if the index makes no sense."""
    place = f"parcels/{machine.id}/"
    content = folder.read(place + INDEX, 0, _MAX_INDEX_BYTES)
    try:
        index = msgspec.json.decode(content or b"{}", type=Index)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)[:200]) from None
    sizes = folder.sizes(place)

    def is_there(extent: tuple[int, int, int]) -> bool:
        return extent[1] + extent[2] <= sizes.get(f"{place}{extent[0]}", 0)

    for files in index.files.values():
        for extents in files.values():
            extents[:] = itertools.takewhile(is_there, extents)
    return index


class ParcelLink:
    """A Link that answers the frames which ask for something, and ignores the rest."""

    kind = "bucket"

    def __init__(self, folder: Folder, machine: Machine, index: Index) -> None:
        self.error: OSError | None = None
        self._folder, self._machine = folder, machine
        self._saves, self._files = index.saves, dict(index.files)
        self._decoder = Decoder()
        # Each makes a frame, and is called in a thread.
        self._answers: asyncio.Queue[Callable[[], bytes]] = asyncio.Queue()
        self._queued: dict[str, int] = {}
        self._is_closed = False
        self._block = functools.lru_cache(maxsize=_BLOCKS_KEPT)(self._read_block)
        jobs = [*index.files.keys() - {job_id for job_id, _ in index.saves.values()}]
        diagnostics = msgspec.to_builtins(machine.diagnostics)
        self._say("hello", protocol=PROTOCOL_VERSION, jobs=sorted(jobs), diagnostics=diagnostics)

    def journal_size(self, job_id: str) -> int:
        return sum(size for _, _, size in self._files.get(job_id, {}).get(JOURNAL, ()))

    async def receive(self) -> bytes:
        answer = await self._answers.get()
        try:
            return b"" if self._is_closed else await asyncio.to_thread(answer)
        except OSError as error:
            self.error = error
            return b""

    def send(self, data: bytes) -> None:
        for frame in self._decoder.feed(data):
            self._take(frame)

    def close(self) -> None:
        self._is_closed = True
        self._answers.put_nowait(bytes)

    def _take(self, frame: Frame) -> None:
        job, offset = frame.fields.get("job", ""), frame.fields.get("offset", 0)
        match frame.kind:
            case "ping":
                self._say("pong")
            case "run" if frame.fields["spec"].get("is_save"):
                self._files[job] = self._files.get(
                    self._find_save(frame.fields["spec"]["workspace"]), {}
                )
                self._queue_records(job, 0)
            case "follow" | "ack":
                self._queue_records(job, offset)
            case "read":
                number = frame.fields["number"]
                self._queue("piece", job, str(number), offset, {"of": [job, number, offset]})

    def _find_save(self, workspace: str) -> str:
        """One from an earlier absence is passed over, if a cell has run there since."""
        job_id, saved_at = self._saves.get(workspace_name(workspace), ("", 0))
        holdings = (h for h in self._machine.holdings.values() if h.workspace == workspace)
        return job_id if all(holding.used_at <= saved_at for holding in holdings) else ""

    def _queue_records(self, job: str, acknowledged: int) -> None:
        end = min(self.journal_size(job), acknowledged + WINDOW_BYTES)
        for offset in range(self._queued.get(job, acknowledged), end, PIECE_BYTES):
            self._queue("records", job, JOURNAL, offset, {"job": job, "offset": offset})
            self._queued[job] = offset + PIECE_BYTES

    def _say(self, kind: str, **fields: object) -> None:
        self._answers.put_nowait(lambda: encode(kind, b"", **fields))

    def _queue(self, kind: str, job: str, name: str, at: int, fields: dict[str, object]) -> None:
        self._answers.put_nowait(lambda: encode(kind, self._read_piece(job, name, at), **fields))

    def _read_piece(self, job: str, name: str, offset: int) -> bytes:
        """What the parcel lacks makes a short piece, as it would from a runner."""
        piece = b""
        for slot, start, size in self._files.get(job, {}).get(name, ()):
            while offset < size and len(piece) < PIECE_BYTES:
                block, within = divmod(start + offset, _BLOCK_BYTES)
                wanted = min(size - offset, PIECE_BYTES - len(piece))
                if not (found := self._block(slot, block)[within : within + wanted]):
                    raise OSError("It changed while it was being read.")
                piece, offset = piece + found, offset + len(found)
            offset = max(0, offset - size)
        return piece

    def _read_block(self, slot: int, block: int) -> bytes:
        name = f"parcels/{self._machine.id}/{slot}"
        return self._folder.read(name, block * _BLOCK_BYTES, _BLOCK_BYTES)
