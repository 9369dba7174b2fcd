"""What the side doors promise over any link. The tests of each kind of machine call this."""

import contextlib
import json
import random
import socket
import threading

from jupyter_junglegrid.client.doors import Doors
from tests.harness.ports import free_port, is_listening
from tests.waiting import wait_until

ECHO_SERVER = """
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
with socketserver.ThreadingTCPServer(("127.0.0.1", {port}), Echo) as server:
    print(server.server_address[1], flush=True)
    server.serve_forever()
"""


def echoes(port, size=3 << 20):
    """Send more than a stream's window, end that half, and tell whether all of it came back."""
    sent = random.Random(size).randbytes(size)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as line:

        def send():
            line.sendall(sent)
            line.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        return line.makefile("rb").read() == sent


def run_in_terminal(doors, typed):
    request = json.dumps({"command": ["sh"], "terminal": [80, 24]})
    with contextlib.closing(doors.connect("workspace/shell", shell=request)) as line:
        line.send("input", f"{typed}\n".encode())
        *shown, end = line
    return b"".join(frame.body for frame in shown).decode(), end.fields["code"]


def visit_a_running_job(installation, **request):
    """Start a server as a job, and reach its port, a terminal beside it, and its files."""
    job = installation.client.submit(
        command=["python3", "-c", ECHO_SERVER.format(port=0)], **request
    )
    doors, local = Doors(installation.client.api, {"job": job.id}), free_port()
    remote = int(next(text for stream, text in job.output(follow=True) if stream == "stdout"))
    doors.forward(f"{local}:{remote}")
    assert echoes(local)

    shown, code = run_in_terminal(doors, "seq 300000 > numbers; test -t 0 && echo $((6*7)); exit 3")
    assert ("42" in shown, code) == (True, 3), shown
    assert "numbers" in [entry["path"] for entry in doors.files("")["files"]]
    doors.copy("numbers", copy := installation.root / "numbers")
    assert copy.read_text().split() == [str(number) for number in range(1, 300_001)]

    job.cancel(force=True)
    job.wait()
    if "session" not in request:
        wait_until(lambda: not is_listening(local))
