"""A TCP relay on loopback that behaves as a home's line does: far away, and slow going up."""

from __future__ import annotations

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable

_PACKET_BYTES = 16 << 10
# A modem takes this much ahead of what it can send, and then makes the sender wait.
_MODEM_BUFFER_S = 0.05
# Loopback's own buffers would otherwise grow to hold whole transfers.
_SOCKET_BUFFER_BYTES = 64 << 10


class Wire:
    """One direction of the line, which all connections share."""

    def __init__(self, megabits_per_s: float) -> None:
        self.bytes_per_s = megabits_per_s * 125_000
        self.carried_bytes = 0
        self._idle_at = 0.0
        self._lock = threading.Lock()

    def book(self, size: int) -> float:
        """Return when the last of these bytes will have left."""
        with self._lock:
            self.carried_bytes += size
            self._idle_at = max(self._idle_at, time.monotonic()) + size / self.bytes_per_s
            return self._idle_at


class Relay:
    """It loses no packets and has no slow start, so a real line is slower."""

    def __init__(self, port: int, round_trip_s: float, *, is_called_from_afar: bool) -> None:
        self.round_trip_s = round_trip_s
        self.up, self.down = Wire(20), Wire(100)
        self._wires = (self.down, self.up) if is_called_from_afar else (self.up, self.down)
        self._far_port = port
        self._sockets: list[socket.socket] = []
        self._forgotten: set[socket.socket] = set()
        self._listener = _new_socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen()
        self.port: int = self._listener.getsockname()[1]
        _start(self._accept)

    @property
    def carried_bytes(self) -> int:
        return self.up.carried_bytes + self.down.carried_bytes

    def cut(self) -> None:
        for end in self._sockets:
            _hang_up(end)

    def forget_connections(self) -> None:
        """Lose all that they carry and tell neither end, as a change of network does."""
        self._forgotten.update(self._sockets)

    def close(self) -> None:
        self.cut()
        _hang_up(self._listener)
        for end in (self._listener, *self._sockets):
            end.close()

    def _accept(self) -> None:
        while True:
            _start(self._connect, self._listener.accept()[0])

    def _connect(self, caller: socket.socket) -> None:
        time.sleep(self.round_trip_s)  # TCP's handshake.
        called = _new_socket()
        self._sockets += [caller, called]
        if called.connect_ex(("127.0.0.1", self._far_port)):
            _hang_up(caller)
        else:
            _start(self._take, caller, called, self._wires[0])
            _start(self._take, called, caller, self._wires[1])

    def _take(self, source: socket.socket, sink: socket.socket, wire: Wire) -> None:
        packets: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        _start(self._hand_over, packets, sink)
        try:
            while packet := source.recv(_PACKET_BYTES):
                left_at = wire.book(len(packet))
                packets.put((left_at + self.round_trip_s / 2, packet))
                _sleep_until(left_at - _MODEM_BUFFER_S)
        finally:
            packets.put((0, b""))

    def _hand_over(
        self, packets: queue.SimpleQueue[tuple[float, bytes]], sink: socket.socket
    ) -> None:
        while True:
            arrives_at, packet = packets.get()
            _sleep_until(arrives_at)
            if sink not in self._forgotten:
                sink.sendall(packet) if packet else _hang_up(sink)
            if not packet:
                return


def _new_socket() -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _sleep_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)


def _start(work: Callable[..., None], *arguments: object) -> None:
    def until_its_socket_ends() -> None:
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=until_its_socket_ends, daemon=True).start()
