"""Fetches a job's artifacts from its runner, piece by piece, and checks them."""

from __future__ import annotations

import asyncio
import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from ..model.job import Artifact, Job, Outcome
from ..runner.frames import PIECE_BYTES
from .state import State

# Together these bound what is on its way, and hide the link's round trip.
_FILES_AT_ONCE = 8
_PIECES_AHEAD = 8

AskForPiece = Callable[[int, int], "asyncio.Future[bytes]"]


async def collect_artifacts(job: Job, state: State, ask_for_piece: AskForPiece) -> None:
    """Fetch what is still missing, then end the job. Cancelling loses no progress."""

    async def fetch_each(artifacts: Iterator[Artifact]) -> None:
        for artifact in artifacts:
            path = state.jobs.files(job).artifact(artifact.number)
            problem = await _fetch(artifact, path, ask_for_piece)
            artifact.status = "failed" if problem else "ready"
            state.store.save_artifact(job.id, artifact)
            if problem:
                path.unlink(missing_ok=True)
                state.jobs.notify(job, f"artifacts/{artifact.path} did not arrive: {problem}.")

    pending = (a for a in state.store.artifacts(job.id) if a.status == "pending")
    await asyncio.gather(*(fetch_each(pending) for _ in range(_FILES_AT_ONCE)))
    outcome = job.outcome or Outcome("completed")
    is_whole = all(artifact.status == "ready" for artifact in state.store.artifacts(job.id))
    if outcome.reason == "completed" and not is_whole:
        message = "The job's code finished, but an artifact did not arrive. Run the job again."
        outcome = Outcome("artifact_lost", message, outcome.exit_code)
    state.jobs.end(job, outcome)


async def _fetch(artifact: Artifact, path: Path, ask_for_piece: AskForPiece) -> str | None:
    """Return what went wrong, if anything did."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as file:
            asked: deque[asyncio.Future[bytes]] = deque()
            next_offset = file.tell()
            while (missing := artifact.size_bytes - file.tell()) > 0:
                while len(asked) < _PIECES_AHEAD and next_offset < artifact.size_bytes:
                    asked.append(ask_for_piece(artifact.number, next_offset))
                    next_offset += PIECE_BYTES
                piece = await asked.popleft()
                if len(piece) != min(missing, PIECE_BYTES):
                    return "the runner no longer has all of it"
                file.write(piece)
        if await asyncio.to_thread(_sha256, path) != artifact.sha256:
            return "its checksum does not match"
    except OSError as error:
        return f"it could not be stored here ({error.strerror})"
    return None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
