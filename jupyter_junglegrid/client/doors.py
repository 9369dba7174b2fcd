"""Reaches a machine beside its jobs: its ports, its files, and streams such as a shell."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import urlencode

from .. import wire
from ..errors import JungleGridError, UnreachableError, error_from_json
from ..runner.protocol.frames import Decoder, Frame, ProtocolError, encode
from .api import Api
from .transport import BREAKS

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

    from ..runner.protocol.door_messages import Question, Reply

_PIECE_BYTES = 1 << 20
# A widget's state may have come in several of the largest messages.
_MAX_FRAME_BYTES = 256 << 20


class Doors:
    """The doors of the place that a wish means."""

    def __init__(self, api: Api, wish: wire.Wish) -> None:
        self.api = api
        self._wish = wish

    def forwards(self) -> list[wire.Forward]:
        return list(self.api.request("GET", self._path("forwards"))["forwards"])

    def forward(self, port: str) -> wire.Forward:
        return self._forward({"port": port})

    def offer(self, port: int) -> wire.Forward:
        """Forward a port on the machine's word, and so not under a number that it chooses."""
        return self._forward({"port": str(port), "is_offered": True})

    def _forward(self, body: dict[str, object]) -> wire.Forward:
        answer = self.api.request("POST", self._path("forwards"), body, is_repeatable=True)
        return cast("wire.Forward", answer)

    def stop_forwarding(self, port: int) -> None:
        self.api.request("DELETE", self._path("forwards", port=port))

    def files(self, path: str, *, is_deep: bool = False) -> wire.WorkspaceFiles:
        route = self._path("workspace/files", path=path, deep=is_deep)
        return cast("wire.WorkspaceFiles", self.api.request("GET", route))

    def save(self) -> wire.Job:
        return cast("wire.Job", self.api.request("POST", self._path("workspace/save")))

    def discard_save(self) -> None:
        self.api.request("DELETE", self._path("workspace/save"))

    def ask(self, question: Question) -> Reply:
        """A key press starts nothing, and waits for nothing that is down."""
        route = self._path("workspace/question")
        options = {"is_repeatable": True, "may_start": False, "patience_s": 0}
        return cast("Reply", self.api.request("POST", route, question, **options))

    def copy(self, path: str, draft: Path) -> None:
        with self.api.open("GET", self._path("workspace/content", path=path)) as response:
            size = response.length
            with draft.open("wb") as file:
                while True:
                    try:
                        piece = response.read(_PIECE_BYTES)
                    except BREAKS:
                        break
                    if not file.write(piece):
                        break
        if draft.stat().st_size != size:
            raise JungleGridError(
                f"{path} did not arrive whole: the link was cut, or the file was rewritten. "
                "Fetch it again."
            )

    def connect(self, route: str, *, may_start: bool = True, **query: object) -> Line:
        # Imported late, to keep %load_ext quick.
        from websockets.exceptions import InvalidStatus, WebSocketException  # noqa: PLC0415
        from websockets.sync.client import connect  # noqa: PLC0415

        from .websocket import Connection  # noqa: PLC0415

        try:
            address = self.api.find_address(may_start=may_start)
            return Line(
                connect(
                    f"ws{address.url.removeprefix('http')}/v1/{self._path(route, **query)}",
                    additional_headers={"Authorization": f"Bearer {address.token}"},
                    proxy=None,
                    compression=None,
                    max_size=None,
                    open_timeout=30,
                    # Back-pressure can hold a pong up for as long as it likes.
                    ping_timeout=None,
                    create_connection=Connection,
                )
            )
        except InvalidStatus as refusal:
            body = None
            with contextlib.suppress(ValueError):
                body = json.loads(refusal.response.body or b"")
            raise error_from_json(refusal.response.status_code, body) from None
        except (OSError, WebSocketException) as error:
            raise self.api.unreachable(error) from None

    def _path(self, route: str, **query: object) -> str:
        return f"{route}?{urlencode({**self._wish, **query}, errors='replace')}"


class Line:
    """A stream of frames to a runner and back. Any thread may send."""

    def __init__(self, socket: ClientConnection) -> None:
        self._open = contextlib.ExitStack()
        self._socket = self._open.enter_context(socket)

    def send(self, kind: str, body: bytes = b"", /, **fields: object) -> None:
        """Do nothing on a line that has ended; its reader learns why."""
        from websockets.exceptions import ConnectionClosed  # noqa: PLC0415

        frame = encode(kind, body, **fields)
        with contextlib.suppress(ConnectionClosed):
            for start in range(0, len(frame), _PIECE_BYTES):
                self._socket.send(frame[start : start + _PIECE_BYTES])

    def __iter__(self) -> Iterator[Frame]:
        from websockets.exceptions import ConnectionClosed  # noqa: PLC0415

        decoder = Decoder(_MAX_FRAME_BYTES)
        try:
            for message in self._socket:
                if isinstance(message, str):
                    raise UnreachableError(message)
                yield from decoder.feed(message)
        except (ConnectionClosed, ProtocolError) as error:
            raise UnreachableError(f"The connection broke ({error}). Try again.") from None

    def close(self) -> None:
        self._open.close()
