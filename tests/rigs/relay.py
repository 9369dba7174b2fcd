"""Passes TCP connections from one network namespace to another."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, listener, destination):
        self.port = listener.getsockname()[1]
        self._listener = listener
        self._destination = destination
        self._accepted = set()
        self.is_refusing = False
        self._acceptor = _start(self._accept)

    def close(self):
        _shut_down(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()

    def drop_connections(self):
        for client in self._accepted.copy():
            _shut_down(client)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.is_refusing:
                    client.close()
                    continue
                self._accepted.add(client)
                _start(self._serve, client)

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._destination) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = _start(_copy, server, client)
            _copy(client, server)
            replies.join()
        self._accepted.discard(client)


def _copy(source, sink):
    try:
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _shut_down(source)
        _shut_down(sink)


def _shut_down(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
