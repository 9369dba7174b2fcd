"""The routes that reach a machine beside its jobs. A key needs a scope of its own for them.

Each takes the fields of a ``Wish`` as its query, to say which machine and workspace it means.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from typing import Annotated, ClassVar, TypeVar, cast

import msgspec
from msgspec import Meta, Struct
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from ... import wire
from ...errors import ConflictError, NotFoundError
from ...model.auto import Fetch
from ...model.documents import convert, parse_document
from ...model.ports import read_port
from ...model.request import JobRequest
from ...model.security.keys import Scope
from ...orchestrator.doors.places import Place
from ...runner.protocol.door_messages import Door
from ...runner.protocol.frames import Frame, ProtocolError, starts_with_frame
from ...runner.protocol.streams import Stream, StreamError
from .handler import Handler

# A shell that prints counts as in use for this long after its last key, and not for ever.
_UNATTENDED_S = 3600.0
_Size = Annotated[int, Meta(ge=0, lt=65536)]

T = TypeVar("T")


class ForwardRequest(Struct):
    """A port to forward, as ``[LOCAL:]REMOTE``."""

    port: str
    # The machine named it and no person did, so a borrowed one gets any free local port.
    is_offered: bool = False


class _ShellRequest(Struct):
    command: list[Annotated[str, Meta(pattern=r"^[^\x00]*$")]] = []
    # Columns and rows, for a terminal.
    terminal: tuple[_Size, _Size] | None = None


class DoorHandler(Handler):
    """Knows the place that the query means."""

    scopes: ClassVar = dict.fromkeys(("GET", "POST", "DELETE"), Scope.ACCESS)

    def find_place(self) -> Place:
        return self.orchestrator.places.find(self.read_wish(), self.caller)

    def read_wish(self) -> wire.Wish:
        given = {name: self.get_query_argument(name, "") for name in wire.Wish.__annotations__}
        return cast("wire.Wish", {name: value for name, value in given.items() if value})

    async def read_door(self, place: Place, door: Door, **options: float) -> AsyncGenerator[Frame]:
        stream = await self.orchestrator.places.open(place, door, **options)
        try:
            async for frame in stream.read_frames():
                yield frame
        except (StreamError, ProtocolError) as error:
            raise ConflictError(f"{place.machine.name}: {error}") from None
        finally:
            stream.close()

    async def knock(self, place: Place, door: Door, **options: float) -> Frame | None:
        """Return the first frame of a door's answer, if it gives one."""
        async with contextlib.aclosing(self.read_door(place, door, **options)) as frames:
            return await anext(frames, None)


class ForwardsHandler(DoorHandler):
    """Lists a machine's forwarded ports, adds one, and stops one."""

    def get(self) -> None:
        forwards = self.orchestrator.forwards.on(self.find_place().machine)
        self.answer({"forwards": [forward.describe() for forward in forwards]})

    def post(self) -> None:
        request, forwards = self.read_body(ForwardRequest), self.orchestrator.forwards
        port, place = read_port(request.port), self.find_place()
        found = (
            forwards.offer(place, port.remote) if request.is_offered else forwards.add(place, port)
        )
        self.answer(found.describe())

    def delete(self) -> None:
        machine, port = self.find_place().machine, self.read_number("port", 1, 65535) or 0
        if not self.orchestrator.forwards.remove(machine, port):
            raise NotFoundError(f"Port {port} is not forwarded. `junglegrid forward` lists them.")
        self.answer({"removed": str(port)})


class StreamHandler(DoorHandler, WebSocketHandler):
    """Carries a stream's bytes as binary messages. A text message says why it ended too soon."""

    # The kind of frame that carries a person's key or click, for which transfers make way.
    by_hand: str | None = None

    def choose_door(self) -> Door:
        raise NotImplementedError

    async def note_opening(self) -> None:
        """The machine has been asked to open the stream."""

    def note_output(self) -> None:
        """Bytes have come from the machine."""

    async def get(self) -> None:
        self.place = self.find_place()
        self._stream: Stream = await self.orchestrator.places.open(self.place, self.choose_door())
        self.used_at = time.monotonic()
        try:
            await self.note_opening()
            await WebSocketHandler.get(self)  # It returns when the socket has closed.
        finally:
            self._stream.close()

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self._sender = asyncio.create_task(self._send())

    async def on_message(self, message: str | bytes) -> None:
        if self.key and not self.service.keys.is_valid(self.key.id):
            self._stream.close("The key has been revoked.")
        self.used_at = time.monotonic()
        self.state.machines.note_use(self.place.machine)
        data = message.encode() if isinstance(message, str) else message
        if self.by_hand and starts_with_frame(data, self.by_hand):
            self._stream.note_person()
        with contextlib.suppress(StreamError):
            await self._stream.write(data)

    def on_close(self) -> None:
        self._stream.close()

    async def _send(self) -> None:
        with contextlib.suppress(WebSocketClosedError):
            try:
                while data := await self._stream.read():
                    self.note_output()
                    await self.write_message(data, binary=True)
            except StreamError as error:
                machine = self.place.machine
                cause = error if machine.is_usable else "The machine has been released."
                await self.write_message(f"{machine.name}: {cause}")
        self.close()


class ShellHandler(StreamHandler):
    """A terminal or one command, as a WebSocket. The query's ``shell`` says which, as JSON."""

    def choose_door(self) -> Door:
        text = self.get_query_argument("shell", "{}").encode()
        request = convert(parse_document(text), _ShellRequest)
        size = list(request.terminal) if request.terminal else None
        self.by_hand = "input" if size else None
        return {"kind": "shell", "command": request.command, "terminal": size}

    async def note_opening(self) -> None:
        """Saved files reach a machine only through a job, and one that is running will do."""
        machine, session, _ = self.place
        holding = machine.holdings.get(session.save_key or "") if session else None
        if session and session.is_open and holding and holding.save_id:
            request = JobRequest(code="", fetch=Fetch(session_id=session.id))
            with contextlib.suppress(ConflictError):
                await self.orchestrator.submit(request, self.read_settings(), caller=self.caller)

    def note_output(self) -> None:
        if time.monotonic() - self.used_at < _UNATTENDED_S:
            self.state.machines.note_use(self.place.machine)


def read_answer(frame: Frame | None, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(frame.body if frame else b"", type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConflictError(f"The runner misbehaved: {str(error)[:200]}.") from None


ROUTES: dict[str, type[Handler]] = {
    "forwards": ForwardsHandler,
    "workspace/shell": ShellHandler,
}
