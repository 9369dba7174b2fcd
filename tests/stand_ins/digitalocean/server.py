"""The HTTP server, on loopback."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.stand_ins.digitalocean.messages import Request


class Server(ThreadingHTTPServer):
    """``respond`` turns a Request into a Reply, or into None to close the connection."""

    request_queue_size = 128
    daemon_threads = False

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._connections = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def process_request(self, request, client_address):
        self._connections.append(request)
        super().process_request(request, client_address)

    def close(self):
        self.shutdown()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Tests kill clients at any moment.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def _serve(self):
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        reply = self.server.respond(self._parse(content)) if len(content) == length else None
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"content-length": len(reply.content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve  # noqa: N815

    def _parse(self, content):
        try:
            body = json.loads(content)
        except ValueError:
            body = None
        target = urlsplit(self.path)
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return Request(
            method=self.command,
            path=target.path,
            query=dict(parse_qsl(target.query, keep_blank_values=True)),
            token=token if scheme == "Bearer" else None,
            body=body,
            origin=self.server.url,
            headers={name.lower(): value for name, value in self.headers.items()},
            content=content,
        )
