"""The wire format: a fixed prefix, a small JSON header, then raw bytes.

``docs/explanation/architecture.md`` lists the kinds of frame and their fields.
"""

from __future__ import annotations

import json
import math
import re
import struct
from typing import Any, NamedTuple

PROTOCOL_VERSION = 1
MAX_FRAME_BYTES = 8 << 20
# A record holds one display, and one display can be a large image or a short video.
MAX_RECORD_BYTES = 32 << 20
ARTIFACTS = "artifacts/"
MAX_ARTIFACTS = 10_000
# Journals and artifacts travel in pieces, so that nothing waits long behind them.
PIECE_BYTES = 256 << 10
# How much of one job's journal may be on its way without an acknowledgement.
WINDOW_BYTES = 8 * PIECE_BYTES

# In a runner's folder, this file names the socket at which it takes frames.
ADDRESS_FILE = "socket-path"
CALL_HOME_FILE = "call-home.json"

_MAGIC = b"JG"
_PREFIX = struct.Struct(">2sII")
_SURROGATE = re.compile(rb"\\u[dD]")


class ProtocolError(Exception):
    """The other end sent something that the protocol does not allow."""


class Frame(NamedTuple):
    """One message, in either direction."""

    kind: str
    fields: dict[str, Any]
    body: bytes


def to_json(value: object) -> bytes:
    """Return one line of strict JSON; a lone surrogate becomes ``?``."""
    return _encode_json(value).encode("utf-8", "replace")


def encode(kind: str, body: bytes = b"", /, **fields: Any) -> bytes:
    header = to_json({"kind": kind, **fields})
    return b"".join((_PREFIX.pack(_MAGIC, len(header), len(body)), header, body))


def starts_with_frame(data: bytes, kind: str) -> bool:
    """Tell, without reading it, whether ``encode`` made the first frame of this kind."""
    return data.startswith(to_json({"kind": kind})[:-1], _PREFIX.size)


class Decoder:
    """Turns a byte stream, cut anywhere, back into frames."""

    def __init__(self, max_frame_bytes: int = MAX_FRAME_BYTES) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._buffer = bytearray()

    @property
    def is_in_mid_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> list[Frame]:
        self._buffer += data
        frames = []
        while (frame := self._take_frame()) is not None:
            frames.append(frame)
        return frames

    def _take_frame(self) -> Frame | None:
        if len(self._buffer) < _PREFIX.size:
            return None
        magic, header_size, body_size = _PREFIX.unpack_from(self._buffer)
        if magic != _MAGIC:
            raise ProtocolError(f"not a frame: {bytes(self._buffer[:40])!r}")
        if header_size + body_size > self._max_frame_bytes:
            raise ProtocolError(f"a frame is over the limit of {self._max_frame_bytes} bytes")
        body_start = _PREFIX.size + header_size
        end = body_start + body_size
        if len(self._buffer) < end:
            return None
        fields = _read_header(self._buffer[_PREFIX.size : body_start])
        body = bytes(memoryview(self._buffer)[body_start:end])  # A slice would copy it twice.
        del self._buffer[:end]
        return Frame(fields.pop("kind"), fields, body)


def _read_header(header: bytearray) -> dict[str, Any]:
    """Take only what ``to_json`` could have written, since nothing else can be stored."""
    try:
        fields = _decode_json(header.decode())
        if _SURROGATE.search(header):
            fields = _decode_json(to_json(fields).decode())
    except (ValueError, RecursionError) as error:
        raise ProtocolError("a frame's header is not JSON") from error
    if not isinstance(fields, dict) or not isinstance(fields.get("kind"), str):
        raise ProtocolError("a frame's header has no kind")
    return fields


def _read_finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
_decode_json = json.JSONDecoder(parse_float=_read_finite, parse_constant=_read_finite).decode
