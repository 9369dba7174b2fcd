"""Merges the ranks' logs into their gang's, with each line marked.

Each merged record notes its rank and where it ends in that rank's log. So wherever a crash falls,
the merged log itself says where to resume.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from .files import RecordFile, read_output

# How long half a line waits for its end, before another rank's line may come between.
LINE_WAIT_S = 0.5
_BATCH_BYTES = 256 << 10
_LINE_START = re.compile(r"(?<=\n)(?=.)|(?<=\r)(?=[^\n])", re.DOTALL)
_STREAMS = ("stdout", "stderr")

Record = dict[str, Any]


@dataclass(eq=False, repr=False)
class GangLog:
    """The merged log of one multi-node job."""

    _merged: RecordFile
    _sources: list[RecordFile]

    def __post_init__(self) -> None:
        self._offsets: dict[int, int] = {}
        # For each stream, the rank whose line is unfinished.
        self._open: dict[str, int | None] = {}
        self._held_since: dict[int, float] = {}
        self._merged.repair()
        for _, line in self._merged.read_backwards():
            record = read_output(line)
            if "rank" not in record:  # It is damaged.
                continue
            self._offsets.setdefault(record["rank"], record["journal_offset"])
            if record["kind"] in _STREAMS:
                self._open.setdefault(record["kind"], record["rank"] if _is_cut(record) else None)
            if len(self._offsets) == len(self._sources):
                break

    @property
    def is_holding_back(self) -> bool:
        return bool(self._held_since)

    def merge_some(self, ended_ranks: set[int]) -> bool:
        """Take a batch from each rank, and tell whether there was any."""
        before = dict(self._offsets)
        for rank, source in enumerate(self._sources):
            lines = source.read(self._offsets.get(rank, 0), _BATCH_BYTES)
            batch = [(end, read_output(line)) for end, line in lines]
            if ready := self._take_whole_lines(rank, batch, has_ended=rank in ended_ranks):
                marked = [
                    msgspec.json.encode(piece | {"rank": rank, "journal_offset": end})
                    for end, record in ready
                    for piece in self._mark(rank, record)
                ]
                self._merged.append(marked)
                self._offsets[rank] = ready[-1][0]
        return self._offsets != before

    def _take_whole_lines(
        self, rank: int, batch: list[tuple[int, Record]], *, has_ended: bool
    ) -> list[tuple[int, Record]]:
        count, now = len(batch), time.monotonic()
        while count and _is_cut(batch[count - 1][1]):
            count -= 1
        since = self._held_since.pop(rank, now)
        if count == len(batch):
            return batch
        if count == 0 and (has_ended or now - since >= LINE_WAIT_S):
            return batch
        self._held_since[rank] = now if count else since
        return batch[:count]

    def _mark(self, rank: int, record: Record) -> Iterator[Record]:
        kind, mark = record["kind"], f"[rank {rank}] "
        if kind in _STREAMS:
            owner = self._open.get(kind)
            start = "" if owner == rank else mark if owner is None else f"\n{mark}"
            self._open[kind] = rank if _is_cut(record) else None
            yield record | {"text": start + _LINE_START.sub(mark, record["text"])}
        elif kind == "error":
            yield record | {"traceback": [mark, *record["traceback"]]}
        elif kind in ("display", "result"):
            yield from self._mark(rank, {"kind": "stdout", "time": record["time"], "text": "\n"})
            # A cell has one result, which is rank 0's.
            yield record | ({"kind": "display"} if rank else {})
        elif kind != "clear":  # That would wipe the other ranks' lines too.
            yield record


def _is_cut(record: Record) -> bool:
    return record["kind"] in _STREAMS and not record["text"].endswith(("\n", "\r"))
