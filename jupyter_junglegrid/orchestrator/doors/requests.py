"""Looks at what goes up a forwarded port: it takes Jupyter's cookies out, and tells use from polls.

A browser sends a host's cookies to all of its ports, so without this a machine would be handed
the login of the Jupyter on this computer. All that is not an HTTP/1 request passes unchanged.
"""

from __future__ import annotations

import re
import zlib
from collections import deque
from collections.abc import Callable

_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_UNFINISHED_LINE = re.compile(rb"[A-Z]+ /[^\r\n]*\r?")
_UNFINISHED_METHOD = re.compile(rb"[A-Z]+ ?")
_JUPYTERS_COOKIE = re.compile(rb"\s*(username-|_xsrf=|jupyter-?hub|_oauth2_proxy)")
_MAX_HEAD_BYTES = 1 << 20
# A page's WebSocket sends pings and the like that are no longer than this.
_MAX_PING_BYTES = 32


class Traffic:
    """One connection's way up. ``recent`` is shared by all connections to the port."""

    def __init__(self, note_use: Callable[[], None], recent: deque[int]) -> None:
        self._note_use = note_use
        self._recent = recent
        self._held = b""
        self._is_http = True
        self._is_from_script = self._has_had_head = False
        self._body_left = 0
        self._boundary = b""
        self._checksum = 0

    def filter(self, data: bytes) -> bytes:
        passed, self._held = [], self._held + data
        while self._held:
            if self._body_left:
                passed.append(self._take_body())
            elif not self._is_http:
                if not self._is_from_script or len(self._held) > _MAX_PING_BYTES:
                    self._note_use()
                passed.append(self._take(len(self._held)))
            elif not self._may_be_head():
                self._is_http = False
            elif (end := self._held.find(b"\r\n\r\n")) >= 0:
                passed.append(self._pass_head(self._take(end + 4)))
            elif len(self._held) > _MAX_HEAD_BYTES:
                raise ConnectionError("An HTTP request's head is over the limit of 1 MiB.")
            else:
                break
        return b"".join(passed)

    def note_reply(self) -> None:
        if not self._is_from_script:
            self._note_use()

    def _may_be_head(self) -> bool:
        # At a connection's start, a few capitals may be all that another protocol has to say.
        if self._has_had_head and _UNFINISHED_METHOD.fullmatch(self._held):
            return True
        return bool(_REQUEST_LINE.match(self._held) or _UNFINISHED_LINE.fullmatch(self._held))

    def _take(self, size: int) -> bytes:
        taken, self._held = self._held[:size], self._held[size:]
        return taken

    def _pass_head(self, head: bytes) -> bytes:
        start, *lines = head[:-4].split(b"\r\n")
        kept, headers, self._has_had_head = [start], {}, True
        for line in lines:
            name, _, value = line.partition(b":")
            headers[name.lower()] = value.strip()
            if name.lower() != b"cookie":
                kept.append(line)
            elif others := [c for c in value.split(b";") if not _JUPYTERS_COOKIE.match(c)]:
                kept.append(name + b": " + b";".join(others).strip())
        # Browsers mark what a page's script asks for. Node's fetch sends only the mode.
        self._is_from_script = headers.get(b"sec-fetch-dest", b"document") not in (
            b"document",
            b"iframe",
        ) or (b"origin" in headers and b"upgrade" in headers)
        length = headers.get(b"content-length", b"")
        self._body_left = int(length) if length.isdigit() and len(length) < 20 else 0
        # No browser sends a body in chunks, so there is no cookie of its to find after one.
        self._is_http = b"transfer-encoding" not in headers
        self._boundary = headers.get(b"content-type", b"").partition(b"boundary=")[2]
        self._checksum = zlib.crc32(start.partition(b"?")[0])
        self.note_reply()
        return b"\r\n".join([*kept, b"", b""])

    def _take_body(self) -> bytes:
        """A script's request is a poll, unless it carries something that it has not sent lately."""
        piece = self._take(self._body_left)
        self._body_left -= len(piece)
        if not self._is_from_script:
            self._note_use()
            return piece
        self._checksum = zlib.crc32(piece.replace(self._boundary, b""), self._checksum)
        if not self._body_left and self._checksum not in self._recent:
            self._recent.append(self._checksum)
            self._note_use()
        return piece
