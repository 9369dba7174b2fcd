"""Fetches what a job is given from the orchestrator, across any number of links."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..bucket.downloads import Source, download_all
from ..disk import checksum_of, require_room
from ..job import Job, SetupError
from ..protocol import messages
from ..protocol.pieces import Download, Number

_PROGRESS_INTERVAL_S = 0.25


class Wanted(NamedTuple):
    """A file to ask for, and where to put it."""

    number: Number
    size: int
    path: Path
    # Files that may have pieces in common with it.
    older: Sequence[Path] = ()
    # Where to leave what has come of it, should the job be stopped.
    remnant: Path | None = None


async def fetch_uploads(job: Job, files: list[messages.Upload], workspace: Path) -> None:
    wanted = [Wanted(n, f["size_bytes"], workspace / f["path"]) for n, f in enumerate(files)]
    await fetch(job, wanted, "Fetching the input files")
    for file in files:
        path = workspace / file["path"]
        if await asyncio.to_thread(checksum_of, path) != file["sha256"]:
            path.unlink()
            raise SetupError(f"{file['path']} did not arrive whole. Upload it again.")
        path.chmod(0o755 if file["path"].startswith("scripts/") else 0o644)


async def fetch(job: Job, files: Sequence[Wanted], title: str) -> None:
    """Fetch the files in one stream of pieces. Each appears whole, or not at all."""
    total, done, next_report = sum(file.size for file in files), 0, 0.0
    for folder in {file.path.parent for file in files}:
        folder.mkdir(parents=True, exist_ok=True)
        require_room(folder, total)
    if job.staged:
        files = await _fetch_staged(job, files, title)
        total = sum(file.size for file in files)
    draft = job.outbox.with_suffix(".incoming")
    downloads = [job.inbox.download(file.number, file.size, older=file.older) for file in files]
    try:
        for file, download in zip(files, downloads):
            try:
                with draft.open("wb") as writer:
                    while writer.tell() < file.size:
                        if time.monotonic() >= next_report and not download.next().done():
                            next_report = time.monotonic() + _PROGRESS_INTERVAL_S
                            job.record(
                                "progress", message=f"{title}.", done_bytes=done, total_bytes=total
                            )
                        done += writer.write(await _next_piece(job, download))
            except (SetupError, asyncio.CancelledError):
                _keep_longer(draft, file.remnant)
                raise
            draft.replace(file.path)
            if file.remnant:
                file.remnant.unlink(missing_ok=True)
    finally:
        draft.unlink(missing_ok=True)
        for download in downloads:
            download.close()


async def _fetch_staged(job: Job, files: Sequence[Wanted], title: str) -> list[Wanted]:
    """Return those that are left for the link."""
    sources = {
        file.path: Source(staged["url"], file.size, staged["sha256"])
        for file in files
        if (staged := job.staged.get(str(file.number)))
    }
    if failures := await download_all(job, sources, f"{title} from the bucket"):
        cause = next(iter(failures.values()))
        message = f"The bucket did not give {len(failures):,} of the inputs ({cause})."
        job.record("notice", level="warning", message=f"{message} They come from your computer.")
    return [file for file in files if file.path in failures or file.path not in sources]


async def _next_piece(job: Job, download: Download) -> bytes:
    if not (arrival := download.next()).done():
        await job.unless_stopped(arrival)
    if (piece := download.take()) is None:
        raise SetupError(
            "The orchestrator no longer has all of the job's files and variables. "
            "Run the job again."
        )
    return piece


def _keep_longer(draft: Path, remnant: Path | None) -> None:
    with contextlib.suppress(OSError):
        if remnant and draft.stat().st_size > (remnant.stat().st_size if remnant.exists() else 0):
            draft.replace(remnant)
