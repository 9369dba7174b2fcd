"""A TCP relay on loopback whose connections a test can cut, with TLS in front if wanted."""

import contextlib
import select
import socket
import threading

from tests.waiting import wait_until


class Relay:
    def __init__(self, target_port, tls=None):
        self._target = ("127.0.0.1", target_port)
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.is_up = True
        self._forgotten = set()
        self.carried_bytes = 0
        # The connections are cut each time that the bytes carried pass one of these.
        self.cut_points = []
        # Nothing passes while as much as this has been carried.
        self.hold_at_bytes = float("inf")
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(end, socket.SHUT_RDWR)

    def forget_connections(self):
        """Lose all that they carry and tell neither end, as a change of network does."""
        self._forgotten.update(self._sockets)

    def go_down(self):
        self.is_up = False
        self.cut()

    def close(self):
        self.go_down()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.enter_context(near)
            if self._tls:
                near = stack.enter_context(self._tls.wrap_socket(near, server_side=True))
            far = stack.enter_context(socket.create_connection(self._target))
            self._sockets += [near, far]
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.is_up:
                buffered = [near] if self._tls and near.pending() else []
                for source in buffered or select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    wait_until(lambda: self.carried_bytes < self.hold_at_bytes or not self.is_up)
                    if source in self._forgotten:
                        continue
                    (far if source is near else near).sendall(data)
                    self.carried_bytes += len(data)
                    if self.cut_points and self.carried_bytes > self.cut_points[0]:
                        del self.cut_points[:1]
                        self.cut()
