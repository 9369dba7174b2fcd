"""Serves a new stream according to the door that it names."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from ..daemon import Runner
from ..job import Job
from ..protocol.door_messages import Door
from ..protocol.frames import ProtocolError, encode, to_json
from ..protocol.streams import Stream, StreamError, join
from ..session import Session
from .files import list_files, list_own_files, send_file
from .shell import run_shell
from .widgets import share_widgets


async def serve_door(stream: Stream, door: Door, runner: Runner) -> None:
    try:
        await _choose(stream, door, runner)
    except (OSError, ValueError, ProtocolError) as error:
        stream.close(str(error))
    finally:
        stream.close()


def _choose(stream: Stream, door: Door, runner: Runner) -> Awaitable[None]:
    kind = door["kind"]
    if kind == "port":
        return _connect(stream, door["port"])
    if kind == "own files":
        return list_own_files(stream, runner.workspaces)
    session = runner.session_behind(door)
    of_session = {"shell": run_shell, "widgets": share_widgets, "question": _ask}
    if kind in of_session:
        return of_session[kind](stream, door, session)
    if kind == "answer":
        return _answer(stream, door, session, runner.jobs.get(door["job"]))
    if kind == "list":
        return list_files(
            stream, session.folder, session.waiting, door["path"], is_deep=door["is_deep"]
        )
    if kind == "file":
        return send_file(stream, session.folder, session.waiting, door["path"])
    raise StreamError(f"This runner has no door called {kind!r}.")


async def _ask(stream: Stream, door: Door, session: Session) -> None:
    if not session.is_busy:
        report = await session.between_cells("question", to_json(door["question"]))
        await stream.write(encode("reply", to_json(session.mask(report.get("reply")))))


async def _answer(stream: Stream, door: Door, session: Session, job: Job | None) -> None:
    prompt = job.prompt if job else None
    if job and prompt and prompt.is_open and prompt.number == door["number"]:
        prompt.note_presence()
        if (answer := door["answer"]) is not None:
            session.answer(job, prompt, answer)
        await stream.write(encode("waiting"))


async def _connect(stream: Stream, port: int) -> None:
    # By number, since an image need not know the name localhost.
    for address in ("127.0.0.1", "::1"):
        try:
            reader, writer = await asyncio.open_connection(address, port, limit=1 << 18)
        except OSError:
            continue
        await join(stream, reader, writer)
        return
    raise StreamError(f"Nothing listens on the machine's port {port}.")
