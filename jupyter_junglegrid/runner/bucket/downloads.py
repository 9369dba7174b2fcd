"""Fetches a job's inputs from a bucket, several at a time."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..job import Job
from . import presigned

_AT_ONCE = 8
_PROGRESS_INTERVAL_S = 0.25


class Source(NamedTuple):
    """An object to fetch."""

    url: str
    size: int
    sha256: str | None = None


async def download_all(job: Job, sources: Mapping[Path, Source], title: str) -> dict[Path, OSError]:
    """Return why each that failed did. The others are there whole."""
    failures: dict[Path, OSError] = {}
    arrived: dict[Path, int] = {}

    async def fetch_each(paths: Iterator[Path]) -> None:
        for path in paths:
            # Another job may be fetching the same file.
            draft = path.with_name(f"{path.name}.{job.id}")
            try:
                await asyncio.to_thread(_fetch, job, sources[path], draft, arrived)
                draft.replace(path)
            except OSError as error:
                failures[path] = error
                draft.unlink(missing_ok=True)
            if job.stop_reason:
                return

    queue, total = iter(sources), sum(source.size for source in sources.values())
    work = asyncio.gather(*(fetch_each(queue) for _ in range(_AT_ONCE)))
    while not (await asyncio.wait([work], timeout=_PROGRESS_INTERVAL_S))[0]:
        done = sum(arrived.copy().values())
        job.record("progress", message=f"{title}.", done_bytes=done, total_bytes=total)
    work.result()
    job.raise_if_stopped()
    return failures


def _fetch(job: Job, source: Source, path: Path, arrived: dict[Path, int]) -> None:
    digest, size = hashlib.sha256(), 0
    with path.open("wb") as file:
        for piece in presigned.get(source.url):
            size = arrived[path] = size + file.write(piece)
            digest.update(piece)
            if job.stop_reason or size > source.size:
                break
    if size != source.size or source.sha256 not in (None, digest.hexdigest()):
        raise OSError("it was cut short, or has changed")
