"""Fetches a job's input files from the orchestrator, across any number of links."""

from __future__ import annotations

import asyncio
import hashlib
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .frames import PIECE_BYTES
from .job import Job, SetupError

# Few, because a cancel travels behind them.
_PIECES_AHEAD = 4


class Inputs:
    def __init__(self) -> None:
        self.ask: Callable[[str, int, int], None] = lambda job_id, number, offset: None
        self._awaited: dict[tuple[str, int, int], asyncio.Future[bytes]] = {}

    def ask_again(self, job_id: str) -> None:
        for piece in self._awaited:
            if piece[0] == job_id:
                self.ask(*piece)

    def deliver(self, job_id: str, number: int, offset: int, data: bytes) -> None:
        waiter = self._awaited.pop((job_id, number, offset), None)
        if waiter and not waiter.done():
            waiter.set_result(data)

    async def fetch(self, job: Job, files: list[dict[str, Any]], workspace: Path) -> None:
        try:
            for number, file in enumerate(files):
                job.record("progress", message=f"Fetching {file['path']}.")
                await self._fetch_one(job, number, file, workspace / file["path"])
        finally:
            self._awaited = {k: waiter for k, waiter in self._awaited.items() if k[0] != job.id}

    async def _fetch_one(self, job: Job, number: int, file: dict[str, Any], path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        offsets = deque(range(0, file["size_bytes"], PIECE_BYTES))
        asked: deque[asyncio.Future[bytes]] = deque()
        digest = hashlib.sha256()
        with path.open("wb") as writer:
            while offsets or asked:
                while offsets and len(asked) < _PIECES_AHEAD:
                    piece = (job.id, number, offsets.popleft())
                    asked.append(asyncio.get_running_loop().create_future())
                    self._awaited[piece] = asked[-1]
                    self.ask(*piece)
                data = await job.unless_stopped(asked.popleft())
                digest.update(data)
                writer.write(data)
        if digest.hexdigest() != file["sha256"]:
            path.unlink()
            raise SetupError(f"{file['path']} did not arrive whole. Upload it again.")
        path.chmod(0o755 if file["path"].startswith("scripts/") else 0o644)
