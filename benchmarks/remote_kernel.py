"""``%%remote``: the least that runs a cell in a kernel behind a Jupyter server's websocket."""

from __future__ import annotations

import itertools
import json
import struct
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import httpx
from websockets.sync.client import connect
from websockets.typing import Subprotocol

# A server closes the socket on a message above 10 MiB.
_PIECE_BYTES = 8 << 20
_PARTS = ("header", "parent_header", "metadata", "content")


class RemoteKernel:
    def __init__(self, url: str, token: str) -> None:
        headers = {"Authorization": f"token {token}"}
        self._kernel = f"{url}api/kernels/"
        self._http = httpx.Client(headers=headers, trust_env=False, timeout=60)
        self._kernel += self._http.post(self._kernel.rstrip("/")).json()["id"]
        self._socket = connect(
            f"ws{self._kernel.removeprefix('http')}/channels",
            additional_headers=headers,
            subprotocols=[Subprotocol("v1.kernel.websocket.jupyter.org")],
            compression=None,
            max_size=None,
            proxy=None,
            open_timeout=60,
        )
        self.run("import comm; channel = comm.create_comm(target_name='benchmark')")

    def magic(self) -> Callable[[str, str], object]:
        return lambda line, cell: self.run(cell) or None

    def run(self, code: str, buffer: memoryview | None = None) -> list[memoryview]:
        """Print what the code prints, and return the buffers that it sends."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
        content = {"code": code, "silent": False, "store_history": False}
        documents = (json.dumps(part).encode() for part in (header, {}, {}, content))
        self._socket.send(_join([b"shell", *documents, *([buffer] if buffer else [])]))
        buffers: list[memoryview] = []
        for message, attached in self._messages():
            if message["parent_header"].get("msg_id") == header["msg_id"]:
                buffers += attached
                print(message["content"].get("text", ""), end="", flush=True, file=sys.stdout)
                if message["content"].get("execution_state") == "idle":
                    break
        return buffers

    def push(self, data: memoryview) -> None:
        self.run(f"far = memoryview(bytearray({len(data)}))")
        received = "get_ipython().kernel.get_parent()['buffers'][0]"
        for start in range(0, len(data), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            self.run(f"far[{start}:{end}] = {received}", data[start:end])

    def pull(self, into: memoryview) -> None:
        for start in range(0, len(into), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            (into[start:end],) = self.run(f"channel.send(buffers=[far[{start}:{end}]])")

    def close(self) -> None:
        self._socket.close()
        self._http.delete(self._kernel)

    def _messages(self) -> Iterator[tuple[dict[str, Any], list[memoryview]]]:
        while isinstance(received := self._socket.recv(timeout=120), bytes):
            (count,) = struct.unpack_from("<Q", received)
            edges = struct.unpack_from(f"<{count}Q", received, 8)
            parts = [memoryview(received)[a:b] for a, b in itertools.pairwise(edges[1:])]
            yield dict(zip(_PARTS, map(json.loads, map(bytes, parts)), strict=False)), parts[4:]


def _join(parts: list[bytes | memoryview]) -> bytes:
    edges = [8 * (len(parts) + 2)]
    for part in parts:
        edges.append(edges[-1] + len(part))
    return b"".join([struct.pack(f"<{len(edges) + 1}Q", len(edges), *edges), *parts])
